"""Progress over a set of runs, with an estimate of the time left in this run and in all."""

from collections.abc import Sequence
from statistics import fmean
from time import monotonic

from everlearn.streams import Progress

SECONDS_BETWEEN_ESTIMATES = 20


class TimeLeft:
    """A `Progress` that adds the run, the task and the time left to each stage's name.

    `kinds` has a name for each run. A run is expected to last as long as the earlier ones of its kind, or else as
    long as the others.
    """

    def __init__(self, kinds: Sequence[str], progress: Progress) -> None:
        self._kinds, self._progress = kinds, progress
        self._seconds: list[float] = []  # of each finished run
        self._run = 0

    def start_run(self) -> None:
        if self._run:
            self._seconds.append(monotonic() - self._started)
        self._run += 1
        self._started: float = monotonic()
        self._origin = self._started, 0.0  # the time and the tasks done, from which the pace is measured
        self._stages: set[str] = set()
        self._task, self._tasks, self._estimated, self._left = 0, 1, self._started, ""

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage == "Tasks":
            self._task, self._tasks = done, total or 1
        if stage in ("Tasks", "Training") and total:
            tasks_done = self._task + done / total * (stage == "Training")
            if stage not in self._stages:  # neither starting up nor the tasks before a resume count toward the pace
                self._stages.add(stage)
                self._origin, self._estimated = (monotonic(), tasks_done), monotonic()
            if stage == "Tasks" or monotonic() - self._estimated > SECONDS_BETWEEN_ESTIMATES:
                self._estimate(tasks_done)
            if stage == "Tasks" and done == 1:  # nor does the first task, which has nothing to replay or retain
                self._origin = monotonic(), tasks_done
        where = f"Run {self._run} of {len(self._kinds)}, task {self._task + 1} of {self._tasks}"
        self._progress(f"{where}{self._left}: {stage}", done, total)

    def _estimate(self, tasks_done: float) -> None:
        self._estimated, (since, first), seconds = monotonic(), self._origin, list(self._seconds)
        if tasks_done > first:
            per_task = (self._estimated - since) / (tasks_done - first)
            seconds.append(per_task * self._tasks)
        if seconds:

            def expected(kind: str) -> float:
                return fmean([s for k, s in zip(self._kinds, seconds, strict=False) if k == kind] or seconds)

            whole = seconds[-1] if tasks_done > first else expected(self._kinds[self._run - 1])
            run, rest = whole * (1 - tasks_done / self._tasks), sum(map(expected, self._kinds[self._run :]))
            in_all = f", {_duration(run + rest)} in all" if self._run < len(self._kinds) else ""
            self._left = f" (about {_duration(run)} left{in_all})" if run + rest >= 30 else ""


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds > 5400 else f"{max(1, round(seconds / 60))} min"
