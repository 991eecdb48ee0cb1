"""From each version of the model file to the next, in order.

A migration is stated once and serves twice: an old file is read through it, as it is, and its first change applies it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from everlearn.store import schema


@dataclass(frozen=True)
class Migration:
    columns: Mapping[str, str]  # added to the examples: each with its value in the old rows, as its default has it
    tables: Mapping[str, str]  # added: each with the query that fills it from the {tables} before
    summary: Callable[[dict[str, Any]], dict[str, Any]]  # a snapshot's new keys, from its old ones
    dropped_indexes: Sequence[str] = ()


# Version 1 recorded its lessons, and of its other changes only the last one's summary.
_CHANGES = """
    SELECT number, json_extract(summary, '$.time') AS time, 'lesson' AS kind, 'lesson ' || number AS summary,
        json_extract(summary, '$.taught') AS classes, number AS lesson FROM {lessons}
    UNION ALL
    SELECT lessons + 1, NULL, CASE WHEN last LIKE 'merge %' THEN 'rename' ELSE verb END, verb, '[]', NULL FROM (
        SELECT *, substr(last, 1, instr(last || ' ', ' ') - 1) AS verb FROM (
            SELECT json_extract(summary, '$.change') AS last, json_extract(summary, '$.lessons') AS lessons
            FROM {snapshot}
        )
    ) WHERE verb NOT IN ('', 'lesson')
"""

MIGRATIONS = [
    Migration(  # 1 to 2: boxes, frames, views, who gave a label, scales, and the list of changes
        columns={
            "views": "NULL",
            "file": "NULL",
            "box": "NULL",
            "time": "NULL",
            "labelled_by": "'person'",
            "scale": "NULL",
        },
        tables={"changes": _CHANGES},
        summary=lambda old: {
            "names": [[name, label] for label, name in enumerate(old["classes"])],
            "changes": old["lessons"] + (old["change"].partition(" ")[0] not in ("", "lesson")),
        },
    ),
    Migration(  # 2 to 3: near-copies, how an example was selected, and the pool's random checks
        columns={"selection": "NULL", "scene": "NULL", "sketch": "NULL", "fingerprint": "NULL"},
        tables={},
        summary=lambda old: {"checks": {}, "abandoned_key": 0},
        dropped_indexes=["examples_in_memory"],
    ),
]
FORMAT = 1 + len(MIGRATIONS)
_EXAMPLES = ("examples", "undo_examples")


def readable_tables(version: int) -> dict[str, str]:
    """What to select from, for each of today's tables, in a file of this version."""
    tables = {name: f"model.{name}" for name in schema.TABLES}
    for migration in MIGRATIONS[version - 1 :]:
        added = "".join(f", {value} AS {name}" for name, value in migration.columns.items())
        tables |= {name: f"({query.format(**tables)})" for name, query in migration.tables.items()}
        tables |= {name: f"(SELECT *{added} FROM {tables[name]})" for name in _EXAMPLES}
    return tables


def upgrade(version: int) -> Iterator[str]:
    """The statements that take a file of this version to today's. Version 0 is an empty file."""
    if version == 0:
        yield f"PRAGMA model.application_id = {schema.APPLICATION_ID}"
        yield from (f"CREATE TABLE model.{name} {columns}" for name, columns in schema.TABLES.items())
    for migration in MIGRATIONS[version - 1 :] if version else ():
        for name, query in migration.tables.items():
            yield f"CREATE TABLE model.{name} {schema.TABLES[name]}"
            yield f"INSERT INTO model.{name} {query.format(**readable_tables(FORMAT))}"
        for table in _EXAMPLES:
            for name in migration.columns:
                yield f"ALTER TABLE model.{table} ADD COLUMN {name} {schema.EXAMPLE_COLUMNS[name]}"
        yield from (f"DROP INDEX IF EXISTS model.{name}" for name in migration.dropped_indexes)
    if version < FORMAT:
        yield from schema.example_indexes("model", "examples")
        yield f"PRAGMA model.user_version = {FORMAT}"


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """A snapshot has a version of its own, since the one that undo goes back to may be older than its file."""
    for migration in MIGRATIONS[summary.get("format", 1) - 1 :]:
        summary = summary | migration.summary(summary)
    return summary
