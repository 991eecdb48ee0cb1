"""A row of a paper's table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from everlearn.bench.runner import Result, Run

_EPOCHS = {"naive": 6, "lwf": 6, "icarl": 6, "memo": 6, "ewc": 5, "agem": 2}
_OURS: dict[str, dict[str, object]] = {
    "gtsrb": {"first_epochs": 20, "epochs": 8, "levels": True, "warp": 0.15, "distillation": 0.5, "steadiness": 1},
    "tiny-imagenet": {"size": 32, "first_epochs": 15, "epochs": 6},
}


@dataclass(frozen=True)
class Row:
    title: str
    run: Run
    seeds: int
    figures: Mapping[str, float]  # in percent, the headline first
    defining: tuple[str, ...] = ()  # the settings that make a result this row's; the others only set its budget

    def matches(self, result: Result) -> bool:
        run = self.run
        wanted = {"dataset": run.dataset, "method": run.method, "scenario": run.scenario, "tasks": run.tasks}
        return (
            all(result[name] == value for name, value in wanted.items())
            and run.memory in (None, result["memory"])
            and not result["first_task"]
            and result.get("stop_after") == run.stop_after
            and all(result["settings"][name] == run.settings[name] for name in self.defining)
        )


def reduced(row: Row) -> Row:
    """The row at a budget that two cores can finish: one seed, and for a trained network the small one, briefly.

    The budget is in images, replays counted, so a method that replays more gets fewer epochs. On CIFAR-100 each
    trains on about 0.3M, with every class and the whole test set.
    """
    run = row.run
    if str(run.method).startswith("l2p"):
        run = replace(run, per_class=20, test_per_class=10, settings={**run.settings, "epochs": 2})
    elif run.method not in ("clare", "cvm-plus"):
        size = {"size": 32} if run.dataset == "tiny-imagenet" else {}
        epochs = _EPOCHS.get(str(run.method), 3)
        run = replace(run, settings={**run.settings, **size, "network": "small", "epochs": epochs})
    elif run.method == "cvm-plus" and run.dataset in _OURS:
        run = replace(run, settings=_OURS[run.dataset])
    return replace(row, run=run, seeds=1)
