"""A model's outputs on its own memory, each example left out with its group."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from everlearn.errors import EverlearnError
from everlearn.heads.protocol import Integers, Output
from everlearn.learner.model import Model
from everlearn.methods.examples import ID, LABEL, RANK, Examples
from everlearn.methods.protocol import Calibrates
from everlearn.store.examples import RowReader, Stale
from everlearn.store.rows import Row


def left_out(model: Model) -> Iterator[tuple[list[Row], Output]]:
    """Outputs for the remembered examples whose class is still known when they and their group are left out."""
    method = model.method
    if not isinstance(method, Calibrates):
        raise EverlearnError(
            f"{method.traits.name} cannot leave an example out of what it has learned, so it cannot check itself. "
            "Evaluate it on test images; or `everlearn rebuild` it with the method exact, and check that."
        )
    model.file.check_counts(model.snapshot)
    listed = model.pinned().rows.memory()
    memory = Examples(listed, reader := RowReader(model.rows, partial(_as_listed, listed)))
    alone = memory.groups == 0
    memory = memory[alone] + memory[np.isin(memory.ids, model.rows.whole_groups(memory.ids[~alone].tolist())[:, ID])]
    done = tested = 0
    for examples, output in method.left_out(memory):
        use = np.isfinite(output.scores[np.arange(len(examples)), examples.labels])
        tested += int(use.sum())
        yield reader.rows(examples.ids[use]), Output(output.scores[use], output.in_distribution[use])
        model.runtime.progress("Leaving out", done := done + len(examples), len(memory))
    if not tested:
        raise EverlearnError(
            f"The model cannot check itself: of the {model.rows.remembered():,} examples that it remembers, none can "
            "be left out with its whole group while its class keeps others. Each class needs two images, or two groups."
        )


def _as_listed(listed: Integers, rows: list[Row]) -> list[Row]:
    """Other programs may go on teaching during a long check, as long as they leave these examples as they were."""
    then = listed[np.searchsorted(listed[:, ID], [row.key for row in rows])]
    if [[row.label, row.rank] for row in rows] != then[:, [LABEL, RANK]].tolist():
        raise Stale
    return rows
