"""The float functions: their stated error bounds and special values, on every target."""

import math

import pytest
import torch

from support.running import Everywhere, assert_same_bits, interpret, run_everywhere

EXACT = ("floor", "ceil", "trunc", "sign")

# As FloatFunctions.h states them.
MAX_ULPS = {
    "exp": 1.1,
    "expm1": 1.6,
    "exp2": 1.2,
    "log": 0.9,
    "log2": 1.2,
    "log10": 1.2,
    "log1p": 0.9,
    "tanh": 2.6,
    "sigmoid": 2.5,
    "erf": 2.5,
    "erfc": 0.6,
    "sin": 1.8,
    "cos": 1.9,
    "atan": 1.6,
}
# Formulas over those, which round at each step.
FORMULA_ULPS = 5
FORMULAS = ("tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh", "rsqrt")
MAX_ULPS |= dict.fromkeys(FORMULAS, FORMULA_ULPS)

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
    seams += [10.25, 88, 89.4, 128, 150, 2**23, 2**24, 2.0**54, 2.0**83, 2.0**112]
    zeros_of_sin_and_cos = [n * math.pi / 2 for n in range(1, 600_000, 997)]
    # No float32 is nearer to a multiple of pi / 2.
    zeros_of_sin_and_cos.append(16367173 * 2.0**72)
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
    ulps = ((results[name] - expected).abs() / ulp(expected))[covered]
    assert ulps.max() <= MAX_ULPS[name], f"at {X[covered][ulps.argmax()].item()!r}"


@pytest.mark.parametrize("name", MAX_ULPS)
def test_special_values(results, name):
    expected = exact(name).float()
    special = (X == 0) | ~X.isfinite() | ~expected.isfinite()
    assert_same_bits(results[name][special], expected[special])


@pytest.mark.parametrize(
    ("name", "low"), [("sin", -1), ("cos", -1), ("tanh", -1), ("erf", -1), ("sigmoid", 0)]
)
def test_bounded_function_stays_in_its_range(results, name, low):
    values = results[name][X.isfinite()]
    assert (values.min(), values.max()) == (low, 1)


@pytest.fixture(scope="module")
def rough_results(tmp_path_factory):
    """The two functions that no op of PyTorch's gives alone."""
    path, kind = tmp_path_factory.mktemp("functions") / "rough.mlir", f"<[{len(X)}], f32>"
    path.write_text(f"""
        !x = !qtensor.tensor{kind}
        func.func @main(%x: !x) -> (!x, !x) {{
          %0 = qtensor.apply normal_cdf %x : !x
          %1 = qtensor.apply quick_exp %x : !x
          return %0, %1 : !x, !x
        }}""")
    return Everywhere(path, None)(X)


def test_normal_cdf(rough_results):
    actual, expected = rough_results[0], torch.special.ndtr(X.double())
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=2e-7, equal_nan=True)
    assert actual[X < -12.3].eq(0).all() and actual[X > 6].eq(1).all()


def test_quick_exp(rough_results):
    actual, expected = rough_results[1], X.double().exp()
    allowed = 3 * ulp(expected) + expected * X.abs() / 2**28
    assert ((actual - expected).abs() <= allowed)[(X > -87.3) & (X < 88.3)].all()
    assert actual[X < -87.7].eq(0).all() and actual[X > 88.4].isposinf().all()
    assert torch.equal(actual.isnan(), X.isnan())


def test_powers_of_two_and_ten_are_exact():
    twos, tens = torch.arange(-149.0, 128.0), torch.arange(-37.0, 39.0)
    powers = (2 ** twos.double()).float(), (10 ** tens.double()).float()

    def model(twos, tens, of_two, of_ten):
        return of_two.log2(), of_ten.log10(), twos.exp2(), 2**twos, 0.5**-twos, 10**tens

    expected = (twos, tens, powers[0], powers[0], powers[0], powers[1])
    assert_same_bits(interpret(model, twos, tens, *powers), expected)


def test_quantizer_with_a_power_of_two_as_its_step():
    def model(x):
        step = 2 ** (x.abs().amax(1, keepdim=True) / 128).log2().ceil()
        return (x / step).round().clamp(-128, 127) * step

    x = torch.linspace(-1, 0.9, 16) * 2 ** torch.arange(-40.0, 40.0)[:, None]
    assert torch.equal(interpret(model, x), model(x))


def test_ldexp_holds_powers_beyond_float32():
    x = torch.tensor([0, SMALLEST_DENORMAL, 1.1e-38, -1.7, 3e38, math.inf])
    x, n = torch.meshgrid(x, torch.arange(-320.0, 320.0), indexing="ij")
    n = n.long()
    expected = (x.double() * 2 ** n.double()).float()
    assert_same_bits(interpret(torch.ldexp, x, n), expected)


def test_pow_is_nearly_rounded_correctly():
    generator = torch.Generator().manual_seed(0)
    x = torch.cat([X[::8], 1 + torch.randn(2000, generator=generator) / 100])
    y = (torch.rand(len(x), generator=generator) * 280 - 150) / x.abs().log2()
    y[::2] = y[::2].round()
    specials = torch.tensor(
        [0, SMALLEST_DENORMAL, 0.5, 1, 2, 3, 2**24 - 1, 3e38, math.inf, math.nan]
    )
    specials = torch.cat([specials, -specials])
    x, y = torch.cat([torch.stack([x, y], 1), torch.cartesian_prod(specials, specials)]).T
    actual, expected = run_everywhere(torch.pow, x, y), x.double() ** y.double()
    is_exact = ~expected.float().isfinite() | (expected.float() == expected)
    assert_same_bits(actual[is_exact], expected.float()[is_exact])
    assert ((actual - expected).abs() / ulp(expected))[~is_exact].max() <= 0.51


def test_pow_by_a_number():
    exponents = (0, 1.5, 0.75, -3, -1.5, 65, math.inf, -math.inf, math.nan)
    x = torch.tensor([0, -0.0, 1, -1, 4, -2, 0.25, 2.0**44, math.inf, -math.inf, math.nan])
    actual = interpret(lambda x: [x**exponent for exponent in exponents], x)
    assert_same_bits(actual, [(x.double() ** exponent).float() for exponent in exponents])


@pytest.mark.parametrize("margin", [-0.5, 1e-7, 0.2, 0.7])
def test_logit(margin):
    x = torch.tensor([-0.1, 0, 0.1, 0.4, 0.6, 0.75, 1, 2, math.nan])
    actual = interpret(lambda x: x.logit(margin), x)
    torch.testing.assert_close(actual, x.logit(margin), equal_nan=True)


def test_variance_neither_overflows_nor_cancels():
    noise = torch.randn(50, generator=torch.Generator().manual_seed(0))
    rows = [noise * scale for scale in (1e-35, 1e-19, 1, 1e19, 1e37)]
    x = torch.stack([*rows, noise + 1e6, torch.full((50,), 0.1), torch.full((50,), 3e38)])
    actual = run_everywhere(lambda x: (x.std(1), x.var(1)), x)
    expected = x.double().std(1).float(), x.double().var(1).float()
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-44)


def test_norm_of_any_order_with_a_dtype():
    def model(x):
        orders = (0, 0.5, 3, -2, -math.inf)
        norms = [torch.linalg.vector_norm(x, p, 1, dtype=torch.float32) for p in orders]
        return *norms, torch.ops.aten.norm(x, 2, dtype=torch.float32), (x[0, :1] * 1e30).norm()

    x = torch.tensor([[3.0, -4.0, 5.0], [0.0, 2.0, -0.5]])
    torch.testing.assert_close(interpret(model, x), model(x))
