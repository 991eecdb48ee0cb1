"""The model file's tables. docs/model-file.md describes them; a change needs a new `FORMAT` and a migration."""

APPLICATION_ID = int.from_bytes(b"EVLN")
FORMAT = 1

_SNAPSHOT = "(revision INTEGER NOT NULL, digest BLOB NOT NULL, summary TEXT NOT NULL, arrays BLOB NOT NULL)"
EXAMPLE = """(
    key INTEGER PRIMARY KEY,
    id BLOB NOT NULL,
    picture BLOB NOT NULL,
    class INTEGER NOT NULL,
    lesson INTEGER NOT NULL,
    "group" TEXT,
    checksum BLOB,
    -- the rest is null unless the example is in the memory
    rank INTEGER,
    source BLOB,
    features BLOB,
    thumbnail BLOB,
    arrays BLOB
)"""


def example_indexes(database: str, table: str) -> list[str]:
    create = f"CREATE INDEX {database}.{table}"
    return [
        f"{create}_by_id ON {table} (id)",
        f"{create}_by_picture ON {table} (picture)",
        f'{create}_by_group ON {table} ("group") WHERE "group" IS NOT NULL',
        f'{create}_in_memory ON {table} (class, rank, lesson, "group") WHERE rank IS NOT NULL',
    ]


TABLES = [
    f"PRAGMA model.application_id = {APPLICATION_ID}",
    f"PRAGMA model.user_version = {FORMAT}",
    f"CREATE TABLE model.snapshot {_SNAPSHOT}",
    "CREATE TABLE model.lessons (number INTEGER PRIMARY KEY, summary TEXT NOT NULL)",
    f"CREATE TABLE model.examples {EXAMPLE}",
    *example_indexes("model", "examples"),
    f"CREATE TABLE model.undo_snapshot {_SNAPSHOT}",
    f"CREATE TABLE model.undo_examples {EXAMPLE}",
    "CREATE TABLE model.files (name TEXT, part INTEGER, digest BLOB, content BLOB, PRIMARY KEY (name, part))",
]
