"""One whole state of a model: a snapshot, with its method and its encoder made when they are first needed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.cluster.pipeline import Workers
from everlearn.encoders.protocol import Encoder, stacked
from everlearn.encoders.student import STUDENT, Student
from everlearn.errors import EverlearnError, no_such
from everlearn.heads.calibration import Calibration
from everlearn.heads.protocol import Integers
from everlearn.images.bands import Decoding
from everlearn.learner.loading import EncoderLoader
from everlearn.learner.scales import Scales
from everlearn.methods import registry as methods
from everlearn.methods.config import ModelConfig, image_size
from everlearn.methods.examples import ID, SCENE, ArrayReader, Examples
from everlearn.methods.predictor import Answers, Predictor
from everlearn.methods.protocol import Method, pixel_size
from everlearn.pipeline import Pipeline
from everlearn.sources.resolve import Samples, Sources
from everlearn.sources.sample import class_name
from everlearn.store.examples import ExampleTable
from everlearn.store.feature_cache import job_cache
from everlearn.store.model_file import ModelFile
from everlearn.store.rows import Row
from everlearn.store.snapshot import Snapshot
from everlearn.streams import Progress


@dataclass(frozen=True)
class Runtime:
    """Where a model's work is done, and who hears of its progress."""

    device: str
    progress: Progress
    workers: Workers | None


@dataclass
class Model:
    snapshot: Snapshot
    file: ModelFile
    encoders: EncoderLoader
    runtime: Runtime
    method_class: type[Method] | None  # the user's own, if they gave one
    is_pinned: bool = False
    searched: dict[str, Any] = field(default_factory=dict, init=False)  # what `neighbours` has read of each class
    derived: dict[str, Any] = field(default_factory=dict, init=False)  # costly results that hold for this state

    @cached_property
    def rows(self) -> ExampleTable:
        """Unless the model is pinned, they are as the file has them now, which another program may have changed."""
        return self.file.rows.pinned(self.snapshot) if self.is_pinned else self.file.rows

    def pinned(self) -> "Model":
        """For work that sets rows against the snapshot: reading them raises `Stale` once the file has moved on."""
        return replace(self, is_pinned=True)

    @cached_property
    def config(self) -> ModelConfig:
        name = self.snapshot.settings["method"]
        if self.method_class is None and name not in methods.BUILT_IN and name not in methods.summaries():
            raise EverlearnError(
                f"{self.file.name} uses the method {name!r}, which is not installed. "
                "Name it with --method FILE.py:CLASS, EVERLEARN_METHOD=FILE.py:CLASS or Learner(path, method=...); "
                "or install the package that registers it."
            )
        config = ModelConfig.from_json(self.method_class or methods.find_method(name), self.snapshot.settings)
        return replace(config, encoder=config.encoder and self.encoders.load(config.encoder)[0])

    @cached_property
    def encoder(self) -> Encoder | None:
        return self.encoders.load(self.config.encoder)[1] if self.config.encoder else None

    @cached_property
    def method(self) -> Method:
        method = self.config.build(self.encoder, device=self.runtime.device, progress=self.runtime.progress)
        if self.snapshot.state:
            method.load(self.snapshot.state)
        return method

    @contextmanager
    def pipeline(self, target: Path | None = None) -> Iterator[Pipeline]:
        """From samples to what the method reads. A job that writes to `target` resumes where the last one stopped."""
        record, workers = self.config.encoder, self.runtime.workers
        encoder, pixels = self.encoders.load(record) if record else None, bool(pixel_size(self.method))
        remote = (
            partial(workers.run, size=self.size, decoding=self.decoding, encoder=encoder, pixels=pixels)
            if workers
            else None
        )
        with job_cache(target, record.recipe if record else None, self.decoding) as cache:
            yield Pipeline(self.size, self.encoder, cache, self.runtime.progress, remote, self.decoding)

    @property
    def decoding(self) -> Decoding:
        is_student = self.config.encoder is not None and self.config.encoder.recipe.kind == STUDENT
        return replace(self.config.general.decoding, coarse=is_student)

    @cached_property
    def scales(self) -> Scales:
        """Of the deep pictures that it holds."""
        return Scales().add(self.rows.scales())

    @cached_property
    def size(self) -> int:
        return image_size(self.method, self.encoder)

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each class's id, by name in order."""
        return dict(sorted((name, label) for label, name in enumerate(self.snapshot.classes) if name))

    @cached_property
    def names(self) -> list[str]:
        return list(self.classes)

    @cached_property
    def columns(self) -> Integers:
        """Where the method's scores for `names` are."""
        return np.array(list(self.classes.values()), np.int64)

    @cached_property
    def predictor(self) -> Predictor:
        """Gives probabilities in the order of `names`."""
        calibration = Calibration.from_json(self.snapshot.calibration)
        return Predictor(self.method, calibration, self.columns, self.config.general.unknown_rate)

    @property
    def known_names(self) -> set[str]:
        """The classes' names, and their old ones."""
        return {*self.classes, *self.snapshot.aliases}

    @property
    def renamed(self) -> dict[str, str]:
        """Old names, and what they are now."""
        return {name: self.current_name(name) for name in sorted(self.snapshot.aliases)}

    def current_name(self, name: str) -> str:
        """What a class is called now, if it was renamed."""
        alias = self.snapshot.aliases.get(name)
        return name if alias is None else self.snapshot.classes[alias]

    def without_old_names(self, names: Collection[str]) -> "Model":
        """The same state, in which these names no longer lead to the classes that once had them."""
        kept = {name: label for name, label in self.snapshot.aliases.items() if name not in names}
        return self if kept == self.snapshot.aliases else replace(self, snapshot=replace(self.snapshot, aliases=kept))

    def label_of(self, name: object) -> int:
        """The id of a class that must exist."""
        if (found := self.classes.get(class_name(name))) is None:
            raise no_such("class", str(name), self.classes)
        return found

    def samples(self, sources: Sources, reading: Mapping[str, Any], *, warns: bool = True) -> Samples:
        """For this model to look at: an annotated folder is its boxes only if the model knows boxes."""
        return Samples(sources, reading=reading, warns=warns, whole_pictures=not self.rows.has_boxes())

    def answers_for(self, rows: Sequence[Row]) -> Answers:
        """From their stored features."""
        return self.predictor.predict(examples_of(rows))

    def testable(self, examples: Examples, *, picked: bool = False) -> Examples:
        """Those that are a fair sample to measure the model by; with `picked`, also those picked out of a pool.

        It is never measured against its own labels, on corrections, or on scenes that its student was trained on.
        """
        unfit = self.rows.model_labelled() + self.rows.selected("correction")
        if not picked:
            unfit += self.rows.selected("picked")
        if isinstance(self.encoder, Student):
            trained = self.rows.remembered_keys(self.was_trained_on)
            memory = self.rows.memory()
            scenes = memory[np.isin(memory[:, ID], trained), SCENE]
            unfit += trained + memory[np.isin(memory[:, SCENE], scenes[scenes != 0]), ID].tolist()
        return examples[~np.isin(examples.ids, unfit)]

    def was_trained_on(self, id: bytes) -> bool:
        """Whether the encoder is a student that was trained on this sample."""
        return isinstance(self.encoder, Student) and self.encoder.was_trained_on(id)

    def row_by_id(self, id: str) -> Row | None:
        """A labelled or pooled sample."""
        try:
            return self.rows.find_any(bytes.fromhex(id))
        except (ValueError, TypeError):
            return None

    def rows_by_id(self, ids: Iterable[str]) -> list[Row]:
        rows = {}
        for id in [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids:
            if (row := self.row_by_id(id)) is None:
                raise EverlearnError(
                    f"The model holds no example with the id {id!r}. `audit`, `examples` and `suggest` give ids."
                )
            rows[row.key] = row
        return list(rows.values())


def examples_of(rows: Sequence[Row]) -> Examples:
    """With their stored features and labels."""
    return ArrayReader(features=stacked([row.features or {} for row in rows])).examples([row.label for row in rows])
