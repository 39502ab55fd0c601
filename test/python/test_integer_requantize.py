"""With requantize="integer", layers stay faithful and no float is left between quantizers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.families import check_between_quantizers, draw_source
from support.grids import STATES, Grid, assert_faithful
from support.ir import float_between_integers
from support.layers import Contraction, between_quantizers
from support.models import BLOCKS, Arithmetic, Classifier, quantized
from support.oracle import Oracle
from support.running import Everywhere, assert_same_bits, batched, interpret, trace

# The other block divides one tensor by another.
INTEGER_BLOCKS = [block for block in BLOCKS if block is not Arithmetic]


def run_in_integers(model, *inputs, **options):
    fast = Everywhere(model, inputs, requantize="integer", strict=True, **options)
    floats = float_between_integers(fast.interpreter)
    assert not floats, "\n".join(floats)
    return fast(*inputs)


@pytest.mark.parametrize(
    ("block", "state"), [(block, STATES[i % 3]) for i, block in enumerate(INTEGER_BLOCKS)]
)
def test_block(block, state):
    model, x = quantized(block, state)
    x = 1.5 * x
    oracle = Oracle(model, (x,))
    oracle.check((x,), run_in_integers(trace(oracle.tapped, x), x, targets=["cpu"]))


def test_dynamic_batch_on_every_target():
    model, x = quantized(Classifier, "converted")
    actual = run_in_integers(model, x, **batched(x))
    assert_same_bits(actual, interpret(model, x, requantize="integer"))


def test_the_default_does_rescale_in_float():
    model, x = quantized(Classifier, "converted")
    assert float_between_integers(qt.compile(model, (x,), target="reference"))


GAINS = torch.linspace(-1.5, 2, 6).reshape(6, 1, 1)

OPS = {
    "rescale": lambda a, b: a,
    "add": lambda a, b: a + b,
    "three_terms": lambda a, b: (0.3 * a - b + a * b + 0.11).relu(),
    "by_channel": lambda a, b: (a * GAINS + GAINS.flip(0)).clamp(-0.7, 2.9),
    "far_apart": lambda a, b: 1000 * a + b / 1000,
    "cat": lambda a, b: torch.cat([a, b], 2),
    "pad": lambda a, b: F.pad(a, (1, 1), value=0.3),
    "maximum": torch.maximum,
    "where": lambda a, b: torch.where(a > 0, a, b),
    "mean": lambda a, b: a.mean((2, 3)),
    "uneven_windows": lambda a, b: F.adaptive_avg_pool2d(a, (3, 4)),
    "max_pool_of_a_sum": lambda a, b: F.max_pool2d(a + b, 2),
    "bilinear": lambda a, b: F.interpolate(a, scale_factor=2, mode="bilinear"),
    "table": lambda a, b: F.gelu(a),
}


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
def test_ops(per_channel):
    sources, codes = zip(*(draw_source((2, 6, 5, 7), per_channel) for _ in range(2)), strict=True)
    options = {"targets": ["cpu"]} if per_channel else {}
    check_between_quantizers(OPS, sources, codes, run_in_integers, **options)


@pytest.mark.parametrize(
    ("step", "bias", "bits"),
    [(0.0071, 1.0, 8), (0.0071, 1.0, 16), (8e-10, 5.0, 8), (0.0071, 3e4, 8), (900.0, 0.0, 8)],
    ids=["ordinary", "16_bit", "tiny_step", "huge_bias", "huge_step"],
)
def test_multipliers_are_precise_enough(step, bias, bits):
    source = Grid(0.0213, 101)
    scales = step * torch.logspace(-2, 0, 17)
    layer = Contraction(torch.randint(-128, 128, (17, 70)), scales, bias=bias * torch.randn(17))
    codes = source.random_codes(1000, 70)
    codes[:17] = 255 * (layer.codes > 0)
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact, 0, 2**bits - 1)
    model = layer.module("qat", source, result)
    assert_faithful(run_in_integers(model, source.values(codes), targets=["cpu"]), exact, result)


def test_floats_before_the_first_quantizer_and_after_the_last_are_allowed():
    source, result = Grid(1 / 64, 128), Grid(1 / 8, 100)
    middle = between_quantizers(lambda x: x * 3 + x.flip(1), "qat", [source], result)

    def model(x):
        return middle(x / x.flip(0)).softmax(1)

    x = torch.tensor([[1.0, 3.0, -2.0, 0.5], [4.0, 2.0, 1.0, 0.5]])
    torch.testing.assert_close(run_in_integers(model, x, targets=["cpu"]), model(x))


class NeedsFloats(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.unquantized = nn.LayerNorm(8), nn.Linear(8, 8)

    def forward(self, x):
        grid = Grid(0.05, 128)
        x = grid.quantize(x, "qat")
        x = grid.quantize(self.norm(x), "qat")
        x = grid.quantize(self.unquantized(x), "qat")
        return grid.quantize(x / x.flip(0), "qat")


def test_everything_that_needs_floats_is_listed():
    model, x = NeedsFloats().eval(), torch.randn(2, 8)
    with pytest.raises(qt.CompileError) as refusal:
        interpret(model, x, requantize="integer")
    errors = [line for line in str(refusal.value).splitlines() if "error:" in line]
    assert len(errors) == 3, refusal.value
    for error, place in zip(errors, ["module norm", "module unquantized", ""], strict=True):
        assert "test_integer_requantize.py:" in error
        assert "requantize" in error and place in error


def test_unknown_mode_is_named():
    with pytest.raises(ValueError, match="roughly"):
        qt.compile(torch.relu, (torch.rand(2),), requantize="roughly")


def _product(x, step):
    return Grid(step, 128).quantize(Grid(1 / 8, 128).quantize(x, "qat").prod(0), "qat")


@pytest.mark.parametrize("factors", [3, 5, 6])
def test_product_of_several_factors_is_exact(factors):
    x = torch.randint(-3, 4, (factors, 256)) / 8
    step = 4 * 8.0**-factors
    actual = run_in_integers(lambda x: _product(x, step), x, targets=["cpu"])
    assert torch.equal(actual, _product(x, step))


def test_product_that_no_grid_holds_is_refused_or_left_in_float():
    x = torch.randint(-3, 4, (12, 256)) / 8
    with pytest.raises(qt.CompileError, match="cannot avoid float here: mul"):
        interpret(lambda x: _product(x, 2.0**-28), x, requantize="integer")
    last = interpret(lambda x: Grid(1 / 8, 128).quantize(x, "qat").prod(0), x, requantize="integer")
    assert torch.equal(last, x.prod(0))


def test_product_of_sums_is_faithful_near_zero():
    first, second, result = Grid(0.9, 128), Grid(0.0071, 128), Grid(0.0031, 128)
    a, b = torch.randint(127, 130, (2000,)), second.random_codes(2000)

    def multiply(x, y):
        return (x + y + 0.375) * (y - x)

    model = between_quantizers(multiply, "qat", [first, second], result)
    actual = run_in_integers(model, first.values(a), second.values(b), targets=["cpu"])
    assert_faithful(actual, multiply(first.exact(a), second.exact(b)), result)


@pytest.mark.parametrize("width", [8, 500])
def test_variance_is_faithful(width):
    source = Grid(0.0213, 101)
    codes = source.random_codes(50, width)
    exact = source.exact(codes).var(1)
    result = Grid.covering(exact)
    model = between_quantizers(lambda x: x.var(1), "qat", [source], result)
    assert_faithful(run_in_integers(model, source.values(codes), targets=["cpu"]), exact, result)
