"""From whatever a user hands over to a stream of photos."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized
from copy import copy
from dataclasses import replace
from io import BufferedIOBase, IOBase, RawIOBase
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from everlearn.errors import EverlearnError
from everlearn.images.arrays import is_stack
from everlearn.machine import user_path
from everlearn.sources.annotations import samples as annotations
from everlearn.sources.annotations.detector import Detector
from everlearn.sources.archives import archive_of, tree_of
from everlearn.sources.layouts import folders, names
from everlearn.sources.memory import collections
from everlearn.sources.memory.pictures import is_a, picture_sample, plain
from everlearn.sources.reading import Reading, Report, Request
from everlearn.sources.sample import BY_MODEL_FOLDER, Sample, class_name, refused
from everlearn.sources.tables import formats as tables
from everlearn.sources.trees.tree import IMAGE_SUFFIXES, suffix
from everlearn.sources.video import with_frames

Source: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Sample | IOBase
Sources: TypeAlias = Source | Iterable[Any] | Sized  # or a DataFrame, a data set or a tensor
Reader: TypeAlias = Callable[[Path, Request], Iterator[Sample] | None]
"""The samples at a path, or None if the path is not in the reader's format."""
READERS: tuple[Reader, ...] = (  # the first that answers is used
    annotations.read,
    folders.read,
    tables.read,
)
_PICTURES = (bytes, bytearray, Image.Image, np.ndarray, Sample, RawIOBase, BufferedIOBase)
MODELS_LABEL = "its label is a model's; add --reviewed if you have checked it, or else --accept-model-labels"
_END: Any = object()


class Samples:
    """The photos in some sources, lazily and in order. Paths in a list are checked at once."""

    def __init__(
        self,
        sources: Sources,
        *,
        label: object = None,
        labels: Iterable[object] | None = None,
        groups: Iterable[object] | None = None,
        needs_labels: bool = False,
        reading: Mapping[str, Any] | None = None,
        classes: Iterable[str] = (),
        warns: bool = False,
        model_labels: bool = False,
        reviewed: bool = False,
        whole_pictures: bool = False,
    ) -> None:
        if label is not None and labels is not None:
            raise EverlearnError("Give label (one for all the images) or labels (one each), not both.")
        self._label = None if label is None else class_name(label)
        self.report, self._model_labels = Report(warns), model_labels
        options = Reading.of(reading or {})
        self._request = Request(
            options,
            None,
            needs_labels,
            frozenset(classes),
            self.report,
            whole_pictures=whole_pictures,
            reviewed=reviewed,
        )
        if self._request.options.label_from and (label is not None or labels is not None):
            raise EverlearnError("Give --label or --label-from, not both.")
        boxes = self._request.options.boxes
        self._detector = None if boxes is None else Detector(user_path(boxes), self._request)
        self._sources = each_source(sources, labels is not None)
        self._labels, self._groups = _one_each("labels", labels), _one_each("groups", groups)
        if collections.is_collection(sources) and (labels is not None or groups is not None):  # one for each row
            request = replace(self._request, label=self._label, needs_labels=needs_labels and label is labels is None)
            self._sources = collections.read(sources, request)
        if isinstance(self._sources, list):
            for source in self._sources:
                _check(source)
            for name, values in (("labels", self._labels), ("groups", self._groups)):
                if isinstance(values, Sized) and len(values) != len(self._sources):
                    raise EverlearnError(f"{len(self._sources)} images came with {len(values)} {name}. Give one each.")

    def of(self, paths: list[str]) -> "Samples":
        """Other paths, read in the same way. One that is not there is skipped, since more may be on their way."""
        other = copy(self)
        other._sources = [p if os.path.exists(p) or archive_of(p) else refused(p, "it does not exist") for p in paths]
        return other

    def census(self) -> Counter[str | None] | None:
        """How many there are of each label, unless counting would use them up."""
        if not isinstance(self._sources, list) or any(isinstance(v, Iterator) for v in (self._labels, self._groups)):
            return None
        found: Counter[str | None] = Counter()
        for index, source, label, _ in self._rows():
            if collections.is_collection(source):  # its rows may be costly to read
                if not isinstance(source, Sized):
                    return None
                found[label] += len(source)
                continue
            on_disk = isinstance(source, str | os.PathLike)
            found.update((sample.label for sample in self._expand(source, index, label)) if on_disk else [label])
        return found

    def count(self) -> int | None:
        census = self.census()
        return None if census is None else census.total()

    def __iter__(self) -> Iterator[Sample]:
        for index, source, label, group in self._rows():
            for sample in self._expand(source, index, label):
                yield sample if group is None or group != group or group == "" else replace(sample, group=str(group))

    def _rows(self) -> Iterator[tuple[int, Source, str | None, object]]:
        columns = (self._sources, *(() if v is None else v for v in (self._labels, self._groups)))
        for index, (source, label, group) in enumerate(zip_longest(*columns, fillvalue=_END)):
            given = ((self._sources, source), (self._labels, label), (self._groups, group))
            if any(values is not None and value is _END for values, value in given):
                raise EverlearnError("The images and their labels or groups differ in number. Give one each.")
            yield index, source, self._label if label is _END else class_name(label), None if group is _END else group

    def _consented(self, sample: Sample) -> Sample:
        """A label that a model gave is left out, unless a person has reviewed or accepted such labels."""
        if self._request.reviewed:
            return replace(sample, labelled_by="person", selection=None)
        in_models_folder = f"{os.sep}{BY_MODEL_FOLDER}{os.sep}" in sample.source
        if sample.labelled_by == "person" and not in_models_folder:
            return sample
        if self._model_labels or sample.skip or not sample.label:
            return replace(sample, labelled_by="model")
        self.report.note(
            "Labels that a model gave were left out. A label becomes a person's when you move its file into another "
            f"class or out of {BY_MODEL_FOLDER}, or set its `by` to person. "
            "If you have checked them all, add --reviewed. `learn --accept-model-labels` learns them as the model's."
        )
        return replace(sample, label=None, skip=MODELS_LABEL)

    def _expand(self, source: Source, index: int, label: str | None) -> Iterator[Sample]:
        _check(source)
        request = replace(self._request, label=label, needs_labels=self._request.needs_labels and label is None)
        if isinstance(source, str | os.PathLike):
            found = _at_path(path := user_path(source), request)
            found = with_frames(
                path, self._detector.samples(path, found, request) if self._detector else found, request
            )
            is_sorted_class = label == path.name and self._request.needs_labels
            return map(self._consented, found) if request.needs_labels or is_sorted_class else found
        if self._detector and not isinstance(source, Sample):
            raise EverlearnError("A detector's boxes are matched with files by their names. Give the images as paths.")
        if isinstance(source, Sample):
            if label is not None:
                return iter([replace(source, label=label)])
            return iter([self._consented(source) if request.needs_labels else source])
        if collections.is_collection(source):
            rows = collections.read(source, request)
            return map(self._consented, rows) if request.needs_labels else rows
        if request.needs_labels:
            raise EverlearnError("Images that come without a folder need label=... (one for all) or labels=[...].")
        return iter([picture_sample(source, f"<image {index}>", label)])


def each_source(sources: Any, has_labels: bool = False) -> Iterable[Source]:
    """One source, many, or a stack of images in one array: always as many."""
    if collections.is_collection(sources := plain(sources)):
        return [sources]
    if isinstance(sources, np.ndarray) and sources.dtype.kind not in "OUS":
        return list(sources) if is_stack(sources, has_labels) else [sources]
    if isinstance(sources, Mapping) or (has_labels and isinstance(sources, Set)):
        raise EverlearnError(
            "Give the images as a list and their labels as labels=[...], not as a dictionary or a set."
        )
    if isinstance(sources, str | os.PathLike | bytes | bytearray | Image.Image | Sample | IOBase):
        return [bytes(sources) if isinstance(sources, bytearray) else sources]
    if not isinstance(sources, Iterable):
        return [sources]
    return list(sources) if isinstance(sources, list | tuple | set | np.ndarray) else sources


def _one_each(name: str, values: Iterable[object] | None) -> Any:
    if values is not None and (isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable)):
        raise EverlearnError(f"{name} takes a list with one entry for each image; not {values!r}.")
    return plain(values)


def _check(source: object) -> None:
    if isinstance(source, str | os.PathLike):
        path = user_path(source)
        if source == "" or not (os.path.exists(path) or archive_of(path)):
            raise EverlearnError(f"{str(source)!r} does not exist. Check the path, which starts from {Path.cwd()}.")
    elif not (isinstance(source, _PICTURES) or is_a(source, "torch", "Tensor") or collections.is_collection(source)):
        raise EverlearnError(
            f"An image is a path, bytes, a binary file, a PIL image, an array or a tensor; not {type(source).__name__}."
        )


def _at_path(path: Path, request: Request) -> Iterator[Sample]:
    if request.needs_labels and (pattern := request.options.label_from):
        found = _at_path(path, replace(request, needs_labels=False, labels_from_names=True))
        request.report.describe(path, "pictures with their labels in their names")
        return names.labelled(found, pattern)
    readers = () if suffix(path.name) in IMAGE_SUFFIXES and os.path.isfile(path) else READERS  # a list may be long
    found = next(samples for read in (*readers, _one_picture) if (samples := read(path, request)) is not None)
    if (first := next(found, None)) is None:
        advice = " ".join(request.report.notes) or "Check that it is the one that you meant."
        raise EverlearnError(f"There are no images in {path}. {advice}")
    return chain([first], found)


def _one_picture(path: Path, request: Request) -> Iterator[Sample]:
    tree = tree_of(path, request)
    if archive_of(path) and not tree.is_file(path):
        raise EverlearnError(f"There is no {path.name} in {path.parent}. Check the path.")
    if request.needs_labels:
        raise EverlearnError(
            f"{path} has no class. Give --label NAME, a folder with a subfolder for each class, or a table."
        )
    request.report.describe(path, "given")
    return iter([tree.sample(path, request.label)])
