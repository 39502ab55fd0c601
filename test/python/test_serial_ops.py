"""Scans, scatters and sorts, along static and run-time axes of any length."""

import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, check_quantized, together
from support.running import WIDEST_TARGET, interpret, run_everywhere
from support.sizes import Shapes

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")

SHAPES = Shapes(("batch", "length", 3), batch=3, length=70)
SIZES = [(2, 33), (1, 5), (3, 70), (2, 6)]

ORDERS = {
    "sort": lambda x: x.sort(dim=1, stable=True).values,
    "argsort": lambda x: x.argsort(dim=1, stable=True),
    "descending_argsort": lambda x: x.argsort(dim=1, descending=True, stable=True),
    "argsort_of_batch": lambda x: x.argsort(dim=0, stable=True),
    "topk": lambda x: x.topk(5, 1).values,
    "least": lambda x: x.topk(2, 1, largest=False).values,
    "kthvalue": lambda x: x.kthvalue(4, 1).values,
    "median": lambda x: x.median(1).values,
    "nanmedian": lambda x: x.nanmedian(1).values,
    "cummax": lambda x: x.cummax(1).values,
    "cummin_indices": lambda x: x.cummin(1).indices,
}


def check_at_each_size(ops, draw, check=assert_equal, exact=lambda x: x):
    model = together(ops)
    fast = SHAPES.compile(model, (draw(2, 9, 3),), targets=[WIDEST_TARGET])
    for batch, length in SIZES:
        x = draw(batch, length, 3)
        check_each(check, ops, fast(x), model(exact(x)))


def draw_awkward(*shape):
    values = torch.tensor([math.nan, -math.inf, -1.5, -0.0, 0.0, 1e-40, 2.0, 7.0, math.inf])
    return values[torch.randint(len(values), shape)]


def draw_integers(*shape):
    return torch.randint(-9, 10, shape) * (2**26 + 1)


@pytest.mark.parametrize("draw", [draw_awkward, draw_integers])
def test_orders(draw):
    check_at_each_size(ORDERS, draw)


def test_mode():
    check_at_each_size({"mode": lambda x: x.mode(1).values}, draw_integers)


def test_float_scans():
    ops = {
        "cumsum": lambda x: x.cumsum(1),
        "cumsum_of_batch": lambda x: x.cumsum(0),
        "cumprod": lambda x: x.sigmoid().cumprod(1),
        "prod": lambda x: x.sigmoid().prod(1),
        "logcumsumexp": lambda x: x.logcumsumexp(1),
    }
    check_at_each_size(ops, torch.randn, assert_near, torch.Tensor.double)


def test_integer_scans():
    ops = {
        "cumsum": lambda x: x.cumsum(1),
        "count": lambda x: (x > 0).cumsum(1),
        "cumprod": lambda x: (x >= 0).long().cumprod(1),
    }
    check_at_each_size(ops, draw_integers)


def test_a_long_sum_does_not_drift():
    x = torch.rand(150_000)
    fast = qt.compile(lambda x: x.cumsum(0), (x,), names=[("n",)], dynamic={"n": len(x)})
    torch.testing.assert_close(fast(x), x.double().cumsum(0).float(), rtol=2e-7, atol=0)


def test_a_sum_keeps_its_infinities():
    x = torch.tensor([[1, math.inf, 2, -math.inf, 3], [0.5, -math.inf, 1, 2, 3]])
    assert_equal(run_everywhere(lambda x: x.cumsum(1), x), x.cumsum(1))


def test_the_top_of_a_vocabulary():
    x = torch.randperm(2 * 32_000).view(2, -1).float()
    assert_equal(qt.compile(lambda x: x.topk(50).indices, (x,))(x), x.topk(50).indices)


def spots(x):
    """Positions along axis 1, many of which repeat."""
    return (x.abs() * 7).long() % 4


def rows(x):
    return spots(x)[0, :, 0]


def put(x, accumulate):
    columns = spots(x)[0, :, 1] % 3 - 3
    return x[0].index_put((rows(x), columns), x[0, :, 2], accumulate)


def reductions(name):
    return {
        f"{name}, {old}": lambda x, old=old: x.scatter_reduce(
            1, spots(x), x.flip(1), name, include_self=old
        )
        for old in (True, False)
    }


SCATTERS = {
    "scatter": lambda x: x.scatter(1, spots(x), x + 1),
    "scatter_of_a_number": lambda x: x.scatter(1, spots(x)[:, :2, :2], 3),
    "scatter_add": lambda x: x.scatter_add(1, spots(x), x),
    "histogram": lambda x: torch.zeros_like(x).scatter_add_(1, spots(x), torch.ones_like(x)),
    "index_add": lambda x: x.index_add(1, rows(x), x, alpha=2),
    "index_fill": lambda x: x.index_fill(1, rows(x) - 2, -1),
    "index_put": lambda x: put(x, accumulate=False),
    "accumulation": lambda x: put(x, accumulate=True),
    "masked_scatter": lambda x: x.masked_scatter(x > 0, x.flip(1)),
    **reductions("sum"),
    **reductions("amax"),
    **reductions("amin"),
}


def test_float_scatters():
    ops = SCATTERS | {
        "product": lambda x: x.scatter_reduce(1, spots(x), x.sigmoid(), "prod"),
        "index_reduce": lambda x: x.index_reduce(1, rows(x), x, "amax"),
        **reductions("mean"),
    }
    check_at_each_size(ops, torch.randn, assert_near)


def test_integer_scatters():
    ops = SCATTERS | {"mean": lambda x: (x % 99).scatter_reduce(1, spots(x), x % 7 - 9, "mean")}
    check_at_each_size(ops, lambda *shape: torch.randint(-(2**26), 2**26, shape))


@pytest.mark.parametrize("per_channel", [False, True])
def test_between_quantizers(per_channel):
    index = torch.randint(5, (1, 5, 4))
    ops = {
        "cumsum": lambda x: x.cumsum(1),
        "cummax": lambda x: x.cummax(1).values,
        "sort": lambda x: x.sort(1).values,
        "scatter": lambda x: x.scatter(1, index.expand_as(x), x.flip(2)),
        "scatter_add": lambda x: x.scatter_add(1, index.expand_as(x), x),
        "scatter_along_one_step": lambda x: x.scatter_add(2, index.expand_as(x) % 4, x),
    }
    check_quantized(ops, (2, 5, 4), per_channel=per_channel)


def test_an_update_leaves_what_others_read():
    def model(x, index):
        doubled = x * 2
        return doubled.index_fill(0, index, 0), doubled + 1, x.index_fill(0, index, 5)

    x, index = torch.randn(6), torch.tensor([4, 1])
    before = x.clone()
    assert_equal(run_everywhere(model, x, index), model(x, index))
    assert_equal(x, before)


def test_an_update_leaves_the_parts_of_a_join():
    def model(x, index):
        doubled, halved = x * 2, x / 2
        joined = torch.cat([doubled, x]).index_fill(0, index, 9)
        return joined, F.pad(halved, (1, 1)).index_copy(0, index, halved[:2]), doubled, halved

    x, index = torch.randn(6), torch.tensor([2, 1])
    assert_equal(run_everywhere(model, x, index), model(x, index))


def test_assignments_through_a_mask():
    def model(x):
        columns, rows = x.clone(), x.clone()
        columns[:, x[0] > 0] = x[:, :1]
        rows[x[:, 0] > 0] = x[0]
        return columns, rows

    x = torch.randn(5, 6)
    assert_equal(interpret(model, x), model(x))


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_maximum_equals_one_of_its_elements(has_bias):
    weight, bias = torch.randn(5, 8), torch.randn(5)

    def model(x):
        x = torch.fake_quantize_per_tensor_affine(x, 0.03, 0, -128, 127)
        rounded = torch.fake_quantize_per_tensor_affine(weight, 0.021, 0, -128, 127)
        y = F.linear(x, rounded, bias if has_bias else None) * 0.7
        return y.argmax(1), y.argmin(1), (y * 3 == y.amax(1, keepdim=True) * 3).any(1)

    x = torch.randn(200, 8)
    assert_equal(run_everywhere(model, x, targets=["cpu"]), model(x))


def test_too_few_elements_are_refused_at_the_call():
    x = torch.randn(2, 9, 3)
    fast = qt.compile(lambda x: x.topk(5, 1).values, (x,), **SHAPES.options)
    with pytest.raises(ValueError, match="'length' has size 4, but the model needs at least 5"):
        fast(x[:, :4])


def test_a_scalar_has_an_axis():
    ops = {
        "sum": lambda x: x.sum(0),
        "cumsum": lambda x: x.cumsum(-1),
        "softmax": lambda x: x.softmax(0),
        "argmax": lambda x: x.argmax(0),
        "topk": lambda x: x.topk(1).values,
        "squeeze": lambda x: x.squeeze(0),
        "transpose": lambda x: x.transpose(0, -1),
        "maximum": lambda x: torch.max(x, torch.ones(1)),
    }
    x = torch.tensor(2.5)
    check_each(assert_equal, ops, interpret(together(ops), x), together(ops)(x))
