"""The labels as a table, and the photos as a zip of sorted folders. Each gives how many samples it lacks."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

from everlearn.images.decode import Unreadable
from everlearn.learner.model import Model
from everlearn.learner.pool.labels import Labelled, folders_of, labelled_rows
from everlearn.learner.pool.originals import Originals
from everlearn.machine import writing
from everlearn.serve.pool.photos import Photos
from everlearn.sources.sample import Sample
from everlearn.writers import csv_table
from everlearn.writers.folders import Sorter
from everlearn.writers.records import Record


def write_csv(model: Model, photos: Photos, out: Path) -> int:
    _write_table((found for _, found in labelled_rows(model)), photos, out)
    return model.rows.evicted()


def write_zip(model: Model, photos: Photos, out: Path) -> int:
    """The folders are made beside `out` first."""
    folder, listed, missing = out.with_suffix(""), list[Labelled](), list[Labelled]()
    originals, sorter = Originals(), Sorter(folder, model.decoding, model.names)
    total = model.rows.remembered() + model.rows.pool_size()
    for row, found in labelled_rows(model):
        model.runtime.progress("Sorting", len(listed), total)
        listed.append(found)
        try:
            sorter.copy_to(originals.sample(row, photos.find(found.id)), *folders_of(found, sorter))
        except Unreadable:
            missing.append(found)
    _write_table(listed, photos, folder / "_labels.csv")
    if missing:
        _write_table(missing, photos, folder / "_missing.csv")
    _pack(folder, out)
    return len(missing) + model.rows.evicted()


def _pack(folder: Path, out: Path) -> None:
    """Move the files into a zip, as they are: photos do not compress."""
    taken = set[str]()  # as a disk that ignores case would see them
    with writing(out), ZipFile(out, "w", strict_timestamps=False) as zipped:
        for number, path in enumerate(sorted(path for path in folder.rglob("*") if path.is_file())):
            name = path.relative_to(folder)
            if str(name).casefold() in taken:
                name = name.with_stem(f"{name.stem}~{number}")
            taken.add(str(name).casefold())
            zipped.write(path, str(name).encode(errors="replace").decode())
            path.unlink()


def _write_table(samples: Iterable[Labelled], photos: Photos, out: Path) -> None:
    """A photo that was sent goes by the name that it came under."""
    with writing(out):
        out.parent.mkdir(exist_ok=True)
        with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            add = csv_table.start(file, csv_table.LABEL_COLUMNS)
            for found in samples:
                source = photos.name(found.id) or found.source
                add(Record(Sample(source, bytes), found.to_json() | {"source": source}))
