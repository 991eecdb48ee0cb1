"""Augmentation of whole batches, on their device, from torch's random stream."""

from collections.abc import Sequence

import torch
from torch import Tensor


def cutmix(batch: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, float]:
    """Paste into each item a box from a partner (Yun et al., 2019; alpha = 1).

    Gives the mixed batch, the partners' indices, and the share of each item that is still its own.
    """
    side = float(torch.rand(())) ** (1 / len(axes))
    box, share = [slice(None)] * batch.ndim, 1.0
    for axis in axes:
        length = batch.shape[axis]
        centre, half = int(torch.randint(length, ())), round(side * length / 2)
        box[axis] = span = slice(max(0, centre - half), min(length, centre + half))
        share *= (span.stop - span.start) / length
    partners, mixed = torch.randperm(len(batch)), batch.clone()
    mixed[tuple(box)] = batch[tuple(box)][partners]
    return mixed, partners, 1 - share


def crop_and_flip(pixels: Tensor, *, flip: bool) -> Tensor:
    """Shift each image (n, size, size, 3) by up to an eighth of its side (4 px in 32), and perhaps mirror it."""
    count, size = pixels.shape[:2]
    pad = size // 8
    rows, columns = torch.randint(2 * pad + 1, (2, count, 1)) + torch.arange(size)
    if flip:
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    padded = torch.nn.functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    return padded[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
