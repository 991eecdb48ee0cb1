"""The commands that take an unlabelled heap to a labelled one."""

import shlex
from collections import Counter
from dataclasses import asdict
from typing import Annotated, Any

from typer import BadParameter, Option

from everlearn.cli import options
from everlearn.cli.options import opened, pairs
from everlearn.cli.terminal import after_a_change, count, say, say_json, table, warn, warn_skipped
from everlearn.sources.sample import BY_MODEL_FOLDER, CHECK_FOLDER, UNKNOWN_FOLDER, place_name
from everlearn.writers.output import FORMATS


@options.reads_sources
def pool(
    model: options.Model,
    sources: options.MaybeSources = None,
    clear: Annotated[bool, Option("--clear", help="Empty the pool, for good.")] = False,
    method: options.Method = None,
    encoder: options.Encoder = None,
    values: options.Set = None,
    device: options.Device = "auto",
    ray: options.Ray = None,
    json: options.Json = False,
    **reading: Any,
) -> None:
    """Keep unlabelled images in the model, to label them with few answers.

    Each is encoded once, and no score changes. It creates the model if need be, and an interrupted run resumes.

    Examples:
      everlearn pool birds.everlearn unsorted/
      everlearn pool birds.everlearn --clear
    """
    if bool(sources) == clear:
        raise BadParameter("Give either images or --clear.")
    with opened(model, method=method, encoder=encoder, settings=pairs(values), device=device, ray=ray) as learner:
        result = learner.pool(sources or None, clear=clear, **reading)
    with after_a_change():
        warn_skipped(result.skipped)
        warn(*result.notes)
        if json:
            return say_json(asdict(result))
        if clear:
            return say("The pool is empty.")
        rest = {"already known": result.duplicates, "skipped": len(result.skipped)}
        say(
            f"Pooled {count(result.added, 'image')}" + "".join(f", {n:,} {what}" for what, n in rest.items() if n) + "."
        )
        say(f"The pool has {result.pool:,}. Label them in a browser: {shlex.join(['everlearn', 'serve', model])}")


def suggest(
    model: options.Model,
    number: Annotated[int, Option("--count", min=1, metavar="N", help="How many to suggest.")] = 10,
    out: Annotated[str | None, Option(metavar="FILE.csv", help="Write a sheet to fill in, and then to learn.")] = None,
    encoder: options.MovedEncoder = None,
    json: options.Json = False,
) -> None:
    """List the pooled images that are most worth labelling next.

    Random checks are mixed in. With a target_precision, it says when you can stop.

    Examples:
      everlearn suggest birds.everlearn
      everlearn suggest birds.everlearn --count 20 --out to-label.csv
    """
    with opened(model, encoder=encoder) as learner:
        found = learner.suggest(number, out=out)
        status = None if json else learner.pool_status()
    if status is None:
        return say_json({"suggestions": [one.to_json() for one in found]})
    if not found:
        return say(f"The pool is empty. Fill it with: {shlex.join(['everlearn', 'pool', model])} FOLDER")
    rows = [
        (
            x.label or "?",
            f"{x.score:.0%}" if x.score else "",
            "check" if x.check else len(x.similar),
            place_name(x.source, x.box, x.time),
        )
        for x in found
    ]
    table(["suggested", "score", "alike", "image"], rows, align="lrrl")
    if any(one.check for one in found):
        say("Checks are drawn at random, to measure the precision. Label every one of them.")
    if status.target_precision:
        say(status.advice)
    if out:
        say(f"Fill in the label column of {out}, and then: {shlex.join(['everlearn', 'learn', model, out])}")


def labels(
    model: options.Model,
    out: Annotated[str | None, Option(metavar="FILE", help="Write a CSV, .json or .jsonl.")] = None,
    format: Annotated[str | None, Option(metavar="NAME", help=f"Of --out FILE.json: {', '.join(FORMATS)}.")] = None,
    sort_into: Annotated[str | None, Option(metavar="DIR", help="Copy each image into its class's folder.")] = None,
    encoder: options.MovedEncoder = None,
    json: options.Json = False,
) -> None:
    """Give every remembered and pooled image's label, and say whether a person or the model gave it.

    Examples:
      everlearn labels birds.everlearn --out labels.csv
      everlearn labels birds.everlearn --sort-into sorted/
    """
    found: Counter[tuple[str, str]] = Counter()
    with opened(model, encoder=encoder) as learner:
        for one in learner._labels(out, format, sort_into):
            if json:
                say_json(one.to_json())
            elif out or sort_into:
                found["(unknown)" if one.unknown else one.label or "", one.by] += 1
            else:
                score = "" if one.score is None else f"{one.score:.0%}"
                say(f"{one.label or '?':<16} {score:>4} {one.by:<6}  {place_name(one.source, one.box, one.time)}")
        status = learner.pool_status()
    if status.target_precision and status.pool and not status.accepted:
        warn("No pooled image is accepted yet. The promise rests on the random checks that `everlearn suggest` gives.")
    if found:
        names = sorted({name for name, _ in found})
        table(["class", "by a person", "by the model"], [(n, found[n, "person"], found[n, "model"]) for n in names])
    if out and not json:
        say(f"Wrote {out}.")
    if sort_into and not json:
        say(f"Sorted into {sort_into}. The model's are in CLASS/{BY_MODEL_FOLDER}, {CHECK_FOLDER} or {UNKNOWN_FOLDER}.")
