"""Training passes replayed as CUDA graphs: a small network's kernels take longer to launch than to run.

A replay gives the same bits as a plain pass. But it runs no Python, so no hooks, and it overwrites the activations
and gradients of the last. So it suits only layers that never change, in a loss that passes through them once for each
gradient.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

WARM_UP = 8  # plain passes for each shape of batch: cuDNN chooses its kernels, and a rare shape is never recorded


class Recording:
    """The forward and backward passes of some layers, for one shape of batch. Recording computes nothing."""

    def __init__(self, layers: nn.Module, batch: Tensor) -> None:
        trained = {name: weight for name, weight in layers.named_parameters() if weight.requires_grad}
        aliases = {name: weight.detach().requires_grad_() for name, weight in trained.items()}  # tied to no stream
        self.weights, self.batch = list(trained.values()), batch.clone()
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(batch.device)  # type: ignore[no-untyped-call]
        mode = "thread_local"  # another thread may be predicting
        with torch.cuda.graph(self.forward, None, stream, mode):
            output = torch.func.functional_call(layers, aliases, self.batch)
        self.output: Tensor = output.detach()
        self.output_gradient = torch.empty_like(output)
        if trained:
            with (
                torch.cuda.graph(self.backward, self.forward.pool(), stream, mode),
                torch.autocast("cuda", enabled=False),
            ):
                self.gradients = torch.autograd.grad(output, list(aliases.values()), self.output_gradient)


class Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: Recording, batch: Tensor, *weights: Tensor) -> Tensor:
        context.recording = recording
        recording.batch.copy_(batch)
        recording.forward.replay()
        return recording.output.clone()

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        context.recording.output_gradient.copy_(output_gradient)
        context.recording.backward.replay()
        return None, None, *(gradient.detach() for gradient in context.recording.gradients)


class Recordings:
    """Those of one training loop."""

    def __init__(self) -> None:
        self.passes: Counter[object] = Counter()
        self.made: dict[object, Recording] = {}


_RECORDINGS: ContextVar[Recordings | None] = ContextVar("recordings", default=None)


@contextmanager
def replaying(recordings: Recordings | None) -> Iterator[None]:
    """Allow `through` to record and replay within a block."""
    token = _RECORDINGS.set(recordings)
    try:
        yield
    finally:
        _RECORDINGS.reset(token)


def through(batch: Tensor, *layers: nn.Module) -> Tensor:
    """The batch after each of the layers in turn."""
    if (recordings := _RECORDINGS.get()) and batch.is_cuda and torch.is_grad_enabled():
        recordings.passes[key := (layers, batch.shape)] += 1
        if recordings.passes[key] == WARM_UP + 1:
            recordings.made[key] = Recording(nn.Sequential(*layers), batch)
        if recording := recordings.made.get(key):
            output: Tensor = Replay.apply(recording, batch, *recording.weights)
            return output
    for layer in layers:
        batch = layer(batch)
    return batch
