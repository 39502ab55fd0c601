"""Integer arithmetic at its edges: exact ties, extreme scales and narrow features."""

import re

import pytest
import torch

import qtensor as qt
from support.firmware import OnEveryChip
from support.grids import Grid, assert_faithful
from support.layers import Contraction
from support.lines import marked_line

SOURCE = Grid(0.039, 128)


def rounded(x, grid=SOURCE):
    return grid.quantize(x, "qat")


def in_codes(model, *inputs):
    (result,) = OnEveryChip(model, inputs, targets=())(*inputs)
    return result


@pytest.fixture
def wide():
    """A layer, an input and its exact sums, which are a hundredth of their range."""
    layer = Contraction(torch.randint(-128, 128, (16, 256)), torch.full((16,), 0.02))
    codes = torch.randint(115, 142, (50, 256))
    exact = layer.exact(SOURCE.exact(codes))
    return layer.module("qat", SOURCE, None), SOURCE.values(codes), exact


@pytest.mark.parametrize("codes", [False, True])
def test_a_sum_ties_where_its_other_term_is_zero(codes):
    half, other, result = Grid(0.25), Grid(0.0371), Grid(0.5)

    def model(x, y):
        return rounded(rounded(x, half) + rounded(y, other), result)

    inputs = half.values(torch.arange(16)), torch.zeros(16)
    if codes:
        actual = in_codes(model, *inputs)
    else:
        actual = qt.compile(model, inputs, target="reference", requantize="integer")(*inputs)
    assert torch.equal(actual, model(*inputs))


@pytest.mark.parametrize("exponent", [-15, -15.5])
def test_sums_that_are_billions_of_steps(exponent):
    layers = [
        Contraction(torch.full((2, 700), 64) + torch.eye(2, 700).long(), torch.full((2,), step))
        for step in (0.8113, 0.0037)
    ]
    first, second = (layer.module("qat", SOURCE, None) for layer in layers)
    grid, codes = Grid(2**exponent, 85), SOURCE.random_codes(8, 700)
    codes[0] = 128
    actual = in_codes(lambda x: rounded(first(x) + second(x), grid), SOURCE.values(codes))
    assert_faithful(actual, sum(layer.exact(SOURCE.exact(codes)) for layer in layers), grid)


def test_a_gate_with_a_residual(wide):
    layer, x, exact = wide

    def block(sums, x):
        return sums * sums.flip(0).sigmoid() + x[:, :16]

    actual = in_codes(lambda x: rounded(block(layer(x), rounded(x))), x)
    assert_faithful(actual, block(exact, SOURCE.exact(SOURCE.codes(x))), SOURCE)


def test_a_bump_in_a_wide_range(wide):
    layer, x, exact = wide
    grid = Grid(1 / 255)

    def ring(x):
        return (-4 * (x.abs() - 3) ** 2).exp()

    assert_faithful(in_codes(lambda x: rounded(ring(layer(x)), grid), x), ring(exact), grid)


def test_a_function_of_few_codes_may_be_steep():
    grid = Grid(0.17, 128)
    x = grid.values(torch.arange(256))
    error = in_codes(lambda x: rounded(x, grid).exp(), x) - grid.exact(torch.arange(256)).exp()
    assert error.abs().max() <= 2**-22 * x.exp().max()


def test_a_result_that_rounding_would_swamp_is_refused(wide):
    layer, x, _ = wide
    with pytest.raises(qt.CompileError, match="this needs float"):
        in_codes(lambda x: (layer(x) ** 4).clamp(0, 1), x)
    with pytest.raises(qt.CompileError, match="this needs float"):
        in_codes(lambda x: rounded(x, Grid(0.17, 128)).exp().clamp(max=1), x)


@pytest.mark.parametrize("rounding", [torch.floor, torch.ceil])
def test_inputs_on_the_grid_of_a_quantizer_that_rounds_one_way(rounding):
    def model(x):
        return rounding(x / 0.25).clamp(0, 255) * 0.25

    x = torch.arange(-4.0, 520.0) / 8
    assert torch.equal(in_codes(model, x), model(x))


def test_a_sum_too_wide_for_c_is_an_error_on_its_line():
    def model(x):
        return x // 7  # here

    with pytest.raises(qt.CompileError) as raised:
        qt.compile(model, (torch.zeros(3, dtype=torch.int32),), target="c")
    assert re.search(marked_line(model) + "error: .*128 bits", str(raised.value), re.M)
