"""Integers that f32 or a grid cannot hold: each result is exact, or the call fails on its line."""

import math
import operator
import random

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, check_each, together
from support.running import Everywhere, batched, interpret, run_everywhere

LEAST, MOST = torch.iinfo(torch.int64).min, torch.iinfo(torch.int64).max
TOO_LARGE = r"test_wide_integers\.py:\d+: .* integer"


def reference(model, *examples, **options):
    return qt.compile(model, examples, target="reference", **options)


def has_checks(model, *examples):
    # The first is that of an int64 input's 32 bits.
    text = reference(model, *examples).mlir("integer")
    return text.count("fail_if") > sum(x.dtype == torch.int64 for x in examples)


def test_integers_that_are_cast_from_floats_are_exact():
    ops = {
        "hash": lambda x: (x.floor().long() * 73856093) % 1024,
        "prime_hash": lambda x: (x.long() * 19349663 + 83492791) % 1000000007,
        "cell": lambda x: x.long() * 40001 + x.flip(0).long(),
        "product": lambda x: x.long() * x.flip(0).long(),
        "wrapped": lambda x: x.int() * 22695477 + 1,
        "total": lambda x: (x.long() * 1001).sum(0),
        "quotient": lambda x: x.long() // (x.flip(0).long().abs() + 1),
    }
    x = 30000 * torch.randn(37)
    check_each(assert_equal, ops, run_everywhere(together(ops), x), together(ops)(x))


def test_floats_that_do_not_fit_are_cast_as_on_x86():
    ops = {str(own): lambda x, own=own: x.to(own) for own in (torch.uint8, torch.int8, torch.int16)}
    ops |= {"int32": lambda x: x.int(), "sign_of_int64": lambda x: x.long() > 0}
    x = torch.tensor([math.nan, math.inf, -math.inf, 3e38, 3e9, -3e9, 2.0**31, 300.5, -1.5, -7e4])
    check_each(assert_equal, ops, run_everywhere(together(ops), x), together(ops)(x))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e15, 3e38])
@pytest.mark.parametrize(
    "model",
    [lambda x: x.long(), lambda x: x.long() + 1, lambda x: x.long().float(), lambda x: -x.long()],
)
def test_int64_past_48_bits_fails_the_call(model, bad):
    good = torch.tensor([-6e13, 2.5])
    fast = reference(model, good)
    assert_equal(fast(good), model(good))
    with pytest.raises(ValueError, match=TOO_LARGE):
        fast(torch.tensor([1.0, bad]))


def test_an_element_that_is_dropped_may_be_too_large():
    def buckets(n):
        far = 8 + (torch.log(n.float() / 8) * 3).long()
        return torch.where(n < 8, n, torch.minimum(far, torch.full_like(far, 15)))

    n = torch.arange(0, 200, 3)
    assert_equal(run_everywhere(buckets, n, targets=["cpu"]), buckets(n))


def test_the_ends_of_int64_can_be_moved_and_compared():
    ops = {
        "greatest": lambda n: n.masked_fill(n == 0, LEAST).max(),
        "least": lambda n: torch.where(n == 0, MOST, n).amin(),
        "position": lambda n: n.masked_fill(n == 0, MOST).argmin(),
        "found": lambda n: n.masked_fill(n == 0, LEAST) == LEAST,
        "padded": lambda n: F.pad(n, (1, 0), value=LEAST).cummax(0).values[1:],
        "clamped": lambda n: n.masked_fill(n == 0, MOST).clamp(max=2**30 + 1),
        "idle_bound": lambda n: n.clamp(LEAST, MOST),
        "as_a_float": lambda n: n * 0.5 + MOST,
    }
    n = torch.tensor([123456789, 0, 123456788, 123456790])
    check_each(assert_equal, ops, interpret(together(ops), n), together(ops)(n))


def test_the_ends_of_int64_cannot_be_computed_with():
    n = torch.tensor([1, 2])
    for model in (lambda n: n.masked_fill(n == 0, MOST), lambda n: n.masked_fill(n == 0, MOST) - 1):
        fast = reference(model, n)
        assert_equal(fast(n), model(n))
        with pytest.raises(ValueError, match=TOO_LARGE):
            fast(n - 1)
    with pytest.raises(qt.CompileError, match=r"integers\.py:\d+: error: .* 48 bits"):
        reference(lambda n: n + 2**50, n)
    with pytest.raises(qt.CompileError, match="one of each sign"):
        reference(lambda n: n.masked_fill(n == 1, 2**50) == 2**51, n)


@pytest.mark.parametrize(
    "model",
    [lambda x: x @ x.t(), lambda x: x // x.flip(0), lambda x: x.long().prod(0), lambda x: x**3],
)
def test_arithmetic_that_may_overflow_is_checked(model):
    small = torch.randint(1, 3000, (3, 3), dtype=torch.int32)
    fast = Everywhere(model, (small,), targets=["cpu"])
    assert_equal(fast(small), model(small))
    for compiled in (fast.interpreter, fast.executables["cpu"]):
        with pytest.raises(ValueError, match=TOO_LARGE):
            compiled(small * 700000)


def test_arithmetic_that_cannot_overflow_has_no_checks():
    ops = {
        "positions": lambda n, x: (n != 1).long().cumsum(0) * (n != 1) + 1,
        "mask": lambda n, x: (1 - n) * -1000000000 + x,
        "digits": lambda n, x: n // 10 % 10,
        "wrapped": lambda n, x: n.int() * 3,
        "clamped": lambda n, x: x.clamp(0, 9).long() * n,
        "cast": lambda n, x: x.int() + 1,
    }
    assert not has_checks(together(ops), torch.ones(4, dtype=torch.int64), torch.ones(4))


def test_floats_of_wide_integers_are_rounded():
    ops = {
        "cast_back": lambda n: n.float().long(),
        "compared": lambda n: n.float() == n.flip(0).float(),
        "with_a_float": lambda n: n > 16777216.0,
        "divided": lambda n: (n / 1).long(),
        "joined": lambda n: torch.where(n > 0, n, 0.0).long(),
    }
    n = torch.tensor([2**24 + 1, 2**30 + 65, -5, 2**30 + 127, 2**24])
    check_each(assert_equal, ops, run_everywhere(together(ops), n), together(ops)(n))


def test_a_constant_next_to_a_multiple_of_a_large_factor_is_kept():
    ops = {
        "sum": lambda n: (n.long() << 22) + (3 * 2**22 + 1),
        "choice": lambda n: torch.where(n > 0, n.long() * 10**7, 10**7 + 1),
        "clamp": lambda n: (n.long() * 2**26).clamp(min=3),
        "matrix": lambda n: n.long() * torch.tensor([[3**15, 5], [7, 3**14]]) + 1,
    }
    n = torch.tensor([[-127, 3], [101, 127]], dtype=torch.int8)
    check_each(assert_equal, ops, interpret(together(ops), n), together(ops)(n))


@pytest.mark.parametrize("scale", [1, 30011])
def test_quotients_by_constants_are_exact_around_multiples(scale):
    for divisor in (3, -7, 10007, 2**24 - 3, 1000000007, -(2**31) - 1, 2**42):
        ops = {
            "floor": lambda n, k, d=divisor: (n * scale + k) // d,
            "trunc": lambda n, k, d=divisor: torch.div(n * scale + k, d, rounding_mode="trunc"),
            "remainder": lambda n, k, d=divisor: (n * scale + k) % d,
        }
        near = torch.randint(-(2**30) * scale, 2**30 * scale, (300,))
        multiples = torch.div(near, divisor, rounding_mode="trunc") * divisor
        wanted = multiples + torch.randint(-1, 2, (300,))
        n, k = wanted // scale, (wanted % scale).short()
        check_each(assert_equal, ops, interpret(together(ops), n, k), together(ops)(n, k))


@pytest.mark.parametrize("requantize", ["float", "integer"])
def test_quotients_of_sums_hit_their_whole_numbers(requantize):
    ops = {
        "difference": lambda a, b, n: (a.long() - b) // 10,
        "remainder": lambda a, b, n: (a.long() - b) % 10,
        "weighted": lambda a, b, n: (299 * a.long() + 587 * b.long()) // 1000,
        "truncated": lambda a, b, n: torch.div(n - 100, 10, rounding_mode="trunc"),
        "fmod": lambda a, b, n: torch.fmod(n - 100, 10),
        "clamped": lambda a, b, n: (n // 1000000).clamp(0, 9),
        "of_a_clamp": lambda a, b, n: n.clamp(0, 10**7) // 1000000,
        "of_a_remainder": lambda a, b, n: torch.fmod(n, 1000000000) // 7,
        "always_true": lambda a, b, n: (n.clamp(min=0) >= 0).long() * 3,
    }
    a, b = torch.arange(256).byte(), torch.randint(256, (256,)).byte()
    n = torch.arange(-128, 128) * 10
    n[:4] = torch.tensor([2999999, 3000000, 1020837999, -1020837999])
    actual = interpret(together(ops), a, b, n, requantize=requantize)
    check_each(assert_equal, ops, actual, together(ops)(a, b, n))


def test_floats_of_integers_are_divided_as_written():
    ops = {
        "floor": lambda a, b, n: ((a.float() - b.float()) / 10).floor(),
        "compared": lambda a, b, n: (a.float() - b.float()) / 10 >= -3,
        "elapsed": lambda a, b, n: (n - 1700000000).float(),
        "shifted": lambda a, b, n: ((a * 16775.5).long() * 1001) // 16,
    }
    a, b = torch.arange(256).byte(), torch.arange(256).roll(30).byte()
    n = 1700000000 + torch.arange(256)
    check_each(assert_equal, ops, interpret(together(ops), a, b, n), together(ops)(a, b, n))


def test_the_position_of_a_peak_is_decoded_exactly():
    def decode(heat):
        peak = heat.argmax()
        return peak // 328, peak % 328

    heat = torch.zeros(256, 328)
    heat[1, 0] = 1
    assert [n.item() for n in interpret(decode, heat)] == [1, 0]


def casts_if_positive(x: torch.Tensor):
    if x.min() > 0:
        return x.log2().long().sum() + 1
    return x.long().sum()


def test_a_branch_that_is_not_taken_fails_no_check():
    fast = reference(torch.jit.script(casts_if_positive), torch.ones(2))
    assert [fast(torch.tensor([low, 8.0])).item() for low in (0.0, 4.0)] == [8, 6]


def draw_formula(rng, depth):
    """Returns the text of a formula of integers."""
    if depth == 0:
        return rng.choice(["a", "b", "a.long()", "x.long()", "x.int()", "x.to(torch.int8)"])
    left, right = draw_formula(rng, depth - 1), draw_formula(rng, rng.randrange(depth))
    number = rng.choice([-1, 2, 3, 7, 255, 300, 10007, 2**20, 2**24 + 1])
    return rng.choice(
        [
            f"({left} {rng.choice('+-*')} {right})",
            f"({left} {rng.choice(['+', '-', '*', '//', '%'])} {number})",
            f"({left} {rng.choice(['<<', '>>'])} {rng.choice([1, 9, 20, 70])})",
            f"torch.where({left} > {number}, {left}, {right})",
            f"torch.maximum({left}, {right})",
            f"{left}.{rng.choice(['abs', 'int', 'long', 'short', 'neg'])}()",
            f"{left}.float().long()",
            f"{left}.cumsum(0)",
        ]
    )


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_formulas_are_exact_or_fail(first):
    right = 0
    for seed in range(first, first + 20):
        text = draw_formula(random.Random(seed), 3)
        model = eval(f"lambda a, b, x: {text}")
        fast = None
        for size in (10, 2**12, 2**31):
            a, b, x = torch.randint(-size, size, (3, 16))
            inputs = a.int(), b.byte(), x * 1.5
            try:
                expected = model(*inputs)
            except RuntimeError:  # A divisor has wrapped to zero.
                break
            fast = fast or reference(model, *inputs)
            try:
                actual = fast(*inputs)
            except ValueError:
                continue
            assert actual.dtype == expected.dtype and actual.equal(expected), text
            right += 1
    assert right >= 40


def power_of_three(rounds: torch.Tensor):
    n = torch.ones_like(rounds)
    while rounds.sum() > 0:
        n, rounds = n * 3, rounds - 1
    return n


def test_integers_that_grow_in_a_loop_are_exact_or_fail():
    fast = Everywhere(torch.jit.script(power_of_three), (torch.tensor([1]),), targets=["cpu"])
    assert fast(torch.tensor([27])).item() == 3**27
    for compiled in (fast.interpreter, fast.executables["cpu"]):
        with pytest.raises(ValueError, match=TOO_LARGE):
            compiled(torch.tensor([2**30]))


def test_integers_wrap_in_a_loop():
    rounds = torch.tensor([50], dtype=torch.int32)
    actual = run_everywhere(torch.jit.script(power_of_three), rounds, targets=["cpu"])
    assert_equal(actual, power_of_three(rounds))


def follow_links(links: torch.Tensor, at: torch.Tensor):
    while at.sum() != 0:
        at = links[at]
    return at + links[0]


def test_indices_are_checked_in_a_loop():
    links, start = torch.tensor([7, 0, 1, 2]), torch.tensor([3])
    fast = Everywhere(torch.jit.script(follow_links), (links, start), targets=["cpu"])
    assert fast(links, start).item() == 7
    for compiled in (fast.interpreter, fast.executables["cpu"]):
        with pytest.raises(ValueError, match="out of range"):
            compiled(torch.tensor([7, 0, 1, 4]), start)


@pytest.mark.parametrize("divide", [operator.floordiv, operator.mod, torch.fmod])
def test_a_divisor_of_zero_fails(divide):
    a, b = torch.tensor([[-128, 5, -7], [-1, 2, 2]], dtype=torch.int8)
    fast = reference(lambda a, b: divide(a, b), a, b)
    assert_equal(fast(a, b), divide(a, b))
    with pytest.raises(ValueError, match=r"input 1.* divisor of zero"):
        fast(a, b + 1)


def test_nothing_is_divided_by_an_empty_size():
    n = torch.tensor([7, 9])
    fast = reference(lambda n: n // n.size(0), n, **batched(n))
    assert (fast(n).tolist(), fast(n[:0]).tolist()) == ([3, 4], [])
