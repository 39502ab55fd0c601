"""Views that NumPy has and a library lacks: all of TensorFlow's, and those with a negative step.

Such a view holds a copy. It passes each write on to its base, and copies again if that changes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ._tensor import Tensor


class View(ABC):
    """How the elements of a tensor come from those of `base`."""

    def __init__(self, base: Tensor) -> None:
        self.base = base
        self.version = version_of(base)

    def _current_base(self) -> Tensor:
        """Returns the present elements of the base, in a tensor that is no view."""
        return type(self.base)(self.base.data)

    @abstractmethod
    def read(self) -> Tensor: ...

    @abstractmethod
    def write(self, values: Tensor) -> None: ...


class _Strided(View):
    def __init__(self, base: Tensor, whole: NDArray[Any], layout: NDArray[Any]) -> None:
        """`whole` has an unused byte for each element of `base`, and `layout` is a view of it."""
        super().__init__(base)
        self.whole, self.layout = whole, layout

    def _positions(self) -> NDArray[np.int64]:
        positions = np.asarray(self.layout.ctypes.data - self.whole.ctypes.data)
        indices: Any = np.indices(self.layout.shape, sparse=True)
        for index, stride in zip(indices, self.layout.strides, strict=True):
            positions = np.asarray(positions + index * stride)
        return positions

    def read(self) -> Tensor:
        return self._current_base().flatten()[self._positions()]

    def write(self, values: Tensor) -> None:
        elements = self._current_base().flatten().clone()
        elements[self._positions()] = values
        store(self.base, elements.reshape(self.base.shape))


class _Reinterpreted(View):
    def __init__(self, base: Tensor, result: Tensor) -> None:
        super().__init__(base)
        self._dtype = result.dtype

    def read(self) -> Tensor:
        return self._current_base().view(self._dtype)

    def write(self, values: Tensor) -> None:
        store(self.base, values.view(self.base.dtype))


def version_of(a: Tensor) -> object:
    """Returns a value that is another one after each write to the elements of `a`."""
    if a._view is not None:
        return version_of(a._view.base)
    # Any code may write to a mutable array, unseen.
    return object() if a.library.is_mutable else a._writes


def refresh(a: Tensor, force: bool = False) -> None:
    """Brings the copy that a view holds up to date. `force` also finds writes by other code."""
    if (view := a._view) is not None and (force or view.version != version_of(a)):
        refresh(view.base, force)
        a._data, view.version = view.read()._data, version_of(a)


def store(a: Tensor, values: Tensor) -> None:
    """Overwrites all of `a` with values of its own shape and dtype."""
    if a._view is not None:
        a._view.write(values)
    else:
        a._data = a.library.overwrite(a._data, values.data)
        a._writes += 1


def as_view(
    a: Tensor, result: Tensor, move: Callable[[NDArray[Any]], Any], is_copy: bool = False
) -> Tensor:
    """Ties `result` to `a`, if `move`, which is the same op in NumPy, gives a view.

    `is_copy` says that even a library with views has had to copy.
    """
    if a.library.is_mutable and a._view is None and not is_copy:
        return result
    if isinstance(view := a._view, _Strided):
        base, whole, layout = view.base, view.whole, view.layout
    else:
        base, whole = a, np.empty(a.shape, bool)
        layout = whole
    moved = move(layout)
    if isinstance(moved, np.ndarray) and np.may_share_memory(moved, whole):
        result._view = _Strided(base, whole, moved)
    elif a.library.is_mutable:
        # It may share memory with the copy that `a` holds.
        result = result.clone()
    return result


def as_dtype_view(a: Tensor, result: Tensor) -> Tensor:
    """Ties `result`, which has the bytes of `a`, to it."""
    result._view = _Reinterpreted(a, result)
    return result
