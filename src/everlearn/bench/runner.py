"""Running what is asked for, sharing the data between runs, and recording all that a reader needs to trust them."""

import inspect
import json
import os
import platform
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from everlearn import settings as declared
from everlearn.bench import dataset as datasets
from everlearn.bench.reader import DatasetReader
from everlearn.bench.scenarios import class_order, make_stream
from everlearn.bench.trial import Trial
from everlearn.encoders import registry as encoders
from everlearn.errors import EverlearnError
from everlearn.machine import cache_folder, cores, whole_file
from everlearn.methods.making import Choices, image_size
from everlearn.methods.protocol import Tally
from everlearn.methods.registry import MethodLike, find_method
from everlearn.streams import Progress

Result: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """One run. None leaves a choice to the data set or the method."""

    dataset: str
    method: MethodLike = "exact"
    scenario: str = "class"
    tasks: int | None = None
    first_task: int | None = None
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
        for name, least in (("tasks", 1), ("first_task", 1), ("per_class", 1), ("test_per_class", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, declared.whole_number(name, value, least))
        if not 0 <= self.validation < 1:
            raise EverlearnError(f"validation is a share of the training images, below 1; not {self.validation}.")


class Runner:
    """With `out`, each result is written there when it is ready, and one that is there already is not run again."""

    def __init__(self, data: Path | None, out: Path | None, device: str, progress: Progress) -> None:
        encoders.check_device(device)
        self._data, self._out, self._device, self._progress = data, out, device, progress
        self._datasets: dict[str, datasets.Dataset] = {}
        self._readers: dict[object, DatasetReader] = {}
        self._where = ""

    def results(self, runs: Sequence[Run]) -> Iterator[Result]:
        for run in runs:  # a slip in the last run's settings should not wait for the first run's hours
            traits = find_method(run.method).traits
            declared.parse([declared.ModelSettings, traits.settings], run.settings)
        if self._out:
            self._out.mkdir(parents=True, exist_ok=True)
        for number, run in enumerate(runs, 1):
            yield self._result(run, partial(self._report, f"Run {number} of {len(runs)}"))

    def _report(self, run: str, stage: str, done: int, total: int | None) -> None:
        if stage == "Tasks":
            self._where = f"{run}, task {done + 1} of {total}"
        self._progress(f"{self._where}: {stage}", done, total)

    def _result(self, run: Run, progress: Progress) -> Result:
        if run.dataset not in self._datasets:
            self._datasets = {run.dataset: datasets.load(run.dataset, self._data, self._progress)}
            self._readers = {}
        whole = self._datasets[run.dataset]
        dataset, choices = whole.limited(run.validation, run.per_class, run.test_per_class), _choices(run, whole)
        labels, domains = dataset.labels[dataset.train], dataset.domains[dataset.train]
        usual = len(np.unique(domains)) if run.scenario == "domain" else min(dataset.entry.tasks, len(dataset.classes))
        order = None if run.class_order is None else class_order(run.class_order, dataset.classes)
        stream = make_stream(run.scenario, labels, domains, run.tasks or usual, run.seed, order, run.first_task)

        head = _description(run, dataset, choices, len(stream.tasks))
        key = sha256(json.dumps([head, stream.order.tolist(), run.transfer, _own_code(choices)]).encode()).hexdigest()
        path = self._out and self._out / f"{_file_stem(head)}-{key[:8]}.json"
        with suppress(OSError, ValueError):
            if path:
                return dict(json.loads(path.read_bytes()))

        record, tally = choices.encoder, Tally()
        encoder = encoders.load(record, self._device, run.encoder) if record else None
        method = choices.build(encoder, device=self._device, calibrated=False, progress=progress, tally=tally)
        size, recipe = image_size(method, encoder), record.recipe if record else None
        reader = self._readers.setdefault((size, recipe), DatasetReader(whole, size, encoder, recipe, progress))
        reader.progress = progress
        trial = Trial(dataset, run.scenario, stream, reader, run.seed, cache_folder() / "runs" / key[:32])
        result = head | trial.run(method, tally, choices.capacity, run.transfer, progress)
        result |= {"command": _command(run, head), "versions": _versions(), "hardware": _hardware(self._device)}
        if path:
            with whole_file(path) as scratch:
                lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in result.items())
                scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return result


def _choices(run: Run, dataset: datasets.Dataset) -> Choices:
    method, entry = find_method(run.method), dataset.entry
    encoder = run.encoder or (entry.encoder if method.traits.encoder else None)
    fitted: dict[str, object] = {}
    if not method.traits.encoder or encoder == entry.encoder == "pixels":
        fitted["size"] = entry.size
    if not entry.flips and hasattr(method.traits.settings, "flip"):
        fitted["flip"] = False
    return Choices.make(method, encoder, run.memory, {**fitted, **run.settings, "seed": run.seed})


def _description(run: Run, dataset: datasets.Dataset, choices: Choices, tasks: int) -> Result:
    saved = choices.to_json()
    defaults = {item["name"]: item["default"] for item in declared.describe(choices.method.traits.settings)}
    return {
        "method": saved["method"],
        "seed": run.seed,
        "dataset": dataset.name,
        "scenario": run.scenario,
        "tasks": tasks,
        "first_task": run.first_task,
        "memory": saved["memory"],
        "encoder": saved["encoder"] and saved["encoder"]["name"],
        "recipe": saved["encoder"] and saved["encoder"]["recipe"],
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


def _own_code(choices: Choices) -> str:
    """A method from outside the package may be edited between runs, and must not meet its old results."""
    if not choices.method.__module__.startswith("everlearn."):
        with suppress(OSError, TypeError):
            return Path(inspect.getfile(choices.method)).read_bytes().hex()
        return os.urandom(8).hex()
    return ""


def _file_stem(head: Result) -> str:
    stem = f"{head['dataset']}-{head['scenario']}-{head['method']}-seed{head['seed']}"
    return "".join(letter if letter.isalnum() or letter in "-+" else "_" for letter in stem)[:150]


def _command(run: Run, head: Result) -> str:
    words = ["everlearn", "bench", head["dataset"]]
    for name in ("method", "scenario", "tasks", "first_task", "memory", "validation", "per_class", "test_per_class"):
        if head[name] or (name == "memory"):
            words += [f"--{name.replace('_', '-')}", str(head[name])]
    if run.encoder:
        words += ["--encoder", head["encoder"]]
    if run.class_order is not None:
        words += ["--class-order", str(run.class_order) if isinstance(run.class_order, str | Path) else "FILE"]
    words += [word for name, value in head["chosen"].items() for word in ("--set", f"{name}={value}")]
    return shlex.join([*words, *["--transfer"] * run.transfer, "--seed", str(run.seed)])


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("everlearn", "numpy", "pillow", "onnxruntime", "torch", "timm", "transformers"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _hardware(device: str) -> dict[str, Any]:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    return {
        "processor": processor,
        "machine": platform.machine(),
        "cores": cores(),
        "system": platform.system(),
        "device": device,
    }
