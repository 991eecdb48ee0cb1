"""What a folder holds at its top, and the way down through folders that only wrap others."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from everlearn.sources.reading import Request
from everlearn.sources.sample import BY_MODEL_FOLDER, VIDEO_SUFFIXES, Sample, class_name, refused
from everlearn.sources.splits import is_split, splits_among
from everlearn.sources.trees.tree import DEEPEST, Tree, suffix

_GENERIC = re.compile(
    r"(all|raw|my|jpe?g|png)?[ _-]?(images?|imgs?|data|dataset|photos?|pictures?|pics|files|media|jpe?g|png|dcim"
    r"|(part|batch|shard)(?=[ _-]?\d))([ _-]?part)?[ _\d-]*",
    re.IGNORECASE,
)


def is_generic(name: str) -> bool:
    """Whether a folder's name says only that it holds pictures."""
    return bool(_GENERIC.fullmatch(name))


@dataclass(frozen=True)
class Level:
    tree: Tree
    path: Path
    request: Request
    above: Path | None = None

    @cached_property
    def entries(self) -> dict[str, bool]:
        return self.tree.entries(self.path)

    @cached_property
    def folders(self) -> list[str]:
        """Those with a picture somewhere inside."""
        return [name for name, is_dir in self.entries.items() if is_dir and next(self.below(name).pictures(), None)]

    @cached_property
    def loose(self) -> list[str]:
        """The pictures that are in no subfolder."""
        return [name for name, is_dir in self.entries.items() if not is_dir and self._is_picture(self.path / name)]

    @cached_property
    def splits(self) -> list[str]:
        found = splits_among(self.folders)
        return [] if all(map(self.is_class, found)) else found

    def is_class(self, name: str) -> bool:
        """Whether the model has, or once had, a class of that name."""
        return bool(name.strip()) and class_name(name).casefold() in self._classes

    def is_nameless(self, name: str) -> bool:
        """Whether a subfolder's name is unlikely to be a class's."""
        return not self.is_class(name) and (is_generic(name) or is_split(name) or name in self.splits)

    def below(self, name: str) -> "Level":
        return Level(self.tree, self.path / name, self.request, self.path)

    def pictures(self, label: str | None = None) -> Iterator[Sample]:
        """All of them, to any depth."""
        for path, fault in self.tree.walk(self.path, self.above):
            if fault:
                yield refused(str(path), fault, label)
            elif self._is_picture(path):
                yield self.tree.sample(path, label)

    def class_pictures(self, label: str) -> Iterator[Sample]:
        """All of them, as one class. Each subfolder is a group, unless it holds the whole class."""
        level = self
        for _ in range(DEEPEST):
            if len(level.folders) != 1 or level.loose:
                break
            level = level.below(level.folders[0])
        groups = {f"{level.path / name}{os.sep}": name for name in level.folders if name != BY_MODEL_FOLDER}
        start = len(str(level.path / "_")) - 1  # of a name inside it
        for sample in self.pictures(label):
            group = groups.get(sample.source[: sample.source.find(os.sep, start) + 1])
            yield replace(sample, group=group) if group else sample

    def unwrapped(self) -> list["Level"]:
        """This folder, and each that is the only one in the last and holds nothing but folders.

        `wren/may` and `wren/june` have that shape too, so a class of the model is no wrapper. Nor is `wren` in
        `wren/images`.
        """
        levels = [self]
        while len(levels) < DEEPEST and len((last := levels[-1]).folders) == 1 and not self.is_class(last.folders[0]):
            inner = last.below(last.folders[0])
            if not inner.folders or inner.loose:
                break
            levels.append(inner)
        if all(map(self.is_nameless, levels[-1].folders)) and len(levels[-1].folders) == 1:
            named = [n for n, level in enumerate(levels) if n and not self.is_nameless(level.path.name)]
            return levels[: named[-1]] if named else levels
        return levels

    @cached_property
    def _classes(self) -> set[str]:
        return {name.casefold() for name in self.request.classes}

    def _is_picture(self, path: Path) -> bool:
        if suffix(path.name) in VIDEO_SUFFIXES:
            if self.request.options.every is None:
                self.request.report.note("Videos inside a folder or an archive are left out. To read them: --every 1")
            return self.request.options.every is not None
        return self.tree.is_picture(path)
