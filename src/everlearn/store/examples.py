"""A model's table of examples, and the draft of its next change.

Edits go to the temporary tables `changed` (the new rows) and `touched` (the keys that they replace or remove).
Reads see the model as the draft would leave it. `ModelFile.commit` makes it so.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from everlearn.errors import EverlearnError
from everlearn.heads import scenes
from everlearn.heads.protocol import Integers
from everlearn.images.bands import Scale
from everlearn.images.fingerprint import FINGERPRINT_BYTES
from everlearn.sources.sample import Selection
from everlearn.store import schema
from everlearn.store.database import Database, typed
from everlearn.store.rows import COLUMNS, NO_LABEL, Row, read_row, read_scale, write_row
from everlearn.store.snapshot import Snapshot
from everlearn.streams import batched

EVICTED = -(2**63)  # stands for the rank of an example that has left the memory
_INDEX = f'key, class, coalesce(rank, {EVICTED}), lesson, "group", coalesce(scene, 0)'
_LISTED = "(SELECT value FROM json_each(?))"  # a list of any length, as one parameter
_LABELLED = f"class != {NO_LABEL}"
_POOLED = f"rank IS NULL AND class = {NO_LABEL}"
_MEMBERSHIP = ("rank IS NOT NULL", "rank IS NULL")  # each has an index by class


class Stale(EverlearnError):
    def __init__(self) -> None:
        super().__init__("Another program changed the model meanwhile, so nothing was written. Run this again.")


class Sketched(NamedTuple):
    """The columns that near-copies are found by. Sorting these puts them in their fixed random order."""

    picture: bytes
    key: int
    scene: int | None
    sketch: bytes
    fingerprint: bytes


class ExampleTable:
    def __init__(self, database: Database, tables: Mapping[str, str]) -> None:
        self.database, self._tables = database, tables
        self._pinned: Snapshot | None = None
        self._sees_draft = True
        database.run("PRAGMA main.journal_mode = OFF")
        database.run("PRAGMA main.secure_delete = OFF")
        database.run(f"CREATE TABLE changed {schema.EXAMPLES}")
        database.run("CREATE TABLE touched (key INTEGER PRIMARY KEY)")
        for statement in schema.example_indexes("main", "changed"):
            database.run(statement)

    def pinned(self, snapshot: Snapshot) -> "ExampleTable":
        """The same table and draft. It raises `Stale` rather than give rows of another state than this one."""
        table = copy(self)
        table._pinned = snapshot
        return table

    def without_draft(self) -> "ExampleTable":
        """The same table, read as it is saved."""
        table = copy(self)
        table._sees_draft = False
        return table

    def check_digest(self, digest: bytes) -> None:
        if (self.database.value("SELECT digest FROM model.snapshot") or b"") != digest:
            raise Stale

    def discard_draft(self) -> None:
        self.database.run("DELETE FROM changed")
        self.database.run("DELETE FROM touched")

    def put(self, row: Row) -> None:
        self.database.run("INSERT OR IGNORE INTO touched VALUES (?)", row.key)
        write_row(self.database, "changed", row)

    def remove(self, key: int) -> None:
        self.database.run("INSERT OR IGNORE INTO touched VALUES (?)", key)
        self.database.run("DELETE FROM changed WHERE key = ?", key)

    def get(self, key: int) -> Row:
        if (row := self.find_key(key)) is None:
            raise Stale
        return row

    def find_key(self, key: int) -> Row | None:
        return self._first("key = ?", key)

    def get_many(self, keys: Sequence[int]) -> list[Row]:
        found = (read_row(self.database, row) for row in self._select(COLUMNS, f"key IN {_LISTED}", json.dumps(keys)))
        by_key = {row.key: row for row in found}
        if by_key.keys() != set(keys):
            raise Stale
        return [by_key[key] for key in keys]

    def find(self, id: bytes, picture: bytes = b"") -> Row | None:
        """The labelled example with this id, or else with this picture."""
        return self._first(f"id = ? AND {_LABELLED}", id) or self._first(f"picture = ? AND {_LABELLED}", picture)

    def find_any(self, id: bytes, picture: bytes = b"") -> Row | None:
        """As `find`, but in the pool too. No picture is in both."""
        return self._first("id = ?", id) or self._first("picture = ?", picture)

    def by_picture(self, pictures: Sequence[bytes]) -> dict[bytes, Row]:
        """The labelled or pooled samples with these pictures."""
        found: dict[bytes, Row] = {}
        for batch in batched(pictures, 500):
            rows = self._select(COLUMNS, f"picture IN ({', '.join('?' * len(batch))})", *batch)
            found |= {row.picture: row for row in map(partial(read_row, self.database), rows)}
        return found

    def pool_keys(self) -> list[int]:
        return sorted(key for (key,) in self._select("key", _POOLED))

    def ids(self) -> set[str]:
        """Of every labelled and pooled sample, in hexadecimal."""
        return {id for (id,) in self.database.run(f"SELECT lower(hex(id)) FROM {self._tables['examples']}")}

    def pool_size(self) -> int:
        """As it is saved."""
        return int(self.database.value(f"SELECT count(*) FROM {self._tables['examples']} WHERE {_POOLED}"))

    def model_labelled(self) -> list[int]:
        """The keys of the examples whose label no person gave."""
        return [key for (key,) in self._select("key", "labelled_by = 'model'")]

    def selected(self, selection: Selection) -> list[int]:
        """The keys of the examples that came to be labelled in this way."""
        return [key for (key,) in self._select("key", "selection = ?", selection)]

    def unsketched(self) -> list[int]:
        """The keys of the remembered examples that a file from before version 3 has left without a sketch."""
        return [key for (key,) in self._select("key", "fingerprint IS NULL AND rank IS NOT NULL")]

    def sketches(self, label: int, most: int | None = None, *, saved: bool = True) -> list[Sketched]:
        """Of a class's examples, remembered or not, in order: all, or the first so many."""
        where = "class = ? AND fingerprint IS NOT NULL AND sketch IS NOT NULL ORDER BY picture LIMIT ?"
        rows = self._select(", ".join(Sketched._fields), where, label, most or -1, saved=saved)
        with self.database.parsing():
            found = sorted(map(Sketched._make, rows))[:most]
            widths = {len(typed(one.sketch, bytes)) for one in found}
            if len(widths) > 1 or any(not width or width % scenes.WIDTH for width in widths):
                raise ValueError("an example's sketch has a wrong length")
            for one in found:
                typed(one.picture, bytes)
                _check_fingerprint(one.fingerprint)
        return found

    def fingerprints(self) -> dict[int, bytes]:
        """Of the labelled examples that have one, by key."""
        found = dict(self._select("key, fingerprint", f"fingerprint IS NOT NULL AND {_LABELLED}"))
        with self.database.parsing():
            for fingerprint in found.values():
                _check_fingerprint(fingerprint)
        return found

    def remembered_keys(self, chosen: Callable[[bytes], bool]) -> list[int]:
        """Of the remembered examples whose id is chosen."""
        return [key for key, id in self._select("key, CAST(id AS BLOB)", "rank IS NOT NULL") if chosen(id)]

    def keys_below(self, paths: Iterable[str]) -> dict[str, list[int]]:
        """For each path, the remembered or pooled samples that came from that file, or from within that folder."""
        found: dict[str, list[int]] = {path: [] for path in paths}
        rows = self._select("key, CAST(source AS BLOB)", "source IS NOT NULL") if found else ()
        for key, source in rows:
            with self.database.parsing():
                path, last = source.decode(errors="surrogatepass"), None
            while path != last:
                if path in found:
                    found[path].append(key)
                path, last = os.path.dirname(path), path
        return found

    def parts_of(self, file: bytes) -> list[Row]:
        """The boxes and frames of the file with this hash, in order of time."""
        rows = (read_row(self.database, row) for row in self._select(COLUMNS, "file = ?", file))
        return sorted(rows, key=lambda row: (row.time or 0, row.key))

    def files_of_parts(self) -> dict[str, bytes]:
        """The hash of each file that gave boxes or frames, by its path. Paths that are forgotten are all ""."""
        rows = self._select("DISTINCT CAST(source AS BLOB), file", "file IS NOT NULL")
        with self.database.parsing():
            return {(source or b"").decode(errors="surrogatepass"): file for source, file in rows}

    def has_boxes(self) -> bool:
        return any(self._select("1", "file IS NOT NULL AND box IS NOT ? LIMIT 1", None))

    def has_frames(self) -> bool:
        return any(self._select("1", "file IS NOT NULL AND time >= ? LIMIT 1", 0))

    def keys(self, label: int | None = None) -> list[int]:
        """Of one class's examples, or of all that have a label."""
        return sorted(key for (key,) in self._select("key", _LABELLED if label is None else f"class = {label:d}"))

    def scales(self) -> Iterator[Scale]:
        """Of the saved examples that are deep pictures."""
        query = f"SELECT scale FROM {self._tables['examples']} WHERE scale IS NOT NULL AND {_LABELLED}"
        with self.database.parsing():
            yield from (read_scale(scale) for (scale,) in self.database.stream(query))

    def remembered(self) -> int:
        return int(self.database.value(f"SELECT count(*) FROM {self._tables['examples']} WHERE rank IS NOT NULL"))

    def evicted(self) -> int:
        query = f"SELECT count(*) FROM {self._tables['examples']} WHERE rank IS NULL AND {_LABELLED}"
        return int(self.database.value(query))

    def memory(self, *, saved: bool = True, drafted: bool = True) -> Integers:
        """Key, class, rank, lesson, group number and scene of the remembered examples, by key."""
        return self._index(self._select(_INDEX, "rank IS NOT NULL", saved=saved, drafted=drafted))

    def labelled(self) -> Integers:
        """As `memory`, with the evicted examples too."""
        evicted = self._select(_INDEX, f"rank IS NULL AND {_LABELLED}")
        return np.concatenate([self.memory(), self._index(evicted)])

    def lowest_ranks(self, labels: Iterable[int], each: int, *, fair: bool = False) -> Integers:
        """As `memory`, but at most `each` saved and `each` drafted rows of a class.

        `fair` keeps to those that a person labelled, and that were not selected for it.
        """
        condition = "AND labelled_by = 'person' AND selection IS NULL" if fair else ""
        where = f"class = ? AND rank IS NOT NULL {condition} ORDER BY rank LIMIT ?"
        return self._index(row for label in labels for row in self._select(_INDEX, where, label, each))

    def in_scenes(self, numbers: Sequence[int]) -> Integers:
        """As `labelled`, for the examples of these scenes."""
        return self._index(self._select(_INDEX, f"scene IN {_LISTED}", json.dumps(numbers)))

    def in_groups_of(self, keys: Sequence[int]) -> Integers:
        """As `labelled`, for the examples that share a group with one of these."""
        names = {name for (name,) in self._select('"group"', f"key IN {_LISTED}", json.dumps(keys))}
        with self.database.parsing():
            groups = json.dumps(list(names))
        return self._index(self._select(_INDEX, f'"group" IN {_LISTED} AND {_LABELLED}', groups))

    def check_classes(self, classes: Sequence[str]) -> None:
        """Refuse a saved example whose class does not exist, at the cost of a few looks into the indexes."""
        ended = json.dumps([label for label, name in enumerate(classes) if not name])
        for membership, least in zip(_MEMBERSHIP, (0, NO_LABEL), strict=True):
            for wrong in (f"< {least}", f">= {len(classes)}", f"IN (SELECT value FROM json_each('{ended}'))"):
                if self.database.run(
                    f"SELECT 1 FROM {self._tables['examples']} WHERE {membership} AND class {wrong} LIMIT 1"
                ):
                    raise self.database.damaged("an example has a class that does not exist")

    def counts(self) -> Counter[int]:
        """The saved examples of each class."""
        query = f"SELECT class, count(*) FROM {self._tables['examples']} WHERE {{}} AND {_LABELLED} GROUP BY class"
        return sum((Counter(dict(self.database.run(query.format(where)))) for where in _MEMBERSHIP), Counter())

    def _select(
        self, columns: str, where: str, *values: object, saved: bool = True, drafted: bool = True
    ) -> Iterator[Any]:
        run = self.database.run if values else self.database.stream  # only what no value narrows can be many
        if drafted and self._sees_draft:
            yield from run(f"SELECT {columns} FROM changed WHERE {where}", *values)
        if saved:
            table = self._tables["examples"]
            untouched = "key NOT IN touched AND" if self._sees_draft else ""
            yield from run(f"SELECT {columns} FROM {table} WHERE {untouched} {where}", *values)
        if self._pinned:  # afterwards, since no digest ever comes back
            self.check_digest(self._pinned.digest)

    def _first(self, where: str, value: object) -> Row | None:
        rows = list(self._select(COLUMNS, where, value))
        return read_row(self.database, rows[0]) if rows else None

    def _index(self, rows: Iterable[Any]) -> Integers:
        with self.database.parsing():
            table = np.fromiter(((*row[:4], group_number(row[4]), row[5]) for row in rows), (np.int64, 6))
        return table[np.argsort(table[:, 0])]


def _check_fingerprint(value: object) -> None:
    if len(typed(value, bytes)) != FINGERPRINT_BYTES:
        raise ValueError("an example's fingerprint has a wrong length")


@lru_cache(maxsize=4096)
def group_number(group: str | None) -> int:
    return 0 if group is None else int.from_bytes(sha256(group.encode()).digest()[:7]) + 1
