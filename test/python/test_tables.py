"""A function of one narrow tensor between quantizers is a table, and right for every code."""

import math

import pytest
import torch
import torch.nn.functional as F

from support.activations import ELEMENTARY, PIECEWISE, SMOOTH
from support.families import check_between_quantizers
from support.grids import ChannelGrid, Grid, assert_faithful
from support.ir import count_tables
from support.layers import between_quantizers
from support.running import Everywhere, batched, run_everywhere

COMPOSED = {
    "swish_by_hand": lambda x: x * torch.sigmoid(1.702 * x),
    "hardswish_by_hand": lambda x: x * F.relu6(x + 3) / 6,
    "gelu_by_hand": lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
    "snake": lambda x: x + torch.sin(3 * x) ** 2 / 3,
    "softsign": F.softsign,
    "mu_law": lambda x: x.sign() * torch.log1p(255 * x.abs()),
    "two_pieces": lambda x: torch.where(x > 0.1, x.abs().sqrt(), x.exp()),
    "clamped": lambda x: F.silu(x).clamp(-0.1, 2.2),
    # Float32 cannot compute this one to within the margin.
    "cancelling": lambda x: (x / 100).cosh() - 1,
}

GAINS = torch.linspace(-1.5, 2, 5).reshape(5, 1)

BY_CHANNEL = {
    "prelu": lambda x: F.prelu(x, GAINS.flatten().to(x.dtype)),
    "snake": lambda x: x + torch.sin(GAINS * x) ** 2 / GAINS,
    "norm_then_silu": lambda x: F.silu(x * GAINS + GAINS.flip(0)),
    "gelu": F.gelu,
}


def check_tables(ops, source, codes, dynamic=False, **options):
    def run(model, x):
        fast = Everywhere(model, (x,), strict=True, **options, **(batched(x) if dynamic else {}))
        # A line between two bounds, as hardsigmoid is, needs only a rescale.
        assert count_tables(fast.interpreter) == len(ops.keys() - {"hardsigmoid"})
        return fast(x)

    check_between_quantizers(ops, [source], [codes], run)


def every_code(grid):
    return torch.arange(grid.low, grid.high + 1)


@pytest.mark.parametrize(
    ("ops", "source"),
    [
        (PIECEWISE, Grid(0.0313, 101)),
        (ELEMENTARY, Grid(0.0313, -17, -128, 127)),
        (SMOOTH, Grid(0.0313, 150)),
        (COMPOSED, Grid(0.0313, 131)),
    ],
    ids=["piecewise", "elementary", "smooth", "composed"],
)
def test_every_code(ops, source):
    # Three more than fill the vectors.
    check_tables(ops, source, torch.cat([every_code(source), source.random_codes(3)]))


@pytest.mark.parametrize(
    "source",
    [Grid(1.1, 1, 0, 3), Grid(0.0021, 77, -2048, 2047), Grid(1.3e-4, 30001, 0, 65535)],
    ids=["2_bit", "12_bit", "16_bit"],
)
def test_other_widths(source):
    check_tables({name: SMOOTH[name] for name in ("gelu", "tanh")}, source, every_code(source))


def test_16_bits_to_16_bits():
    source, result = Grid(1.3e-4, -5, -32768, 32767), Grid(1 / 65536, 0, 0, 65535)
    codes = every_code(source)
    x = source.values(codes)
    fast = Everywhere(between_quantizers(torch.sigmoid, "qat", [source], result), (x,))
    assert count_tables(fast.interpreter) == 1
    assert_faithful(fast(x), source.exact(codes).sigmoid(), result)


@pytest.mark.parametrize(
    "source",
    [
        Grid(0.0313, 101),
        ChannelGrid(torch.linspace(0.004, 0.03, 5), torch.tensor([0, 255, 128, 7, 99]), 1),
    ],
    ids=["constants", "steps_too"],
)
def test_table_for_each_channel(source):
    codes = torch.stack([torch.randperm(256) for _ in range(15)]).reshape(3, 5, 256)
    check_tables(BY_CHANNEL, source, codes, dynamic=True)


def test_result_with_a_step_for_each_channel():
    source = Grid(0.0313, 101)
    result = ChannelGrid(
        torch.tensor([0.004, 0.02, 0.011]), torch.tensor([0, 40, -9]), 1, -128, 127
    )
    codes = every_code(source)[:, None].repeat(1, 3)
    x = source.values(codes)
    fast = Everywhere(between_quantizers(F.gelu, "qat", [source], result), (x,))
    assert count_tables(fast.interpreter) == 1
    assert_faithful(fast(x), F.gelu(source.exact(codes)), result)


@pytest.mark.parametrize("function", [torch.log, torch.reciprocal, torch.sqrt])
def test_entries_outside_the_domain_saturate(function):
    source, result = Grid(0.0313, 101), Grid(0.05, 3, -128, 127)
    codes = every_code(source)
    model = between_quantizers(function, "qat", [source], result)
    actual = run_everywhere(model, source.values(codes), targets=["cpu"])
    assert_faithful(actual, function(source.exact(codes)).nan_to_num(-1e9), result)


def test_tensor_that_is_also_read_as_a_float():
    source, result = Grid(0.0313, 101), Grid(0.004)

    def model(x):
        y = source.quantize(x, "qat").sigmoid()
        return result.quantize(y, "qat"), y

    codes = every_code(source)
    rounded, unrounded = run_everywhere(model, source.values(codes), targets=["cpu"])
    exact = source.exact(codes).sigmoid()
    assert_faithful(rounded, exact, result)
    torch.testing.assert_close(unrounded, exact.float(), rtol=1e-6, atol=0)
