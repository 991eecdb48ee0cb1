"""The software and hardware that a result was measured on."""

import inspect
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from everlearn.machine import cores

_LIBRARIES = {"everlearn", "torch", *sys.stdlib_module_names}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("everlearn", "numpy", "pillow", "onnxruntime", "torch", "timm", "transformers"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


@cache
def commit() -> str | None:
    """The commit of the checkout that this code runs from, with `+` if its source has changed since; else None."""
    with suppress(OSError, subprocess.CalledProcessError):
        git = ["git", "-C", str(Path(__file__).parents[1])]
        tracked, head, edits = (
            subprocess.run([*git, *words.split()], capture_output=True, text=True, check=True).stdout.strip()
            for words in ("ls-files __init__.py", "rev-parse --short=12 HEAD", "status --porcelain .")
        )
        return head + "+" * bool(edits) if tracked else None
    return None


@cache
def source_digest(method: type) -> str | None:
    """A digest of the files of a user's class and its bases, and of the files in their folders that they import.

    It is None for a class without a file, as in a notebook. It is cached, since an edit changes no loaded class.
    """
    try:
        own = [kind for kind in method.__mro__ if kind.__module__.split(".")[0] not in _LIBRARIES]
        files, texts = list(dict.fromkeys(Path(inspect.getfile(kind)) for kind in own)), []
        for file in files:  # grows
            texts.append(file.read_bytes())
            imports = b" ".join(re.findall(rb"(?m)^\s*(?:from|import) .*", texts[-1])).decode(errors="replace")
            modules = (file.with_name(f"{word}.py") for word in dict.fromkeys(re.findall(r"\w+", imports)))
            files += [module for module in modules if module not in files and module.is_file()]
    except (OSError, TypeError):
        return None
    return sha256(b"\0".join(texts)).hexdigest()[:12]


def hardware(device: str) -> dict[str, Any]:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    found = {"processor": processor, "machine": platform.machine(), "cores": cores(), "system": platform.system()}
    if device != "cpu" and (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        found["gpu"] = torch.cuda.get_device_name(None if device == "auto" else device)
    return found | {"device": device}
