"""One view of files in folders, wherever they are, and the walk that finds their pictures."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from everlearn.errors import EverlearnError
from everlearn.images.decode import Unreadable, is_image
from everlearn.sources.sample import RAW_SUFFIXES, SORTING_RECORD, Sample, check_file, file_sample

IMAGE_SUFFIXES = RAW_SUFFIXES | set(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .jxl .pbm .pgm .png .pnm .ppm .psd .tif .tiff .webp".split()
)
DEEPEST = 100  # folders in an archive's path. What lies deeper counts as part of the file's name
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}
_CLUTTER |= {"thumbs.db", "desktop.ini"}


def is_clutter(name: str) -> bool:
    return (name.startswith(".") and name != SORTING_RECORD) or name.lower() in _CLUTTER


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


class Tree:
    """The files on disk."""

    def entries(self, folder: Path) -> dict[str, bool]:
        """Whether each name in a folder is a folder, in order and without clutter."""
        try:
            with os.scandir(folder) as found:
                return dict(sorted((entry.name, _is_dir(entry)) for entry in found if not is_clutter(entry.name)))
        except OSError as error:
            raise EverlearnError(f"Cannot list {folder}: {error.strerror}.") from error

    def is_dir(self, path: Path) -> bool:
        return os.path.isdir(path)

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)

    def open(self, path: Path) -> IO[bytes]:
        return path.open("rb")

    def sample(self, path: Path, label: str | None = None, group: str | None = None) -> Sample:
        return file_sample(path, label, group)

    def is_link(self, path: Path) -> bool:
        """A symbolic link, or one of Windows's junctions."""
        return os.path.islink(path) or (os.name == "nt" and self.real(path) != self.real(path.parent) / path.name)

    def real(self, folder: Path) -> Path:
        return Path(os.path.realpath(folder))

    def is_picture(self, path: Path) -> bool:
        """By its suffix, so that a damaged picture is listed; else by its content. A pipe must not be opened."""
        if suffix(path.name) in IMAGE_SUFFIXES:
            return True
        if not self.is_file(path):
            return False
        try:
            with self.open(path) as file:
                return is_image(file)
        except (OSError, Unreadable):
            return False

    def walk(self, root: Path, above: Path | None = None) -> Iterator[tuple[Path, str | None]]:
        """Every file below `root` by name, and each folder that cannot be listed, with the reason.

        No folder is entered twice, nor any that holds `root`.
        """
        outer = self.real(above or root)
        seen = {*outer.parents, *([outer] if above else [])}
        stack: list[tuple[Path, Iterator[tuple[Path, bool]]]] = [(outer, iter([(root, True)]))]
        while stack:
            home, inside = stack[-1]
            for path, is_dir in inside:
                if not is_dir:
                    yield path, None
                    continue
                real = self.real(path) if path is root or self.is_link(path) else home / path.name
                if real in seen:
                    continue
                seen.add(real)
                try:
                    entries = self.entries(path)
                except EverlearnError as error:
                    yield path, str(error)
                    continue
                stack.append((real, zip(map(path.joinpath, entries), entries.values(), strict=True)))
                break
            else:
                stack.pop()


def _is_dir(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


DISK = Tree()


class Member(NamedTuple):
    """A file in an archive. `open` and `read` raise `Unreadable`."""

    size: int
    read: Callable[[], bytes]
    open: Callable[[], IO[bytes]] | None = None  # where that is cheaper than reading it all


class Listed(Tree):
    """Files that are known by a list of their names, as in an archive. No name leads out of it."""

    def __init__(self, root: Path, members: Mapping[str, Member], *, on_disk: bool = True) -> None:
        self._on_disk = on_disk
        self._files: dict[str, Member] = {}
        self._folders: dict[str, dict[str, bool]] = defaultdict(dict, {str(root): {}})
        for name, member in members.items():
            if (parts := parts_of(name)) and not any(map(is_clutter, parts)):
                *folders, last = [*parts[:DEEPEST], "/".join(parts[DEEPEST:])] if len(parts) > DEEPEST else parts
                home = root
                for folder in folders:
                    self._folders[str(home)][folder] = True
                    home /= folder
                self._folders[str(home)].setdefault(last, False)
                self._files[str(home / last)] = member

    def entries(self, folder: Path) -> dict[str, bool]:
        return dict(sorted(self._folders.get(str(folder), {}).items()))

    def is_dir(self, path: Path) -> bool:
        return str(path) in self._folders

    def is_file(self, path: Path) -> bool:
        return str(path) in self._files

    def open(self, path: Path) -> IO[bytes]:
        member = self._member(path)
        return member.open() if member.open else BytesIO(member.read())

    def sample(self, path: Path, label: str | None = None, group: str | None = None) -> Sample:
        return Sample(str(path), partial(self._read, path), label, group, self._on_disk)

    def is_link(self, path: Path) -> bool:
        return False

    def real(self, folder: Path) -> Path:
        return folder

    def _read(self, path: Path) -> bytes:
        return self._member(path).read()

    def _member(self, path: Path) -> Member:
        if (member := self._files.get(str(path))) is None:
            raise Unreadable("cannot be opened: No such file")
        check_file(path, member.size)
        return member


def parts_of(name: str) -> Sequence[str]:
    """Of a name that someone else wrote, with either slash."""
    return [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
