"""Sums, extremes and moments over any set of axes."""

import builtins
import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._dispatch import Operand, cast, result, shadow, takes_array, to_operand, working
from ._elementwise import isclose, maximum, where
from ._tensor import Tensor
from ._types import NARROW_FLOATS, Axes, TensorDataType, dtype_named, float_dtype


def reduced_axes(a: Tensor, axis: Axes) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def reduced_shape(a: Tensor, axis: Axes, keepdims: bool) -> tuple[int, ...]:
    axes = reduced_axes(a, axis)
    if keepdims:
        return tuple(1 if index in axes else size for index, size in enumerate(a.shape))
    return tuple(size for index, size in enumerate(a.shape) if index not in axes)


def reduced_count(a: Tensor, axis: Axes) -> int:
    """Returns how many elements go into each element of the result."""
    return math.prod(a.shape[index] for index in reduced_axes(a, axis))


def _reduce(standard_name: str, a: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if not (axes := reduced_axes(a, axis)):
        return a.clone()
    reduce = getattr(a.library.xp, standard_name)
    return result(reduce(working(a), axis=axes, keepdims=keepdims), a.dtype)


def _extreme(name: str, a: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if not reduced_count(a, axis):
        raise ValueError(f"{name}() of no elements is undefined, and the shape is {a.shape}")
    return _reduce(name, a, axis, keepdims)


@takes_array
def max(a: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _extreme("max", a, axis, keepdims)


@takes_array
def min(a: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _extreme("min", a, axis, keepdims)


def _summable(a: Tensor) -> Tensor:
    """Integers are summed in 64 bits."""
    if a.dtype.is_float():
        return a
    return cast(a, TensorDataType.uint64 if a.dtype.startswith("u") else TensorDataType.int64)


@takes_array
def sum(a: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("sum", _summable(a), axis, keepdims)


@takes_array
def cumsum(a: Tensor, axis: int | None = None) -> Tensor:
    """With no axis, it runs over the flattened tensor."""
    a = _summable(a.flatten() if axis is None or not a.ndim else a)
    axis = normalize_axis_index(axis or 0, a.ndim)
    return result(a.library.xp.cumulative_sum(working(a), axis=axis), a.dtype)


def _averageable(a: Tensor) -> Tensor:
    """A narrow float could hold neither the sum nor the count."""
    return cast(a, TensorDataType.float32 if a.dtype in NARROW_FLOATS else float_dtype(a.dtype))


@takes_array
def mean(
    a: Tensor, axis: Axes = None, keepdims: bool = False, dtype: TensorDataType | None = None
) -> Tensor:
    """The mean of no elements is NaN. With `dtype`, the elements are converted first."""
    dtype = float_dtype(a.dtype) if dtype is None else dtype_named(dtype)
    return cast(sum(_averageable(cast(a, dtype)), axis, keepdims) / reduced_count(a, axis), dtype)


@takes_array
def var(a: Tensor, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Tensor:
    """Divides the squared deviations by their count less `ddof`."""
    values = _averageable(a)
    deviations = values - mean(values, axis, keepdims=True)
    freedom = builtins.max(reduced_count(a, axis) - ddof, 0)
    return cast(sum(deviations * deviations, axis, keepdims) / freedom, float_dtype(a.dtype))


def excluded(function: str, x: Tensor, mask: Operand) -> Tensor:
    """Returns `mask` as bools in the shape of `x`. None excludes nothing."""
    mask = to_operand(function, x, False if mask is None else mask)
    np.broadcast_to(shadow(mask), x.shape)
    return Tensor(x.library.xp.broadcast_to(cast(mask, TensorDataType.bool).data, x.shape))


@takes_array
def masked_mean(x: Tensor, mask: Operand, axis: Axes, keepdims: bool = False) -> Tensor:
    """Leaves out the elements where `mask` is true. A slice with none left gives 0."""
    mask = excluded("masked_mean", x, mask)
    total = sum(where(mask, 0, _averageable(x)), axis, keepdims)
    return cast(total / maximum(sum(~mask, axis, keepdims), 1), float_dtype(x.dtype))


@takes_array
def count_nonzero(a: Tensor, axis: Axes = None) -> Tensor:
    return sum(a != 0, axis)


@takes_array
def any(a: Tensor, axis: Axes = None) -> Tensor:
    return count_nonzero(a, axis) > 0


@takes_array
def all(a: Tensor, axis: Axes = None) -> Tensor:
    return ~any(a == 0, axis)


@takes_array
def allclose(
    a: Tensor, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(all(isclose(a, b, rtol, atol, equal_nan)))
