"""Layers left in float stay within their rounding bounds and give the same bits everywhere."""

import copy
import math
import operator

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.grids import Grid
from support.running import Everywhere, assert_same_bits, run_everywhere


def assert_within(actual, exact, magnitude, roundings):
    """Checks the bound for a sum whose terms each pass through at most `roundings` roundings.

    Each rounding scales a term by at most 1 + 2^-24, so in any order of summation the error is at
    most (1 + 2^-24)^roundings - 1 times `magnitude`, the sum of the terms' absolute values.
    """
    assert actual.shape == exact.shape
    bound = ((1 + 2.0**-24) ** roundings - 1) * magnitude
    assert ((actual.double() - exact).abs() <= bound).all()


CONTRACTIONS = {
    "linear": (lambda: nn.Linear(67, 19), (5, 67)),
    "linear_rank_4": (lambda: nn.Linear(9, 33, bias=False), (2, 3, 5, 9)),
    "conv1d": (lambda: nn.Conv1d(5, 7, 4, padding="same", dilation=3), (2, 5, 19)),
    "conv2d": (lambda: nn.Conv2d(3, 17, (3, 2), (2, 1), (1, 2)), (2, 3, 9, 7)),
    "grouped": (lambda: nn.Conv2d(6, 9, 3, padding=2, dilation=2, groups=3), (1, 6, 7, 8)),
    "depthwise": (lambda: nn.Conv2d(11, 22, 3, 2, 1, groups=11), (2, 11, 6, 7)),
    "conv3d": (
        lambda: nn.Conv3d(2, 5, (2, 3, 1), padding=1, padding_mode="reflect"),
        (1, 2, 3, 4, 5),
    ),
    "transposed_1d": (lambda: nn.ConvTranspose1d(3, 9, 8, 4, 2), (2, 3, 7)),
    "transposed_2d": (
        lambda: nn.ConvTranspose2d(4, 6, 3, (2, 3), 1, 1, 2, dilation=2),
        (1, 4, 3, 5),
    ),
}


@pytest.mark.parametrize("name", CONTRACTIONS)
def test_contraction(name):
    make, shape = CONTRACTIONS[name]
    layer, x = make().eval().requires_grad_(False), torch.randn(shape)
    exact, absolute = copy.deepcopy(layer).double(), copy.deepcopy(layer).double()
    for parameter in absolute.parameters():
        parameter.abs_()
    # One fused multiply-add for each term, and one addition for the bias.
    roundings = layer.weight.numel() // getattr(layer, "out_channels", len(layer.weight)) + 1
    actual = run_everywhere(layer, x)
    assert_within(actual, exact(x.double()), absolute(x.double().abs()), roundings)


def test_matmul():
    a, b = torch.randn(2, 5, 37), torch.randn(37, 18)
    actual = run_everywhere(lambda a, b: a @ b, a, b)
    assert_within(actual, a.double() @ b.double(), a.double().abs() @ b.double().abs(), 37)


def test_quantized_input_with_float_weights():
    grid, weight = Grid(0.03, 100), torch.randn(11, 23)
    codes = grid.random_codes(4, 23)
    actual = run_everywhere(lambda x: F.linear(grid.quantize(x, "qat"), weight), grid.values(codes))
    x, weight = grid.exact(codes), weight.double()
    # Dequantizing adds one rounding to each term.
    assert_within(actual, x @ weight.T, x.abs() @ weight.abs().T, 23 + 1)


@pytest.mark.parametrize("affine", [True, False])
def test_batch_norm(affine):
    norm = nn.BatchNorm2d(13, affine=affine).eval().requires_grad_(False)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.01, 4)
    for parameter in norm.parameters():
        parameter.normal_()
    x = torch.randn(2, 13, 3, 5)
    actual = run_everywhere(norm, x)

    gain, shift = (norm.weight, norm.bias) if affine else (torch.ones(13), torch.zeros(13))
    mean, variance, gain, shift = (
        t.double().reshape(13, 1, 1) for t in (norm.running_mean, norm.running_var, gain, shift)
    )
    factor = gain / (variance + norm.eps).sqrt()
    magnitude = (x.abs() + mean.abs()) * factor.abs() + shift.abs()
    # The factor takes an add, a root, a reciprocal and a product; applying it takes three more.
    assert_within(actual, (x - mean) * factor + shift, magnitude, 7)


@pytest.mark.parametrize(
    ("average", "terms"),
    [
        (lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False), 9),
        (lambda x: F.adaptive_avg_pool2d(x, (3, 2)), 20),
        (lambda x: x.mean((2, 3)), 70),
        (lambda x: x.mean(), 1260),
    ],
    ids=["pool", "adaptive", "mean", "mean_of_all"],
)
def test_average(average, terms):
    x = torch.randn(2, 9, 10, 7)
    # One addition fewer than there are terms, then a reciprocal and a product.
    roundings = terms + 1
    actual = run_everywhere(average, x)
    assert_within(actual, average(x.double()), average(x.double().abs()), roundings)


SPECIAL = torch.tensor([0.0, -0.0, 1.0, -3.7, 1e-40, -2e-38, 3e38, math.inf, -math.inf, math.nan])


def test_arithmetic_is_correctly_rounded():
    def model(a, b):
        return [op(a, b) for op in (operator.add, operator.sub, operator.mul, operator.truediv)]

    values = torch.cat([SPECIAL, torch.randn(27)])
    a, b = values[:, None], values[None, :]
    assert_same_bits(run_everywhere(model, a, b), model(a, b))


def test_selecting_ops_match_pytorch_and_keep_nan():
    def model(x):
        clamps = (x.relu(), F.relu6(x), F.hardtanh(x, -0.3, 0.4), x.clamp(min=0.1), x.clamp(max=-1))
        return (*clamps, F.max_pool2d(x, 3, 2, 1, ceil_mode=True))

    x = torch.randn(2, 9, 6, 10) * 4 - 2
    x[0, :, 2] = SPECIAL
    torch.testing.assert_close(run_everywhere(model, x), model(x), rtol=0, atol=0, equal_nan=True)


def test_denormals_survive_a_caller_that_flushes_them():
    a, b = torch.full((67,), 1e-30), torch.full((67,), 1e-10)
    expected = a * b
    assert (expected > 0).all()
    fast = Everywhere(lambda a, b: a * b, (a, b))
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush denormals")
    try:
        actual = fast(a, b)
        assert not (a * b).view(torch.int32).any(), "the caller's mode was not restored"
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_multiply_add_rounds_once(sign):
    """The product lies halfway between two floats, and the addend is too small for float64."""
    factor, tiny = 1 + 2.0**-12, 2.0**-60
    x = sign * torch.tensor([[tiny, factor], [-tiny, factor]])
    weight = torch.tensor([[1.0, factor]])
    expected = sign * torch.tensor([[1 + 2.0**-11 + 2.0**-23], [1 + 2.0**-11]])
    assert_same_bits(run_everywhere(lambda x: F.linear(x, weight), x), expected)
