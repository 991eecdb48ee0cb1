"""What a GPU must give as the processor does. Where there is one, the other tests run on it too."""

import numpy as np
import pytest
import timm
import torch

from everlearn import Learner, bench
from everlearn.encoders import registry
from everlearn.methods.registry import BUILT_IN, find_method
from pictures import picture, scores, teach

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")


def values(learner):
    return np.array([[score for _, score in top] for top, _ in scores(learner)])


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("exact", "ncm", "ranpac")])
def test_a_model_taught_on_a_gpu_predicts_alike_on_the_processor_and_goes_on_there(name, quick, path):
    settings = quick(name) | ({"mixed": False} if name.startswith("l2p") else {})  # it also predicts in bfloat16
    encoder = "pixels" if find_method(name).traits.encoder else None
    with Learner(path, method=name, encoder=encoder, settings=settings, device="cuda") as learner:
        teach(learner, red=8, green=8)
        teach(learner, 8, red=2, blue=8)
        on_gpu = values(learner)
    with Learner(path, device="cpu") as learner:
        assert values(learner) == pytest.approx(on_gpu, abs=1e-4)
        assert teach(learner, 10, red=2, yellow=8).learned == 10


@pytest.mark.parametrize("mixed", [True, False])
@pytest.mark.parametrize("method", ["cvm", "cvm-plus"])
def test_training_gives_the_same_weights_each_time(method, mixed):
    def taught():
        learner = Learner(method=method, settings={"anchors": "random", "epochs": 2, "mixed": mixed}, device="cuda")
        teach(learner, red=64, green=64)
        teach(learner, blue=64, yellow=64)
        return scores(learner)

    assert taught() == taught()


def test_an_encoder_in_fp32_gives_the_processors_features(tmp_path):
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("resnet18"), tmp_path, safe_serialization=True)
    record, pixels = registry.choose(str(tmp_path), 64), np.stack([picture("red", n, (64, 64)) for n in range(3)])
    on_cpu, on_gpu = (registry.load(record, device).encode(pixels) for device in ("cpu", "cuda"))
    assert np.linalg.norm(on_gpu - on_cpu) < 1e-5 * np.linalg.norm(on_cpu)
    assert torch.backends.cudnn.allow_tf32  # the caller's choice stands


def test_a_result_names_the_gpu_that_it_ran_on():
    def gpu(device):
        (result,) = bench.run("digits", "naive", settings={"epochs": 1}, stop_after=1, device=device)
        return result["hardware"].get("gpu")

    assert (gpu("auto"), gpu("cpu")) == (torch.cuda.get_device_name(), None)
