"""A model's outputs on its own memory, each example left out with its group and its near-copies."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from everlearn.errors import EverlearnError
from everlearn.heads.protocol import Integers, Output
from everlearn.learner.left_out import left_out_outputs, plain_left_out, remembered, whole
from everlearn.learner.model import Model
from everlearn.learner.scenes import with_full_scenes
from everlearn.methods.examples import ID, LABEL, RANK, Examples
from everlearn.methods.protocol import Additive, Calibrates
from everlearn.store.examples import Stale
from everlearn.store.reader import RowReader
from everlearn.store.rows import Row


class CrossValidation:
    """`candidates` are the remembered examples that can be left out."""

    def __init__(self, model: Model) -> None:
        method = model.method
        if not isinstance(method, Calibrates):
            raise EverlearnError(
                f"{method.traits.name} cannot leave an example out of what it has learned, so it cannot check itself. "
                "Evaluate it on test images; or `everlearn rebuild` it with the method exact, and check that."
            )
        model.file.check_counts(model.snapshot)
        index = with_full_scenes(model.pinned().rows)
        self._model = model
        self._method = method
        self._reader = RowReader(model.rows, partial(_as_listed, index[np.argsort(index[:, ID])]))
        self._memory = remembered(index, self._reader)
        self.candidates = whole(model, self._memory, index)
        if not isinstance(method, Additive):  # it trains again on what it is given, and needs nothing subtracted
            alone = self.candidates.groups == 0
            self._memory = self.candidates[alone] + self.candidates[~alone]

    def outputs(self, wanted: Examples) -> Iterator[tuple[list[Row], Output]]:
        """For those of the wanted candidates whose class is still known when they are left out."""
        by_model = np.isin(wanted.ids, self._model.rows.model_labelled())
        passes = [self._only(wanted[~by_model], left_out_outputs(self._model, self._memory, self._reader))]
        if by_model.any():
            passes.append(self._only(wanted[by_model], plain_left_out(self._model, self._method, self._memory)))
        tested = 0
        for results in passes:
            for rows, output in results:
                tested += len(rows)
                yield rows, output
        if not tested:
            raise EverlearnError(
                f"The model cannot check itself: of the {self._model.rows.remembered():,} examples that it remembers, "
                "none can be left out with its group and its near-copies while its class keeps others. "
                "Each class needs two distinct scenes, or two groups, with labels that a person gave."
            )

    def _only(self, wanted: Examples, outputs: Iterable[tuple[Examples, Output]]) -> Iterator[tuple[list[Row], Output]]:
        done = 0
        for examples, output in outputs:
            own_scores = output.scores[np.arange(len(examples)), examples.labels]
            use = np.isfinite(own_scores) & np.isin(examples.ids, wanted.ids)
            yield self._reader.rows(examples.ids[use]), output.take(use)
            done += len(examples)
            self._model.runtime.progress("Leaving out", done, len(self._memory))


def _as_listed(listed: Integers, rows: list[Row]) -> list[Row]:
    """Other programs may go on teaching during a long check, as long as they leave these examples as they were."""
    places = np.searchsorted(listed[:, ID], [row.key for row in rows])
    then = listed[np.minimum(places, len(listed) - 1)]
    if [[row.key, row.label, row.rank] for row in rows] != then[:, [ID, LABEL, RANK]].tolist():
        raise Stale
    return rows
