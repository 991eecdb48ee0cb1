"""Input past each stated limit is refused, within 1 GB of memory and 10 seconds of processor time.

python benchmarks/limits.py
"""

import json
import os
import resource
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

MEMORY, SECONDS = 2**30, 10


def huge_image(path):
    """A valid PNG of 320 megapixels."""
    packer = zlib.compressobj()
    rows = b"".join(packer.compress(bytes(1 + 20_000 // 8)) for _ in range(16_000)) + packer.flush()
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", 20_000, 16_000, 1, 0, 0, 0, 0), b"IDAT" + rows, b"IEND")
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    )


def huge_member(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a/a.png", "w") as file,
    ):
        for _ in range(1025):
            file.write(bytes(2**20))


def huge_file(path):
    with path.open("wb") as file:
        file.truncate(2**30 + 1)


def many_classes(path):
    path.write_text("file,label\n" + "".join(f"{number}.png,{number}\n" for number in range(10_001)))


CASES = {
    "big.png": (huge_image, ["--label", "a"], "300 megapixels"),
    "big.zip": (huge_member, [], "1 GB"),
    "big.tif": (huge_file, ["--label", "a"], "1 GB"),
    "classes.csv": (many_classes, [], "10,000"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def main():
    results, environment = {}, os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with TemporaryDirectory() as work:
        for name, (make, flags, message) in CASES.items():
            make(Path(work, name))
            command, started = (
                [sys.executable, "-m", "everlearn", "learn", "m.everlearn", name, *flags],
                time.perf_counter(),
            )
            done = subprocess.run(command, cwd=work, env=environment, preexec_fn=cap, capture_output=True, text=True)
            refused = done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
            results[name] = {"refused": refused, "seconds": round(time.perf_counter() - started, 2)}
    print(json.dumps(results))
    sys.exit(not all(result["refused"] for result in results.values()))


if __name__ == "__main__":
    main()
