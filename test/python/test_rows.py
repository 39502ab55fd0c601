"""Norms, softmax and other work on whole rows, which the compiler fuses by rows."""

import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_near, check_each, together
from support.grids import Grid, assert_faithful
from support.running import WIDEST_TARGET, assert_same_bits, run_everywhere
from support.sizes import Shapes


def ramp(x, start, end):
    return torch.linspace(start, end, int(x.shape[-1])).to(x.dtype)


def llama_norm(x):
    return ramp(x, 2, -1) * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


NORMS = {
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:], ramp(x, -1.5, 2), ramp(x, 1, -0.7)),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1:], ramp(x, 1, 2), 1e-5),
    "rms_norm_of_two_axes": lambda x: F.rms_norm(x, x.shape[-2:], eps=0.1),
    "rms_norm_by_hand": llama_norm,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
}


def test_odd_widths():
    inputs = [torch.randn(3, 2, width) for width in (1, 7, 33, 100)]

    def model(*inputs):
        return tuple(together(NORMS)(x) for x in inputs)

    actual = run_everywhere(model, *inputs, targets=qt.available_targets())
    for x, results in zip(inputs, actual, strict=True):
        check_each(assert_near, NORMS, results, together(NORMS)(x.double()))


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_are_reduced_together(seed):
    """Blocks have up to 16 rows, of which a run-time size leaves any number."""
    torch.manual_seed(seed)
    width = [9, 24, 40, 130][seed]

    def model(x):
        return x - x.amax(-1, keepdim=True), x / x.sum(-1, keepdim=True)

    shapes = Shapes(("rows", width), rows=2048)
    fast = shapes.compile(model, shapes.draw(rows=3), cuda_targets=())
    specials = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0])
    for rows in (1, 2, 7, 16, 17, 47):
        # Whole numbers add up exactly in any order.
        x = torch.randint(-99, 0, (rows, width)).float()
        x[:, seed] = torch.where(torch.rand(rows) < 0.5, specials[torch.randint(6, (rows,))], 1)
        assert_same_bits(fast(x), model(x))


def test_rms_norm_defaults_to_the_eps_of_float32():
    x = torch.randn(3, 9) * 3e-4
    actual = run_everywhere(lambda x: F.rms_norm(x, (9,)), x, targets=[], cuda_targets=())
    assert_near(actual, F.rms_norm(x.double(), (9,), eps=2.0**-23))


def test_values_that_are_not_finite_stay_in_their_row():
    x = torch.randn(8, 1, 37)
    x[0, 0, 36], x[2, 0, 0], x[4, 0, 32], x[5], x[6] = math.nan, math.inf, -math.inf, -math.inf, 0
    actual = run_everywhere(together(NORMS), x, targets=[WIDEST_TARGET])
    check_each(assert_near, NORMS, actual, together(NORMS)(x.double()))


def test_very_long_rows():
    """A row is larger than a thread's stack, a cache, or a GPU's shared memory."""
    ops = {
        "layer_norm": lambda x: F.layer_norm(x * 2, x.shape[-1:]),
        "softmax": lambda x: (x + 1).softmax(-1) * 1e4,
    }
    x = torch.randn(2, 70_001)
    actual = run_everywhere(together(ops), x, targets=["cpu"])
    check_each(assert_near, ops, actual, together(ops)(x.double()))


def centred(x):
    return x - x.mean(-1, keepdim=True)


def with_its_parts(x):
    total = x + x.T
    mean = total.mean(-1, keepdim=True)
    exponentials = (total - mean).tanh().exp()
    weights = exponentials / exponentials.sum(-1, keepdim=True)
    return torch.cat([total, mean, exponentials, weights, weights @ x], 1)


# On a square, a row's index fits the other axis too, so only the indexing tells these apart.
ACROSS_ROWS = {
    "sums_as_a_row": lambda x: x.exp() / x.exp().sum(-1),
    "transpose": lambda x: (y := x.softmax(-1)) + y.T,
    "rows_then_columns": lambda x: centred(x).softmax(0),
    "previous_row": lambda x: (y := centred(x))[1:].softmax(-1) - y[:-1],
    "first_row": lambda x: centred((y := x.softmax(-1)) * y[0]),
    "right_operand": lambda x: (y := x.softmax(-1)) @ y,
    "gram": lambda x: ((y := F.normalize(x)) @ y.T).softmax(-1),
    "total": lambda x: (y := centred(x)) / y.abs().amax().clamp(min=1),
    "chosen_rows": lambda x: centred(x)[x.argmax(-1)].softmax(-1),
    "with_its_parts": with_its_parts,
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_rows_that_read_other_rows(dynamic):
    def model(x):
        return together(ACROSS_ROWS)(x[:, : x.size(0)])

    shapes = Shapes(("side", 70), side=70) if dynamic else Shapes((37, 70))
    fast = shapes.compile(model, shapes.draw(side=5), targets=["cpu"])
    for side in (70, 1, 33) if dynamic else (37,):
        (x,) = shapes.draw(side=side)
        check_each(assert_near, ACROSS_ROWS, fast(x), model(x.double()))


def test_residual_add_norm_and_quantize():
    source, result = Grid(0.02, 131), Grid(0.03, 100)

    def stages(x, residual):
        total = source.quantize(x, "qat") + residual
        normed = NORMS["layer_norm"](total)
        return total, normed, result.quantize(normed, "qat")

    shapes = Shapes(*[("tokens", 40)] * 2, tokens=70)
    examples = shapes.draw(tokens=5)
    by_stage = shapes.compile(stages, examples, targets=["cpu"])
    whole = shapes.compile(lambda *inputs: stages(*inputs)[-1], examples, targets=[WIDEST_TARGET])
    for tokens in (70, 0, 1, 9):
        codes, residual = source.random_codes(tokens, 40), torch.randn(tokens, 40)
        total, normed, rounded = by_stage(source.values(codes), residual)
        assert_near(total, source.exact(codes) + residual)
        assert_near(normed, NORMS["layer_norm"](total.double()))
        assert_faithful(rounded, normed.double(), result)
        assert_same_bits(whole(source.values(codes), residual), rounded)


def test_parts_of_rows():
    def model(x):
        weights = x.softmax(-1)
        flat = weights.flatten()
        return (
            weights[:, 1:] - weights[:, :-1] + weights[:, -1:],
            # These reach into the next row.
            flat[1:-8].view(20, 9).sum(-1),
            weights[1:, 2:].amax(-1),
        )

    x = torch.randn(21, 9)
    torch.testing.assert_close(run_everywhere(model, x), model(x))
