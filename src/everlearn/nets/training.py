"""The one training loop: seeded, with progress, and resumable."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, repeat
from math import ceil, cos, pi
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from everlearn.encoders.devices import exact_convolutions, mixed_precision
from everlearn.errors import EverlearnError
from everlearn.machine import atomic_write
from everlearn.nets.cuda_graphs import Recordings, replaying
from everlearn.streams import Progress

CHECKPOINT_SECONDS = 60.0
BACKBONE_RATE_FACTOR = 0.003
FEW_STEPS = 100  # after fewer, batch norm's statistics are recomputed


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int
    batch: int
    rate: Callable[[float], float]  # of the epochs done, fractions included
    momentum: float = 0
    weight_decay: float = 0
    nesterov: bool = False
    clip: float | None = None  # the gradient's greatest norm
    adam: bool = False  # AdamW, in place of SGD
    mixed: bool = False  # whether backbones may compute in bfloat16
    graphs: bool = False  # whether backbones and the loss are fit to be replayed; see `cuda_graphs`
    pretrained: nn.Module | None = None  # a part that learns at `pretrained_factor` times the rate
    pretrained_factor: float = BACKBONE_RATE_FACTOR
    keeps_checkpoint: bool = False  # when training ends, for a caller with more to do that may fail
    seconds: float | None = None  # if given, an epoch is not a pass over the examples but its share of this time


def sgdr(peak: float) -> Callable[[float], float]:
    """An epoch of warm-up, then cosine cycles of 1, 2, 4... epochs (Loshchilov and Hutter, 2017)."""

    def rate(epoch: float) -> float:
        if epoch < 1:
            return peak / 10
        start: int = 1 << int(epoch).bit_length() - 1
        return peak * (0.01 + 0.99 * (1 + cos(pi * (epoch - start) / start)) / 2)

    return rate


def step_decay(peak: float, epochs: int, milestones: Sequence[float]) -> Callable[[float], float]:
    """The rate falls tenfold at each milestone, which is a share of the epochs."""
    return lambda epoch: peak * 0.1 ** sum(epoch >= milestone * epochs for milestone in milestones)


def one_cycle(peak: float, epochs: int) -> Callable[[float], float]:
    """The rate rises linearly for the first fifth of the epochs, and then falls linearly to zero."""
    return lambda epoch: peak * min(epoch / epochs / 0.2, (1 - epoch / epochs) / 0.8)


@contextmanager
def seeded(seed: int | np.random.Generator) -> Iterator[None]:
    """Make a block repeatable, and leave the caller's random stream as it was."""
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(devices=range(gpus)), exact_convolutions():
        torch.manual_seed(seed if isinstance(seed, int) else int(seed.integers(2**31)))
        yield


def train(
    network: nn.Module,
    count: int,
    loss: Callable[[Tensor], Tensor],
    config: TrainingConfig,
    random: np.random.Generator,
    progress: Progress,
    checkpoint: Path | None = None,
    stage: str = "Training",
) -> None:
    """Train on `count` examples. `loss` takes a batch's indices, and draws from torch's random stream alone.

    Each epoch has its own seed, so a run that resumes from `checkpoint` ends as an unbroken one would, unless it goes
    by the clock.
    """
    weights = [tensor for tensor in network.parameters() if tensor.requires_grad]
    optimiser = _optimiser(weights, config)
    seed, steps, saved = int(random.integers(2**31)), ceil(count / config.batch), monotonic()
    total, taken = config.epochs * steps if config.seconds is None else ceil(config.seconds), 0
    network.train()
    first, recordings = _resume(network, optimiser, checkpoint), Recordings() if config.graphs else None
    for epoch in range(first, config.epochs):
        with seeded(seed * 100_003 + epoch), mixed_precision(config.mixed), replaying(recordings):
            for share, batch in _batches(count, config):
                for group in optimiser.param_groups:
                    group["lr"] = group["factor"] * config.rate(epoch + share)
                optimiser.zero_grad()
                torch.autograd.backward(loss(batch))
                if config.clip is not None:
                    nn.utils.clip_grad_norm_(weights, config.clip)
                optimiser.step()
                taken += 1
                progress(stage, ceil(total * (epoch + share) / config.epochs), total)
        if checkpoint and monotonic() - saved >= CHECKPOINT_SECONDS:
            _save_checkpoint(network, optimiser, epoch + 1, checkpoint)
            saved = monotonic()
    optimiser.zero_grad()
    short = total < FEW_STEPS if config.seconds is None else taken < FEW_STEPS and not first
    if short:
        with seeded(seed):
            _recompute_batch_norm(network, lambda: loss(torch.randperm(count)[: config.batch]))
    network.eval()
    diverged = not all(tensor.isfinite().all() for tensor in weights)
    if checkpoint and config.keeps_checkpoint and not diverged:
        _save_checkpoint(network, optimiser, config.epochs, checkpoint)
    elif checkpoint:
        with suppress(OSError):
            checkpoint.unlink()
    if diverged:
        raise EverlearnError("Training diverged: the weights are no longer finite. Lower the setting rate.")


def _batches(count: int, config: TrainingConfig) -> Iterator[tuple[float, Tensor]]:
    """One epoch's, each with the share of the epoch that is done."""
    steps, started = ceil(count / config.batch), monotonic()
    if config.seconds is None:
        yield from (((step + 0.5) / steps, part) for step, part in enumerate(torch.randperm(count).tensor_split(steps)))
        return
    for batch in chain.from_iterable(torch.randperm(count).tensor_split(steps) for _ in repeat(None)):
        if (share := (monotonic() - started) * config.epochs / config.seconds) >= 1:
            return
        yield share, batch


def _optimiser(weights: list[nn.Parameter], config: TrainingConfig) -> torch.optim.Optimizer:
    pretrained = set(config.pretrained.parameters()) if config.pretrained else set()
    groups = [
        {"params": [w for w in weights if w not in pretrained], "factor": 1},
        {"params": [w for w in weights if w in pretrained], "factor": config.pretrained_factor},
    ]
    if config.adam:
        return torch.optim.AdamW(groups, 0, weight_decay=config.weight_decay, fused=True)
    return torch.optim.SGD(groups, 0, config.momentum, 0, config.weight_decay, config.nesterov, fused=True)


def _recompute_batch_norm(network: nn.Module, forward: Callable[[], object]) -> None:
    """Batch norm's running statistics trail the weights by tens of steps. After a short lesson, measure them anew."""
    norms = {m: m.momentum for m in network.modules() if isinstance(m, nn.BatchNorm2d) and m.training}
    for batch in range(8 if norms else 0):
        for layer in norms:
            layer.momentum = 1 / (batch + 1)
        forward()
    for layer, momentum in norms.items():
        layer.momentum = momentum
        if layer.running_var is not None:  # a channel that a few images left inactive would blow up on the next
            usual = layer.running_var.median()  # a few large channels can put the mean far above all the rest
            layer.running_var.clamp_(min=0.1 * float(usual))


def _save_checkpoint(network: nn.Module, optimiser: torch.optim.Optimizer, epochs: int, path: Path) -> None:
    tensors = network.state_dict() | {"epochs done": torch.tensor(epochs)}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser {index} {name}": tensor for name, tensor in state.items()}
    with suppress(EverlearnError, SafetensorError), atomic_write(path) as scratch:  # training can do without it
        save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, scratch)


def _resume(network: nn.Module, optimiser: torch.optim.Optimizer, path: Path | None) -> int:
    tensors = {}
    with suppress(OSError, SafetensorError):
        tensors = load_file(path) if path else {}
    if not tensors.keys() > network.state_dict().keys():  # none, or one of another version's network
        return 0
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    weights = [tensor for group in optimiser.param_groups for tensor in group["params"]]
    for key, saved in tensors.items():
        if key.startswith("optimiser "):
            _, index, name = key.split()
            own = weights[int(index)]  # the fused step needs its device and its layout in memory too
            optimiser.state[own][name] = (torch.empty_like(own) if saved.ndim else own.new_empty(())).copy_(saved)
    return int(tensors["epochs done"])
