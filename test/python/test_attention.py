"""Attention, as one op and written by hand."""

import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, together
from support.grids import Grid, assert_faithful
from support.running import WIDEST_TARGET, Everywhere, assert_same_bits, run_everywhere
from support.sizes import Shapes, check_static

sdpa = F.scaled_dot_product_attention

# Queries, keys, values, and scores to add.
CROSS = Shapes(
    ("batch", 4, "queries", 5),
    ("batch", 4, "keys", 5),
    ("batch", 4, "keys", 9),
    ("batch", 1, "queries", "keys"),
    batch=2,
    queries=35,
    keys=70,
)
CROSS_SIZES = [(2, 9, 33), (1, 1, 1), (1, 35, 70), (2, 3, 0), (1, 0, 4), (0, 2, 2), (1, 17, 16)]


def hidden(bias):
    """A mask that leaves the first key to every query."""
    return (bias > 0.3) & (torch.arange(bias.size(-1)) > 0)


def by_hand(q, k, v, bias=0.0):
    return (q @ k.transpose(-1, -2) / math.sqrt(5) + bias).softmax(-1) @ v


def by_baddbmm(q, k, v, bias):
    scores = torch.baddbmm(bias[:, 0], q[:, 1], k[:, 1].mT, beta=0.5, alpha=0.25)
    return torch.bmm(scores.softmax(2), v[:, 1])


def by_einsum(q, k, v, bias):
    scores = torch.einsum("bhqd,bhkd->bhqk", q / 2, k).masked_fill(hidden(bias), -math.inf)
    return torch.einsum("bhqk,bhkd->bqhd", scores.softmax(-1), v)


FORMS = {
    "one_op": {
        "plain": lambda q, k, v, bias: sdpa(q, k, v),
        "float_mask": lambda q, k, v, bias: sdpa(q, k, v, bias, scale=0.3),
        # Some rows of this mask have no key left.
        "bool_mask": lambda q, k, v, bias: sdpa(q, k, v, bias > 0.3),
        "causal": lambda q, k, v, bias: sdpa(q, k, v, is_causal=True),
        "grouped": lambda q, k, v, bias: sdpa(q, k[:, :2], v[:, 2:], enable_gqa=True),
        "one_head": lambda q, k, v, bias: sdpa(q[:, 0], k[:, 0], v[:, 0], bias[:, 0]),
    },
    "by_hand": {
        "matmul": by_hand,
        "baddbmm": by_baddbmm,
        "einsum": by_einsum,
        "safe_softmax": lambda q, k, v, bias: (
            torch._safe_softmax((q @ k.mT).masked_fill(bias < 0.3, -math.inf), -1) @ v
        ),
    },
}


def draw_cross(batch, queries, keys):
    return CROSS.draw(batch=batch, queries=queries, keys=keys)


@pytest.mark.parametrize("family", FORMS)
def test_forms(family):
    ops = FORMS[family]
    model, examples = together(ops), draw_cross(2, 6, 7)
    targets = qt.available_targets() if family == "one_op" else [WIDEST_TARGET]
    fast = CROSS.compile(model, examples, targets=targets)
    for sizes in CROSS_SIZES:
        inputs = draw_cross(*sizes)
        actual = fast(*inputs)
        check_each(assert_near, ops, actual, model(*(x.double() for x in inputs)))
    check_static(model, inputs, actual)
    CROSS.check_export(model, examples, inputs, actual)


def test_fully_masked_rows_and_values_that_are_not_finite():
    ops = {
        "float_mask": lambda q, k, v, bias: sdpa(q, k, v, bias),
        "bool_mask": lambda q, k, v, bias: sdpa(q, k, v, bias > -math.inf),
        "by_hand": by_hand,
    }
    q, k, v, bias = draw_cross(2, 7, 37)
    bias[0, 0, 0] = -math.inf
    bias[0, 0, 1, :-1] = -math.inf
    bias[0, 0, 2, 5:] = torch.finfo(torch.float32).min
    bias[0, 0, 3, 35] = math.inf
    q[0, 1, 4, 2] = math.nan
    v[1, 0, 33, 8] = math.inf
    k[1, 2, 36, 0] = math.nan
    inputs = (q, k, v, bias)
    actual = run_everywhere(together(ops), *inputs, targets=["cpu"])
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        check_each(assert_near, ops, actual, together(ops)(*(x.double() for x in inputs)))
    for y, value in zip(actual, (0.0, 0.0, math.nan), strict=True):
        assert_equal(y[0, :, 0], torch.full((4, 9), value))


def heads(x):
    return x.view(x.size(0), x.size(1), 2, 6).transpose(1, 2)


def test_padding_changes_no_bit_of_the_other_positions():
    weights = torch.randn(3, 12, 12) / 4

    def model(x, present):
        q, k, v = (heads(F.linear(x, weight)) for weight in weights.unbind())
        mask = present[:, None, None, :]
        additive = (1.0 - mask.float()) * torch.finfo(torch.float32).min
        results = sdpa(q, k, v, mask), by_hand(q, k, v, additive)
        return tuple(F.layer_norm(x + y.transpose(1, 2).flatten(2), (12,)) for y in results)

    lengths = torch.tensor([67, 1, 32, 21])
    x, present = torch.randn(4, 67, 12), torch.arange(67) < lengths[:, None]
    shapes = Shapes(("batch", "length", 12), ("batch", "length"), batch=4, length=70)
    fast = shapes.compile(model, (x[:2, :5], present[:2, :5]), targets=["cpu"])
    padded = fast(x, present)
    for row, length in enumerate(lengths.tolist()):
        part = (slice(row, row + 1), slice(length))
        assert_same_bits(fast(x[part], present[part]), tuple(y[part] for y in padded))


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_int8(dynamic):
    sources = Grid(0.02, 131), Grid(0.015, 0, -128, 127), Grid(0.03, 90)
    grids = Grid(0.11, 120), Grid(1 / 256), Grid(0.012, 70)

    def stages(*inputs):
        q, k, v = (heads(grid.quantize(x, "qat")) for grid, x in zip(sources, inputs, strict=True))
        scores = grids[0].quantize(q @ k.mT, "qat")
        weights = grids[1].quantize((scores * 0.375).softmax(-1), "qat")
        return scores, weights, grids[2].quantize(weights @ v, "qat")

    def draw(batch, length):
        return tuple(grid.values(grid.random_codes(batch, length, 12)) for grid in sources)

    shapes = Shapes(*[("batch", "length", 12)] * 3, batch=2, length=70)
    options = {"strict": True, **(shapes.options if dynamic else {})}
    examples = draw(2, 37)
    by_stage = qt.compile(stages, examples, target="reference", **options)
    fast = Everywhere(lambda *inputs: stages(*inputs)[-1], examples, **options)
    for sizes in [(2, 37), (1, 70), (2, 1), (2, 0), (1, 16)] if dynamic else [(2, 37)]:
        inputs = draw(*sizes)
        taps = by_stage(*inputs)
        q, k, v, scores, weights = (
            grid.exact(grid.codes(x))
            for grid, x in zip((*sources, *grids[:2]), (*inputs, *taps[:2]), strict=True)
        )
        exact = heads(q) @ heads(k).mT, (scores * 0.375).softmax(-1), weights @ heads(v)
        check_each(assert_faithful, ("scores", "weights", "result"), taps, exact, grids)
        assert_same_bits(fast(*inputs), taps[-1])


def test_int_mm_is_exact():
    weight = torch.randint(-128, 128, (70, 19), dtype=torch.int8)
    weight[:, 0] = -128

    def model(a, b):
        return torch._int_mm(a, weight), torch._int_mm(a, b)

    a = torch.randint(-128, 128, (21, 70), dtype=torch.int8)
    a[0], a[1] = -128, 127
    exact = (a.long() @ weight.long()).int()
    assert_same_bits(run_everywhere(model, a, weight, strict=True), (exact, exact))
