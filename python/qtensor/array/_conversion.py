"""Asks a tensor what it is, and changes its dtype or its backend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dispatch import beside, cast, takes_array, to_tensor
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, TensorDataType, TensorDeviceType, TypeInfo, dtype_named
from ._views import as_dtype_view


@takes_array
def backend(a: Tensor) -> str:
    return a.backend


@takes_array
def device(a: Tensor) -> TensorDeviceType:
    return a.device


@takes_array
def dtype(a: Tensor) -> TensorDataType:
    return a.dtype


@takes_array
def size(a: Tensor) -> int:
    """Returns the number of elements."""
    return a.size


@takes_array
def isempty(a: Tensor) -> bool:
    return a.size == 0


@takes_array
def item(a: Tensor) -> int | float:
    """Returns the only element as a Python number."""
    number: int | float = as_numpy_tensor(a).data.item()
    return number


@takes_array
def tolist(a: Tensor) -> Any:
    return as_numpy_tensor(a).data.tolist()


@takes_array
def finfo(a: Tensor) -> TypeInfo:
    if a.dtype in FOREIGN_FLOATS:
        eps, largest = FOREIGN_FLOATS[a.dtype]
        return TypeInfo(eps, largest, -largest)
    info = np.finfo(a.dtype.value)
    return TypeInfo(float(info.eps), float(info.max), float(info.min))


@takes_array
def clone(a: Tensor) -> Tensor:
    return astype(a, a.dtype)


@takes_array
def astype(a: Tensor, dtype: TensorDataType) -> Tensor:
    """Returns a copy in `dtype`. A float becomes an integer by truncation."""
    return Tensor(a.library.xp.astype(a.data, a.library.native_dtype(dtype), copy=True))


@takes_array
def view(a: Tensor, dtype: TensorDataType) -> Tensor:
    """Reads the bytes of `a` as `dtype`. The last axis grows or shrinks with the element's size."""
    a.library.native_dtype(dtype := dtype_named(dtype))
    old, new = a.dtype.itemsize, dtype.itemsize
    if old != new and (not a.ndim or a.shape[-1] * old % new):
        raise ValueError(f"{a.dtype.name} of shape {a.shape} cannot be viewed as {dtype.name}")
    shape = (*a.shape[:-1], a.shape[-1] * old // new) if a.ndim else ()
    is_numpy = isinstance(data := a.data, np.ndarray)
    if is_numpy and data.dtype.isnative and (old == new or data.strides[-1] == old):
        return Tensor(data.view(dtype.value))
    result = Tensor(a.library.xp.reshape(a.library.view(a.flatten().data, dtype), shape))
    return result if is_numpy else as_dtype_view(a, result)


@takes_array
def as_numpy_tensor(a: Tensor) -> Tensor:
    """Moves `a` to the NumPy backend, where a float that NumPy lacks becomes float32."""
    if a.dtype in FOREIGN_FLOATS:
        a = cast(a, TensorDataType.float32)
    return Tensor(a.library.to_numpy(a.data))


def as_tensor_like(a: Tensor, data: Any) -> Tensor:
    """Returns numbers, or an array of any backend, with the backend and the device of `a`."""
    a = to_tensor("as_tensor_like", "an array or a qt.array.Tensor", a)
    return beside(a, on_host(data))


def on_host(data: Any) -> NDArray[Any]:
    """Returns numbers, or an array of any backend, as a NumPy array."""
    return np.asarray(data if isinstance(data, list | tuple | range) else Tensor(data))
