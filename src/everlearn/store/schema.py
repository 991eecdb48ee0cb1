"""The model file's tables. docs/model-file.md describes them; a change needs a new entry in `migrations.py`."""

APPLICATION_ID = int.from_bytes(b"EVLN")

EXAMPLE_COLUMNS = {
    "key": "INTEGER PRIMARY KEY",
    "id": "BLOB NOT NULL",
    "picture": "BLOB NOT NULL",
    "class": "INTEGER NOT NULL",
    "lesson": "INTEGER NOT NULL",
    '"group"': "TEXT",
    "checksum": "BLOB",
    "rank": "INTEGER",
    "source": "BLOB",
    "features": "BLOB",
    "thumbnail": "BLOB",
    "arrays": "BLOB",
    "views": "BLOB",
    "file": "BLOB",
    "box": "TEXT",
    "time": "REAL",
    "labelled_by": "TEXT DEFAULT 'person'",
    "scale": "TEXT",
    "selection": "TEXT",
    "scene": "INTEGER",
    "sketch": "BLOB",
    "fingerprint": "BLOB",
}
EXAMPLES = f"({', '.join(map(' '.join, EXAMPLE_COLUMNS.items()))})"
_SNAPSHOT = "(revision INTEGER NOT NULL, digest BLOB NOT NULL, summary TEXT NOT NULL, arrays BLOB NOT NULL)"
TABLES = {
    "snapshot": _SNAPSHOT,
    "examples": EXAMPLES,
    "lessons": "(number INTEGER PRIMARY KEY, summary TEXT NOT NULL)",
    "changes": "(number INTEGER PRIMARY KEY, time TEXT, kind TEXT, summary TEXT, classes TEXT, lesson INTEGER)",
    "undo_snapshot": _SNAPSHOT,
    "undo_examples": EXAMPLES,
    "files": "(name TEXT, part INTEGER, digest BLOB, content BLOB, PRIMARY KEY (name, part))",
}


def example_indexes(database: str, table: str) -> list[str]:
    create = f"CREATE INDEX IF NOT EXISTS {database}.{table}"
    return [
        f"{create}_by_id ON {table} (id)",
        f"{create}_by_picture ON {table} (picture)",
        f"{create}_by_file ON {table} (file) WHERE file IS NOT NULL",
        f"{create}_by_scale ON {table} (scale, class) WHERE scale IS NOT NULL",
        f'{create}_by_group ON {table} ("group") WHERE "group" IS NOT NULL',
        f'{create}_by_scene ON {table} (scene, class, rank, lesson, "group") WHERE scene IS NOT NULL',
        f"{create}_unsketched ON {table} (class) WHERE fingerprint IS NULL AND rank IS NOT NULL",
        f"{create}_sketches ON {table} (class, picture, scene, sketch, fingerprint) WHERE fingerprint IS NOT NULL",
        f'{create}_remembered ON {table} (class, rank, lesson, "group", scene, labelled_by, selection)'
        " WHERE rank IS NOT NULL",
        f"{create}_out_of_memory ON {table} (class) WHERE rank IS NULL",
        f"{create}_model_labelled ON {table} (labelled_by) WHERE labelled_by = 'model'",
        f"{create}_selected ON {table} (selection) WHERE selection IS NOT NULL",
    ]
