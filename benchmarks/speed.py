"""everlearn against transformers with the same model, each as a whole process, in one run.

python benchmarks/speed.py PHOTOS --out benchmarks/results/speed.json

PHOTOS has a subfolder for each class, and 3,000 photos or more. Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

# Learning is timed inside each program, after its imports and its loading: the slow start of transformers
# counts against it only in the single prediction.
OURS = """
import sys, time, everlearn, numpy
with everlearn.Learner(sys.argv[1]) as learner:
    learner.learn(numpy.zeros((9, 9), "uint8"), label="warm-up")
    started = time.perf_counter()
    learner.learn(sys.argv[2])
    print(time.perf_counter() - started)
"""
THEIRS = """
import sys, time, torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
name = "facebook/dinov2-small"
model = AutoModel.from_pretrained(name, local_files_only=True).eval()
prepare = AutoImageProcessor.from_pretrained(name, local_files_only=True)
paths, started = sys.argv[1:], time.perf_counter()
with torch.inference_mode():
    for start in range(0, len(paths), 8):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        model(**prepare(images, return_tensors="pt")).pooler_output
print(time.perf_counter() - started)
"""


def run(*arguments, **environment):
    """Gives the output, the seconds, and the peak memory in MB."""
    started, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {command[:6]}")
    return output, time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3 / 1.024)


def manifest(path, photos):
    path.write_text("file,label\n" + "".join(f'"{photo.resolve()}","{photo.parent.name}"\n' for photo in photos))
    return path


def speed(work, photos, rounds):
    timed, rates, starts = photos[:96], [], []
    for number in range(rounds):  # in turns, so that a noisy neighbour slows both
        model = work / f"timed-{number}.everlearn"
        ours = float(run("-c", OURS, model, manifest(work / "timed.csv", timed))[0])
        rates.append((len(timed) / ours, len(timed) / float(run("-c", THEIRS, *timed)[0])))
        starts.append((run("-m", "everlearn", "predict", model, photos[-1])[1], run("-c", THEIRS, photos[-1])[1]))
    return {
        "images_a_second": {"everlearn": [a for a, _ in rates], "transformers": [b for _, b in rates]},
        "learning_ratio": median(a / b for a, b in rates),
        "one_prediction_seconds": {"everlearn": [a for a, _ in starts], "transformers": [b for _, b in starts]},
        "prediction_ratio": median(b / a for a, b in starts),
    }


def memory(work, photos):
    def peak(count, **environment):
        lesson = manifest(work / "lesson.csv", photos[:count])
        return run("-m", "everlearn", "learn", work / f"{count}.everlearn", lesson, **environment)[2]

    peaks = {"first use": peak(20, EVERLEARN_CACHE=str(work / "empty cache")), "300": peak(300), "3000": peak(3000)}
    return {"peak_mb": peaks, "memory_ratio": peaks["3000"] / peaks["300"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    photos = sorted(options.photos.glob("*/*.jpg"))
    if len(photos) < 3000:
        parser.error(f"{options.photos} has {len(photos)} JPEGs in its subfolders, and 3,000 are needed")
    Random(0).shuffle(photos)
    snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    with TemporaryDirectory() as work:
        result = json.dumps(speed(Path(work), photos, options.rounds) | memory(Path(work), photos), indent=1)
    print(result)
    if options.out:
        options.out.write_text(result + "\n")


if __name__ == "__main__":
    main()
