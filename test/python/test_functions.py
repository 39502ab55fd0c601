"""The float functions: their stated error bounds and special values, on every target."""

import math

import pytest
import torch

from support.running import assert_same_bits, run_everywhere

EXACT = ("floor", "ceil", "trunc", "sign")

# As FloatFunctions.h states them.
MAX_ULPS = {
    "exp": 1.1,
    "expm1": 1.6,
    "log": 0.9,
    "log1p": 0.9,
    "tanh": 2.6,
    "sigmoid": 2.5,
    "erf": 2.5,
    "sin": 1.8,
    "cos": 1.9,
    "atan": 1.6,
}
PERIODIC = ("sin", "cos")
LARGEST_ACCURATE_ANGLE = 2**20

FLOAT32 = torch.finfo(torch.float32)
SMALLEST_DENORMAL = 2.0**-149


def neighbours(values, count):
    """The `count` floats on each side of each of the positive `values`, and the value itself."""
    bits = torch.tensor(values, dtype=torch.float32).view(torch.int32)
    steps = torch.arange(-count, count + 1, dtype=torch.int32)
    return (bits[:, None] + steps).flatten().view(torch.float32)


def sample():
    """Floats of every magnitude, more where the functions bend, and those at their seams."""
    generator = torch.Generator().manual_seed(0)
    any_bits = torch.randint(2**31, (8000,), generator=generator).int().view(torch.float32)
    moderate = 2 ** (torch.rand(16000, generator=generator) * 14 - 7)
    overflow, underflow = math.log(FLOAT32.max), -math.log(SMALLEST_DENORMAL / 2)
    seams = [FLOAT32.tiny, 2**-24, 0.5, 1, math.sqrt(2), 2.5, 4, 10, 18, overflow, underflow]
    seams += [LARGEST_ACCURATE_ANGLE, 2**23, 2**24]
    zeros_of_sin_and_cos = [n * math.pi / 2 for n in range(1, 600_000, 997)]
    specials = [0, SMALLEST_DENORMAL, FLOAT32.max, math.inf, math.nan]
    positive = torch.cat(
        [
            any_bits,
            moderate,
            neighbours(seams, 8),
            neighbours(zeros_of_sin_and_cos, 1),
            torch.tensor(specials),
        ]
    )
    return torch.cat([positive, -positive])


X = sample()


def apply_all(x):
    return {name: getattr(torch, name)(x) for name in (*EXACT, *MAX_ULPS)}


@pytest.fixture(scope="module")
def results():
    """Each function of X, on which the interpreter and the CPU targets agree."""
    return run_everywhere(apply_all, X)


def exact(name):
    return getattr(torch, name)(X.double())


def ulp(values):
    """The spacing of float32 around each of the float64 `values`."""
    return (2 ** (values.abs().log2().floor() - 23)).clamp(min=SMALLEST_DENORMAL)


@pytest.mark.parametrize("name", EXACT)
def test_exact_function(results, name):
    assert_same_bits(results[name], exact(name).float())


@pytest.mark.parametrize("name", MAX_ULPS)
def test_error_bound(results, name):
    expected = exact(name)
    covered = expected.float().isfinite()
    if name in PERIODIC:
        covered &= X.abs() <= LARGEST_ACCURATE_ANGLE
    ulps = ((results[name] - expected).abs() / ulp(expected))[covered]
    assert ulps.max() <= MAX_ULPS[name], f"at {X[covered][ulps.argmax()].item()!r}"


@pytest.mark.parametrize("name", MAX_ULPS)
def test_special_values(results, name):
    expected = exact(name).float()
    special = (X == 0) | ~X.isfinite() | ~expected.isfinite()
    assert_same_bits(results[name][special], expected[special])


@pytest.mark.parametrize("name", PERIODIC)
def test_large_angles_lose_accuracy_gradually(results, name):
    large = X.isfinite() & (X.abs() > LARGEST_ACCURATE_ANGLE)
    error = (results[name] - exact(name)).abs()
    assert (error <= 2**-22 + 2**-46 * X.double().abs())[large].all()


@pytest.mark.parametrize(
    ("name", "low"), [("sin", -1), ("cos", -1), ("tanh", -1), ("erf", -1), ("sigmoid", 0)]
)
def test_bounded_function_stays_in_its_range(results, name, low):
    values = results[name][X.isfinite()]
    assert (values.min(), values.max()) == (low, 1)
