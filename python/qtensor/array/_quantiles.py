"""Medians and quantiles, from one sort of each slice. A slice that holds a NaN gives NaN."""

import math

import numpy as np

from ._conversion import on_host
from ._dispatch import Operand, beside, cast, takes_array
from ._elementwise import isnan, where
from ._reductions import (
    any,
    excluded,
    masked_mean,
    mean,
    reduced_axes,
    reduced_count,
    reduced_shape,
    sum,
)
from ._searching import sort
from ._shapes import moveaxis, transpose
from ._tensor import Tensor
from ._types import Axes, TensorDataType, float_dtype


def _rows(a: Tensor, axis: Axes) -> Tensor:
    """Returns a matrix with a row for each slice to reduce."""
    axes = reduced_axes(a, axis)
    rows = math.prod(reduced_shape(a, axis, keepdims=False))
    return moveaxis(a, axes, range(-len(axes), 0)).reshape((rows, reduced_count(a, axis)))


@takes_array
def median(a: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The median of an even count is the mean of the middle two, and that of none is NaN."""
    rows = sort(_rows(a, axis))
    count = rows.shape[1]
    middle = mean(rows[:, (count - 1) // 2 : count // 2 + 1], 1)
    return where(any(isnan(rows[:, -1:]), 1), np.nan, middle).reshape(
        reduced_shape(a, axis, keepdims)
    )


@takes_array
def masked_median(x: Tensor, mask: Operand, axis: Axes, keepdims: bool = False) -> Tensor:
    """Leaves out the elements where `mask` is true. A slice with none left gives 0."""
    shape = reduced_shape(x, axis, keepdims)
    mask = _rows(excluded("masked_median", x, mask), axis)
    rows = sort(where(mask, np.inf, cast(_rows(x, axis), float_dtype(x.dtype))))
    kept = sum(~mask, 1, keepdims=True)
    places = beside(x, np.arange(rows.shape[1]))
    outside = (places < (kept - 1) // 2) | (places > kept // 2) | (kept == 0)
    middle = masked_mean(rows, outside, 1)
    return where(any(isnan(rows[:, -1:]), 1), np.nan, middle).reshape(shape)


@takes_array
def quantile(a: Tensor, q: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Interpolates linearly in float64. The axes of `q`, if it has any, come first."""
    fractions = on_host(q).astype(np.float64)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError(f"a quantile must be from 0 to 1, but q is {fractions}")
    shape = fractions.shape + reduced_shape(a, axis, keepdims)
    if not (count := reduced_count(a, axis)):
        return beside(a, np.full(shape, np.nan))
    rows = sort(_rows(a, axis))
    places = fractions.ravel() * (count - 1)
    low, high = (
        cast(rows[:, np.minimum(places.astype(np.int64) + step, count - 1)], TensorDataType.float64)
        for step in (0, 1)
    )
    # Stepping from the nearer neighbour keeps the result monotonic in `q`.
    weight = beside(a, places % 1)
    gap = high - low
    values = where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    return transpose(where(isnan(rows[:, -1:]), np.nan, values)).reshape(shape)


@takes_array
def percentile(a: Tensor, q: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    percents = on_host(q).astype(np.float64)
    if not np.all((percents >= 0) & (percents <= 100)):
        raise ValueError(f"a percentile must be from 0 to 100, but q is {percents}")
    return quantile(a, percents / 100, axis, keepdims)
