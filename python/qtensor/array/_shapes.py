"""Functions that move elements and compute nothing."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._conversion import on_host
from ._dispatch import Operand, beside, shadow, takes_array, takes_array_list
from ._indexing import take
from ._promotion import promote
from ._tensor import Tensor
from ._types import Axes, Shape
from ._views import as_view


@takes_array
def reshape(a: Tensor, shape: Shape) -> Tensor:
    sizes = shadow(a).reshape(shape).shape
    return as_view(
        a, Tensor(a.library.xp.reshape(a.data, sizes)), lambda layout: layout.reshape(sizes)
    )


@takes_array
def flatten(a: Tensor) -> Tensor:
    """Like `numpy.ravel`, this copies only if it must."""
    return reshape(a, a.size)


@takes_array
def atleast_1d(a: Tensor) -> Tensor:
    return reshape(a, a.shape or 1)


@takes_array
def squeeze(a: Tensor, axis: Axes = None) -> Tensor:
    return reshape(a, shadow(a).squeeze(axis).shape)


@takes_array
def expand_dims(a: Tensor, axis: int | tuple[int, ...]) -> Tensor:
    return reshape(a, np.expand_dims(shadow(a), axis).shape)


unsqueeze = expand_dims


@takes_array
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Reverses the axes, unless `axes` gives their new order."""
    shadow(a).transpose(axes)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    permuted = Tensor(a.library.xp.permute_dims(a.data, tuple(order)))
    return as_view(a, permuted, lambda layout: layout.transpose(order))


@takes_array
def moveaxis(a: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    # Each axis of this array has its own number as its size.
    numbered = np.broadcast_to(False, range(a.ndim))
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


@takes_array_list
def concatenate(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    axis = normalize_axis_index(axis, x[0].ndim)
    if len({(a.ndim, a.shape[:axis], a.shape[axis + 1 :]) for a in x}) > 1:
        raise ValueError(f"cannot concatenate the shapes {[a.shape for a in x]} along axis {axis}")
    parts = [a.data for a in promote("concatenate", x[0], x)]
    return Tensor(x[0].library.xp.concat(parts, axis=axis))


@takes_array_list
def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    if len({a.shape for a in x}) > 1:
        raise ValueError(f"cannot stack the different shapes {[a.shape for a in x]}")
    return concatenate([expand_dims(a, axis) for a in x], axis)


@takes_array
def unstack(x: Tensor, axis: int = 0) -> list[Tensor]:
    return list(moveaxis(x, axis, 0))


@takes_array
def repeat(a: Tensor, repeats: Operand, *, axis: int | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element. `repeats` is one count, or one for each."""
    a = flatten(a) if axis is None else atleast_1d(a)
    axis = normalize_axis_index(axis or 0, a.ndim)
    return take(a, np.repeat(np.arange(a.shape[axis]), on_host(repeats)), axis)


@takes_array
def diag(a: Tensor, k: int = 0) -> Tensor:
    """Returns diagonal `k` of a matrix, or the matrix that has a vector there."""
    if a.ndim == 2:
        return a[
            tuple(
                np.diag(grid, k) for grid in np.broadcast_arrays(*np.indices(a.shape, sparse=True))
            )
        ]
    # Element 0 of the padded vector fills the rest of the matrix.
    positions = np.diag(np.arange(1, a.size + 1).reshape(a.shape), k)
    return concatenate([beside(a, np.zeros(1, bool)), a])[positions]
