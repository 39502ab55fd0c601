"""Asks a tensor what it is, and changes its dtype or its backend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dispatch import beside, cast, not_a_tensor, tensor_guard
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, TensorDataType, TensorDeviceType, TypeInfo, dtype_named


@tensor_guard
def backend(a: Tensor) -> str:
    return a.backend


@tensor_guard
def device(a: Tensor) -> TensorDeviceType:
    return a.device


@tensor_guard
def dtype(a: Tensor) -> TensorDataType:
    return a.dtype


@tensor_guard
def size(a: Tensor) -> int:
    """Returns the number of elements."""
    return a.size


@tensor_guard
def isempty(a: Tensor) -> bool:
    return a.size == 0


@tensor_guard
def item(a: Tensor) -> int | float:
    """Returns the only element as a Python number."""
    number: int | float = as_numpy_tensor(a).data.item()
    return number


@tensor_guard
def tolist(a: Tensor) -> Any:
    return as_numpy_tensor(a).data.tolist()


@tensor_guard
def finfo(a: Tensor) -> TypeInfo:
    if a.dtype in FOREIGN_FLOATS:
        eps, largest = FOREIGN_FLOATS[a.dtype]
        return TypeInfo(eps, largest, -largest)
    info = np.finfo(a.dtype.value)
    return TypeInfo(float(info.eps), float(info.max), float(info.min))


@tensor_guard
def clone(a: Tensor) -> Tensor:
    return astype(a, a.dtype)


@tensor_guard
def astype(a: Tensor, dtype: TensorDataType) -> Tensor:
    """Returns a copy in `dtype`. A float becomes an integer by truncation."""
    return Tensor(a.library.xp.astype(a.data, a.library.native_dtype(dtype), copy=True))


@tensor_guard
def view(a: Tensor, dtype: TensorDataType) -> Tensor:
    """Reads the bytes of `a` as `dtype`. The last axis grows or shrinks with the element's size."""
    a.library.native_dtype(dtype := dtype_named(dtype))
    old, new = a.dtype.itemsize, dtype.itemsize
    if old != new and (not a.ndim or a.shape[-1] * old % new):
        raise ValueError(f"{a.dtype.name} of shape {a.shape} cannot be viewed as {dtype.name}")
    shape = (*a.shape[:-1], a.shape[-1] * old // new) if a.ndim else ()
    return Tensor(a.library.view(a.flatten().data, dtype)).reshape(shape)


@tensor_guard
def as_numpy_tensor(a: Tensor) -> Tensor:
    """Moves `a` to the NumPy backend, where a float that NumPy lacks becomes float32."""
    if a.dtype in FOREIGN_FLOATS:
        a = cast(a, TensorDataType.float32)
    return Tensor(a.library.to_numpy(a.data))


def as_tensor_like(a: Tensor, data: Any) -> Tensor:
    """Returns numbers, or an array of any backend, with the backend and the device of `a`."""
    if not isinstance(a, Tensor):
        raise not_a_tensor("as_tensor_like", "a qt.array.Tensor", a)
    return beside(a, on_host(data))


def on_host(data: Any) -> NDArray[Any]:
    """Returns numbers, or an array of any backend, as a NumPy array."""
    return np.asarray(data if isinstance(data, list | tuple | range) else Tensor(data))
