"""The runner: it prepares runs, executes them here or on a cluster, and saves their results."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import numpy as np

from everlearn import settings as declared
from everlearn.bench.datasets import dataset as datasets
from everlearn.bench.datasets.catalogue import canonical
from everlearn.bench.environment import source_digest
from everlearn.bench.near_copies import with_scenes
from everlearn.bench.reader import DatasetReader
from everlearn.bench.results import Result, whole_command
from everlearn.bench.scenarios import class_order, make_stream
from everlearn.bench.time_left import TimeLeft
from everlearn.bench.trial import TrialConfig, run_trial
from everlearn.encoders import registry as encoders
from everlearn.errors import EverlearnError
from everlearn.machine import atomic_write
from everlearn.methods.config import ModelConfig, saved_recipe
from everlearn.methods.protocol import is_built_in
from everlearn.methods.registry import MethodLike, find_method
from everlearn.streams import Progress


@dataclass(frozen=True)
class Run:
    """One run's arguments. None leaves a choice to the data set or the method."""

    dataset: str
    method: MethodLike = "exact"
    scenario: str = "class"
    tasks: int | None = None
    first_task: int | None = None
    stop_after: int | None = None
    memory: int | str | None = None
    seed: int = 0
    class_order: str | Path | Sequence[str | int] | None = None
    validation: float = 0
    per_class: int | None = None
    test_per_class: int | None = None
    encoder: encoders.EncoderLike | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    transfer: bool = False

    def __post_init__(self) -> None:
        for name in ("tasks", "first_task", "stop_after", "per_class", "test_per_class", "seed"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, declared.whole_number(name, value, int(name != "seed")))
        if not 0 <= self.validation < 1:
            raise EverlearnError(f"validation is a share of the training images, below 1; not {self.validation}.")


@dataclass(frozen=True)
class PreparedRun:
    run: Run
    head: Result
    trial: TrialConfig
    path: Path | None

    def saved(self) -> Result | None:
        with suppress(OSError, ValueError):
            if self.path and (result := dict(json.loads(self.path.read_bytes()))):
                self.path.touch()  # the result that was used last says which source is current
                return result
        return None

    def finished(self, measured: Result) -> Result:
        result = self.head | measured | {"command": _command(self.run, self.head)}
        if self.path:
            with atomic_write(self.path) as scratch:
                lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in result.items())
                scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return result


class Runner:
    """With `out`, each result is written there when it is ready, and one that is there already is not run again."""

    def __init__(
        self, data: Path | None, out: Path | None, device: str, progress: Progress, ray: str | None = None
    ) -> None:
        encoders.check_device(device)
        self._data, self._out, self._device, self._progress, self._ray = data, out, device, progress, ray
        self._datasets: dict[object, datasets.Dataset] = {}
        self._readers: dict[str, dict[object, DatasetReader]] = {}  # of the data set in use
        self._unique = os.urandom(6).hex()  # stands for a source that cannot be read, so that nothing is reused

    def results(self, runs: Sequence[Run]) -> list[Result]:
        for run in runs:  # a slip in the last run's settings should not wait for the first run's hours
            traits = find_method(run.method).traits
            declared.parse([declared.ModelSettings, traits.settings], run.settings)
        if self._out:
            self._out.mkdir(parents=True, exist_ok=True)
        # One encoder finds the near-copies for all runs, so that all are tested on the same images.
        finder = "pixels" if any(run.encoder == "pixels" for run in runs) else encoders.DEFAULT
        plans = [self._plan(run, finder) for run in runs]
        done = {plan.trial.key: saved for plan in plans if (saved := plan.saved())}
        if waiting := {plan.trial.key: plan for plan in plans if plan.trial.key not in done}:
            done |= self._run_here(waiting) if self._ray is None else self._run_on_cluster(waiting, self._ray)
        return [done[plan.trial.key] for plan in plans]

    def _run_here(self, plans: dict[str, PreparedRun]) -> Iterator[tuple[str, Result]]:
        progress = TimeLeft([f"{plan.head['method']} {plan.run.dataset}" for plan in plans.values()], self._progress)
        for key, plan in plans.items():
            record, name = plan.trial.model.encoder, plan.run.dataset
            encoder = encoders.load(record, self._device, plan.run.encoder) if record else None
            self._readers = {name: self._readers.get(name, {})}
            progress.start_run()
            yield key, plan.finished(run_trial(plan.trial, encoder, self._device, self._readers[name], progress))

    def _run_on_cluster(self, plans: dict[str, PreparedRun], address: str) -> Iterator[tuple[str, Result]]:
        from everlearn.bench.distributed import run_on_cluster
        from everlearn.cluster.connection import Cluster

        self._progress("Runs", 0, len(plans))
        with closing(Cluster(address)) as cluster:
            trials = ((plan.trial, plan.run.encoder) for plan in plans.values())
            for count, (key, measured) in enumerate(run_on_cluster(cluster, trials, self._device), 1):
                yield key, plans[key].finished(measured)
                self._progress("Runs", count, len(plans))

    def _whole_dataset(self, run: Run, finder: str) -> datasets.Dataset:
        """A named data set has its own groups. A user's is searched for near-copies, if it is to be split here."""
        general, _ = declared.parse([declared.ModelSettings, find_method(run.method).traits.settings], run.settings)
        key = (run.dataset, general.decoding)
        if key not in self._datasets:
            self._datasets[key] = datasets.load_dataset(run.dataset, self._data, self._progress, general.decoding)
        whole = self._datasets[key]
        is_split_here = whole.spec.test_share or run.validation
        if is_split_here and whole.scenes is None and not canonical(run.dataset):
            whole = with_scenes(whole, finder, self._device, self._progress, general.decoding)
            self._datasets[key] = whole
        return whole.without_domain_groups() if run.scenario == "domain" else whole

    def _plan(self, run: Run, finder: str) -> PreparedRun:
        whole = self._whole_dataset(run, finder)
        dataset = whole.split(run.seed).limited(run.validation, run.per_class, run.test_per_class)
        config = _model_config(run, whole)
        labels, domains = dataset.labels[dataset.train], dataset.domains[dataset.train]
        usual = len(np.unique(domains)) if run.scenario == "domain" else min(dataset.spec.tasks, len(dataset.classes))
        order = None if run.class_order is None else class_order(run.class_order, dataset.classes)
        stream = make_stream(run.scenario, labels, domains, run.tasks or usual, run.seed, order, run.first_task)

        head = _description(run, dataset, config, len(stream.tasks))
        if whole.spec.test_share:
            split = {"test_share": whole.spec.test_share, "groups": len(whole.groups()), "images": len(whole.train)}
            head |= {"fingerprint": whole.fingerprint, "split": split}
        if not is_built_in(config.method):
            head |= {"method_class": config.method.__name__, "source": source_digest(config.method) or self._unique}
        identity = [head, stream.order.tolist(), run.transfer, head.get("source", "")]
        key = sha256(json.dumps(identity).encode()).hexdigest()
        trial = TrialConfig(dataset, run.scenario, stream, config, run.transfer, run.stop_after, key[:32])
        return PreparedRun(run, head, trial, self._out and self._out / f"{_file_stem(head)}-{key[:8]}.json")


def _model_config(run: Run, dataset: datasets.Dataset) -> ModelConfig:
    method, spec = find_method(run.method), dataset.spec
    encoder = run.encoder or (spec.encoder if method.traits.encoder else None)
    usual = {item["name"]: item["default"] for item in declared.describe(method.traits.settings)}
    fitted = {name: value for name, value in spec.defaults(method.traits).items() if value != usual[name]}
    if not method.traits.encoder or encoder == spec.encoder == "pixels":
        fitted["size"] = spec.size
    return ModelConfig.make(method, encoder, run.memory, {**fitted, **run.settings, "seed": run.seed})


def _description(run: Run, dataset: datasets.Dataset, config: ModelConfig, tasks: int) -> Result:
    saved, defaults = config.to_json(), dataset.spec.defaults(config.method.traits)
    return {
        "method": saved["method"],
        "seed": run.seed,
        "dataset": dataset.name,
        "scenario": run.scenario,
        "tasks": tasks,
        "first_task": run.first_task,
        **({"stop_after": run.stop_after} if (run.stop_after or tasks) < tasks else {}),
        "memory": saved["memory"],
        "encoder": saved["encoder"] and saved["encoder"]["name"],
        "recipe": saved_recipe(saved),
        "settings": saved["values"],
        "chosen": {n: saved["values"][n] for n in sorted(run.settings) if saved["values"][n] != defaults.get(n)},
        "validation": run.validation,
        "per_class": run.per_class,
        "test_per_class": run.test_per_class,
        "train_images": len(dataset.train),
        "test_images": len(dataset.test),
        "dropped": dataset.dropped,
        "fingerprint": dataset.fingerprint,
    }


def _file_stem(head: Result) -> str:
    stem = f"{head['dataset']}-{head['scenario']}-{head['method']}-seed{head['seed']}"
    return "".join(letter if letter.isalnum() or letter in "-+" else "_" for letter in stem)[:150]


def _command(run: Run, head: Result) -> str:
    method = run.method if isinstance(run.method, str) else head["method"]
    words = ["everlearn", "bench", canonical(run.dataset) or run.dataset, "--method", method]
    stream = ("scenario", "tasks", "first_task", "stop_after")
    for name in (*stream, "memory", "validation", "per_class", "test_per_class"):
        if head.get(name) or (name == "memory"):
            words += [f"--{name.replace('_', '-')}", str(head[name])]
    if run.encoder:
        words += ["--encoder", head["encoder"]]
    if run.class_order is not None:
        words += ["--class-order", str(run.class_order) if isinstance(run.class_order, str | Path) else "FILE"]
    return whole_command(words, head["chosen"], run.transfer, run.seed)
