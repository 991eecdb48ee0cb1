"""Renaming and describing classes, and changing settings."""

from collections.abc import Mapping
from dataclasses import replace

from everlearn.errors import EverlearnError
from everlearn.learner.update.change import Change, Changed
from everlearn.methods.config import CHANGEABLE
from everlearn.methods.protocol import Additive, Describable, Refittable
from everlearn.sources.sample import class_name


def rename(change: Change, old: object, new: object, merge: bool) -> Changed:
    snapshot, label, name = change.snapshot, change.base.label_of(old), class_name(new)
    former, target = snapshot.classes[label], change.base.classes.get(name, label)
    if name == former:
        raise EverlearnError(f"The class is called {name!r} already.")
    if target != label and not merge:
        raise EverlearnError(f"There is a class {name!r} already. To put the two together, add --merge.")
    moved = snapshot.counts[label]
    snapshot.aliases = {a: target if id == label else id for a, id in snapshot.aliases.items() if a != name}
    snapshot.aliases[former] = target
    snapshot.classes[target] = name
    verb, link = ("rename", "to") if target == label else ("merge", "into")
    change.record("rename", f"{verb} {{}} {link} {{}}", [(former, label, moved), (name, target, 0)])
    if target != label:
        _join(change, label, target)
    change.commit()
    done = f"{verb.title()}d {former!r} {link} {name!r}."
    return Changed(f"{done} Images taught as {former!r} will go to {name!r}.", moved)


def _join(change: Change, old: int, new: int) -> None:
    method, counts = change.model.method, change.snapshot.counts
    if not isinstance(method, Additive | Refittable):
        raise EverlearnError(
            f"{method.traits.name} has been trained to tell these classes apart, and cannot merge them exactly. "
            "Teach the images under the new name with --relabel, or `everlearn rebuild` with the method exact."
        )
    for key in change.rows.keys(old):
        row = replace(change.rows.get(key), label=new)
        change.rows.put(row)
        change.mark_changed(row)
    counts[new], counts[old] = counts[new] + counts[old], 0
    change.end_class(old, new)
    if isinstance(method, Additive):
        method.join(old, new)
    else:
        change.refit()
    change.calibrate()


def describe(change: Change, label: object, text: str | None) -> None:
    method, name = change.model.method, change.base.current_name(class_name(label))
    if not isinstance(method, Describable):
        raise EverlearnError(
            f"{method.traits.name} knows classes only by their images. For classes from words, use the method cvm-plus."
        )
    method.describe(change.class_id(name), text, change.snapshot.classes)
    change.calibrate()
    change.record("describe", "describe {}", [(name, change.class_id(name), 0)])
    change.commit()


def draft_values(change: Change, values: Mapping[str, object]) -> None:
    """Draft new values for the settings that may change."""
    if fixed := [name for name in values if name not in CHANGEABLE]:
        change.model.config.with_values(values)  # an unknown name has its own message
        raise EverlearnError(
            f"{fixed[0]} is fixed when a model is made; only {', '.join(CHANGEABLE)} may change. "
            f"`everlearn rebuild MODEL OUT --set {fixed[0]}=...` makes a new model."
        )
    change.model.config = change.model.config.with_values(values)
    if change.model.config.memory == 0 and isinstance(method := change.model.method, Refittable):
        raise EverlearnError(f"{method.traits.name} learns from its memory alone. Set memory above 0.")
    if change.model.config.memory == 0:  # which promises that no path, thumbnail or feature is kept
        change.clear_pool()


def set_values(change: Change, values: Mapping[str, object]) -> None:
    draft_values(change, values)
    if "memory" in values:
        change.trim()
    promised = change.base.config.general.target_precision or change.model.config.general.target_precision
    if promised or ("memory" in values and isinstance(change.model.method, Additive)):
        change.calibrate()
    change.record("set", "set " + " ".join(f"{name}={value}" for name, value in values.items()))
    change.commit(undoable="memory" not in values or change.model.config.memory != 0)
