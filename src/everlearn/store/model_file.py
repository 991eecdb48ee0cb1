"""The model file: opening it, and changes that land whole or not at all."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from everlearn.errors import EverlearnError
from everlearn.store import migrations, schema
from everlearn.store.database import Database, file_uri
from everlearn.store.examples import ExampleTable
from everlearn.store.history import ChangeRecord, LessonRecord
from everlearn.store.journal import check_journal, next_stamp
from everlearn.store.rows import COLUMNS, read_row
from everlearn.store.snapshot import Snapshot, digest_of

_PART = 2**24
_ANY_TABLE = "SELECT 1 FROM model.sqlite_master LIMIT 1"


class ModelFile:
    """The file is attached as `model` to a temporary database, where `rows` drafts the next change.

    Until the first commit creates the file, and always if there is no path, an empty model in memory stands in.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path and path.absolute()
        self.name = str(path or "The model")
        self._db = Database(self.name)
        self._inode: int | None = None
        self._written = 0
        self.own_change: int | None = None  # the number of the last change that was made through this object
        self._tables: dict[str, str] = {}  # what to select from, since an old file is read as it is
        self._stand_in()
        self.rows = ExampleTable(self._db, self._tables)

    def digest(self) -> bytes:
        """A hash that changes whenever the model does, by any program's hand; empty while there is no model."""
        with self._db.lock:
            self._follow_path()
            return self._db.value("SELECT digest FROM model.snapshot") or b""

    def load(self) -> Snapshot | None:
        with self._db.lock:
            self._follow_path()
            with self._db.transaction("DEFERRED"):
                self._check_format()
                if snapshot := self._read("snapshot"):
                    self.rows.check_classes(snapshot.classes)
                elif self._inode is not None:
                    raise self._db.damaged("its state is missing")
            return snapshot

    def lessons(self, snapshot: Snapshot) -> list[LessonRecord]:
        with self._reading(snapshot), self._db.parsing():
            rows = self._numbered("lessons", snapshot.lessons)
            return [LessonRecord.from_row(row, len(snapshot.classes)) for row in rows]

    def changes(self, snapshot: Snapshot) -> list[ChangeRecord]:
        """Change n is at n - 1."""
        with self._reading(snapshot), self._db.parsing():
            rows = self._numbered("changes", snapshot.changes)
            return [ChangeRecord.from_row(row[1:], len(snapshot.names), snapshot.lessons) for row in rows]

    def check_counts(self, snapshot: Snapshot) -> None:
        """Refuse examples that are not those of the snapshot. It goes through all of them."""
        with self._reading(snapshot):
            if self.rows.counts() != Counter(dict(enumerate(snapshot.counts))):
                raise self._db.damaged("its examples do not add up to its classes")

    def can_undo(self) -> bool:
        return bool(self._db.run("SELECT 1 FROM model.undo_snapshot"))

    def check_writable(self) -> None:
        """Fail now, and not after an hour's work."""
        if self.path is None:
            return
        if not self.path.parent.is_dir():
            raise EverlearnError(f"The folder for {self.name} does not exist. Create {self.path.parent} first.")
        if not all(os.access(path, os.W_OK) for path in (self.path.parent, self.path) if path.exists()):
            raise EverlearnError(f"{self.name}, or its folder, is read-only. Copy it to where you may write.")

    def commit(
        self,
        snapshot: Snapshot,
        changes: Sequence[ChangeRecord],
        lessons: Sequence[LessonRecord] = (),
        *,
        undoable: bool = True,
    ) -> None:
        """Write the snapshot and the drafted rows, unless the model has changed since the snapshot was read."""
        with self._writing(snapshot.digest):
            self._drop_undo()
            if undoable and snapshot.digest:
                self._db.run("INSERT INTO model.undo_snapshot SELECT * FROM model.snapshot")
                self._db.run("INSERT INTO model.undo_examples SELECT * FROM model.examples WHERE key IN touched")
            elif undoable:
                self._write("undo_snapshot", 0, Snapshot(snapshot.settings))
            self._db.run("DELETE FROM model.examples WHERE key IN touched")
            self._db.run("INSERT INTO model.examples SELECT * FROM changed")
            self._db.run_many("INSERT INTO model.lessons VALUES (?, ?)", [lesson.to_row() for lesson in lessons])
            digest = self._advance(snapshot, changes)
        snapshot.digest, self.own_change = digest, snapshot.changes
        if not undoable:
            with suppress(EverlearnError):  # the change has landed, and secure_delete has zeroed what it removed
                self._db.run("VACUUM model")

    def undo(self, snapshot: Snapshot) -> None:
        """Go back one step. That is a change too, so that no change's number is ever used twice."""
        with self._writing(snapshot.digest):
            earlier = self._read("undo_snapshot")
            if earlier is None:
                raise EverlearnError(
                    "There is nothing to undo. A model keeps one step back, and none after undo, forget or memory=0."
                )
            for row in self._db.stream(f"SELECT {COLUMNS} FROM model.undo_examples"):
                read_row(self._db, row)
            self._db.run("DELETE FROM model.examples WHERE key > ?", earlier.last_key)
            self._db.run("INSERT OR REPLACE INTO model.examples SELECT * FROM model.undo_examples")
            self._db.run("DELETE FROM model.lessons WHERE number > ?", earlier.lessons)
            self._db.run("UPDATE model.changes SET lesson = NULL WHERE lesson > ?", earlier.lessons)
            if self.rows.counts() != Counter(dict(enumerate(earlier.counts))):
                raise self._db.damaged("its step back does not add up to its classes")
            live = {label for label, name in enumerate(earlier.classes) if name}  # others go as forgotten ones do
            earlier.names += [(name * (label in live), label) for name, label in snapshot.names[len(earlier.names) :]]
            earlier.changes = snapshot.changes
            self._advance(earlier, [ChangeRecord("undo", "undo")])
            self._drop_undo()
        self.own_change = earlier.changes

    def copy(self, path: Path, files: Mapping[str, Path]) -> None:
        """Write the model to a new file, with `files` inside and without its step back."""
        self._db.run("VACUUM model INTO ?", file_uri(path.absolute()))
        with closing(ModelFile(path)) as copy:
            copy.pack(files)

    def pack(self, files: Mapping[str, Path]) -> None:
        """Put files inside a model that is new, and so needs no step back."""
        with self._writing(self.digest()):
            self._drop_undo()
            for name, source in files.items():
                with source.open("rb") as file:
                    for part, content in enumerate(iter(partial(file.read, _PART), b"")):
                        row = (name, part, sha256(content).digest(), content)
                        self._db.run("INSERT OR REPLACE INTO model.files VALUES (?, ?, ?, ?)", *row)
        self._db.run("VACUUM model")

    def size(self) -> int:
        """In bytes."""
        return int(self._db.value("PRAGMA model.page_count") * self._db.value("PRAGMA model.page_size"))

    def is_packed(self) -> bool:
        return bool(self._db.run("SELECT 1 FROM model.files LIMIT 1"))

    def unpack_files(self, folder: Path) -> None:
        for name, digest, content in self._db.stream(
            "SELECT name, digest, content FROM model.files ORDER BY name, part"
        ):
            if not isinstance(content, bytes) or sha256(content).digest() != digest or Path(str(name)).name != name:
                raise self._db.damaged("the packed encoder fails its checksum")
            with (folder / name).open("ab") as file:
                file.write(content)

    def close(self) -> None:
        self._db.close()

    def _follow_path(self) -> None:
        """Attach the file when it appears or another takes its place, and let go of it when it is deleted."""
        if self.path is None or not os.path.exists(self.path):
            if self._inode is not None:
                self._stand_in()
            return
        if self.path.is_dir():
            raise EverlearnError(
                f"{self.name} is a folder, not a model. The model's file comes first, then the images."
            )
        check_journal(self.path)
        status = self.path.stat()
        if status.st_ctime_ns != self._written:  # SQLite would not notice another model copied over this one
            self._written = status.st_ctime_ns
            self._db.run("PRAGMA shrink_memory")
        if status.st_ino != self._inode:
            try:
                self._attach("rw")  # only a writer can recover from a crash; SQLite reads alone where it must
                if self._db.value("PRAGMA model.page_count"):
                    self._check_format()
                    self._inode = self.path.stat().st_ino
            finally:
                if self._inode is None:  # an empty file is what a first lesson leaves if it is killed
                    self._stand_in()

    def _attach(self, mode: str) -> None:
        assert self.path is not None
        self._detach()
        self._db.run("ATTACH ? AS model", f"{file_uri(self.path)}?mode={mode}")
        self._db.run("PRAGMA model.secure_delete = ON")

    def _stand_in(self) -> None:
        self._detach()
        self._db.run("ATTACH ':memory:' AS model")
        self._upgrade()

    def _detach(self) -> None:
        self._inode = None
        if any(row[1] == "model" for row in self._db.run("PRAGMA database_list")):
            self._db.run("DETACH model")

    def _check_format(self) -> int:
        """Gives the file's version, and reads it as that from now on."""
        if self._db.value("PRAGMA model.application_id") != schema.APPLICATION_ID:
            raise EverlearnError(f"{self.name} is not an everlearn model. Check the path.")
        if (version := int(self._db.value("PRAGMA model.user_version"))) > migrations.FORMAT:
            raise EverlearnError(
                f"{self.name} has format version {version}, from a newer everlearn; this one reads up to "
                f"{migrations.FORMAT}. Upgrade everlearn."
            )
        if version < 1:
            raise self._db.damaged("it has no format version")
        self._tables |= migrations.readable_tables(version)
        return version

    def _upgrade(self) -> None:
        """Create the tables, or migrate them."""
        for statement in migrations.upgrade(self._check_format() if self._db.run(_ANY_TABLE) else 0):
            self._db.run(statement)
        self._check_format()

    @contextmanager
    def _reading(self, snapshot: Snapshot) -> Iterator[None]:
        with self._db.transaction("DEFERRED"):
            self.rows.check_digest(snapshot.digest)
            yield

    @contextmanager
    def _writing(self, digest: bytes) -> Iterator[None]:
        with self._db.lock:
            self._follow_path()
            creating = self.path is not None and self._inode is None
            try:
                if creating:
                    self._attach("rwc")
                    self._db.run("PRAGMA model.page_size = 16384")  # several remembered examples to a page
                with self._db.transaction():
                    stamp = next_stamp(self._db.value("PRAGMA model.schema_version"))
                    self._db.run(stamping := f"PRAGMA model.schema_version = {stamp}")
                    self._upgrade()
                    self._db.run(stamping)  # a migration has moved it
                    self.rows.check_digest(digest)
                    yield
            finally:
                with suppress(EverlearnError):  # after a failed write, the next read is what restores the file
                    self._check_format()
                if creating and self.path is not None:
                    self._stand_in()
                    with suppress(OSError):
                        if self.path.stat().st_size == 0:
                            self.path.unlink()
                    self._follow_path()

    def _numbered(self, table: str, count: int) -> list[tuple[object, ...]]:
        rows = self._db.run(f"SELECT * FROM {self._tables[table]} ORDER BY number")
        if [row[0] for row in rows] != list(range(1, count + 1)):
            raise self._db.damaged(f"its list of {table} is not whole")
        return rows

    def _drop_undo(self) -> None:
        self._db.run("DELETE FROM model.undo_snapshot")
        self._db.run("DELETE FROM model.undo_examples")

    def _advance(self, snapshot: Snapshot, changes: Sequence[ChangeRecord]) -> bytes:
        rows = [(number, *change.to_row()) for number, change in enumerate(changes, snapshot.changes + 1)]
        self._db.run_many("INSERT INTO model.changes VALUES (?, ?, ?, ?, ?, ?)", rows)
        snapshot.changes += len(changes)
        return self._write("snapshot", int(self._db.value("SELECT revision FROM model.snapshot") or 0) + 1, snapshot)

    def _write(self, table: str, revision: int, snapshot: Snapshot) -> bytes:
        summary, arrays = snapshot.pack()
        digest = digest_of(revision, summary, arrays)
        self._db.run(f"DELETE FROM model.{table}")
        self._db.run(f"INSERT INTO model.{table} VALUES (?, ?, ?, ?)", revision, digest, summary, arrays)
        return digest

    def _read(self, table: str) -> Snapshot | None:
        rows = self._db.run(f"SELECT revision, digest, summary, arrays FROM model.{table}")
        for revision, digest, summary, arrays in rows:
            if not isinstance(arrays, bytes) or digest_of(revision, summary, arrays) != digest:
                raise self._db.damaged("its state fails its checksum")
            with self._db.parsing():
                return Snapshot.unpack(summary, arrays, digest)
        return None
