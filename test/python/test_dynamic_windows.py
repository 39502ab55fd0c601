"""Convolutions, pools and whole networks, with a dynamic height and width."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.families import assert_near, check_each, together
from support.grids import Grid
from support.layers import Contraction
from support.models import conv_bn, quantized
from support.oracle import Oracle
from support.running import WIDEST_TARGET, assert_same_bits, trace
from support.sizes import LENGTHS, Shapes, check_static

IMAGES = Shapes(("batch", 3, "height", "width"), batch=2, height=18, width=70)
SIGNALS = Shapes(("batch", 3, "length"), batch=2, length=max(LENGTHS))
# At the last size, global averages have an odd number of terms. So they cannot fall on a tie,
# which a static model might round the other way.
IMAGE_SIZES = [(2, 16, 7), (2, 1, 1), (1, 18, 70), (0, 4, 4), (2, 2, 8), (1, 3, 33), (1, 9, 17)]


def weight(*shape):
    """Eighths, which any float dtype holds."""
    return (torch.arange(torch.Size(shape).numel()) ** 2 % 7 - 2).reshape(shape) / 8


def conv(x, *shape, **attributes):
    return F.conv2d(x, weight(*shape).to(x.dtype), **attributes)


WINDOWS = {
    "padded": lambda x: conv(x, 5, 3, 3, 3, padding=1),
    "valid": lambda x: conv(x, 2, 3, 2, 3),
    "strided": lambda x: conv(x, 9, 3, 3, 3, stride=(2, 3), padding=(1, 2)),
    "dilated": lambda x: conv(x, 2, 3, 3, 3, dilation=2, padding=2),
    "same": lambda x: conv(x, 2, 3, 2, 4, padding="same"),
    "depthwise": lambda x: conv(x, 3, 1, 3, 3, stride=2, padding=1, groups=3),
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max_pool_to_the_edge": lambda x: F.max_pool2d(x, 2, 2, ceil_mode=True),
    "average": lambda x: F.avg_pool2d(x, 2),
    "average_to_the_edge": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "padded_average": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "average_of_the_inside": lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "global_average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "global_max": lambda x: F.adaptive_max_pool2d(x, 1),
    "upsample": lambda x: F.interpolate(x, scale_factor=(2, 3)),
    "down_and_up": lambda x: F.interpolate(F.max_pool2d(x, 2), scale_factor=2),
    "patches": lambda x: conv(x, 4, 3, 2, 2, stride=2).flatten(2).transpose(1, 2),
}


@pytest.mark.filterwarnings("ignore:.*left in float")
def test_floats():
    model, examples = together(WINDOWS), IMAGES.draw(batch=2, height=10, width=13)
    fast = IMAGES.compile(model, examples, targets=qt.available_targets())
    for batch, height, width in IMAGE_SIZES:
        (x,) = IMAGES.draw(batch=batch, height=max(height, 2), width=max(width, 3))
        actual = fast(x)
        check_each(assert_near, WINDOWS, actual, model(x.double()))
    check_static(model, (x,), actual)
    IMAGES.check_export(model, examples, (x,), actual)


class Pyramid(nn.Module):
    """A stem, a strided residual block, an inverted one, and a global pool."""

    shape = (2, 3, 17, 25)

    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 10, 3, nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.body = nn.Sequential(conv_bn(10, 17, 3, nn.ReLU(), stride=2), conv_bn(17, 17, 3))
        self.shortcut = conv_bn(10, 17, 1, stride=2)
        self.inverted = nn.Sequential(conv_bn(17, 17, 3, nn.ReLU6(), groups=17), conv_bn(17, 17, 1))
        self.pool, self.head = nn.AdaptiveAvgPool2d(1), nn.Linear(17, 7)

    def forward(self, x):
        x = self.stem(x)
        x = F.relu(self.body(x) + self.shortcut(x))
        return self.head(self.pool(x + self.inverted(x)).flatten(1))


class Hourglass(nn.Module):
    """Branches that are joined by channel and along the width, and then upsampled."""

    shape = (2, 3, 9, 11)

    def __init__(self):
        super().__init__()
        self.strided = conv_bn(3, 5, 5, nn.ReLU(), stride=2)
        self.pooled = nn.Sequential(nn.AvgPool2d(3, 2, 1), nn.Conv2d(3, 8, 1))
        self.mix = nn.Conv2d(13, 4, 3, padding=1)

    def forward(self, x):
        x = torch.cat([self.strided(x), self.pooled(x)], 1)
        return self.mix(F.interpolate(torch.cat([x, x], 3), scale_factor=2.0))


class Listener(nn.Module):
    shape = (2, 3, 21)

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv1d(3, 9, 4, stride=2, padding=2), nn.BatchNorm1d(9), nn.ReLU()),
            *(nn.Conv1d(9, 9, 3, padding=3, dilation=3, groups=9), nn.Conv1d(9, 18, 1)),
        )

    def forward(self, x):
        return self.layers(x)


def check_network(model, example, shapes, draws, targets):
    """Each layer is faithful at every size, and the last size gives a static model's bits."""
    oracle = Oracle(model, (example,))
    options = {"target": "reference", "strict": True, **shapes.options}
    by_layer = qt.compile(trace(oracle.tapped, example), (example,), **options)
    fast = shapes.compile(model, (example,), targets=targets, strict=True)
    for inputs in draws:
        result, taps = by_layer(*inputs)
        oracle.check(inputs, (result, taps))
        assert_same_bits(fast(*inputs), result)
    check_static(model, inputs, result, strict=True)


@pytest.mark.parametrize(
    ("block", "state", "backend"),
    [(Pyramid, "converted", "x86"), (Hourglass, "reference", "qnnpack")],
)
def test_images(block, state, backend):
    draws = [IMAGES.draw(batch=n, height=h, width=w) for n, h, w in IMAGE_SIZES]
    check_network(*quantized(block, state, backend), IMAGES, draws, ["cpu", WIDEST_TARGET])


def test_signals():
    draws = [SIGNALS.draw(batch=1 + length % 2, length=length) for length in LENGTHS]
    check_network(*quantized(Listener, "qat"), SIGNALS, draws, qt.available_targets())


def test_a_dynamic_width_keeps_the_dot_instructions():
    # A few pairs are too large for AVX2's bytes, and get steps of their own.
    weights, source = torch.randint(-20, 21, (40, 16, 3, 3)), Grid(1 / 8, 77)
    weights[3, 4:6, 2, 1], weights[37, 14:16, 1, 2] = 127, -128
    layer = Contraction(weights, 1 / 64, padding=1)
    shapes = Shapes((2, 16, "height", "width"), height=9, width=20)
    model, examples = layer.module("qat", source, None), shapes.draw(height=4, width=5)
    for target, instruction in ((("cpu:avx2", "cpu:generic"), "pair_dot"), ("cuda:sm_80", "mma")):
        assert instruction in qt.compile(model, examples, target=target, **shapes.options).mlir(
            "target"
        )
    fast = shapes.compile(model, examples)
    for height, width in [(9, 20), (1, 1), (3, 7)]:
        codes = source.random_codes(2, 16, height, width).clamp(min=230)
        assert torch.equal(fast(source.values(codes)).double(), layer.exact(source.exact(codes)))
