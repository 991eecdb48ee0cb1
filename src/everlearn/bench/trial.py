"""One method on one stream, task by task. An interrupted trial resumes after its last whole task."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load

from everlearn.bench.datasets.dataset import Dataset
from everlearn.bench.environment import commit, hardware, versions
from everlearn.bench.metrics import metrics
from everlearn.bench.reader import DatasetReader
from everlearn.bench.scenarios import BY_CLASS, Stream
from everlearn.bench.transfer import transfer
from everlearn.encoders.protocol import Encoder
from everlearn.machine import atomic_write, cache_folder
from everlearn.methods.config import ModelConfig, image_size
from everlearn.methods.examples import LABEL, Examples, Lesson, Memory, table
from everlearn.methods.memories import teach
from everlearn.methods.protocol import ImageCounter, Method, pixel_size
from everlearn.store.snapshot import pack_state
from everlearn.streams import Progress


@dataclass
class Measurements:
    """Accuracies and costs, up to the last finished task."""

    seen: list[float] = field(default_factory=list)
    earlier: list[float] = field(default_factory=list)
    matrix: list[list[float]] = field(default_factory=list)
    transfer: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0  # learning and testing
    reading_seconds: float = 0
    inference_seconds: float = 0  # an image, in the last test
    images_trained: int = 0


@dataclass(frozen=True)
class TrialConfig:
    """A run's data, stream and model. `key` is a digest of them."""

    dataset: Dataset
    scenario: str
    stream: Stream
    model: ModelConfig
    transfer: bool
    stop_after: int | None
    key: str


def run_trial(
    trial: TrialConfig, encoder: Encoder | None, device: str, readers: dict[object, DatasetReader], progress: Progress
) -> dict[str, Any]:
    """A trial's measurements. `readers` keeps decoded images and features for the next trials on this data set."""
    tally, record = ImageCounter(), trial.model.encoder
    method = trial.model.build(encoder, device=device, calibrated=False, progress=progress, tally=tally)
    size, recipe = image_size(method, encoder), record.recipe if record else None
    decoding = trial.model.general.decoding
    reader = DatasetReader(trial.dataset, size, encoder, recipe, progress, decoding)
    reader = readers.setdefault((size, recipe, decoding), reader)
    reader.progress = progress
    software = {"commit": commit(), "versions": versions()}
    return Trial(trial, reader).run(method, tally, progress) | software | {"hardware": hardware(device)}


class Trial:
    def __init__(self, trial: TrialConfig, reader: DatasetReader) -> None:
        self._config, self._reader, self._checkpoint = trial, reader, cache_folder() / "runs" / trial.key
        dataset, stream, seed = trial.dataset, trial.stream, trial.model.general.seed
        self._names = [dataset.classes[label] for label in stream.order]
        labels = np.argsort(stream.order)[dataset.labels]  # a method numbers classes as they come
        ranks = np.random.default_rng([seed, 1]).permutation(len(labels))
        indices = [dataset.train[task] for task in stream.tasks]
        self._tasks = [table(ids, labels[ids], ranks[ids], number) for number, ids in enumerate(indices, 1)]
        self._test = Examples(table(dataset.test, labels[dataset.test], ranks[dataset.test]), reader)
        self._known = np.maximum.accumulate([labels[ids].max() + 1 for ids in indices])
        self._own_tests = [np.isin(self._test.labels, labels[ids]) for ids in indices]
        self._disjoint = trial.scenario in BY_CLASS
        if stream.domains and set(stream.domains) <= set(dataset.domains[dataset.test]):
            self._own_tests = [dataset.domains[dataset.test] == name for name in stream.domains]
            self._disjoint = True

    def run(self, method: Method, tally: ImageCounter, progress: Progress) -> dict[str, Any]:
        record, kept = self._resume(method)
        tally.images, tasks = record.images_trained, len(self._tasks[: self._config.stop_after])
        for task in range(len(record.seen), tasks):
            progress("Tasks", task, tasks)
            started, reading = perf_counter(), self._reader.seconds
            checkpoint = self._checkpoint.with_suffix(f".{task}.safetensors")
            lesson = Lesson(self._tasks[task], self._reader, self._names[: self._known[task]], task + 1, checkpoint)
            memory = Memory(kept.rows, self._reader, self._config.model.capacity).with_examples(kept)
            chosen = teach(method, lesson, memory)
            kept = memory + lesson if chosen is None else chosen
            self._measure(method, task, record)
            record.reading_seconds += self._reader.seconds - reading
            record.seconds += perf_counter() - started - (self._reader.seconds - reading)
            record.images_trained = tally.images
            if self._config.transfer and task + 1 < len(self._tasks):
                future = Examples(np.concatenate(self._tasks[task + 1 :]), self._reader)
                unseen = (split[split.labels >= self._known[task]] for split in (future, self._test))
                record.transfer.append(transfer(method, next(unseen), next(unseen), self._names))
            self._save(method, record, kept)
        result = self._result(method, record, kept)
        self._checkpoint.unlink(missing_ok=True)
        return result

    def _measure(self, method: Method, task: int, record: Measurements) -> None:
        labels, known = self._test.labels, self._known[task]
        seen, predicted = labels < known, []
        owners = np.searchsorted(self._known, np.arange(known), side="right")
        started = perf_counter() - self._reader.seconds
        for batch in self._test[seen].batches():
            scores = method.scores(batch)
            if self._config.scenario == "task":
                scores = np.where(owners == owners[batch.labels, None], scores, -np.inf)
            predicted.append(scores.argmax(axis=1))
        record.inference_seconds = (perf_counter() - self._reader.seconds - started) / seen.sum().item()
        right = np.zeros(len(labels), bool)
        right[seen] = np.concatenate(predicted) == labels[seen]
        record.seen.append(float(right[seen].mean()))
        if task:
            record.earlier.append(float(right[labels < self._known[task - 1]].mean()))
        record.matrix.append([float(right[own].mean()) for own in self._own_tests[: task + 1]])

    def _result(self, method: Method, record: Measurements, kept: Examples) -> dict[str, Any]:
        result: dict[str, Any] = metrics(record.seen, record.earlier, record.matrix if self._disjoint else None)
        for name in ("forward_score", "zero_shot"):
            if curve := [figures[name] for figures in record.transfer if name in figures]:
                result |= {name: fmean(curve), f"{name}_by_task": curve}
        if pixel_size(method) and not method.traits.encoder:
            result["inference_ms"] = 1000 * record.inference_seconds
        state = sum(value.nbytes for value in method.state().values() if isinstance(value, np.ndarray))
        each = 3 * (pixel_size(method) or 0) ** 2 + (kept[:1].features().nbytes if method.traits.encoder else 0)
        carried = sum(array.nbytes for array in _carried(kept).values())
        return result | {
            "seconds": record.seconds,
            "reading_seconds": record.reading_seconds,
            "images_trained": record.images_trained,
            "parameters": method.parameters() if hasattr(method, "parameters") else None,
            "bytes_kept": state + each * len(kept) + carried,
            "remembered": len(kept),
            "class_order": self._names,
            "accuracy": record.seen,
            "accuracy_on_earlier": record.earlier,
            "accuracy_matrix": record.matrix,
            "task_counts": [np.bincount(rows[:, LABEL]).tolist() for rows in self._tasks[: len(record.seen)]],
        }

    def _save(self, method: Method, record: Measurements, kept: Examples) -> None:
        state = {f"state {name}": value for name, value in method.state().items()}
        plain, arrays = pack_state(state | _carried(kept) | {"memory": kept.rows, "record": asdict(record)})
        with atomic_write(self._checkpoint) as scratch:
            scratch.write_bytes(json.dumps(plain).encode() + b"\n" + arrays)

    def _resume(self, method: Method) -> tuple[Measurements, Examples]:
        with suppress(OSError, ValueError, SafetensorError):
            plain, _, arrays = self._checkpoint.read_bytes().partition(b"\n")
            saved = json.loads(plain) | load(arrays)
            method.load({name[6:]: value for name, value in saved.items() if name.startswith("state ")})
            carried: dict[int, dict[str, NDArray[Any]]] = defaultdict(dict)
            for _, id, name in (key.split(" ", 2) for key in saved if key.startswith("carried ")):
                carried[int(id)][name] = saved[f"carried {id} {name}"]
            return Measurements(**saved["record"]), Examples(table(*saved["memory"].T), self._reader, dict(carried))
        return Measurements(), Examples(self._tasks[0][:0], self._reader)


def _carried(kept: Examples) -> dict[str, NDArray[Any]]:
    ids = kept.ids.tolist() if kept.carried else []
    return {f"carried {id} {name}": array for id in ids for name, array in kept.carried.get(id, {}).items()}
