"""The laws of elementwise ops, casts and quantizers."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .steps import (
    ONE,
    Lost,
    Operand,
    Steps,
    agree,
    common_steps,
    compact,
    count_axes,
    describe,
    disagreement,
    has_eps,
    is_on_grid,
    join,
    refines,
    steps_of,
    values_of,
)
from .table import Call, law


def _factor(x: Any) -> Steps:
    """A constant is itself on a grid: its magnitude times -1, 0 or 1."""
    if isinstance(x, Operand):
        return steps_of(x)
    values = compact(values_of(x))
    if count_axes(values) > 1:
        raise Lost("an operand has no eps, and varies along more than one axis")
    return np.where(values == 0, 1, np.abs(values))


def scaled(x: Any, factor: Any) -> Any:
    """Returns an operand or a constant, times the `alpha` or `beta` of an op."""
    if isinstance(factor, int | float) and factor == 1:
        return x
    if isinstance(x, Operand):
        return replace(x, steps=steps_of(x) * _factor(factor))
    return values_of(x) * values_of(factor)


def add(first: Any, second: Any) -> Steps:
    if not isinstance(first, Operand):
        first, second = second, first
    steps = steps_of(first)
    if not isinstance(second, Operand):
        values = values_of(second)
        if is_on_grid(values, steps):
            return steps
        if refines(ONE, first) and is_on_grid(values, ONE):
            return ONE
        raise Lost(f"a constant is not a multiple of eps {describe(steps)}")
    if agree(steps, steps_of(second), (first, second)):
        return steps
    for fine in (steps_of(second), steps, ONE):
        if refines(fine, first) and refines(fine, second):
            return fine
    raise disagreement(steps, steps_of(second))


@law("add sub subtract __add__ __radd__ __sub__ __rsub__")
def _add(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Steps:
    return add(input, scaled(other, alpha))


@law("rsub")
def _rsub(call: Call, input: Any, other: Any, alpha: Any = 1) -> Steps:
    return add(scaled(input, alpha), other)


@law("mul multiply __mul__ __rmul__")
def _mul(call: Call, input: Any, other: Any) -> Steps:
    return _factor(input) * _factor(other)


@law("div divide true_divide __truediv__ Tensor.__div__")
def _div(call: Call, input: Any, other: Any, *, rounding_mode: str | None = None) -> Steps:
    if rounding_mode is not None:
        return ONE
    if isinstance(other, Operand) or not values_of(other).all():
        raise Lost("only a division by a constant other than 0 has a law")
    return steps_of(input) / _factor(other)


@law("pow __pow__")
def _pow(call: Call, input: Any, exponent: Any) -> Steps:
    power = None if isinstance(exponent, Operand) else compact(values_of(exponent))
    if power is None or power.ndim or power < 0 or power != np.rint(power):
        raise Lost("only a whole, constant power has a law")
    return steps_of(input) ** power


@law("square")
def _square(call: Call, input: Any) -> Steps:
    return steps_of(input) ** 2


@law("neg negative __neg__ positive abs absolute __abs__ relu tril triu zero")
def _keep(call: Call, input: Any, *_: Any, **__: Any) -> Steps:
    return steps_of(input)


@law("sign sgn floor ceil trunc fix floor_divide __floordiv__ __rfloordiv__")
def _whole(call: Call, *_: Any, **__: Any) -> Steps:
    return ONE


@law("round")
def _round(call: Call, input: Any, *, decimals: int = 0) -> Steps:
    return ONE * 10.0**-decimals


def _is_open(bound: Any) -> bool:
    return bound is None or (isinstance(bound, float) and bool(np.isinf(bound)))


@law("clamp clip clamp_min")
def _clamp(call: Call, input: Any, min: Any = None, max: Any = None) -> Steps:
    return common_steps([input, *(bound for bound in (min, max) if not _is_open(bound))])


@law("clamp_max")
def _clamp_max(call: Call, input: Any, max: Any) -> Steps:
    return _clamp(call, input, max=max)


@law("hardtanh")
def _hardtanh(
    call: Call, input: Any, min_val: Any = -1, max_val: Any = 1, inplace: bool = False
) -> Steps:
    return _clamp(call, input, min_val, max_val)


@law("relu6")
def _relu6(call: Call, input: Any, inplace: bool = False) -> Steps:
    return common_steps([input, 6])


@law("threshold")
def _threshold(call: Call, input: Any, threshold: Any, value: Any, inplace: bool = False) -> Steps:
    return join([input, value])


@law("maximum minimum fmax fmin")
def _extremum(call: Call, input: Any, other: Any) -> Steps:
    return join([input, other])


@law("where")
def _where(call: Call, condition: Any, input: Any, other: Any) -> Steps:
    if isinstance(input, Operand) or isinstance(other, Operand):
        return join([input, other])
    if values_of(input).size > 1 or values_of(other).size > 1:
        raise Lost("an operand has no eps")
    # A choice between two numbers is how a model spells a quantizer of one bit.
    values = np.abs(np.append(values_of(input), values_of(other)))
    steps = ONE if is_on_grid(values, ONE) else np.asarray(values[values != 0].min())
    if not is_on_grid(values, steps):
        raise Lost("the constants share no step")
    return steps


@law("Tensor.where")
def _where_method(call: Call, input: Any, condition: Any, other: Any) -> Steps:
    return _where(call, condition, input, other)


@law("masked_fill")
def _masked_fill(call: Call, input: Any, mask: Any, value: Any) -> Steps:
    return join([input, value])


@law("fill")
def _fill(call: Call, input: Any, value: Any) -> Steps:
    return join([input, value])


@law("dropout dropout1d dropout2d dropout3d")
def _dropout(
    call: Call, input: Any, p: float = 0.5, training: bool = True, *_: Any, **options: Any
) -> Steps:
    is_active = options.get("train", training) and p < 1
    return steps_of(input) / (1 - p) if is_active else steps_of(input)


@law("""Tensor.to aten.to aten._to_copy Tensor.type type_as Tensor.cpu Tensor.cuda Tensor.float
    Tensor.double Tensor.half Tensor.bfloat16""")
def _cast(call: Call, input: Any, *_: Any, **__: Any) -> Steps | None:
    return _converted(input, call.results[0]) if has_eps(input) else None


def _converted(input: Any, result: torch.Tensor) -> Steps:
    steps = steps_of(input)
    if result.dtype == input.tensor.dtype:
        return steps
    if not result.is_floating_point():
        raise Lost("the cast truncates")
    if result.dtype.itemsize > input.tensor.dtype.itemsize:
        return steps
    error = np.abs(values_of(result) - values_of(input.tensor))
    if not (error <= steps / 4).all():
        raise Lost(f"{result.dtype} cannot hold these multiples of eps {describe(steps)}")
    return steps


@law("empty_like rand_like randn_like randint_like new_empty new_empty_strided Tensor.new")
def _unrelated(call: Call, *_: Any, **__: Any) -> None:
    return None


@law("copy")
def _copy(call: Call, input: Any, src: Any, non_blocking: bool = False) -> Steps:
    return _converted(src, call.results[0]) if isinstance(src, Operand) else join([input, src])


def _scales(scale: Any, input: Any, axis: int) -> Steps:
    """Returns the scales of a quantizer, laid along `axis` of its input."""
    values = values_of(scale.tensor if isinstance(scale, Operand) else scale)
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (len(input.shape) - 1 - axis % len(input.shape)))


@law("fake_quantize_per_tensor_affine _fake_quantize_learnable_per_tensor_affine")
def _quantize(call: Call, input: Any, scale: Any, *_: Any, **__: Any) -> Steps:
    return _scales(scale, input, 0)


@law("fake_quantize_per_channel_affine _fake_quantize_learnable_per_channel_affine")
def _quantize_channels(
    call: Call, input: Any, scale: Any, zero_point: Any, axis: int, *_: Any, **__: Any
) -> Steps:
    return _scales(scale, input, axis)


@law("fused_moving_avg_obs_fake_quant")
def _quantize_observed(call: Call, input: Any, *arguments: Any, **__: Any) -> Steps:
    _, is_quantizing, _, _, scale, _, _, _, _, axis, *_ = arguments
    return _scales(scale, input, axis) if values_of(is_quantizing).all() else steps_of(input)
