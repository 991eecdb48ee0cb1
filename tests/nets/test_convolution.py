import pytest
import torch
from torch.nn.functional import conv2d
from torch.utils.flop_counter import FlopCounterMode

from everlearn.nets.convolution import Convolution
from everlearn.nets.training import seeded


def computed(convolve, layer, images):
    """The outputs and both gradients, and the operations that they took."""
    with FlopCounterMode(display=False) as counter:
        outputs = convolve(images)
        outputs.sin().sum().backward()
    found = outputs.detach(), images.grad, layer.weight.grad
    images.grad = layer.weight.grad = None
    return found, counter.get_total_flops()


@pytest.mark.parametrize(
    ("shape", "most"),
    [((32, 4, 4), 0.4), ((17, 8, 8), 0.7), ((2, 4, 4), 1), ((16, 4, 8), 1), ((16, 5, 5), 1), ((16, 16, 16), 1)],
)
def test_it_equals_a_plain_convolution_with_fewer_operations(shape, most):
    with seeded(0):
        layer, images = Convolution(96, 128), torch.randn(shape[0], 96, *shape[1:])
    with torch.inference_mode():  # what this leaves cached must serve training too
        layer(images)
    images.requires_grad_()
    found, cost = computed(layer, layer, images)
    expected, plain = computed(lambda x: conv2d(x, layer.weight, padding=1), layer, images)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-4 * float(theirs.std()))
    assert cost <= most * plain
