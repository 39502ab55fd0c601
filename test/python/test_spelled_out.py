"""Quantizers and requantizers written in plain arithmetic are recognized, and kept as written."""

import math

import pytest
import torch
import torch.nn.functional as F

from support.families import assert_equal, check_each, together
from support.ir import result_claims
from support.running import Everywhere, interpret, run_everywhere, trace

# Its reciprocal is inexact, so dividing and multiplying differ near ties.
STEP = torch.tensor(0.0371).item()
STEPS = torch.tensor([[0.1], [STEP], [0.7303]])


def clamp_by_where(x, low, high):
    x = torch.where(x > high, high, x)
    return torch.where(x < low, low, x)


def round_straight_through(x):
    return x + (x.round() - x).detach()


# Each entry is a quantizer, its step, and the range of the multiples that it can give.
QUANTIZERS = {
    "divide": (lambda x: (x / STEP).round().clamp(-128, 127) * STEP, STEP, -128, 127),
    "multiply": (lambda x: STEP * (x * (1 / STEP)).round().clamp(-127, 127), STEP, -127, 127),
    "zero_point_first": (
        lambda x: ((x / STEP + 3).round().clamp(0, 255) - 3) * STEP,
        STEP,
        -3,
        252,
    ),
    "zero_point_last": (
        lambda x: (((x / STEP).round() + 3).clamp(0, 255) - 3) * STEP,
        STEP,
        -3,
        252,
    ),
    "clamp_first": (lambda x: (x / STEP).clamp(-8, 7).round() * STEP, STEP, -8, 7),
    "clamp_values": (lambda x: (x.clamp(0, 6) * 42.5).round() / 42.5, 1 / 42.5, 0, 255),
    "relu_and_minimum": (
        lambda x: torch.minimum((x.relu() / STEP).floor(), torch.tensor(15.0)) * STEP,
        *(STEP, 0, 15),
    ),
    "half_up": (lambda x: (x / STEP + 0.5).floor().clamp(-128, 127) * STEP, STEP, -128, 127),
    "ceil": (lambda x: (x / STEP).ceil().clamp(-2, 1) * STEP, STEP, -2, 1),
    "trunc": (lambda x: (x / STEP).trunc().clamp(-100, 100) * STEP, STEP, -100, 100),
    "cast": (lambda x: (x / STEP).clamp(-128, 127).to(torch.int8) * STEP, STEP, -128, 127),
    "where": (lambda x: clamp_by_where((x / STEP).round(), -7.0, 7.0) * STEP, STEP, -7, 7),
    "straight_through": (
        lambda x: round_straight_through((x / STEP).clamp(-128, 127)) * STEP,
        *(STEP, -128, 127),
    ),
    "in_place": (lambda x: (x / STEP).round_().clamp_(0, 4095).mul_(STEP), STEP, 0, 4095),
    "per_channel": (lambda x: (x / STEPS).round().clamp(-127, 127) * STEPS, STEPS, -127, 127),
    "sign": (lambda x: torch.where(x >= 0, STEP, -STEP), STEP, -1, 1),
}
FUNCTIONS = {name: entry[0] for name, entry in QUANTIZERS.items()}


def around_boundaries():
    """For each step, a row with every multiple of half of it, and the floats on either side."""
    halves = (torch.arange(-520, 521).double() / 2 * STEPS.double()).float()
    up, down = torch.tensor(math.inf), torch.tensor(-math.inf)
    far = torch.tensor([-math.inf, -3e38, 3e38, math.inf]).expand(3, -1)
    return torch.cat([halves.nextafter(down), halves, halves.nextafter(up), far], 1)


def multiples(values, step):
    return (values.double() / step).round()


def test_quantizers_give_pytorchs_codes_and_have_its_grid():
    x, model = around_boundaries(), together(FUNCTIONS)
    fast = Everywhere(model, (x,), strict=True)

    def check(actual, expected, claim, entry):
        _, step, low, high = entry
        assert_equal(multiples(actual, step), multiples(expected, step))
        torch.testing.assert_close(actual, expected, rtol=2**-23, atol=0)
        assert claim is not None, "it has no eps"
        assert (claim.low, claim.high) == (low, high)
        assert ((claim.eps / step - 1).abs() < 1e-7).all(), f"its eps is {claim.eps}"

    claims = result_claims(fast.interpreter)
    check_each(check, QUANTIZERS, fast(x), model(x), claims, QUANTIZERS.values())


@pytest.mark.parametrize("route", ["live", "traced"])
@pytest.mark.parametrize("name", ["divide", "zero_point_first", "half_up", "where", "per_channel"])
def test_layer_between_such_quantizers_runs_in_integers(name, route):
    quantize, step, _, _ = QUANTIZERS[name]
    x, weight = 3 * torch.randn(3, 19), 2 * torch.randn(3, 19)

    def straight_through(x):
        return x + (quantize(x) - x).detach()

    def model(x):
        return F.linear(straight_through(x), straight_through(weight))

    actual = interpret(model if route == "live" else trace(model, x), x, strict=True)
    exact = F.linear(*(multiples(quantize(operand), step) * step for operand in (x, weight)))
    # An integer sum is exact, which leaves only the rounding of the step and of the result.
    torch.testing.assert_close(actual, exact.float(), rtol=2**-22, atol=1e-12)


def test_near_misses_are_computed_as_written():
    ops = {
        "unclamped": lambda x: (x / STEP).round() * STEP,
        "bounds_between_codes": lambda x: (x / STEP).round().clamp(-7.5, 7.25) * STEP,
        "offset": lambda x: (x / STEP).round().clamp(-8, 7) * STEP + 0.01,
        "another_step_back": lambda x: (x / STEP).round().clamp(-8, 7) * 0.5,
        "negative_step": lambda x: (x / -STEP).floor().clamp(-8, 7) * -STEP,
        "where_to_elsewhere": lambda x: torch.where(x > 2, -1.0, (x / STEP).round().clamp(-8, 99)),
        "crossed_bounds": lambda x: (x / STEP).round().clamp(min=5).clamp(max=3),
        "error": lambda x: x - (x / STEP).round().clamp(-128, 127) * STEP,
        "half_way_back": lambda x: x + 0.5 * (x.round().clamp(-8, 7) - x),
    }
    x = around_boundaries()[:, :-4]
    check_each(
        assert_equal, ops, run_everywhere(together(ops), x, targets=["cpu"]), together(ops)(x)
    )


def shift_in_floats(sums, mul, add, bits):
    return torch.floor((sums * mul.to(sums.dtype) + add.to(sums.dtype)) / 2**bits)


REQUANTIZERS = {
    "floats": shift_in_floats,
    "shift": lambda sums, mul, add, bits: (sums.long() * mul + add) >> bits,
    "floor_division": lambda sums, mul, add, bits: (sums.long() * mul + add) // 2**bits,
}


@pytest.mark.parametrize("requantize", ["float", "integer"])
@pytest.mark.parametrize("bits", [6, 24])
def test_requantizer_is_reproduced_exactly(bits, requantize):
    weight = torch.randint(-7, 8, (9, 16)).float()
    mul = (torch.empty(9).uniform_(-0.06, 0.06) * 2**bits).round().long()
    # These put many results exactly on a boundary of the floor, or one unit below it.
    mul[:2] = 2 ** (bits - 4)
    add = torch.randint(100 << bits, 150 << bits, (9,))
    add[:2] = torch.tensor([128 << bits, (128 << bits) - 1])
    # With 24 bits, PyTorch's float32 rounds the product, and so only the integer forms are exact.
    names = list(REQUANTIZERS)[bits > 6 :]

    def model(codes):
        sums = F.linear(codes.float(), weight.round())
        return tuple(
            REQUANTIZERS[name](sums, mul, add, bits).clamp(0, 255).byte() for name in names
        )

    codes = torch.randint(256, (200, 16), dtype=torch.uint8)
    expected = (((codes.long() @ weight.long().T) * mul + add) >> bits).clamp(0, 255).byte()
    assert len(expected.unique()) > 200
    actual = run_everywhere(model, codes, targets=["cpu"], strict=True, requantize=requantize)
    check_each(assert_equal, names, actual, [expected] * len(names))
