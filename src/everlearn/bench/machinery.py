"""The software and hardware that a result was measured on."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from everlearn.machine import cores


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("everlearn", "numpy", "pillow", "onnxruntime", "torch", "timm", "transformers"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def hardware(device: str) -> dict[str, Any]:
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
