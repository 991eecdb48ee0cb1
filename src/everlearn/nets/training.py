"""The one training loop: seeded, with progress, and resumable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import ceil, cos, pi
from pathlib import Path
from time import monotonic

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from everlearn.errors import EverlearnError
from everlearn.machine import whole_file
from everlearn.streams import Progress

CHECKPOINT_SECONDS = 60.0


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch: int
    rate: Callable[[float], float]  # of the epochs done, fractions included
    momentum: float = 0
    nesterov: bool = False
    weight_decay: float = 0
    clip: float | None = None  # the gradient's greatest norm


def sgdr(peak: float) -> Callable[[float], float]:
    """An epoch of warm-up, then cosine cycles of 1, 2, 4... epochs (Loshchilov and Hutter, 2017)."""

    def rate(epoch: float) -> float:
        if epoch < 1:
            return peak / 10
        start: int = 1 << int(epoch).bit_length() - 1
        return peak * (0.01 + 0.99 * (1 + cos(pi * (epoch - start) / start)) / 2)

    return rate


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def train(
    network: nn.Module,
    count: int,
    loss: Callable[[Tensor], Tensor],
    plan: Plan,
    seed: int,
    progress: Progress,
    checkpoint: Path | None = None,
    stage: str = "Training",
) -> None:
    """SGD over `count` examples. `loss` takes a batch's indices, and draws from torch's random stream alone.

    Each epoch has its own seed, so a run that resumes from `checkpoint` ends as an unbroken one would.
    """
    weights = [tensor for tensor in network.parameters() if tensor.requires_grad]
    optimiser = torch.optim.SGD(
        weights, 0, momentum=plan.momentum, nesterov=plan.nesterov, weight_decay=plan.weight_decay, fused=True
    )
    steps, saved = ceil(count / plan.batch), monotonic()
    network.train()
    for epoch in range(_resume(network, optimiser, checkpoint), plan.epochs):
        with seeded(seed * 100_003 + epoch):
            for step, batch in enumerate(torch.randperm(count).tensor_split(steps)):
                optimiser.param_groups[0]["lr"] = plan.rate(epoch + (step + 0.5) / steps)
                optimiser.zero_grad()
                torch.autograd.backward(loss(batch))
                if plan.clip is not None:
                    _clip(weights, plan.clip)
                optimiser.step()
                progress(stage, epoch * steps + step + 1, plan.epochs * steps)
        if checkpoint and monotonic() - saved >= CHECKPOINT_SECONDS:
            _save(network, optimiser, epoch + 1, checkpoint)
            saved = monotonic()
    optimiser.zero_grad()
    network.eval()
    if checkpoint:
        with suppress(OSError):
            checkpoint.unlink()
    if not all(tensor.isfinite().all() for tensor in weights):
        raise EverlearnError("Training diverged: the weights are no longer finite. Lower the setting rate.")


def _clip(weights: list[nn.Parameter], most: float) -> None:
    """As `clip_grad_norm_`, which spends a pass over the gradients even when they are within the bound."""
    gradients = [tensor.grad for tensor in weights if tensor.grad is not None]
    norm = float(sum(gradient.flatten() @ gradient.flatten() for gradient in gradients)) ** 0.5
    if norm > most:
        for gradient in gradients:
            gradient.mul_(most / norm)


def _save(network: nn.Module, optimiser: torch.optim.SGD, epochs: int, path: Path) -> None:
    momenta = {f"momentum {i}": held["momentum_buffer"] for i, held in optimiser.state_dict()["state"].items()}
    tensors = {**network.state_dict(), **momenta, "epochs done": torch.tensor(epochs)}
    with suppress(EverlearnError, SafetensorError), whole_file(path) as scratch:  # training can do without it
        save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, scratch)


def _resume(network: nn.Module, optimiser: torch.optim.SGD, path: Path | None) -> int:
    try:
        tensors = load_file(path) if path else {}
    except (OSError, SafetensorError):
        return 0
    if not tensors:
        return 0
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    for index, tensor in enumerate(optimiser.param_groups[0]["params"]):
        if (momentum := tensors.get(f"momentum {index}")) is not None:
            optimiser.state[tensor]["momentum_buffer"] = torch.empty_like(tensor).copy_(momentum)
    return int(tensors["epochs done"])
