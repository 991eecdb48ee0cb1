"""The papers' tables, as runs with the figures that the papers give for them."""

from collections.abc import Sequence

from everlearn.bench import clare_tables, cvm_tables
from everlearn.bench.catalogue import canonical
from everlearn.bench.metrics import TITLES
from everlearn.bench.published import Row
from everlearn.bench.runner import Result
from everlearn.bench.tables import Table, grouped, spread
from everlearn.errors import EverlearnError, no_such
from everlearn.methods.registry import MethodLike

PRESETS: dict[str, list[Row]] = clare_tables.PRESETS | cvm_tables.PRESETS


def select(
    preset: str, dataset: str | None, methods: Sequence[MethodLike], scenarios: Sequence[str], memory: int | str | None
) -> list[Row]:
    if preset not in PRESETS:
        raise no_such("preset", preset, PRESETS)
    rows = [
        row
        for row in PRESETS[preset]
        if (dataset is None or canonical(dataset) == row.run.dataset)
        and (not methods or row.run.method in methods)
        and (not scenarios or row.run.scenario in scenarios)
        and (memory is None or str(memory) == str(row.run.memory))
    ]
    if not rows:
        raise EverlearnError(f"No row of {preset} has that data set, method, scenario and memory. Leave one out.")
    return rows


def beside(results: Sequence[Result], preset: str | None = None) -> Table:
    """Each published figure that these results bear on, next to ours."""
    lines = []
    for name in [preset] if preset else (name for name in PRESETS if not name.endswith("-reduced")):
        for row in PRESETS[name]:
            for setting, runs in grouped(result for result in results if row.matches(result)).items():
                for metric, value in row.figures.items():
                    title = row.title if setting.data == row.run.dataset else f"{row.title} ({setting.data})"
                    lines.append([name, title, setting.encoder, TITLES[metric], f"{value:.2f}", spread(runs, metric)])
    return Table(["table", "row", "our encoder", "figure", "paper", "ours"], lines, 4)
