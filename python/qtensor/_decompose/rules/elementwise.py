"""Elementwise ops on floats, with PyTorch's results for infinities, NaN and signed zeros."""

import math
from typing import Any

import torch
from torch import Tensor

from .table import Size, as_float, aten, require, rule


@rule("signbit")
def signbit(x: Tensor) -> Tensor:
    # Only its reciprocal tells the sign of a zero.
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


@rule("copysign")
def copysign(magnitude: Tensor, sign: Tensor | float) -> Tensor:
    positive = as_float(magnitude).abs()
    return torch.where(signbit(as_float(sign)), -positive, positive)


@rule("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    y, x = as_float(y), as_float(x)
    rise, run = y.abs(), x.abs()
    # Neither two zeros nor two infinities have a quotient.
    angle = torch.where(rise == run, rise.sign(), rise / run).atan()
    return copysign(torch.where(signbit(x), math.pi - angle, angle), y)


@rule("hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    x, y = x.abs(), y.abs()
    # A power of two, which rounds nothing, keeps the squares from overflow and underflow.
    longer = torch.maximum(x, y)
    scale = torch.where(longer > 2.0**60, 2.0**-70, torch.where(longer < 2.0**-40, 2.0**100, 1.0))
    length = ((x * scale).square() + (y * scale).square()).sqrt() / scale
    return torch.where(x.isinf() | y.isinf(), math.inf, length)


@rule("angle")
def angle(x: Tensor) -> Tensor:
    x = as_float(x)
    return torch.where(x.isnan(), x, (x < 0) * math.pi)


@rule("fmax")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x > y), x, y)


@rule("fmin")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x < y), x, y)


@rule("round.decimals")
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    scale = 10.0 ** abs(decimals)
    return (x / scale).round() * scale if decimals < 0 else (x * scale).round() / scale


@rule("frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    is_regular = x.isfinite() & (x != 0)
    guess = torch.where(is_regular, x.abs().log2().floor() + 1, 0.0).int()
    # Next to a power of two, the logarithm may be rounded across it.
    magnitude = torch.ldexp(x, -guess).abs()
    exponent = torch.where(is_regular, guess + (magnitude >= 1).int() - (magnitude < 0.5).int(), 0)
    return torch.ldexp(x, -exponent), exponent


@rule("special_spherical_bessel_j0")
def spherical_bessel_j0(x: Tensor) -> Tensor:
    x = as_float(x)
    return torch.where(x.isinf(), 0.0, torch.where(x == 0, 1.0, x.sin() / x))


# A long division finds this many bits of the quotient in each step. Their product with half of
# the divisor's bits is exact in float32.
_DIGIT_BITS = 10
_DIVISION_STEPS = 4


@rule("fmod")
def fmod(x: Tensor, divisor: Tensor | float) -> Any:
    if not torch.result_type(x, divisor).is_floating_point:
        return NotImplemented
    x, divisor = as_float(x), as_float(divisor).abs()
    is_regular = x.isfinite() & divisor.isfinite() & (divisor > 0)
    mantissa, exponent = frexp(torch.where(is_regular, divisor, 1.0))
    # In units that bring the divisor to its mantissa, unless the dividend is the smaller one.
    is_divided = is_regular & (x.abs() >= divisor)
    rest = torch.ldexp(torch.where(is_divided, x.abs(), 0.0), -exponent)
    bits = _DIGIT_BITS * _DIVISION_STEPS
    require(rest < mantissa * 2.0**bits, f"a remainder of floats needs a quotient below 2^{bits}")
    high = (mantissa * 2.0**12).floor() * 2.0**-12
    for step in reversed(range(_DIVISION_STEPS)):
        unit = 2.0 ** (_DIGIT_BITS * step)
        digit = (rest / (mantissa * unit)).floor() * unit
        rest = rest - digit * high - digit * (mantissa - high)
        # The digit may have been rounded up.
        rest = torch.where(rest < 0, rest + mantissa * unit, rest)
    rest = torch.where(is_divided, copysign(torch.ldexp(rest, exponent), x), x)
    return torch.where(x.isfinite() & (divisor > 0), rest, math.nan)


@rule("remainder")
def remainder(x: Tensor | float, divisor: Tensor | float) -> Any:
    if not torch.result_type(x, divisor).is_floating_point:
        return NotImplemented
    rest = aten.fmod(as_float(x), divisor)
    is_opposite = (rest != 0) & ((rest < 0) != (as_float(divisor) < 0))
    return torch.where(is_opposite, rest + divisor, rest)


@rule("linspace")
def linspace(
    start: Tensor | float, end: Tensor | float, count: Size, *, dtype: torch.dtype | None, **_: Any
) -> Any:
    if dtype not in (None, torch.float32):
        return NotImplemented
    start, end, position = as_float(start).float(), as_float(end).float(), torch.arange(count)
    step = (end - start) / torch.scalar_tensor(count - 1).clamp(min=1)
    # Each half counts from its own end, so that both ends are exact.
    is_early = (position < count // 2) | (position == 0)
    return torch.where(is_early, start + step * position, end - step * (count - 1 - position))
