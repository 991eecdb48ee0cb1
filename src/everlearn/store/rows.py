"""A model's examples, and the draft of their next change.

Edits go to the temporary tables `changed` (the new rows) and `touched` (the keys that they replace or remove).
Reads see the model as the draft would leave it. `ModelFile.commit` makes it so.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load

from everlearn.errors import EverlearnError
from everlearn.store import schema
from everlearn.store.database import Database
from everlearn.store.snapshot import pack_arrays

_SAVED = "model.examples WHERE key NOT IN touched AND"
_DRAFTED = "changed WHERE"
_INDEX = 'SELECT key, class, rank, lesson, "group" FROM'


class Stale(EverlearnError):
    def __init__(self) -> None:
        super().__init__("Another program changed the model meanwhile, so nothing was written. Run this again.")


@dataclass(frozen=True)
class Row:
    """One example. The fields from `rank` on are None unless it is in the memory."""

    key: int
    id: bytes
    picture: bytes
    label: int
    lesson: int
    group: str | None = None
    checksum: bytes | None = None
    rank: int | None = None
    source: str | None = None
    features: NDArray[np.float32] | None = None
    thumbnail: bytes | None = None
    arrays: dict[str, NDArray[Any]] | None = None

    def encoded(self, features: NDArray[np.float32]) -> "Row":
        return replace(self, features=features, checksum=checksum(features))

    def evicted(self) -> "Row":
        return Row(self.key, self.id, self.picture, self.label, self.lesson, self.group, self.checksum)


def checksum(features: NDArray[np.float32]) -> bytes:
    return sha256(features.astype("<f4").tobytes()).digest()[:16]


class Rows:
    def __init__(self, database: Database) -> None:
        self._db = database
        database.run("PRAGMA main.journal_mode = OFF")
        database.run("PRAGMA main.secure_delete = OFF")
        database.run(f"CREATE TABLE changed {schema.EXAMPLE}")
        database.run("CREATE TABLE touched (key INTEGER PRIMARY KEY)")
        for statement in schema.example_indexes("main", "changed"):
            database.run(statement)

    def discard_draft(self) -> None:
        self._db.run("DELETE FROM changed")
        self._db.run("DELETE FROM touched")

    def put(self, row: Row) -> None:
        self._db.run("INSERT OR IGNORE INTO touched VALUES (?)", row.key)
        write_row(self._db, "changed", row)

    def remove(self, key: int) -> None:
        self._db.run("INSERT OR IGNORE INTO touched VALUES (?)", key)
        self._db.run("DELETE FROM changed WHERE key = ?", key)

    def get(self, key: int) -> Row:
        if (row := self._first("key = ?", key)) is None:
            raise Stale
        return row

    def find(self, id: bytes, picture: bytes = b"") -> Row | None:
        """The example with this file's bytes, or else with its picture."""
        return self._first("id = ?", id) or self._first("picture = ?", picture)

    def keys_below(self, paths: Iterable[str]) -> dict[str, list[int]]:
        """For each path, the remembered examples that came from that file, or from within that folder."""
        found: dict[str, list[int]] = {path: [] for path in paths}
        rows = self._db.stream(f"SELECT key, CAST(source AS BLOB) FROM {_SAVED} source IS NOT NULL") if found else ()
        for key, source in rows:
            try:
                path, last = source.decode(errors="surrogatepass"), None
            except ValueError as error:
                raise self._db.damaged(error) from error
            while path != last:
                if path in found:
                    found[path].append(key)
                path, last = os.path.dirname(path), path
        return found

    def keys(self, label: int | None = None) -> list[int]:
        where = "TRUE" if label is None else f"class = {label:d}"
        return sorted(
            key for rows in (_SAVED, _DRAFTED) for (key,) in self._db.stream(f"SELECT key FROM {rows} {where}")
        )

    def remembered(self) -> int:
        return int(self._db.value("SELECT count(*) FROM model.examples WHERE rank IS NOT NULL"))

    def memory(self, *, saved: bool = True, drafted: bool = True) -> NDArray[np.int64]:
        """Key, class, rank, lesson and group number of the remembered examples, by key."""
        sources = [_SAVED] * saved + [_DRAFTED] * drafted
        return self._table(row for rows in sources for row in self._db.stream(f"{_INDEX} {rows} rank IS NOT NULL"))

    def sample(self, labels: Iterable[int], each: int) -> NDArray[np.int64]:
        """As `memory`, but at most `each` saved and `each` drafted rows of a class, the lowest ranks."""
        query = "class = ? AND rank IS NOT NULL ORDER BY rank LIMIT ?"
        return self._table(
            row
            for label in labels
            for rows in (_SAVED, _DRAFTED)
            for row in self._db.run(f"{_INDEX} {rows} {query}", label, each)
        )

    def whole_groups(self, keys: Iterable[int]) -> NDArray[np.int64]:
        """As `memory`, for the groups of these examples; but only groups that are in the memory whole."""

        def members() -> Iterator[Any]:
            for group in {self.get(key).group for key in keys}:
                found = [r for rows in (_SAVED, _DRAFTED) for r in self._db.run(f'{_INDEX} {rows} "group" = ?', group)]
                if all(row[2] is not None for row in found):
                    yield from found

        return self._table(members())

    def _first(self, where: str, value: object) -> Row | None:
        found = (row for rows in (_DRAFTED, _SAVED) for row in self._db.run(f"SELECT * FROM {rows} {where}", value))
        return next((read_row(self._db, row) for row in found), None)

    def _table(self, rows: Iterable[Any]) -> NDArray[np.int64]:
        try:
            table = np.fromiter(((*row[:4], _number(row[4])) for row in rows), (np.int64, 5))
        except (ValueError, TypeError, AttributeError) as error:
            raise self._db.damaged(error) from error
        return table[np.argsort(table[:, 0])]


def write_row(database: Database, table: str, row: Row) -> None:
    features = None if row.features is None else row.features.astype("<f4").tobytes()
    arrays = pack_arrays(row.arrays) if row.arrays else None
    group = row.group and row.group.encode(errors="backslashreplace").decode()
    first = (row.key, row.id, row.picture, row.label, row.lesson, group, row.checksum, row.rank)
    values = (*first, _blob(row.source), features, row.thumbnail, arrays)
    database.run(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", *values)


def read_row(database: Database, values: Sequence[Any]) -> Row:
    key, id, picture, label, lesson, group, saved_checksum, rank, source, vector, thumbnail, arrays = values
    try:
        features = None if vector is None else np.frombuffer(vector, "<f4")
        if features is not None and checksum(features) != saved_checksum:
            raise ValueError("an example fails its checksum")
        source, arrays = source and source.decode(errors="surrogatepass"), arrays and load(arrays)
        return Row(
            key, id, picture, int(label), lesson, group, saved_checksum, rank, source, features, thumbnail, arrays
        )
    except (ValueError, TypeError, AttributeError, SafetensorError) as error:
        raise database.damaged(error) from error


def _number(group: str | None) -> int:
    return 0 if group is None else int.from_bytes(sha256(group.encode()).digest()[:7]) + 1


def _blob(text: str | None) -> bytes | None:
    """A file's name may hold bytes that are not UTF-8, which SQLite's text cannot."""
    return None if text is None else text.encode(errors="surrogatepass")
