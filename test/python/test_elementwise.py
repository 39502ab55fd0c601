"""Activations, comparisons and selections, on floats and between quantizers."""

import math

import pytest
import torch
import torch.nn.functional as F

from support.activations import PIECEWISE, SMOOTH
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
from support.running import interpret, run_everywhere

SHAPES = ((3, 6, 5, 7), (3, 6, 1, 7))
SLOPES = torch.linspace(-0.5, 1.5, 6)

SELECTIONS = {
    "less": lambda a, b: a < b,
    "at_most": lambda a, b: a <= b,
    "greater": lambda a, b: a > 0.3,
    "at_least": lambda a, b: a >= 0,
    "equal": lambda a, b: a == a[:, :, :1],
    "unequal": lambda a, b: a != b,
    "and_not": lambda a, b: (a > 0) & ~(b > 0),
    "or": lambda a, b: torch.logical_or(a > 1, b),
    "xor": lambda a, b: (a > 0) ^ torch.logical_not(b < 1),
    "where": lambda a, b: torch.where(a > 0, a, b),
    "where_number": lambda a, b: torch.where(b > 0, a, -0.7),
    "masked_fill": lambda a, b: a.masked_fill(b < 0, 1.1),
    "maximum": torch.maximum,
    "minimum": torch.min,
    "clamp": lambda a, b: a.clamp(-b.abs(), b.abs()),
    "crossed_clamp": lambda a, b: a.clamp(b, -b),
}

COMBINATIONS = {
    "glu": lambda a, b: F.glu(a, 1),
    "prelu": lambda a, b: F.prelu(a, SLOPES.to(a.dtype)),
    "shared_prelu": lambda a, b: F.prelu(a + b, SLOPES[:1].to(a.dtype)),
    "excitation": lambda a, b: a * a.mean((2, 3), keepdim=True).sigmoid(),
    "gate": lambda a, b: F.silu(a) * b,
    "masked": lambda a, b: a * (b > 0),
    "power": lambda a, b: (a.abs() + 0.5) ** (b / 4),
    "function_of_a_sum": lambda a, b: (a + b).tanh(),
    "quotient": lambda a, b: a / (b.abs() + 0.5),
}


@pytest.mark.parametrize("ops", [PIECEWISE, SMOOTH], ids=["piecewise", "smooth"])
def test_activations_of_floats(ops):
    # The quarters include every kink and tie.
    check_floats(ops, torch.cat([torch.arange(-20, 21) / 4, 2 * torch.randn(70)]).reshape(3, 37))


def test_activations_far_from_zero():
    ops = PIECEWISE | SMOOTH
    x = torch.tensor([-1e12, -8388609, -200, -90, -30, 30, 90, 200, 8388609, 1e12])
    check_each(assert_near, ops, interpret(together(ops), x), together(ops)(x.double()))


@pytest.mark.parametrize("ops", [SELECTIONS, COMBINATIONS], ids=["selections", "combinations"])
def test_floats(ops):
    check_floats(ops, *map(torch.randn, SHAPES), exact=ops is SELECTIONS)


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
@pytest.mark.parametrize("ops", [SELECTIONS, COMBINATIONS], ids=["selections", "combinations"])
def test_between_quantizers(ops, per_channel):
    check_quantized(ops, *SHAPES, per_channel=per_channel, strict=True)


def test_selections_treat_nan_as_pytorch_does():
    values = torch.tensor([0.0, -0.0, 1.0, -3.7, 1e-40, math.inf, -math.inf, math.nan])
    a, b, model = values.repeat(1, 1, 8, 1).mT, values.repeat(1, 1, 1, 1), together(SELECTIONS)
    check_each(assert_equal, SELECTIONS, run_everywhere(model, a, b), model(a, b))


def test_jumps_fall_where_pytorch_sees_them():
    # Ten of these steps are slightly more than 1, and exactly 1 once rounded to float32.
    grid = Grid(0.1, 128)
    ops = {
        "floor": torch.floor,
        "ceil": lambda x: grid.quantize(x.ceil(), "qat"),
        "cast": lambda x: x.int(),
        "greater": lambda x: x > 1,
        "at_least": lambda x: x >= 0.3,
        "equal": lambda x: x == 0.7,
        "threshold": lambda x: grid.quantize(F.threshold(x, 1.0, 0.0), "qat"),
        "hardshrink": lambda x: grid.quantize(F.hardshrink(x, 0.5), "qat"),
    }

    def model(x):
        return together(ops)(grid.quantize(x, "qat"))

    x = grid.values(torch.arange(256))
    check_each(assert_equal, ops, run_everywhere(model, x, targets=["cpu"]), model(x))


def test_activations_in_place():
    def model(x):
        results = [x * 2 for _ in range(6)]
        F.silu(results[0], inplace=True)
        F.hardswish(results[1], inplace=True)
        F.leaky_relu_(F.elu_(results[2]), 0.3)
        results[3].sigmoid_().sqrt_().log_().abs_().pow_(2)
        results[4].masked_fill_(x > 1, 0.25).floor_()
        F.hardsigmoid(F.mish(results[5], inplace=True), inplace=True).tanh_()
        return results

    x = torch.randn(3, 19)
    check_each(assert_near, range(6), interpret(model, x), model(x.double()))


def test_quantized_kernels():
    kernels, slopes = torch.ops.quantized, (SLOPES * 64).round() / 64

    def prelu(x):
        weight = torch.quantize_per_tensor(slopes, 1 / 64, 100, torch.quint8)
        return kernels.prelu(x, weight, 0.03, 140)

    pairs = {
        "hardswish": (lambda x: kernels.hardswish(x, 0.011, 35), F.hardswish),
        "leaky_relu": (
            lambda x: kernels.leaky_relu(x, 0.2, False, 0.013, 40),
            PIECEWISE["leaky_relu"],
        ),
        "elu": (lambda x: kernels.elu(x, 0.013, 50, 0.7), SMOOTH["elu"]),
        "celu": (lambda x: kernels.celu(x, 0.013, 90, 1.3), SMOOTH["celu"]),
        "sigmoid": (lambda x: kernels.sigmoid(x, 0.004, 3), torch.sigmoid),
        "prelu": (prelu, lambda x: F.prelu(x, slopes.double())),
        # These choose their result's grid themselves.
        "own_sigmoid": (torch.sigmoid,) * 2,
        "own_tanh": (torch.tanh,) * 2,
        "own_hardsigmoid": (F.hardsigmoid,) * 2,
        "own_gelu": (F.gelu,) * 2,
        "own_leaky_relu": (PIECEWISE["leaky_relu"],) * 2,
        "own_threshold": (PIECEWISE["threshold"],) * 2,
    }
    ops, exact_ops = ({name: pair[i] for name, pair in pairs.items()} for i in (0, 1))
    check_converted(ops, (3, 6, 9, 11), exact_ops)
