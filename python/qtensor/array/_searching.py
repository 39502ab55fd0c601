"""Sorts, searches and counts. Indices and counts are int64, and NaN sorts last."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._conversion import on_host
from ._dispatch import Operand, beside, cast, result, takes_array, to_operand, working
from ._elementwise import isnan, minimum, where
from ._promotion import promote
from ._reductions import count_nonzero, reduced_count
from ._shapes import atleast_1d, stack
from ._tensor import Tensor
from ._types import TensorDataType

_INDEX = TensorDataType.int64


@takes_array
def sort(a: Tensor, axis: int = -1) -> Tensor:
    return result(a.library.xp.sort(working(a), axis=normalize_axis_index(axis, a.ndim)), a.dtype)


@takes_array
def argsort(a: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Equal elements keep their order even without `stable`, so that all backends agree."""
    keys = Tensor(working(atleast_1d(a)))
    if descending:
        keys = -keys if keys.dtype.is_float() else ~keys
    axis = normalize_axis_index(axis, keys.ndim)
    return result(a.library.xp.argsort(keys.data, axis=axis, stable=True), _INDEX)


def _index_of(name: str, a: Tensor, axis: int | None) -> Tensor:
    if axis is None or not a.ndim:
        a = a.flatten()
    axis = normalize_axis_index(axis or 0, a.ndim)
    if not reduced_count(a, axis):
        raise ValueError(f"{name}() of no elements is undefined, and the shape is {a.shape}")
    return result(getattr(a.library.xp, name)(working(a), axis=axis), _INDEX)


@takes_array
def argmin(a: Tensor, axis: int | None = -1) -> Tensor:
    """Finds the first NaN, or else the first minimum. None means the flattened tensor."""
    return _index_of("argmin", a, axis)


@takes_array
def argmax(a: Tensor, axis: int | None = -1) -> Tensor:
    """Finds the first NaN, or else the first maximum. None means the flattened tensor."""
    return _index_of("argmax", a, axis)


@takes_array
def searchsorted(a: Tensor, v: Operand, side: str = "left", sorter: Operand = None) -> Tensor:
    """Finds where each of `v` belongs in the vector `a`, which is sorted, or is by `sorter`."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', but is {side!r}")
    if a.ndim != 1:
        raise ValueError(f"searchsorted() searches a vector, but the shape is {a.shape}")
    if sorter is not None:
        if (sorter := to_operand("searchsorted", a, sorter)).shape != a.shape:
            raise ValueError(f"sorter must have the shape {a.shape}, but has {sorter.shape}")
        a = a[sorter]
    a, values = promote("searchsorted", a, (a, to_operand("searchsorted", a, v)))
    # Only NumPy's search knows that NaN sorts last.
    numbers = a[: a.size - int(count_nonzero(isnan(a)))]
    # The copies are dense, as torch wants them.
    haystack, needles = working(numbers.clone()), working(values.flatten().clone())
    found = a.library.xp.searchsorted(haystack, needles, side=side)
    nan_place = numbers.size if side == "left" else a.size
    return where(isnan(values), nan_place, result(found, _INDEX).reshape(values.shape))


@takes_array
def nonzero(condition: Tensor) -> tuple[Tensor, ...]:
    """Returns, for each axis, the coordinates of the elements that are not zero."""
    if not condition.ndim:
        raise ValueError("nonzero() needs a tensor with an axis")
    return tuple(result(x, _INDEX) for x in condition.library.xp.nonzero((condition != 0).data))


@takes_array
def bincount(a: Tensor, *, weights: Operand = None, minlength: int = 0) -> Tensor:
    """Counts how often each of 0, 1, 2... occurs in a vector, or sums its weights in float64."""
    if a.dtype.is_float():
        raise TypeError(f"bincount() counts integers, but the dtype is {a.dtype.name}")
    if a.ndim != 1 or minlength < 0 or count_nonzero(a < 0):
        raise ValueError("bincount() needs a vector without negative elements, and minlength >= 0")
    length = max(int(a.max()) + 1 if a.size else 0, minlength)
    bins = cast(a, _INDEX).data
    if weights is None:
        return result(a.library.bincount(bins, None, length), _INDEX)
    weights = cast(to_operand("bincount", a, weights), TensorDataType.float64)
    if weights.shape != a.shape:
        raise ValueError(f"weights must have the shape {a.shape}, but have {weights.shape}")
    return result(a.library.bincount(bins, weights.data, length), weights.dtype)


@takes_array
def histogram(a: Tensor, bins: Operand, *, range: tuple[float, float] | None = None) -> Tensor:
    """Counts the elements in each bin, of which the last includes its upper edge.

    `bins` is the edges, or a number of equal bins over `range`, which defaults to that of `a`.
    """
    a = a.flatten()
    extremes = stack([a.min(), a.max()]) if a.size else a
    edges = np.histogram_bin_edges(on_host(extremes), on_host(bins), range)
    bounds = beside(a, edges)
    # Bin 0 takes what is below the first edge, and the bin past the last edge what is above it.
    places = searchsorted(bounds, a, side="right")
    places = where(a == bounds[-1], minimum(places, edges.size - 1), places)
    return bincount(places, minlength=edges.size + 1)[1:-1]
