"""Codes of 2 to 16 bits, and sums that need more than 32, at their extreme inputs."""

import pytest
import torch
import torch.nn.functional as F

from support.families import check_each
from support.grids import Grid, assert_faithful
from support.ir import result_claims
from support.layers import Contraction
from support.running import Everywhere, run_everywhere, trace


def grid_of(bits, signed, zero_point=0):
    low = -(2 ** (bits - 1)) if signed else 0
    return Grid(1.37 / 2**bits, zero_point, low, low + 2**bits - 1)


def extreme_codes(grid, *shape):
    """The first row is all at the bottom of the range, the second at the top, the rest anywhere."""
    codes = grid.random_codes(*shape)
    codes[0], codes[1] = grid.low, grid.high
    return codes


def check_layers(layer, widths, input_shape, weight_shape, **options):
    """Checks, in one model, a layer for each triple of input, weight and result widths."""
    cases, inputs, exacts = [], [], []
    for index, (input_bits, weight_bits, result_bits) in enumerate(widths):
        source = grid_of(input_bits, signed=index % 2, zero_point=index % 3 // 2)
        steps = grid_of(weight_bits, signed=index % 4 != 2)
        codes, weights = extreme_codes(source, *input_shape), extreme_codes(steps, *weight_shape)
        exacts.append(layer(source.exact(codes), steps.exact(weights)))
        result = Grid.covering(exacts[-1], 0, 2**result_bits - 1)
        cases.append((source, steps, steps.values(weights), result))
        inputs.append(source.values(codes))

    def model(*inputs):
        return tuple(
            result.quantize(layer(source.quantize(x, "qat"), steps.quantize(weight, "qat")), "qat")
            for x, (source, steps, weight, result) in zip(inputs, cases, strict=True)
        )

    actual = run_everywhere(trace(model, *inputs), *inputs, strict=True, **options)
    check_each(assert_faithful, widths, actual, exacts, [case[-1] for case in cases])


@pytest.mark.parametrize("requantize", ["float", "integer"])
def test_every_width(requantize):
    widths = [(bits, bits, bits) for bits in range(2, 17)]
    check_layers(F.linear, widths, (5, 19), (7, 19), targets=["cpu"], requantize=requantize)


@pytest.mark.parametrize("groups", [1, 6], ids=["dense", "depthwise"])
def test_mixed_widths(groups):
    def layer(x, weight):
        return F.conv2d(x, weight, padding=1, groups=groups)

    widths = [(16, 8, 8), (8, 2, 16), (3, 16, 4), (16, 16, 16), (9, 8, 9)]
    check_layers(layer, widths, (3, 6, 4, 5), (6, 6 // groups, 3, 3))


@pytest.mark.parametrize("terms", [65_793, 65_794, 140_000])
def test_byte_products_on_either_side_of_32_bits(terms):
    source = Grid(0.01)
    layer = Contraction(torch.tensor([[-128], [127], [50]]).repeat(1, terms), 0.01)
    codes = torch.full((1, terms), 255)
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact)
    actual = run_everywhere(layer.module("qat", source, result), source.values(codes), strict=True)
    assert_faithful(actual, exact, result)


WIDE = {
    "square": (lambda x: x * x, (2,)),
    "cube": (lambda x: x**3, (2,)),
    "matmul": (lambda x: x @ x.T, (2, 300)),
    "sum": (lambda x: x.sum(1), (2, 70_000)),
    "cumsum": (lambda x: (x * x).cumsum(1)[:, -1], (2, 9)),
    "pool": (lambda x: F.avg_pool2d(x * x, 4), (2, 1, 4, 4)),
}


@pytest.mark.parametrize("name", WIDE)
def test_wide_results_are_exact_to_the_last_unit(name):
    function, shape = WIDE[name]
    source, result = Grid(1, 0, 0, 65535), Grid(1, 0, -128, 127)
    codes = torch.full(shape, 65535)
    codes.view(-1)[-1] = 65534
    exact = function(codes.double())
    # Taking away the bulk, in float32 parts, leaves the low bits in view.
    bulk = exact.float()
    rest = (exact - 3 - bulk).float()

    def model(x):
        y = function(source.quantize(x, "qat"))
        return y, result.quantize(y - bulk - rest, "qat")

    fast = Everywhere(model, (codes.float(),), targets=["cpu:generic", "cpu"], strict=True)
    whole, low_bits = fast(codes.float())
    assert_faithful(low_bits, exact - bulk - rest, result)
    torch.testing.assert_close(whole, bulk, rtol=2**-22, atol=0)
    claim = result_claims(fast.interpreter)[0]
    assert claim.high > 2**31
    claim.check(exact, name)


def test_a_small_slice_in_front_of_a_16_bit_quantizer():
    source, result = Grid(0.025, 128), Grid(6 / 65535, -32768, -32768, 32767)
    x, bias = source.values(source.random_codes(4000, 3)), torch.randn(12) + 3
    steps = Grid(0.003, 0, -128, 127)
    codes = steps.random_codes(12, 3)
    weight = steps.values(codes)

    def model(x):
        y = F.linear(source.quantize(x, "qat"), steps.quantize(weight, "qat"), bias)
        return result.quantize(y[:, :5], "qat")

    exact = F.linear(source.exact(source.codes(x)), steps.exact(codes), bias.double())
    assert_faithful(run_everywhere(model, x), exact[:, :5], result)
