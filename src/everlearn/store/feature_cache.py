"""Features on disk, by recipe and image, so that an image is encoded once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from everlearn.errors import EverlearnError
from everlearn.store.database import Database


class FeatureCache:
    """One recipe's features. Each `put` lands whole, so a run may be killed at any time, and runs may share it."""

    def __init__(self, folder: Path, recipe: str) -> None:
        self.path = folder / f"{recipe}.sqlite"
        with self._explained():
            folder.mkdir(parents=True, exist_ok=True)
            self._db = Database(str(self.path), self.path.absolute().as_uri())
            self._db.run("PRAGMA secure_delete = ON")
            self._db.run("CREATE TABLE IF NOT EXISTS features (id BLOB PRIMARY KEY, vector BLOB NOT NULL)")

    def get(self, ids: Sequence[bytes]) -> dict[bytes, NDArray[np.float32]]:
        with self._explained():
            return {
                id: np.frombuffer(vector, "<f4")
                for part in (ids[start : start + 500] for start in range(0, len(ids), 500))
                for id, vector in self._db.run(
                    f"SELECT * FROM features WHERE id IN ({','.join('?' * len(part))})", *part
                )
            }

    def put(self, ids: Sequence[bytes], features: NDArray[np.float32]) -> None:
        rows = [(id, vector.astype("<f4").tobytes()) for id, vector in zip(ids, features, strict=True)]
        with self._explained(), self._db.transaction():
            self._db.run_many("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def __len__(self) -> int:
        with self._explained():
            return int(self._db.value("SELECT max(rowid) FROM features") or 0)

    def truncate(self, length: int) -> None:
        """Keep only the first that were put."""
        with self._explained():
            self._db.run("DELETE FROM features WHERE rowid > ?", length)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EverlearnError, OSError) as error:
            raise EverlearnError(
                f"The feature cache {self.path} cannot be used. Delete it, or set EVERLEARN_CACHE to a folder "
                f"with room. The cause: {error.__cause__ or error}"
            ) from error
