"""What the speed benchmarks share: timing, child processes, the machine's peaks, and the result file."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from everlearn.bench.environment import hardware, versions
from everlearn.encoders.graph import FLOAT, Graph, serialise
from everlearn.images.decode import thumbnail
from everlearn.machine import cores
from everlearn.streams import in_threads


def parser(description):
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("--out", type=Path, help="a file for the result")
    return made


def report(result, out):
    text = json.dumps(result | {"hardware": hardware("cpu"), "versions": versions()}, indent=1)
    print(text)
    if out:
        out.write_text(text + "\n")


def made_up_thumbnail():
    """A JPEG of a real thumbnail's size, for rows with made-up features."""
    blocks = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return thumbnail(Image.fromarray(blocks).resize((96, 72)))


def seconds(work, *arguments):
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def run(*arguments, **environment):
    """Python as a child. Gives its output, its seconds, and its peak memory in MB."""
    started, command = perf_counter(), [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    child = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if child.returncode:
        sys.exit(f"This failed: {arguments[:4]}\n{child.stderr[-2000:]}")
    output, _, peak = child.stdout.rstrip().rpartition("\n")
    return output, perf_counter() - started, int(peak) / (1e6 if sys.platform == "darwin" else 1e3 / 1.024)


# A child's peak starts from its parent's size, so the parent must be small.
_WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak(int8):
    """Billions of operations a second on all cores, at best: a large matrix product on each, in ONNX Runtime."""
    import onnxruntime

    rows, inner, columns, repeats = 1024, 768, 1536, 16 * cores()
    graph, random = Graph(), np.random.default_rng(0)
    weights = random.integers(-63, 63, (inner, columns))
    if int8:
        product = graph.floats(graph.op("MatMulInteger", "image", weights.astype(np.int8)))
    else:
        product = graph.op("MatMul", graph.floats("image"), weights.astype(np.float32))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = serialise(graph.model([rows, inner], {"product": (product, FLOAT, [rows, columns])}))
    session = onnxruntime.InferenceSession(model, options)
    given = {"image": random.integers(256, size=(rows, inner), dtype=np.uint8)}

    def multiply():
        for _ in in_threads(lambda _: session.run(None, given), range(repeats)):
            pass

    return 2 * rows * inner * columns * repeats / min(seconds(multiply) for _ in range(8)) / 1e9
