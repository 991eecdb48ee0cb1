"""The public surface, a fact a line. To record a release's, where RELEASE is a checkout of it:

    PYTHONPATH=RELEASE/src:tests python tests/release/surface.py > tests/release/VERSION/surface.txt

A line is `owner`, `owner | member` or `owner | member | fact`. A result is named for the call that gives it, since its
class's name is private. The defaults of settings are left out: a model keeps its own.
"""

import inspect
import json
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol
from unittest.mock import patch

import httpx
import numpy as np
from typer.main import get_command

import everlearn
import everlearn.bench
import everlearn.testing
from everlearn import Learner, Traits
from everlearn.cli.main import app, main
from pictures import COLOURS, folder, picture, write

REQUIRED = "required"
OPERATORS = ("__len__", "__getitem__", "__add__", "__iter__", "__enter__", "__exit__")
COMMANDS = [
    "learn m one --encoder pixels",
    "learn m two",
    "predict m two",
    "evaluate m unseen --against old",
    "info m",
    "audit m",
    "export m m.onnx",
    "pack m packed",
    "merge merged m old",
    "rebuild m rebuilt --method ncm",
    "set m unknown_rate=0.1",
    "rename m red crimson",
    "undo m",
    "forget m two/green/green-0.png two/green/cut.png",
    "describe words red --method cvm --set anchors=random --set size=8",
    "methods",
    "methods exact",
    "bench splits --encoder pixels --tasks 2",
]


def line(*parts):
    return " | ".join(map(str, parts))


def arguments(owner, function):
    yield owner
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(given):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield line(owner, "*" if p.kind is p.VAR_POSITIONAL else "**")
            continue
        if p.kind is not p.KEYWORD_ONLY:
            yield line(owner, p.name, f"position {position}")
        if p.kind is not p.POSITIONAL_ONLY:
            yield line(owner, p.name, "keyword")
        if p.default is p.empty:
            yield line(owner, p.name, REQUIRED)
        else:
            plain = isinstance(p.default, str | int | float | tuple | slice | None)
            yield line(owner, p.name, f"default {p.default!r}" if plain else "has a default")


def members(owner, thing):
    """Those of a class, or of an object and of the objects that it holds."""
    yield owner
    kind = thing if isinstance(thing, type) else type(thing)
    inherited = {name for base in kind.__mro__ if base.__module__ == "builtins" for name in dir(base)}
    for name in {*dir(thing), *inspect.get_annotations(kind)} - inherited:
        if name.startswith("_") and name not in OPERATORS:
            continue
        yield line(owner, name, REQUIRED) if Protocol in kind.__bases__ else line(owner, name)
        if inspect.isfunction(method := getattr(kind, name, None)):
            yield from arguments(f"{owner}.{name}()", method) if name not in OPERATORS else ()
        elif thing is not kind:
            yield from results(f"{owner}.{name}", getattr(thing, name))
    for position, name in enumerate(getattr(kind, "_fields", ())):
        yield line(owner, name, f"position {position}")


def results(owner, value):
    if type(value).__module__.startswith("everlearn"):
        yield from members(owner, value)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from results(f"{owner}[]", item)


def exports():
    yield from arguments("bench.run()", everlearn.bench.run)
    yield from arguments("testing.check_method()", everlearn.testing.check_method)
    yield from (line("everlearn", name) for name in (*everlearn.__all__, "__version__") if hasattr(everlearn, name))
    for name in everlearn.__all__:
        thing = getattr(everlearn, name)
        if isinstance(thing, type):
            yield from members(name, thing)
        if inspect.isfunction(thing) or (inspect.isfunction(thing.__init__) and Protocol not in thing.__bases__):
            yield from arguments(f"{name}()", thing)


def handed_to_a_method():
    found = []

    class Recording:
        traits = Traits("recording")

        def __init__(self, setup):
            found.extend(members("Setup", setup))

        def learn(self, lesson, memory):
            self.classes = len(lesson.classes)
            found.extend([*members("Lesson", lesson), *members("Memory", memory), *members("Examples", lesson[:1])])

        def scores(self, images):
            return np.zeros((len(images), self.classes))

        def state(self):
            return {"classes": self.classes}

        def load(self, state):
            self.classes = state["classes"]

    with Learner(method=Recording, encoder="pixels") as learner:
        learner.learn("one")
    return [fact for fact in found if not fact.startswith(("Setup.encoder", "Setup.settings"))]  # not our interface


def returned():
    with Learner("old", encoder="pixels") as old, Learner(encoder="pixels") as learner:
        old.learn("one")
        learner.learn("one")
        calls = {
            "learn": lambda: learner.learn("two"),
            "info": learner.info,
            "predict": lambda: list(learner.predict("two", nearest=1)),
            "examples": learner.examples,
            "evaluate": lambda: learner.evaluate("unseen", against=old),
            "audit": learner.audit,
            "export": lambda: learner.export("python.onnx"),
            "pack": lambda: learner.pack("python-packed"),
            "merge": lambda: learner.merge("python-merged", old),
            "rebuild": lambda: learner.rebuild("python-rebuilt", method="ncm"),
            "set": lambda: learner.set(unknown_rate=0.1),
            "relabel": lambda: learner.relabel([learner.examples("green")[0].id], "red"),
            "rename": lambda: learner.rename("red", "crimson"),
            "undo": learner.undo,
            "forget": lambda: learner.forget(["two/green/green-0.png", "two/green/cut.png"]),
        }
        for name, call in calls.items():
            yield from results(f"Learner.{name}()->", call())


def flags(owner, command):
    yield owner
    positions = [p for p in command.params if p.param_type_name == "argument"]
    for p in command.params:
        for name in [f"argument {positions.index(p)}"] if p in positions else p.opts + p.secondary_opts:
            yield line(owner, name, "takes no value" if getattr(p, "is_flag", False) else "takes a value")
            facts = {
                REQUIRED: p.required,
                "repeats": p.multiple or p.nargs == -1,
                f"default {p.default!r}": isinstance(p.default, str | int | float) and p.default,
                f"variable {p.envvar}": p.envvar,
            }
            yield from (line(owner, name, fact) for fact, holds in facts.items() if holds)
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{owner} {name}", inner)


def printed(command):
    with patch.object(sys, "argv", ["everlearn", *command.split(), "--json"]), redirect_stdout(StringIO()) as out:
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"everlearn {command} failed") from stop
    return [json.loads(text) for text in out.getvalue().splitlines()]


def keys(owner, value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys(owner, item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'CLASS' if key in COLOURS else key}"
            yield line(owner, inner)
            yield from keys(owner, item, inner)


def json_keys():
    for command in COMMANDS:
        for value in printed(command):
            yield from keys(f"everlearn {command.split()[0]} --json", value)


def settings():
    for method in printed("methods")[0]["methods"]:
        yield (owner := f"method {method['name']}")
        for setting in printed(f"methods {method['name']}")[0]["settings"]:
            yield line(owner, setting["name"])
            yield from (line(owner, setting["name"], f"choice {choice}") for choice in setting["choices"])


def fields(owner, schema, spec, *, sent):
    """A schema's fields; and, where the client sends them, what it may or must send."""
    if "$ref" in schema:
        schema = spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    yield owner
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from fields(owner, option, spec, sent=sent)
    for inner in (schema.get("items"), schema.get("additionalProperties"), *schema.get("prefixItems", ())):
        if isinstance(inner, dict):
            yield from fields(f"{owner}[]", inner, spec, sent=sent)
    for name, inner in schema.get("properties", {}).items():
        yield from fields(f"{owner}.{name}", inner, spec, sent=sent)
    if sent:
        yield from (line(owner, name, REQUIRED) for name in schema.get("required", ()))
        yield from (line(owner, f"choice {choice}") for choice in schema.get("enum", ()))
        yield from [line(owner, f"default {schema['default']!r}")] if "default" in schema else ()


def routes():
    command = [sys.executable, "-m", "everlearn", "serve", "served", "--port", "0", "--encoder", "pixels"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for text in server.stdout for word in text.split() if word.startswith("http://"))
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                spec = http.get("/openapi.json").json()
                pages = [page for page in ("/", "/docs", "/openapi.json") if http.get(page).is_success]
        finally:
            server.kill()
    yield from (f"GET {page}" for page in pages)
    for path, operations in spec["paths"].items():
        for verb, operation in operations.items():
            yield (owner := f"{verb.upper()} {path}")
            yield line(owner, f"operation {operation['operationId']}")
            for p in operation.get("parameters", ()):
                yield from fields(f"{owner} {p['in']} {p['name']}", p["schema"], spec, sent=True)
                yield from [line(owner, p["name"], REQUIRED)] if p.get("required") else ()
            body = operation.get("requestBody", {})
            yield from [line(owner, "body", REQUIRED)] if body.get("required") else ()
            for kind, content in body.get("content", {}).items():
                yield from fields(f"{owner} body ({kind})", content.get("schema", {}), spec, sent=True)
            for status, answer in operation["responses"].items():
                for kind, content in answer.get("content", {}).items():
                    yield from fields(f"{owner} -> {status} ({kind})", content.get("schema", {}), spec, sent=False)


def surface():
    with TemporaryDirectory() as scratch, chdir(scratch):
        write(folder(Path("one"), red=8, blue=8) / "blue" / "wrong.png", picture("red", 99))
        write(folder(Path("two"), red=9, green=4) / "green" / "cut.png", b"no picture")
        folder(Path("unseen"), 200, red=3, green=2, yellow=1)
        write(Path("unseen/green/cut.png"), b"no picture")
        folder(Path("splits/train"), red=3, blue=3)
        folder(Path("splits/test"), 3, red=1, blue=1)
        python = [*exports(), *handed_to_a_method(), *returned()]
        return {*python, *flags("everlearn", get_command(app)), *json_keys(), *settings(), *routes()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
