"""Copies of images, sorted into a folder for each class."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from itertools import count
from pathlib import Path, PurePosixPath

from everlearn.errors import EverlearnError
from everlearn.images.bands import Decoding
from everlearn.images.decode import MAX_PIXELS, Unreadable, crop, decode_with
from everlearn.machine import atomic_write, writing
from everlearn.predictions import Prediction
from everlearn.sources.layouts.sorted_folders import record_line
from everlearn.sources.sample import (
    BY_MODEL_FOLDER,
    CHECK_FOLDER,
    NO_BOX,
    NO_BOX_FOLDER,
    SORTING_RECORD,
    UNKNOWN_FOLDER,
    Labeller,
    Sample,
)


class Sorter:
    """Copies each file into its class's folder. A box or a frame is saved as a PNG, named for its place."""

    def __init__(self, folder: Path, decoding: Decoding, classes: Iterable[str]) -> None:
        self._folder, self._spellings = folder, Counter(name.casefold() for name in classes)
        self._decoded = lru_cache(maxsize=1)(lambda read: decode_with(read(), MAX_PIXELS, decoding).image)

    def copy(self, sample: Sample, prediction: Prediction) -> None:
        """A file that cannot be read is left out. One with no box is copied whole."""
        source = Path(sample.source)
        if prediction.error:
            if prediction.error == NO_BOX:
                with suppress(Unreadable):
                    _save(self._folder / NO_BOX_FOLDER, source.name, self._content(sample), source)
            return
        folder = CHECK_FOLDER if not (prediction.accepted or prediction.unknown) else ""
        home = self._folder / folder / self.class_folder(None if prediction.unknown else prediction.label)
        name, content = self._as_file(sample)
        if path := _free_path(home, name, content):
            self._record(path, content)  # first: a copy that is not on record would pass for a person's label
            _write(path, content, source)

    def copy_to(self, sample: Sample, *folders: str) -> None:
        """It raises `Unreadable` where the sample is."""
        _save(self._folder.joinpath(*folders), *self._as_file(sample), Path(sample.source))

    def class_folder(self, label: str | None, by: Labeller = "person") -> str:
        """A model's labels lie apart from a person's, in a folder within their class's."""
        if label is None:
            return UNKNOWN_FOLDER
        twin = self._spellings[label.casefold()] > 1  # Windows and macOS take Roses and roses for one folder
        return plain_name(label, marked=twin) + f"/{BY_MODEL_FOLDER}" * (by == "model")

    def _as_file(self, sample: Sample) -> tuple[str, bytes]:
        """A name and a content."""
        source = Path(sample.source)
        if sample.box is None and sample.time is None:
            return source.name, self._content(sample)
        whole, content = self._decoded(sample.read), BytesIO()
        (crop(whole, sample.box) if sample.box else whole).save(content, "PNG", exif=b"", icc_profile=None)
        place = [] if sample.time is None else [f"{sample.time:09.3f}s"]
        return "_".join([source.stem, *place, *map(str, sample.box or ())]) + ".png", content.getvalue()

    def _record(self, path: Path, content: bytes) -> None:
        record = self._folder / SORTING_RECORD
        with writing(record):
            self._folder.mkdir(parents=True, exist_ok=True)
            with record.open("a", encoding="ascii") as file:
                file.write(record_line(PurePosixPath(path.relative_to(self._folder).as_posix()), content))

    def _content(self, sample: Sample) -> bytes:
        content = sample.read()
        if not isinstance(content, bytes) or not sample.on_disk:
            raise EverlearnError("Only files can be sorted into folders. Give paths, or leave out sort_into.")
        return content


def _save(home: Path, name: str, content: bytes, source: Path) -> None:
    if path := _free_path(home, name, content):
        _write(path, content, source)


def _free_path(home: Path, name: str, content: bytes) -> Path | None:
    """Under a name that no other file there has; or None if this very file is there already."""
    first = home / name
    path = first
    numbers = count(2)
    with writing(home):
        while os.path.lexists(path):
            if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
                return None
            path = first.with_name(f"{first.stem} ({next(numbers)}){first.suffix}")
    return path


def _write(path: Path, content: bytes, source: Path) -> None:
    """With the source's date."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)
        with suppress(OSError):  # a member of a zip has no time of its own to keep
            os.utime(scratch, (source.stat().st_atime, source.stat().st_mtime))


def plain_name(label: str, *, marked: bool = False) -> str:
    """One plain folder's name on any system. A label that had to change gets a hash, so that no two share one."""
    name = (
        re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", label).strip(". ").encode(errors="replace")[:200].decode(errors="ignore")
    )
    if (
        name == label
        and not marked
        and name.casefold() not in (UNKNOWN_FOLDER, CHECK_FOLDER, NO_BOX_FOLDER, BY_MODEL_FOLDER)
        and not re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name)
    ):
        return name
    return f"{name.replace('.', '_')}~{sha256(label.encode(errors='replace')).hexdigest()[:6]}"
