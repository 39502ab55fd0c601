"""Integer inputs, arithmetic, casts and results, and camera frames normalized inside the model."""

import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, together
from support.grids import Grid
from support.ir import count_tables, float_between_integers, result_claims
from support.running import Everywhere, batched, interpret, run_everywhere, trace

DTYPES = (torch.uint8, torch.int8, torch.int16, torch.int32)


def with_extremes(dtype, *shape):
    limits = torch.iinfo(dtype)
    values = torch.randint(limits.min, limits.max + 1, shape)
    ends = torch.tensor([limits.min, limits.max, 0, 1])[torch.randint(4, shape)]
    return torch.where(torch.rand(shape) < 0.4, ends, values).to(dtype)


ARITHMETIC = {
    "same": lambda a, b: a,
    "sum": lambda a, b: a.long() + b,
    "difference": lambda a, b: 3 - a.long() - 2 * b.long(),
    "product": lambda a, b: a.long() * b.clamp(max=100, min=0),
    "magnitude": lambda a, b: a.long().abs(),
    "floor_division": lambda a, b: a // 7,
    "truncating_division": lambda a, b: torch.div(a, 7, rounding_mode="trunc"),
    "remainder": lambda a, b: a % 7,
    "shift": lambda a, b: a >> 3,
    "clamp": lambda a, b: a.clamp(3, 100),
    "maximum": torch.maximum,
    "where": lambda a, b: torch.where(a > b, a, 5),
    "equal": lambda a, b: a == b,
    "to_bool": lambda a, b: a.bool(),
    "to_float": lambda a, b: a.float(),
    "total": lambda a, b: a.sum(1),
    "running_total": lambda a, b: a.cumsum(1),
    "amax": lambda a, b: a.amax(1),
    "argmin": lambda a, b: a.argmin(1),
    "sorted": lambda a, b: a.sort(1).values,
    "joined": lambda a, b: F.pad(torch.cat([a, b.flip(1)], 1), (1, 2), value=9),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arithmetic_is_exact(dtype):
    a, b = with_extremes(dtype, 2, 3, 37)
    model = together(ARITHMETIC)
    targets = {} if dtype in (torch.uint8, torch.int32) else {"targets": ["cpu"]}
    actual = run_everywhere(trace(model, a, b), a, b, strict=True, **targets)
    check_each(assert_equal, ARITHMETIC, actual, model(a, b))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_overflow_wraps_as_in_pytorch(dtype):
    ops = {
        "sum": lambda a, b: a + b,
        "difference": lambda a, b: (a - b).float(),
        "product": lambda a, b: a * 3,
        "negation": lambda a, b: -a,
        "magnitude": lambda a, b: a.abs(),
        "to_uint8": lambda a, b: a.to(torch.uint8),
        "to_int8": lambda a, b: a.to(torch.int8).long(),
    }
    a, b = with_extremes(dtype, 2, 67)
    actual = run_everywhere(together(ops), a, b, targets=["cpu"])
    check_each(assert_equal, ops, actual, together(ops)(a, b))


# The first whole number that float32 cannot hold.
ODD = 2**24 + 1
LARGE = torch.tensor([-(2**31), 1 - 2**31, -ODD, -7, 0, 1, ODD - 1, ODD, 2**31 - 1]).int()


def test_large_integers_do_not_pass_through_floats():
    ops = {
        "sum": lambda x: x + ODD,
        "wide_sum": lambda x: x.long() + (2**40 + 1),
        "constant_tensor": lambda x: x + torch.full((9,), ODD, dtype=torch.int32),
        "equal": lambda x: x == ODD - 1,
        "greater": lambda x: x > ODD - 1,
        "clamp": lambda x: x.clamp(-ODD, ODD),
        "where": lambda x: torch.where(x > 0, x, ODD),
        "masked_fill": lambda x: x.masked_fill(x > 0, 2**31 - 1),
        "pad": lambda x: F.pad(x, (1, 0), value=ODD),
        "full_like": lambda x: torch.full_like(x, ODD),
        "descending": lambda x: x.sort(descending=True).indices,
    }
    actual = run_everywhere(together(ops), LARGE, targets=["cpu"])
    check_each(assert_equal, ops, actual, together(ops)(LARGE))


@pytest.mark.parametrize(
    "model",
    [lambda x: x * x, lambda x: x.long() * x, lambda x: x.long() << 20],
    ids=["wrapping", "product", "shift"],
)
def test_integers_past_48_bits_are_right_or_refused(model):
    try:
        actual = run_everywhere(model, LARGE, targets=["cpu"])
    except ValueError as error:
        assert "test_integers.py" in str(error) and "an integer is beyond" in str(error)
    else:
        assert_equal(actual, model(LARGE))


def test_dtypes_are_promoted_as_in_pytorch():
    ops = {
        "both_signs": lambda u, i, x: u + i,
        "with_floats": lambda u, i, x: u * x,
        "with_a_fraction": lambda u, i, x: i + 0.5,
        "true_division": lambda u, i, x: u / 255,
        "with_a_mask": lambda u, i, x: u * (x > 0),
        "two_masks": lambda u, i, x: (x > 0) + (i > 0),
        "mask_and_number": lambda u, i, x: (x > 0) * 3,
        "compared": lambda u, i, x: u > i,
        "compared_with_a_fraction": lambda u, i, x: i >= 0.5,
        "joined": lambda u, i, x: torch.cat([u, x]),
        "function": lambda u, i, x: u.sqrt(),
        "type_as": lambda u, i, x: i.type_as(x),
    }
    inputs = with_extremes(torch.uint8, 37), with_extremes(torch.int8, 37), torch.randn(37)
    actual = run_everywhere(together(ops), *inputs, targets=["cpu"])
    check_each(assert_near, ops, actual, together(ops)(*inputs))


def test_casts_of_floats_truncate():
    ops = {
        "int32": lambda x: x.int(),
        "int64": lambda x: (x * 2.0**20).long(),
        "int16": lambda x: x.round().short(),
        "int8": lambda x: x.clamp(-128, 127).to(torch.int8),
        "uint8": lambda x: x.clamp(0, 255).byte(),
        "bool": lambda x: x.bool(),
        "and_back": lambda x: x.int().float() * 0.5,
        "of_codes": lambda x: Grid(0.375, 100).quantize(x, "qat").int(),
    }
    x = torch.cat(
        [torch.arange(-8, 9) / 4, 200 * torch.randn(50), torch.tensor([-0.0, 1e-40, 32767])]
    )
    check_each(assert_equal, ops, run_everywhere(together(ops), x), together(ops)(x))


def test_casts_that_pytorch_leaves_undefined_agree_everywhere():
    x = torch.tensor([math.nan, math.inf, -math.inf, 3e38, -3e9, 300.0, 5.5]).repeat(5)
    for result in run_everywhere(lambda x: [x.to(dtype) for dtype in DTYPES], x):
        assert result[6::7].tolist() == [5] * 5


def test_integer_inputs_have_eps_1():
    steps = Grid(1 / 64, 0, -128, 127)
    weight = steps.values(steps.random_codes(7, 33))

    def model(samples):
        return samples.float(), F.linear(samples / 128, steps.quantize(weight, "qat"))

    samples = with_extremes(torch.int8, 3, 33)
    fast = Everywhere(model, (samples,), strict=True)
    assert_equal(fast(samples), model(samples))
    same, product = result_claims(fast.interpreter)
    assert (same.eps, same.low, same.high, product.eps) == (1, -128, 127, 2**-13)


MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
PLANES = (3, 1, 1)

# Each takes a frame with its channels on the given axis, and gives floats with theirs on axis 1.
NORMALIZATIONS = {
    "planar": (1, lambda x: (x.float() / 255 - MEAN.view(PLANES)) / STD.view(PLANES)),
    "in_place": (1, lambda x: x.float().div_(255).sub_(MEAN.view(PLANES)).div_(STD.view(PLANES))),
    "interleaved": (3, lambda x: ((x - 255 * MEAN) * (1 / (255 * STD))).permute(0, 3, 1, 2)),
    "permuted_first": (
        3,
        lambda x: (x.permute(0, 3, 1, 2) / 255 - MEAN.view(PLANES)) / STD.view(PLANES),
    ),
    "bgr_with_gamma": (3, lambda x: (((x.flip(3) / 255) ** 2 - MEAN) / STD).permute(0, 3, 1, 2)),
    "one_for_all_channels": (1, lambda x: x / 127.5 - 1),
}


def frames(axis):
    """Two frames of 13 by 23 pixels, with every value in every channel."""
    planes = torch.stack([torch.randperm(13 * 23) % 256 for _ in range(6)]).reshape(2, 3, 13, 23)
    return planes.movedim(1, axis).contiguous().byte()


@pytest.mark.parametrize("state", ["qat", "reference"])
@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_normalized_frame_has_pytorchs_codes(name, state):
    axis, normalize = NORMALIZATIONS[name]
    # In the second grid, every other value of the last normalization is a tie.
    grids = Grid(0.01865, 114), Grid(2 / 127.5, 63)

    def model(x):
        return [grid.quantize(normalize(x), state) for grid in grids]

    x = frames(axis)
    assert_equal(interpret(model, x, strict=True), model(x))


@pytest.mark.parametrize("name", ["planar", "interleaved", "permuted_first"])
def test_frame_reaches_the_first_convolution_through_a_table(name):
    axis, normalize = NORMALIZATIONS[name]
    source, steps = Grid(1 / 64, 114), Grid(1 / 64, 0, -128, 127)
    weight = steps.values(steps.random_codes(9, 3, 3, 3))

    def model(x):
        x = source.quantize(normalize(x), "qat")
        return F.conv2d(x, steps.quantize(weight, "qat"), stride=2, padding=1)

    x = frames(axis)
    fast = Everywhere(model, (x,), strict=True, **batched(x))
    for batch in (x, x[1:]):
        assert_equal(fast(batch), model(batch))
    assert count_tables(fast.interpreter) == 1
    assert not float_between_integers(fast.interpreter)


def test_division_by_constants_is_exact_at_every_multiple():
    ops = {
        "large_divisor": lambda x: x // 10000,
        "remainder": lambda x: x % 10000,
        "clamped": lambda x: (x // 41).clamp(0, 255),
        "truncated": lambda x: torch.div(x, 10, rounding_mode="trunc"),
        "thirds": lambda x: torch.div(x.long() * 3 + 1, 3, rounding_mode="trunc"),
        "wide_step": lambda x: x.short().long() * 100001 // 7,
        "nearly_equal": lambda x: x.long() * 10000 > x.long() * 10000 - 1,
        "tiny_bound": lambda x: x.float().abs() < 1e-6,
        "requantizer": lambda x: ((x.short().long() * 65536 - 1) >> 24).clamp(-128, 127),
    }
    x = torch.arange(-30000, 30000, dtype=torch.int32)
    actual = run_everywhere(together(ops), x, targets=["cpu"])
    check_each(assert_equal, ops, actual, together(ops)(x))


def test_indices_that_are_cast_clamped_or_without_axes():
    ops = {
        "cast": lambda x: x.index_select(0, (x.long() + 1).clamp(0, 3)),
        "no_axes": lambda x: torch.gather(x, 0, torch.tensor(1)),
    }
    x = torch.tensor([-3.5, 0.5, 1.5, 9.0])
    check_each(assert_equal, ops, interpret(together(ops), x), together(ops)(x))


def test_clamp_in_front_of_a_rounding_holds_in_fixed_point():
    def model(x):
        y = torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -128, 127)
        return y.clamp(max=1).ceil(), y.clamp(min=-1).floor()

    x = torch.tensor([-7.3, -1.2, -0.4, 0.4, 1.2, 7.3])
    assert_equal(interpret(model, x, requantize="integer"), model(x))


def test_a_constant_gives_a_sum_of_sizes_its_shape():
    def model(x):
        start = torch.arange(5) * 0
        return (start + (start + x.size(0))) // 2

    fast = qt.compile(model, (torch.ones(9),), names=[("n",)], dynamic={"n": 40})
    assert fast(torch.ones(7)).tolist() == [3] * 5
