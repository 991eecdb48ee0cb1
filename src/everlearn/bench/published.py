"""A row of a paper's table."""

from collections.abc import Mapping
from dataclasses import dataclass

from everlearn.bench.runner import Result, Run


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
            and all(result["settings"][name] == run.settings[name] for name in self.defining)
        )
