"""Results as a CSV for a spreadsheet."""

import csv
from collections.abc import Callable, Sequence
from typing import IO, Any

from everlearn.writers.records import Record
from everlearn.writers.spreadsheets import as_text

START = "source,label,score,unknown,error"
_FIRST = ["source", "label", "score", "unknown", "error"]
_BOX = ["box_x", "box_y", "box_width", "box_height"]
LABEL_COLUMNS = ["source", "label", "score", "by", "unknown", "accepted", "id", *_BOX, "time"]
SUGGESTION_COLUMNS = ["source", "label", "suggested", "score", "id", *_BOX, "time", "check"]  # `label` is for a person


def prediction_columns(keys: Sequence[str], top: int, nearest: int) -> list[str]:
    """For results with these keys. New columns come after the old ones."""
    others = [f"{name}_{place}" for place in range(2, top + 1) for name in ("label", "score")]
    added = [key for key in keys if key not in (*_FIRST, "top")]
    return [*_FIRST, *others, *added, *(f"nearest_{place + 1}" for place in range(nearest)), *_BOX, "time"]


def start(file: IO[str], columns: Sequence[str]) -> Callable[[Record], object]:
    """Write the header, and give what writes a row. The byte order mark tells Excel that this is UTF-8."""
    file.write("\ufeff")
    table = csv.DictWriter(file, columns, extrasaction="ignore")
    table.writeheader()
    return lambda record: table.writerow(_cells(record))


def _cells(record: Record) -> dict[str, str]:
    values = record.values | dict(zip(_BOX, record.values.get("box") or (), strict=False))
    for place, (label, score) in enumerate(record.ranked, 1):
        values |= {f"label_{place}": label, f"score_{place}": score}
    values |= {f"nearest_{place}": one["source"] for place, one in enumerate(values.get("nearest", ()), 1)}
    return {key: _cell(value) for key, value in values.items() if value is not None}


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return as_text(value)
    return f"{value:.6f}" if isinstance(value, float) else str(value).lower()
