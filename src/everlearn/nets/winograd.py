"""3 x 3 convolutions of small maps by Winograd's F(4 x 4, 3 x 3), as in Lavin and Gray (2016).

A 4 x 4 tile of outputs takes 36 products for each pair of channels, and not 144. torch's processor kernels have no
such path. Here it is four matrix products, so autograd gives the backward pass with the same saving.
"""

from functools import cache

import torch
from torch import Tensor, nn

SIDES = (4, 8)  # on a larger map, the transforms cost more than they save
LEAST_BATCH = 16  # and so does the kernel's on a smaller batch
_INPUTS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))  # in 24ths
_OUTPUTS = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


class Convolution(nn.Conv2d):
    """A padded 3 x 3 convolution with no bias. Its two ways agree to about 1e-5."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_tracing() or not input.is_cpu or torch.is_autocast_enabled("cpu"):  # type: ignore[attr-defined,no-untyped-call]
            return super().forward(input)
        count, channels, side, width = input.shape
        if count < LEAST_BATCH or side != width or side not in SIDES:
            return super().forward(input)
        into, kernel, back = _transforms(side)
        tiles = (into @ input.permute(2, 3, 0, 1).reshape(side * side, -1)).view(36, -1, channels)
        weights = (kernel @ self.weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, channels, -1)
        outputs = (back @ (tiles @ weights).view(36, -1)).view(4, 4, side // 4, side // 4, count, -1)
        return outputs.permute(4, 2, 0, 3, 1, 5).reshape(count, side, side, -1).permute(0, 3, 1, 2)


@cache
@torch.inference_mode(False)  # they outlive the call, and a later one may need gradients
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each over both axes at once. The inputs' also pads the map and cuts it into overlapping 6 x 6 tiles."""
    inputs, kernel, outputs = (torch.tensor(rows, dtype=torch.float32) for rows in (_INPUTS, _KERNEL, _OUTPUTS))
    axis = inputs @ nn.functional.pad(torch.eye(side), (0, 0, 1, 1)).unfold(0, 6, 4).mT
    into = torch.einsum("iah,jbw->abijhw", axis, axis).reshape(-1, side * side)
    return into, torch.kron(kernel, kernel) / 24**2, torch.kron(outputs, outputs)
