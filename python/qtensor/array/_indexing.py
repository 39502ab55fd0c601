"""NumPy's indexing and assignment, of which the other libraries have only a part.

Integers, ascending slices, None and `...` go to the library. For any other key NumPy works out on
the host which elements are meant.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._conversion import on_host
from ._dispatch import Operand, beside, cast, result, shadow, to_operand, widened
from ._elementwise import where
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, TensorBackend, stand_in
from ._views import as_view, refresh, store

Key = tuple[Any, ...]


def _host_part(part: Any) -> Any:
    if isinstance(part, np.integer):
        return int(part)
    return on_host(part) if hasattr(part, "shape") else part


def _host_key(key: Any) -> Key:
    """Returns `key` as a tuple whose integers are Python's and whose arrays are NumPy's."""
    return tuple(map(_host_part, key if isinstance(key, tuple) else (key,)))


def _is_basic(key: Key) -> bool:
    """Whether `key` gives a view in NumPy."""
    return all(type(part) in (int, slice) or part is ... or part is None for part in key)


def _simple_key(key: Key, shape: tuple[int, ...]) -> Key | None:
    """Returns a valid key as an integer or a bounded, ascending slice for each axis, if it can."""
    if not _is_basic(key):
        return None
    parts = [part for part in key if part is not None]
    at = parts.index(...) if ... in parts else len(parts)
    before, after = parts[:at], parts[at + 1 :]
    parts = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    picks = [range(size)[part] for size, part in zip(shape, parts, strict=True)]
    if not all(isinstance(pick, int) or (pick and pick.step > 0) for pick in picks):
        return None
    return tuple(x if isinstance(x, int) else slice(x.start, x.stop, x.step) for x in picks)


def _positions(a: Tensor, key: Key) -> NDArray[np.int64]:
    """Returns where each element of `a[key]` is in the flattened tensor."""
    positions = np.zeros(shadow(a)[key].shape, np.int64)
    for size, coordinates in zip(a.shape, np.indices(a.shape, sparse=True), strict=True):
        positions *= size
        positions += np.broadcast_to(coordinates, a.shape)[key]
    return positions


def take(a: Tensor, indices: NDArray[np.int64], axis: int) -> Tensor:
    """Picks slices along `axis` by a vector of valid indices."""
    return result(a.library.xp.take(widened(a).data, beside(a, indices).data, axis=axis), a.dtype)


def _gather(a: Tensor, positions: NDArray[np.int64]) -> Tensor:
    return take(a.flatten(), positions.ravel(), 0).reshape(positions.shape)


def get_item(a: Tensor, key: Any) -> Tensor:
    key = _host_key(key)
    if a.backend == TensorBackend.numpy:
        return Tensor(a.data[key])
    shape = shadow(a)[key].shape
    if (simple := _simple_key(key, a.shape)) is None:
        data = _gather(a, _positions(a, key)).data
    else:
        data = a.library.xp.reshape(a.data[simple], shape)
    if not _is_basic(key):
        return Tensor(data)
    if not shape and ... not in key:
        # One element is a number in NumPy, and no view.
        return Tensor(data).clone()
    return as_view(a, Tensor(data), lambda layout: layout[key], is_copy=simple is None)


def set_item(a: Tensor, key: Any, value: Operand) -> None:
    key = _host_key(key)
    if type(value) in (int, float) and a.dtype not in FOREIGN_FLOATS:
        value = stand_in(a.dtype).type(value)
    # The copy keeps values that are a view of `a` from changing as they are written.
    values = to_operand("__setitem__", a, value).astype(a.dtype)
    if a.backend == TensorBackend.numpy:
        a.data[key] = values.data
        return
    xp, shape = a.library.xp, shadow(a)[key].shape
    refresh(a, force=True)
    is_native = a.library.is_mutable and a._view is None
    if is_native and (simple := _simple_key(key, a.shape)) is not None:
        values = values.reshape(_without_extra_ones(values.shape, len(shape)))
        np.broadcast_to(shadow(values), shape)
        a.data[simple] = xp.reshape(xp.broadcast_to(values.data, shape), shadow(a)[simple].shape)
        return
    sources = np.full(a.shape, -1)
    sources[key] = np.arange(values.size).reshape(values.shape)
    if values.size:
        spread = _gather(values, np.asarray(np.maximum(sources, 0)))
        written = beside(a, np.asarray(sources >= 0))
        store(a, where(written, spread, a))


def _without_extra_ones(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """An assignment ignores leading axes of size 1 that its destination lacks."""
    while len(shape) > rank and shape[0] == 1:
        shape = shape[1:]
    return shape


def update(operation: str, a: Tensor, values: Tensor) -> Tensor:
    """Stores the result of an in-place operator, which must keep the shape and the kind of `a`."""
    if not np.can_cast(stand_in(values.dtype), stand_in(a.dtype), "same_kind"):
        raise TypeError(
            f"{operation} gives {values.dtype.name}, which cannot be stored in {a.dtype.name}"
        )
    if values.shape != a.shape:
        raise ValueError(f"{operation} gives the shape {values.shape}, which is not {a.shape}")
    store(a, cast(values, a.dtype))
    return a
