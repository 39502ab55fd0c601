"""Ops along an axis whose size is chosen at run time."""

import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, draw_source, together
from support.grids import Grid, assert_faithful
from support.running import WIDEST_TARGET, assert_same_bits, interpret
from support.sizes import LENGTHS, Shapes, check_static, every_model

pytestmark = pytest.mark.filterwarnings(r"ignore:(var|std)\(\). degrees of freedom")

BOUND = max(LENGTHS)
# In the first input the dynamic axis is the last, and in the second it is not.
SHAPES = Shapes(("batch", "length"), ("batch", "length", 3), batch=3, length=BOUND)
TABLE = torch.linspace(-2, 2, 2 * BOUND).reshape(2, BOUND).sin()


def spread(vector, x):
    """`vector`, along axis 1 of `x`."""
    return vector[:, None] if x.dim() == 3 else vector


def positions(x):
    return torch.arange(x.size(1))


def pad(x, before, after, value=0.0):
    return F.pad(x, (0, 0) * (x.dim() - 2) + (before, after), value=value)


def on_both(ops):
    return {
        f"{name} of input {index}": lambda *inputs, op=op, index=index: op(inputs[index])
        for name, op in ops.items()
        for index in range(2)
    }


SUMS = {
    "sum": lambda x: x.sum(1),
    "sum_of_all": lambda x: x.sum() / 8,
    "mean": lambda x: x.mean(1, keepdim=True),
    "mean_with_batch": lambda x: x.mean((0, 1)),
    "var": lambda x: x.var(1),
    "biased_std": lambda x: x.std(1, correction=0),
    "norm": lambda x: x.norm(dim=1),
    "l1_norm": lambda x: torch.linalg.vector_norm(x, 1, 1),
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "logsumexp": lambda x: x.logsumexp(1),
    "cumsum": lambda x: x.cumsum(1),
    "any": lambda x: (x > 1.2345).any(1),
    "all": lambda x: (x > -1.2345).all(1),
    "count": lambda x: (x > 0.1234).sum(1),
    "running_count": lambda x: (x > 0.1234).cumsum(1),
}

GROWTHS = {
    "cat": lambda x: torch.cat([x, -x], 1),
    "cat_with_static": lambda x: torch.cat([x.new_zeros(x.size(0), 1, *x.shape[2:]), x], 1),
    "cat_of_batches": lambda x: torch.cat([x, x.relu(), x]),
    "pad": lambda x: pad(x, 2, 3),
    "pad_and_reduce": lambda x: pad(x, 0, 1).amax(1),
    "tril": lambda x: x.tril(1),
    "triu": lambda x: x.triu(-1),
    "arange": lambda x: positions(x),
    "arange_as_mask": lambda x: x * spread(positions(x) % 3 == 1, x),
    "size_as_number": lambda x: x / (x.size(1) + 1),
    "sizes_multiplied": lambda x: x * (x.size(0) * x.size(1)) / 128,
    "prefix_of_constant": lambda x: x + spread(TABLE[0, : x.size(1)], x),
    "constant_by_position": lambda x: x + spread(TABLE[1][positions(x)], x),
    "reverse_by_index": lambda x: x[:, x.size(1) - 1 - positions(x)],
    "flatten": lambda x: x.flatten(),
}

# PyTorch refuses most of these on an empty axis.
CHOICES = {
    "amax": lambda x: x.amax(1),
    "min": lambda x: x.min(1, keepdim=True).values,
    "max_of_all": lambda x: x.max(),
    "argmax": lambda x: x.argmax(1),
    "argmin": lambda x: x.argmin(1),
    "max_norm": lambda x: torch.linalg.vector_norm(x, math.inf, 1),
    "first": lambda x: x[:, 0],
    "last": lambda x: x[:, -1],
    "tail": lambda x: x[:, 1:],
    "difference": lambda x: x[:, 1:] - x[:, :-1],
    "every_other": lambda x: x[:, ::2],
    "first_half": lambda x: x[:, : x.size(1) // 2],
    "narrow": lambda x: x.narrow(1, 1, x.size(1) - 1),
    "rotate": lambda x: torch.cat([x[:, 1:], x[:, :1]], 1),
    "gather": lambda x: x.gather(1, x.argmax(1, keepdim=True)),
    "row_by_index": lambda x: x[torch.arange(x.size(0)), x.flatten(1).argmax(1) // 3],
}

FAMILIES = {"sums": on_both(SUMS), "growths": on_both(GROWTHS), "choices": on_both(CHOICES)}


def sizes_for(family):
    sizes = [{"batch": 1 + index % 3, "length": length} for index, length in enumerate(LENGTHS)]
    if family != "choices":
        sizes[2:2] = [{"batch": 2, "length": 0}, {"batch": 0, "length": 5}]
    return sizes


@pytest.mark.parametrize("family", FAMILIES)
def test_floats(family):
    ops = FAMILIES[family]
    model, examples = together(ops), SHAPES.draw(batch=2, length=11)
    fast = SHAPES.compile(model, examples, targets=qt.available_targets())
    for sizes in sizes_for(family):
        inputs = SHAPES.draw(**sizes)
        actual = fast(*inputs)
        check_each(assert_near, ops, actual, model(*(x.double() for x in inputs)))
    check_static(model, inputs, actual)
    SHAPES.check_export(model, examples, inputs, actual)


@pytest.mark.parametrize("family", FAMILIES)
def test_between_quantizers(family):
    ops = FAMILIES[family]
    source, _ = draw_source((), per_channel=False)

    def draw(**sizes):
        codes = [source.random_codes(*shape) for shape in SHAPES.at(**sizes)]
        return tuple(map(source.values, codes)), together(ops)(*map(source.exact, codes))

    examples, exact = draw(batch=3, length=20)
    grids = [Grid.covering(y) if y.is_floating_point() else None for y in exact]

    def model(*inputs):
        results = together(ops)(*(source.quantize(x, "qat") for x in inputs))
        pairs = zip(grids, results, strict=True)
        return tuple(y if grid is None else grid.quantize(y, "qat") for grid, y in pairs)

    def check(actual, exact, grid):
        if grid is None:
            return assert_equal(actual, exact)
        # NaN quantizes to the lowest code.
        return assert_faithful(actual, exact.nan_to_num(-math.inf), grid)

    fast = SHAPES.compile(model, examples, targets=[WIDEST_TARGET], strict=True)
    for sizes in sizes_for(family):
        inputs, exact = draw(**sizes)
        actual = fast(*inputs)
        check_each(check, ops, actual, exact, grids)
    check_static(model, inputs, actual)


def test_axes_of_two_names():
    ops = {
        "cat": lambda a, b: torch.cat([a, b], 1),
        "softmax_of_cat": lambda a, b: torch.cat([a, b, a], 1).softmax(1),
        "part_of_cat": lambda a, b: torch.cat([a, b], 1)[:, a.size(1) :] + b,
        "arange_of_sum": lambda a, b: torch.arange(a.size(1) + b.size(1)),
        "outer": lambda a, b: a.T @ b,
        "contraction": lambda a, b: (a.T @ b).tanh() @ b.T / 8,
        "triangle": lambda a, b: torch.ones(a.size(1), b.size(1)).tril(-1),
    }
    shapes = Shapes((3, "left"), (3, "right"), left=20, right=40)
    model, examples = together(ops), shapes.draw(left=4, right=6)
    fast = shapes.compile(model, examples, targets=["cpu"])
    for left, right in [(0, 0), (0, 9), (20, 40), (9, 0), (1, 1), (17, 15), (7, 33)]:
        inputs = shapes.draw(left=left, right=right)
        actual = fast(*inputs)
        check_each(assert_near, ops, actual, model(*(x.double() for x in inputs)))
    shapes.check_export(model, examples, inputs, actual)


ROWS = Shapes((2, "length"), length=BOUND)


def test_reductions_of_an_empty_axis():
    grid = Grid(0.5, 100)
    cases = {
        "sum": (lambda x: x.sum(1), 0.0),
        "mean": (lambda x: x.mean(1), math.nan),
        "sum_of_codes": (lambda x: grid.quantize(x, "qat").sum(1), 0.0),
        "mean_of_codes": (lambda x: grid.quantize(x, "qat").mean(1), math.nan),
    }
    model = together({name: op for name, (op, _) in cases.items()})
    fast = ROWS.compile(model, ROWS.draw(length=4), targets=["cpu"])
    fast(*ROWS.draw(length=9))
    expected = [torch.full((2,), value) for _, value in cases.values()]
    check_each(assert_equal, cases, fast(*ROWS.draw(length=0)), expected)


def test_trailing_zeros_change_no_bit_of_a_sum():
    fast = ROWS.compile(lambda x: x.sum(1), ROWS.draw(length=4), targets=["cpu"])
    for length in LENGTHS:
        (x,) = ROWS.draw(length=length)
        assert_same_bits(fast(pad(x, 0, BOUND - length)), fast(x))


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (lambda x: x[:, 0], 1),
        (lambda x: x.amax(1), 1),
        (lambda x: x.min(), 1),
        (lambda x: x.max(1).values, 1),
        (lambda x: x.argmin(1), 1),
        (lambda x: x[:, 2] + x[:, -4], 4),
        (lambda x: F.max_pool1d(F.avg_pool1d(x, 3, 2), 2), 5),
        (lambda x: torch.ones_like(x[:, :5]).sum(1), 5),
        (lambda x: x.sum(1) * x[:, 3:].size(1), 3),
    ],
    ids=[
        "first",
        "amax",
        "min",
        "max",
        "argmin",
        "select",
        "windows",
        "unread_slice",
        "size_of_a_slice",
    ],
)
def test_call_below_the_least_size_names_the_axis(model, least):
    fast = ROWS.compile(model, ROWS.draw(length=12), targets=["cpu"])
    for one in every_model(fast):
        with pytest.raises(ValueError, match=f"length.*{least}|{least}.*length"):
            one(*ROWS.draw(length=least - 1))
    (x,) = ROWS.draw(length=least)
    assert_near(fast(x), model(x.double()))


def test_product_of_differences_is_compared_at_run_time():
    def model(x):
        return x.sum() + ((x.size(0) - 4) * (x.size(1) - 4) >= 10) * 100.0

    shapes = Shapes(("rows", "columns"), rows=12, columns=12)
    fast = shapes.compile(model, shapes.draw(rows=9, columns=10), targets=["cpu"])
    for rows, columns in [(9, 10), (5, 5), (0, 1), (1, 9)]:
        x = torch.ones(rows, columns)
        assert_equal(fast(x), model(x))


def interleave_often(x):
    for _ in range(30):
        x = torch.cat([x[:, ::2], x[:, 1::2]], 1)
    return x


REFUSED = {
    "endless_formula": interleave_often,
    "nearest_exact": lambda x: F.interpolate(x[None], scale_factor=1.5, mode="nearest-exact"),
    "odd_factor": lambda x: F.interpolate(x[None], scale_factor=1.3),
    "adaptive": lambda x: F.adaptive_avg_pool1d(x, 2),
    "unequal_sizes": lambda x: x[:, 1:5] + x[:, 4:],
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_a_static_size_is_refused(name):
    with pytest.raises(qt.CompileError, match=r"test_dynamic_ops\.py:\d+: error: "):
        interpret(REFUSED[name], *ROWS.draw(length=8), **ROWS.options)
