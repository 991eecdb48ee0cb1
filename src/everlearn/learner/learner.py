"""`Learner`, the public interface. The work is in the packages beside it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import RLock
from typing import Any, Self, TypeAlias, TypeVar

from everlearn.cluster.pipeline import Workers
from everlearn.encoders.protocol import Portable
from everlearn.encoders.registry import EncoderLike, check_device
from everlearn.errors import EverlearnError
from everlearn.export.onnx_file import CHECKED, Exported, Exporter
from everlearn.learner.distill.distillation import MINUTES, trained_student
from everlearn.learner.distill.report import Distilled, compare, warnings
from everlearn.learner.evaluation import evaluation, figures
from everlearn.learner.evaluation.audit import Suspect, suspects
from everlearn.learner.evaluation.figures import Evaluation
from everlearn.learner.inference import arrays, neighbours
from everlearn.learner.inference.arrays import Embedded, Probabilities
from everlearn.learner.inference.frames import Predictions
from everlearn.learner.inference.predict import predict_and_write
from everlearn.learner.info import Info, class_counts, model_info
from everlearn.learner.loading import EncoderLoader
from everlearn.learner.model import Model, Runtime
from everlearn.learner.options import Options
from everlearn.learner.pool.edit import Pooled, add_to_pool, clear_pool
from everlearn.learner.pool.labels import Labelled, write_labels
from everlearn.learner.pool.status import PoolStatus, pool_status
from everlearn.learner.pool.suggest import Suggestion, suggestions, write_sheet
from everlearn.learner.update import edits, lesson
from everlearn.learner.update.change import Change, Changed, check_class_count
from everlearn.learner.update.find_again import ImagesNeeded
from everlearn.learner.update.forget import forget_class, forget_images, forget_rows
from everlearn.learner.update.ingest import Ingest, labelled_ids
from everlearn.learner.update.merge import (
    check_mergeable,
    inherit_packed_encoder,
    merge_models,
    merged_settings,
    reads_features_of,
)
from everlearn.learner.update.rebuild import rebuilt_settings, stage_examples
from everlearn.learner.update.reconcile import Learned
from everlearn.learner.update.undo import check_last_change, undo_last
from everlearn.machine import atomic_write, user_path
from everlearn.methods.frozen.exact import Exact
from everlearn.methods.registry import MethodLike, find_method
from everlearn.predictions import Example, Prediction
from everlearn.reprs import brief
from everlearn.settings import Capacity, whole_number
from everlearn.sources.layouts.labels import doubts
from everlearn.sources.memory.collections import is_collection
from everlearn.sources.reading import Request
from everlearn.sources.resolve import Samples, Sources, each_source
from everlearn.sources.sample import class_name
from everlearn.sources.trees.tree import IMAGE_SUFFIXES
from everlearn.sources.watch import watched
from everlearn.store.examples import Stale
from everlearn.store.model_file import ModelFile
from everlearn.store.snapshot import Snapshot
from everlearn.streams import Progress, silent
from everlearn.writers.output import Output

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]
RETRIES = 10  # of a reading that other programs' changes cut short


class Learner:
    """An image classifier that learns lesson by lesson, and lives in one file.

    The first lesson creates the file; with no path, the model lives in memory. `method`, `encoder` and `settings`
    are chosen then, and must match from then on. What `set` can change may differ, and holds from the next lesson.
    Every call starts from the file as it is at that moment, and every change lands whole or not at all.
    `ray` spreads decoding and encoding over a Ray cluster: its address, or `local`. `progress(stage, done, total)` is
    called during long work, and raising from it cancels the work.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        method: MethodLike | None = None,
        encoder: EncoderLike | None = None,
        memory: Capacity | str | None = None,
        settings: Mapping[str, object] | None = None,
        device: str = "auto",
        ray: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        check_device(device)
        values = dict(settings or {}) | ({} if memory is None else {"memory": memory})
        self._options = Options(None if method is None else find_method(method), encoder, values)
        workers = None if ray is None else Workers(ray, device)
        device = "auto" if workers and device.startswith("cuda") else device  # only the workers need have a GPU
        self._runtime = Runtime(device, progress or silent, workers)
        self._file = ModelFile(None if path is None else user_path(path))
        self._encoders = EncoderLoader(self._file, encoder, device)
        self._loaded: Model | None = None
        self._changing = RLock()
        try:
            if self._current() is None:
                if self._file.path and self._file.path.suffix.lower() in IMAGE_SUFFIXES:
                    raise EverlearnError(f"{path} is an image's name. The model's file comes first, then the images.")
                self._options.check_new()
        except BaseException:
            self.close()
            raise

    @property
    def classes(self) -> dict[str, int]:
        """How many images each class has been taught, by name in order."""
        model = self._current()
        return class_counts(model) if model else {}

    def info(self) -> Info:
        """The model's classes, settings and history."""
        while True:
            with suppress(Stale):
                return model_info(self._model())

    def learn(
        self,
        sources: Sources,
        *,
        label: object = None,
        labels: Iterable[object] | None = None,
        groups: Iterable[object] | None = None,
        relabel: bool = False,
        accept_model_labels: bool = False,
        reviewed: bool = False,
        dry_run: bool = False,
        revive: Iterable[object] = (),
        change: int | None = None,
        **reading: Any,
    ) -> Learned:
        """Teach one lesson: a folder of class folders, an archive, a table; or images with `label` or `labels`.

        `groups` names each image's site, camera or burst. `relabel` moves images that are known under another label.
        A label that a model gave, as in sorted folders or a table of predictions, is left out. `reviewed` says that a
        person has checked all such labels, and `accept_model_labels` learns them as the model's own.
        `revive` lists old names of renamed classes that are to be classes again. With `change`, here and in every
        edit that takes it, nothing is done unless that is the last change's number.
        `reading`, here and wherever sources are taken, is any of `column`, `images`, `label_from`, `boxes`,
        `min_confidence`, `every` and `encoding`.
        """
        known = self._current()
        samples = Samples(
            sources,
            label=label,
            labels=labels,
            groups=groups,
            needs_labels=True,
            reading=reading,
            classes=self._request().classes,
            model_labels=accept_model_labels,
            reviewed=reviewed,
        )
        census, before = samples.census(), self.classes
        if census:
            names = {known.current_name(name) if known else name for name in census if name}
            check_class_count(len(names.union(before)))
        total = census.total() if census else None
        result = self._lesson(
            lambda ingest: ingest.read(samples, total), relabel, dry_run, revive=revive, seen=change, reviewed=reviewed
        )
        notes = [*samples.report.notes, *result.notes, *doubts(str(self._file.path or "MODEL"), result.classes, before)]
        return replace(result, notes=notes, read_as=samples.report.lines())

    def predict(
        self,
        sources: Sources,
        top: int = 3,
        *,
        nearest: int = 0,
        out: PathLike | None = None,
        format: str | None = None,
        sort_into: PathLike | None = None,
        watch: bool = False,
        **reading: Any,
    ) -> Predictions:
        """A prediction for each image, lazily and in order, with the `nearest` remembered examples of its class.

        `out` writes CSV, or JSON or JSON Lines by its suffix, or a `format`: `megadetector`, `label-studio` or `coco`.
        `sort_into` copies each file into its class's folder. Both do all the work now, unless `watch` is set: that
        follows folders for as long as the results are asked for.
        """
        stream = self._predictions(sources, top, out, sort_into, nearest, format, watch, **reading)
        return Predictions(stream if watch or (out is None and sort_into is None) else iter(list(stream)), sources)

    def predict_proba(self, sources: Sources, **reading: Any) -> Probabilities:
        """Every class's probability for each image, and the classes of the columns. An unreadable image is an error."""
        return arrays.probabilities(model := self._taught(), model.samples(sources, reading))

    def embed(self, sources: Sources, *, out: PathLike | None = None, **reading: Any) -> Embedded:
        """Each image's features: the encoder's main view, or a trained network's own. `out` writes an .npz."""
        return arrays.embed(
            model := self._taught(), model.samples(sources, reading), None if out is None else user_path(out)
        )

    def pool(self, sources: Sources | None = None, *, clear: bool = False, **reading: Any) -> Pooled:
        """Keep unlabelled images, encoded once, for `suggest` and `labels`; or `clear` them out for good.

        It creates the model if need be, and changes no score.
        """
        if clear == (sources is not None):
            raise EverlearnError("Give either the images to pool, or clear.")
        if sources is None:
            return self._edit(clear_pool)
        samples = Samples(sources, reading=reading)
        result = self._edit(lambda change: add_to_pool(change, samples), create=True)
        return replace(result, notes=samples.report.notes + result.notes)

    def suggest(
        self, count: int = 10, *, skip: Iterable[str] = (), out: PathLike | None = None, only_checks: bool = False
    ) -> list[Suggestion]:
        """The pooled images most worth labelling next. Each suggestion lists similar images.

        Some are checks: images drawn at random, on which the pool's promise and the model's own accuracy rest.
        `only_checks` gives the batch of checks that is next, and nothing else. `skip` excludes these ids and their
        neighbours. `out` writes a CSV which, once its `label` column is filled in, is a source for `learn`.
        """
        skipped = list(skip)
        count = whole_number("count", count, 1)
        found = self._read(lambda: suggestions(self._model(), count, skipped, only_checks=only_checks))
        if out is not None:
            write_sheet(found, user_path(out))
        return found

    def pool_status(self) -> PoolStatus:
        """How much of the pool the model can label at its `target_precision`, and whether labelling can stop."""
        return self._read(lambda: pool_status(self._model()))

    def labels(
        self, *, out: PathLike | None = None, format: str | None = None, sort_into: PathLike | None = None
    ) -> Iterator[Labelled]:
        """Each remembered and pooled image with its label, and who gave it: a person or the model.

        `out`, `format` and `sort_into` are as for `predict`, but the model's labels are sorted into `CLASS/_by_model`.
        """
        stream = self._labels(out, format, sort_into)
        return stream if out is None and sort_into is None else iter(list(stream))

    def examples(self, label: object = None, *, ids: Iterable[str] | None = None, most: int = 100) -> list[Example]:
        """Remembered examples with their thumbnails: some of every class, some of one, or those with these ids."""
        wanted = list(ids) if isinstance(ids, Iterator) else ids  # they may be gone through twice

        def look() -> list[Example]:
            model = self._model().pinned()
            if wanted is not None:
                return [neighbours.as_example(model, row) for row in model.rows_by_id(wanted) if row.rank is not None]
            chosen = None if label is None else model.label_of(label)
            return neighbours.remembered(model, chosen, whole_number("most", most))

        return self._read(look)

    def evaluate(
        self,
        sources: Sources | None = None,
        *,
        label: object = None,
        labels: Iterable[object] | None = None,
        report: PathLike | None = None,
        against: "PathLike | Learner | None" = None,
        reviewed: bool = False,
        **reading: Any,
    ) -> Evaluation:
        """Score the model on labelled images; with none, cross-validate it on its memory.

        Images that the model has learned are left out, and so are copies of them. `report` writes an HTML page.
        `against` tests an older model too, and says what got better and worse. `reviewed` is as for `learn`.
        """
        if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
            raise EverlearnError(f"A report is a web page. Give a name that ends in .html; not {report}.")
        if sources is None and (label is not None or labels is not None):
            raise EverlearnError("A label is for test images. Give the images too, or leave it out.")
        if against is not None and sources is not None:  # they will be gone through twice
            sources = sources if is_collection(sources) else list(each_source(sources, labels is not None))
            labels = None if labels is None else list(labels)

        def run(model: Model, older: Model | None = None) -> Evaluation:
            if sources is None:
                return evaluation.on_memory(model)
            samples = Samples(
                sources,
                label=label,
                labels=labels,
                needs_labels=True,
                reading=reading,
                classes=model.known_names,
                reviewed=reviewed,
            )
            return evaluation.on_samples(model, samples, older)

        def look() -> Evaluation:
            with self._changing, ExitStack() as stack:
                model = self._taught()
                older = None if against is None else self._other(against, stack)._taught()
                result = run(model, older if older and reads_features_of(older, model) else None)
                if older and not result.against:
                    result.against = figures.compare(model, result, {x.id: x.predicted for x in run(older).outcomes})
                return result

        result = self._read(look) if sources is None else look()
        if report is not None:
            from everlearn.learner.evaluation.report import write_report  # jinja is slow to import

            write_report(user_path(report), self._file.name, self.info(), result)
        return result

    def audit(self) -> list[Suspect]:
        """The remembered examples whose label the rest of the model disagrees with, most suspect first."""
        return self._read(lambda: suspects(self._taught()))

    def relabel(
        self,
        ids: Iterable[str],
        label: object = None,
        *,
        labels: Iterable[object] | None = None,
        revive: Iterable[object] = (),
        change: int | None = None,
    ) -> Learned:
        """Label pooled or remembered images, by the ids from `suggest`, `audit` or `examples`. It needs no files.

        Give one `label` for all of them, or `labels` with one for each.
        """
        pairs = labelled_ids(ids, label, labels)

        def stage(ingest: Ingest) -> None:
            ingest.by_id = True
            for id, name in pairs:
                (row,) = ingest.model.rows_by_id([id])
                if not ingest.is_complete(row):
                    raise EverlearnError("That example has left the memory. Teach its file again, with relabel.")
                ingest.stage(replace(row, labelled_by="person"), name)

        self._model()
        return self._lesson(stage, relabel=True, revive=revive, seen=change)

    def forget(
        self,
        sources: Sources | None = None,
        *,
        label: object = None,
        ids: Iterable[str] | None = None,
        change: int | None = None,
        **reading: Any,
    ) -> Changed:
        """Remove images, a whole class, or examples by id. This cannot be undone."""
        if sum(given is not None for given in (sources, label, ids)) != 1:
            raise EverlearnError("Say what to forget in one way: images, or a label, or ids.")

        def edit(change: Change) -> Changed:
            if sources is not None:
                return forget_images(change, sources, reading)
            return forget_class(change, label) if ids is None else forget_rows(change, change.model.rows_by_id(ids))

        return replace(self._edit(edit, seen=change), classes=self.classes)

    def rename(self, old: object, new: object, *, merge: bool = False, change: int | None = None) -> Changed:
        """Rename a class, or `merge` it into another. Later lessons under the old name go to the new one."""
        renamed = self._edit(lambda draft: edits.rename(draft, old, new, merge), seen=change)
        return replace(renamed, classes=self.classes)

    def undo(self, *, change: int | None = None) -> Changed:
        """Take back the last change; with `change`, only if that is its number.

        There is one step back, and none after `forget`.
        """
        with self._changing:
            return undo_last(self._model, change)

    def set(self, /, **values: object) -> Info:
        """Change `memory`, `unknown_rate` or `target_precision`.

        A smaller memory evicts at once, and `memory=0` cannot be undone.
        """
        if values:
            self._edit(lambda change: edits.set_values(change, values))
            kept = {name: value for name, value in self._options.values.items() if name not in values}
            self._options = replace(self._options, values=kept)
        return self.info()

    def describe(self, label: object, text: str | None = None) -> Info:
        """For the `cvm` methods: add a class from words alone, or give a class better words than its name."""
        self._edit(lambda change: edits.describe(change, label, text), create=True)
        return self.info()

    def merge(self, out: PathLike, *others: "PathLike | Learner") -> Info:
        """Write a new model that holds all that this one and the others have learned."""
        with self._changing, ExitStack() as stack:
            models = [self._model(), *(self._other(other, stack)._model() for other in others)]
            check_mergeable(models, any_views=True)
            merged = self._other(_unused(out), stack)
            merged._file.check_writable()
            change = Change(replace(merged._open(Snapshot(merged_settings(models))), encoders=self._encoders))
            merge_models(change, models)
            inherit_packed_encoder(merged._model(), models)
            return replace(found := merged.info(), notes=change.notes + found.notes)

    def rebuild(
        self,
        out: PathLike,
        *,
        method: MethodLike | None = None,
        encoder: EncoderLike | None = None,
        images: Sources | None = None,
        memory: Capacity | str | None = None,
        settings: Mapping[str, object] | None = None,
        **reading: Any,
    ) -> Info:
        """Write a new model of the same images and labels, with another method, encoder or settings.

        Images that are needed again are looked for where they were taught from, and then in `images`. A model
        with one view gets all of the encoder's; or, where its images are not found, keeps the one, with a note.
        """
        with self._changing:
            old = self._taught()
            kind = old.config.method if method is None else find_method(method)
            values = rebuilt_settings(old, kind, new_encoder=encoder is not None) | dict(settings or {})
            if encoder is None and kind.traits.encoder and old.config.encoder:
                packed = self._file.is_packed() and self._encoders.unpacked()
                encoder = packed or self._options.encoder or old.config.encoder.name
            left = ["The pool is not copied. `everlearn pool` its images in the new model."] * bool(
                old.rows.pool_size()
            )
            sources = [] if images is None else list(each_source(images))  # they may be gone through twice

            def written(values: Mapping[str, object]) -> Info:
                with self._sibling(_unused(out), method=kind, encoder=encoder, memory=memory, settings=values) as new:
                    learned = new._lesson(
                        lambda ingest: stage_examples(old, ingest, sources, reading), aliases=old.renamed
                    )
                    inherit_packed_encoder(new._model(), [old])
                    return replace(new.info(), notes=learned.notes + left)

            try:
                return written(values)
            except ImagesNeeded as needed:
                if not needed.for_views or "views" in (settings or {}):
                    raise
                return replace(found := written(values | {"views": "main"}), notes=[needed.note, *found.notes])

    def distill(
        self,
        out: PathLike,
        sources: Sources | None = None,
        *,
        minutes: float = MINUTES,
        images: Sources | None = None,
        **reading: Any,
    ) -> Distilled:
        """Write a much faster model with a tiny encoder inside, trained for about `minutes` to see as this one does.

        It trains on this model's images and pool, and on any unlabelled `sources`. `images` is where the model's own
        are, if they have moved. After an interruption the same call resumes.
        """
        with self._changing:
            teacher, target = self._taught(), _unused(out)
            with closing(ModelFile(target)) as file:
                file.check_writable()
            values = rebuilt_settings(teacher, Exact, new_encoder=True) | {"memory": teacher.config.memory, "expand": 0}
            with (
                trained_student(teacher, target, minutes, sources, images, reading) as (folder, pictures),
                self._sibling(folder / "student.everlearn", encoder=folder, settings=values) as new,
            ):
                new._lesson(lambda ingest: ingest.read(pictures.taught, len(pictures.taught)), aliases=teacher.renamed)
                report, info = compare(teacher, new._model(), pictures), new.pack(target)
        notes = [*pictures.notes, *warnings(report, teacher.names), *info.notes]
        return Distilled(**vars(replace(info, notes=notes)), report=report)

    def pack(self, out: PathLike, *, encoder: bool = True) -> Info:
        """Write a copy with its encoder inside, for a machine with no network. `encoder=False` leaves it out."""
        with self._changing:
            model = self._model()
            inside = model.encoder if encoder else None
            if inside and not isinstance(inside, Portable):
                raise EverlearnError(f"The encoder {inside.name} is code, not weights, and cannot be packed.")
            with atomic_write(_unused(out)) as scratch:
                self._file.copy(scratch, inside.files() if isinstance(inside, Portable) else {})
        with Learner(out) as packed:
            return packed.info()

    def export(self, out: PathLike, *, size: int | None = None, precision: str | None = None) -> Exported:
        """Write one ONNX file, from pixels to scores, and check it against the model. `size` fixes its shape."""
        if Path(out).suffix.lower() != ".onnx":
            raise EverlearnError(f"An export is an ONNX file. Give a name that ends in .onnx; not {out}.")
        with self._changing:
            model = self._taught()
            own = model.config.encoder.recipe.precision if model.config.encoder else "fp32"
            thumbnails = [example.thumbnail for example in neighbours.remembered(model, None, CHECKED)]
            exporter = Exporter(model.predictor, model.encoder, own, model.names, thumbnails, model.decoding)
            return exporter.write(user_path(out), size, precision)

    def close(self) -> None:
        """Let go of the file, the encoder and the cluster."""
        if self._runtime.workers:
            self._runtime.workers.close()
        self._file.close()
        self._encoders.close()

    def __repr__(self) -> str:
        path, found = self._file.path and str(self._file.path), None
        with suppress(Exception):  # a closed or damaged model has a repr too
            found = self._current()
        if found is None:
            return brief(self, path=path)
        method, images = found.snapshot.settings["method"], sum(found.snapshot.counts)
        return brief(self, path=path, method=method, classes=len(found.classes), images=images)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _request(self) -> Request:
        """For reading a lesson's labels."""
        model = self._current()
        return Request(needs_labels=True, classes=model.known_names if model else frozenset())

    def _current(self) -> Model | None:
        """The model as its file has it now."""
        model = self._loaded
        if model is None or model.snapshot.digest != self._file.digest():
            snapshot = self._file.load()
            model = self._open(snapshot) if snapshot else None
            if model:
                self._options.check_matches(model)
            self._loaded = model
        return model

    def _model(self) -> Model:
        if (model := self._current()) is None:
            path = self._file.path
            state = "has had no lesson" if path is None else "is empty" if path.exists() else "does not exist"
            raise EverlearnError(f"{self._file.name} {state}. Check the path, or teach it with `learn` first.")
        return model

    def _taught(self) -> Model:
        if not (model := self._model()).classes:
            raise EverlearnError(f"{self._file.name} has no classes. Teach it with `learn` first.")
        return model

    def _model_or_new(self) -> Model:
        return self._current() or self._open(Snapshot(self._options.new_config().to_json()))

    def _open(self, snapshot: Snapshot) -> Model:
        return Model(snapshot, self._file, self._encoders, self._runtime, self._options.method)

    def _sibling(self, path: PathLike, **options: Any) -> "Learner":
        return Learner(path, device=self._runtime.device, progress=self._runtime.progress, **options)

    def _other(self, model: "PathLike | Learner", stack: ExitStack) -> "Learner":
        """Another model, with this one's method and encoder at hand in case they are the user's own objects."""
        if isinstance(model, Learner):
            return model
        with closing(ModelFile(user_path(model))) as file:
            mine, theirs = self._model().snapshot.settings, (found := file.load()) and found.settings
        given = {"method": self._options.method, "encoder": self._options.encoder}
        shared = {key: value for key, value in given.items() if not theirs or _named(theirs[key]) == _named(mine[key])}
        return stack.enter_context(self._sibling(model, **shared))

    def _read(self, look: Callable[[], T]) -> T:
        """What `look` finds in one whole state of the model."""
        with self._changing:
            for _ in range(RETRIES):
                with suppress(Stale):
                    return look()
            return look()

    def _edit(self, edit: Callable[[Change], T], *, create: bool = False, seen: int | None = None) -> T:
        with self._changing:
            base = self._model_or_new() if create else self._model()
            self._file.check_writable()
            check_last_change(base, seen)
            try:
                return edit(Change(base))
            except Stale:
                check_last_change(self._model(), seen)  # it can say what came between
                raise
            finally:
                self._file.rows.discard_draft()

    def _lesson(
        self,
        stage: Callable[[Ingest], None],
        relabel: bool = False,
        dry_run: bool = False,
        aliases: Mapping[str, str] | None = None,
        revive: Iterable[object] = (),
        seen: int | None = None,
        reviewed: bool = False,
    ) -> Learned:
        revived = set(map(class_name, [revive] if isinstance(revive, str) else revive))

        def base(model: Model) -> Model:
            check_last_change(model, seen)
            return model.without_old_names(revived)

        with self._changing:
            if not dry_run:
                self._file.check_writable()
            model = base(self._model_or_new())
            with (
                model.pipeline(None if dry_run else self._file.path) as pipeline,
                closing(Ingest(model, pipeline, relabel=relabel, dry_run=dry_run, reviewed=reviewed)) as ingest,
            ):
                try:
                    stage(ingest)
                    return lesson.learn(ingest, lambda: base(self._model()), self._options.changeable, aliases or {})
                finally:
                    self._file.rows.discard_draft()

    def _labels(self, out: PathLike | None, format: str | None, folder: PathLike | None) -> Iterator[Labelled]:
        return write_labels(self._model(), *_outputs(out, format, folder))

    def _predictions(
        self,
        sources: Sources,
        top: int,
        out: PathLike | None,
        folder: PathLike | None,
        nearest: int = 0,
        format: str | None = None,
        watch: bool = False,
        more: Iterable[list[str]] = (),
        **reading: Any,
    ) -> Iterator[Prediction]:
        """`more` are paths that come after the sources, in rounds."""
        top, nearest = whole_number("top", top, 1), whole_number("nearest", nearest)
        samples = (model := self._taught()).samples(sources, reading)
        output, home = _outputs(out, format, folder)
        if watch and output and not output.streams:
            raise EverlearnError("A JSON file is written at the end, and --watch has none. Write .csv or .jsonl.")
        if watch:
            folders = each_source(sources)
            rounds = map(samples.of, watched(folders, videos=reading.get("every") is not None, ignored=home))
            return predict_and_write(model, rounds, top, nearest, output, home)
        return predict_and_write(model, chain([samples], map(samples.of, more)), top, nearest, output, home)


def _outputs(out: PathLike | None, format: str | None, folder: PathLike | None) -> tuple[Output | None, Path | None]:
    target, home = (None if path is None else user_path(path).absolute() for path in (out, folder))
    if format is not None and target is None:
        raise EverlearnError(f"Give the file to write as {format} too: --out FILE.json")
    return Output(target, format) if target else None, home


def _named(saved: Any) -> object:
    """Which method or encoder this is, whatever its size, precision and views."""
    return (saved["name"], saved["recipe"]["weights"]) if isinstance(saved, dict) else saved


def _unused(out: PathLike) -> Path:
    if os.path.lexists(path := user_path(out)):
        raise EverlearnError(f"{out} exists already. Choose a new name, or remove it first.")
    return path
