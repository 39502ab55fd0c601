"""Pools, reductions, sorts and norms, on floats and between quantizers."""

import math

import pytest
import torch
import torch.nn.functional as F

from support.families import (
    assert_equal,
    assert_near,
    check_converted,
    check_each,
    check_floats,
    check_quantized,
    together,
)
from support.grids import Grid
from support.running import run_everywhere

SHAPE = (2, 4, 5, 7)

GAIN, SHIFT = torch.linspace(-1.5, 2, 7), torch.linspace(1, -0.7, 7)


def affine(x, size):
    return GAIN[:size].to(x.dtype), SHIFT[:size].to(x.dtype)


def volume(x):
    return x[:, :, 1:].unflatten(2, (2, 2))


POOLS = {
    "max_1d": lambda x: F.max_pool1d(x[:, :, 0], 3, 2, 1, dilation=2),
    "max_3d": lambda x: F.max_pool3d(volume(x), (2, 1, 3), 2, ceil_mode=True),
    "max_indices": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)[1],
    "max_indices_1d": lambda x: F.max_pool1d(x[:, :, 0], 2, dilation=2, return_indices=True)[1],
    "adaptive_max": lambda x: F.adaptive_max_pool2d(x, (2, 3)),
    "adaptive_max_indices": lambda x: F.adaptive_max_pool2d(x, (2, 3), return_indices=True)[1],
    "average_1d": lambda x: F.avg_pool1d(x[:, :, 0], 4, 2, 1, True, count_include_pad=False),
    "average_3d": lambda x: F.avg_pool3d(volume(x), 2, (1, 2, 2), 1, ceil_mode=True),
    "divisor": lambda x: F.avg_pool2d(x, 2, divisor_override=3),
    "adaptive_3d": lambda x: F.adaptive_avg_pool3d(volume(x), (1, 2, 3)),
    "l2": lambda x: F.lp_pool2d(x, 2, 3, 2, ceil_mode=True),
    "l3_1d": lambda x: F.lp_pool1d(x[:, :, 0].abs(), 3, 2),
}

# Each of these has one right answer even where values are equal.
ORDERS = {
    "amin": lambda x: x.amin((1, 3), keepdim=True),
    "max": lambda x: x.max(1).values,
    "max_indices": lambda x: x.max(1).indices,
    "min": lambda x: x.min(-1, keepdim=True).values,
    "min_indices": lambda x: x.min(-1, keepdim=True).indices,
    "argmax": lambda x: x.argmax(2),
    "argmin": lambda x: x.flatten(1).argmin(1, keepdim=True),
    "sort": lambda x: x.sort(1).values,
    "sort_indices": lambda x: x.sort(dim=3, descending=True, stable=True).indices,
    "topk": lambda x: x.topk(3).values,
    "bottom_k": lambda x: x.topk(2, 2, largest=False).values,
    "median_of_even": lambda x: x.median(1).values,
    "median_of_odd": lambda x: x.median(3, keepdim=True).values,
    "any": lambda x: (x > 1.2345).any(1),
    "all": lambda x: (x > -1.2345).all(3, keepdim=True),
}

SUMS = {
    "cumsum": lambda x: x.cumsum(3),
    "cumsum_of_channels": lambda x: x.cumsum(1),
    "count": lambda x: (x > 0).sum((1, 2)),
    "var": lambda x: x.var((2, 3)),
    "biased_std": lambda x: x.std(1, correction=0, keepdim=True),
    "norm": lambda x: x.norm(dim=1),
    "l1_norm": lambda x: torch.linalg.vector_norm(x, 1, (2, 3)),
    "max_norm": lambda x: torch.linalg.vector_norm(x, math.inf, 2, keepdim=True),
}

NORMS = {
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: F.log_softmax(x, -1),
    "layer_norm": lambda x: F.layer_norm(x, (7,), *affine(x, 7)),
    "plain_layer_norm": lambda x: F.layer_norm(x, (4, 5, 7), eps=0.1),
    "group_norm": lambda x: F.group_norm(x, 2, *affine(x, 4)),
    "instance_norm": lambda x: F.instance_norm(x, None, None, *affine(x, 4)),
    "normalize": lambda x: F.normalize(x),
}

FAMILIES = {"pools": POOLS, "orders": ORDERS, "sums": SUMS, "norms": NORMS}


@pytest.mark.parametrize("family", FAMILIES)
def test_floats(family):
    check_floats(FAMILIES[family], torch.randn(SHAPE), exact=family == "orders")


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
@pytest.mark.parametrize("family", FAMILIES)
def test_between_quantizers(family, per_channel):
    check_quantized(FAMILIES[family], SHAPE, per_channel=per_channel, strict=True)


def test_quantized_kernels():
    ops = {
        **{name: POOLS[name] for name in ("max_1d", "max_3d", "average_3d", "adaptive_3d")},
        **{name: ORDERS[name] for name in ("max", "sort", "topk")},
    }
    check_converted(ops, SHAPE)


def test_quantized_norms():
    kernels = torch.ops.quantized
    ops = {
        "softmax": lambda x: kernels.softmax(x, 1, 1 / 256, 0),
        "layer_norm": lambda x: kernels.layer_norm(x, (7,), GAIN, SHIFT, 1e-5, 0.03, 120),
        "group_norm": lambda x: kernels.group_norm(x, 2, GAIN[:4], SHIFT[:4], 1e-5, 0.03, 120),
        "instance_norm": lambda x: kernels.instance_norm(x, GAIN[:4], SHIFT[:4], 1e-5, 0.03, 120),
    }
    check_converted(ops, SHAPE, {name: NORMS[name] for name in ops})


def test_whole_tensors_and_long_axes():
    ops = {
        "max": lambda x: x.max(),
        "argmin": lambda x: x.argmin(),
        "median": lambda x: x.median(),
        "all": lambda x: (x < 9).all(),
        "std": lambda x: x.std(),
        "argmax": lambda x: x.argmax(1),
        "topk_indices": lambda x: x.topk(5).indices,
        "median_indices": lambda x: x.median(1).indices,
        "argsort": lambda x: x.argsort(1),
        "softmax": lambda x: x.softmax(1),
    }
    x = torch.randn(2, 301)
    check_each(assert_near, ops, run_everywhere(together(ops), x), together(ops)(x.double()))


@pytest.mark.parametrize("quantized", [False, True], ids=["floats", "codes"])
def test_first_of_equal_values_wins(quantized):
    ops = {name: op for name, op in (POOLS | ORDERS).items() if "indices" in name or "arg" in name}
    grid = Grid(0.25, 2, 0, 2)

    def model(x):
        return together(ops)(grid.quantize(x, "qat") if quantized else x)

    # No value is above zero, so padding would win if it took part.
    x = grid.values(grid.random_codes(*SHAPE))
    check_each(assert_equal, ops, run_everywhere(model, x, targets=["cpu"]), model(x))


def test_nan_and_infinities_are_ordered_as_in_pytorch():
    ops = {
        "amin": lambda x: x.amin(1),
        "max": lambda x: x.max(1).values,
        "argmax": lambda x: x.argmax(1),
        "argmin": lambda x: x.argmin(1),
        "sort": lambda x: x.sort(1).values,
        "descending": lambda x: x.sort(dim=1, descending=True, stable=True).indices,
        "topk": lambda x: x.topk(2).values,
        "median": lambda x: x.median(1).values,
    }
    inf, nan = math.inf, math.nan
    x = torch.tensor([[1, nan, inf, nan, -inf], [-inf] * 5, [2, inf, -inf, inf, 0]])
    check_each(assert_equal, ops, run_everywhere(together(ops), x), together(ops)(x))


def test_maxima_of_rows_order_zeros_and_keep_nan():
    specials = torch.tensor([0.0, -0.0, 1e-45, -1e-45, -3.0, torch.inf, -torch.inf, torch.nan])
    specials = torch.cat([specials, -specials[-1:]])
    # Each row has two of those, in different lanes, among values that are lower.
    x = torch.full((len(specials), len(specials), 45), -torch.inf)
    x[:, :, 3], x[:, :, 41] = specials[:, None], specials
    finite = x.nan_to_num(torch.nan, torch.inf, -0.0)

    def model(x, finite):
        return x.amax(-1), finite.abs().amax(-1)

    result = run_everywhere(model, x, finite)
    torch.testing.assert_close(result, model(x, finite), rtol=0, atol=0, equal_nan=True)


def test_large_offsets_do_not_cancel_or_overflow():
    ops = {
        "softmax": lambda x: x.softmax(1),
        "log_softmax": lambda x: x.log_softmax(1),
        "masked_softmax": lambda x: x.masked_fill(x == 4096, -math.inf).softmax(1),
        "var": lambda x: x.var(1),
        "layer_norm": lambda x: F.layer_norm(x, (16,)),
    }
    # Eighths, sixteen to a row, have an exact mean.
    x = torch.randint(-16, 17, (4, 16)) / 8 + torch.tensor([[4096.0], [-4096.0]] * 2)
    x[0, 0] = 4096
    actual = run_everywhere(together(ops), x, targets=["cpu"])
    check_each(assert_near, ops, actual, together(ops)(x.double()))
