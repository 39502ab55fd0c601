"""The wrapper that gives every backend's arrays one interface."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# The functions need this class, so its methods look them up when they are called.
import qtensor.array as functions

from ._registry import backend_for
from ._types import Axes, Shape, TensorDataType, TensorDeviceType
from ._views import View, as_view, refresh

_Operator = Callable[["Tensor", Any], "Tensor"]


def _operator(name: str) -> _Operator:
    return lambda self, other: getattr(functions, name)(self, other)


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """Returns the plain, the reflected and the in-place form."""
    plain = _operator(name)

    def reflected(self: Tensor, other: Any) -> Tensor:
        answer: Tensor = getattr(functions, name)(other, self)
        return answer

    def in_place(self: Tensor, other: Any) -> Tensor:
        refresh(self, force=True)
        return functions._indexing.update(name, self, plain(self, other))

    return plain, reflected, in_place


class Tensor:
    """Wraps an array of any backend without copying it, and behaves as a NumPy array would."""

    __slots__ = ("_data", "_view", "_writes", "library")

    # This makes `array + tensor` call the reflected operator.
    __array_ufunc__ = None

    def __init__(self, data: Any) -> None:
        source = data if isinstance(data, Tensor) else None
        if source is not None:
            data = source.data
        elif isinstance(data, int | float | np.generic):
            data = np.asarray(data)
        self._data: Any = data
        self._view: View | None = None
        self._writes = 0
        self.library = backend_for(data.__class__)
        if source is not None and source.size:
            as_view(source, self, lambda layout: layout)

    @property
    def data(self) -> Any:
        """The backend's array. For a view that the backend lacks, it is a copy."""
        if self._view is not None:
            refresh(self)
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        self._data, self._view, self.library = data, None, backend_for(data.__class__)
        self._writes += 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._data.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> TensorDataType:
        return self.library.dtype_of(self._data)

    @property
    def device(self) -> TensorDeviceType:
        return self.library.device_of(self._data)

    @property
    def backend(self) -> str:
        """A `TensorBackend`, or the name of a registered backend."""
        return self.library.name

    def __repr__(self) -> str:
        return f"qtensor.array.Tensor({self.data!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (self.data,)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.as_numpy_tensor().data, dtype, copy=copy)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"a tensor of {self.size} elements has no truth value; use any or all")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return functions._indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        functions._indexing.set_item(self, key, value)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]

    def __neg__(self) -> Tensor:
        return functions.negative(self)

    def __invert__(self) -> Tensor:
        return functions.invert(self)

    def abs(self) -> Tensor:
        return functions.abs(self)

    __abs__ = abs

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return functions.max(self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return functions.min(self, axis, keepdims)

    def squeeze(self, axis: Axes = None) -> Tensor:
        return functions.squeeze(self, axis)

    def flatten(self) -> Tensor:
        return functions.flatten(self)

    def reshape(self, shape: Shape) -> Tensor:
        return functions.reshape(self, shape)

    def astype(self, dtype: TensorDataType) -> Tensor:
        return functions.astype(self, dtype)

    def view(self, dtype: TensorDataType) -> Tensor:
        return functions.view(self, dtype)

    def clone(self) -> Tensor:
        return functions.clone(self)

    def isempty(self) -> bool:
        return functions.isempty(self)

    def item(self) -> int | float:
        return functions.item(self)

    def tolist(self) -> Any:
        return functions.tolist(self)

    def as_numpy_tensor(self) -> Tensor:
        return functions.as_numpy_tensor(self)
