"""Predicting a model's own examples as if it had never seen them, their groups or their near-copies."""

from collections.abc import Iterator

import numpy as np

from everlearn.heads.protocol import Integers, Output
from everlearn.learner.model import Model
from everlearn.methods.examples import GROUP, RANK, SCENE, Examples, Reader
from everlearn.methods.protocol import Additive, Calibrates, Method
from everlearn.store.examples import EVICTED


def remembered(index: Integers, reader: Reader) -> Examples:
    return Examples(index[index[:, RANK] != EVICTED], reader)


def whole(model: Model, examples: Examples, index: Integers) -> Examples:
    """Those examples whose group and scene can be left out. `index` must list all the members of both.

    A method that sums its examples cannot subtract the evicted ones. Other methods keep little of any large scene, and
    leave out what they have of it.
    """
    evicted = index[index[:, RANK] == EVICTED]
    broken = (examples.groups != 0) & np.isin(examples.groups, evicted[:, GROUP])
    if isinstance(model.method, Additive):
        broken |= (examples.scenes != 0) & np.isin(examples.scenes, evicted[:, SCENE])
    return examples[~broken]


def copy_without(model: Model, examples: Examples) -> Method:
    """The model's method as if it had never been taught these examples."""
    method = model.config.build(model.encoder)
    assert isinstance(method, Additive)
    method.load(model.method.state())
    method.subtract(examples)
    return method


def left_out_outputs(model: Model, examples: Examples, reader: Reader) -> Iterator[tuple[Examples, Output]]:
    """Outputs for those of the examples that a person labelled. Each is left out with its group and scene among them.

    A label that the model gave repeats what it had learned from a person's, so it would vouch for that example. Each
    fold is therefore predicted without the model's labels; or with them, where they make it worse.
    """
    method = model.method
    assert isinstance(method, Calibrates)
    guessed_keys = model.rows.model_labelled()
    examples = examples[~np.isin(examples.ids, guessed_keys)]
    with_guesses = plain_left_out(model, method, examples)
    if not guessed_keys or not isinstance(method, Additive):
        yield from with_guesses
        return
    memory = Examples(model.rows.memory(), reader)
    guessed = memory[np.isin(memory.ids, guessed_keys)]
    if len(guessed) < len(guessed_keys):  # some have left the memory, and cannot be subtracted
        return
    unaided = copy_without(model, guessed)
    assert isinstance(unaided, Calibrates)
    for fold, output in plain_left_out(model, unaided, examples):
        aided = next(other for same, other in with_guesses if same.ids[0] == fold.ids[0])
        is_worse = _right(aided, fold) < _right(output, fold)
        yield fold, Output(aided.scores if is_worse else output.scores, output.in_distribution)


def plain_left_out(model: Model, method: Calibrates, examples: Examples) -> Iterator[tuple[Examples, Output]]:
    """The method's own outputs. Subtracting an example that it never held leaves sums that no images could give."""
    try:
        yield from method.left_out(examples)
    except np.linalg.LinAlgError as error:
        raise model.rows.database.damaged("its examples are not those that it learned") from error


def _right(output: Output, examples: Examples) -> int:
    return int((output.scores.argmax(axis=1) == examples.labels).sum())
