"""Makes tensors. A dtype of None is NumPy's choice on every backend, so floats are float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._conversion import on_host
from ._dispatch import beside, cast, takes_array
from ._registry import UnsupportedTypeError, backend_named
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, Shape, TensorDataType, TensorDeviceType, dtype_named


def from_numpy(ndarray: NDArray[Any], *, backend: str) -> Tensor:
    """Shares the array's memory if the backend can."""
    if not isinstance(ndarray, np.ndarray):
        raise UnsupportedTypeError(
            f"from_numpy() takes a NumPy array, but got a value of type {type(ndarray).__name__}"
        )
    dtype_named(ndarray.dtype.name)
    return Tensor(backend_named(backend).from_numpy(ndarray))


def on_device(a: Tensor, device: TensorDeviceType | None) -> Tensor:
    return a if device is None else Tensor(a.library.to_device(a.data, TensorDeviceType(device)))


def _host_dtype(dtype: TensorDataType | None) -> str | None:
    """Returns the dtype in which NumPy makes the values of a tensor of `dtype`."""
    if dtype is None:
        return None
    return "float32" if dtype in FOREIGN_FLOATS else dtype_named(dtype).value


def _place(
    array: NDArray[Any], backend: str, dtype: TensorDataType | None, device: TensorDeviceType | None
) -> Tensor:
    made = from_numpy(array, backend=backend)
    return on_device(cast(made, dtype or made.dtype), device)


def tensor(
    data: Any,
    *,
    backend: str,
    dtype: TensorDataType | None = None,
    device: TensorDeviceType | None = None,
) -> Tensor:
    """Copies numbers, or an array of any backend."""
    values = data if isinstance(data, int | list | tuple) else on_host(data)
    return _place(np.array(values, _host_dtype(dtype)), backend, dtype, device)


def zeros(
    shape: Shape,
    *,
    backend: str,
    dtype: TensorDataType | None = None,
    device: TensorDeviceType | None = None,
) -> Tensor:
    return _place(np.zeros(shape, _host_dtype(dtype)), backend, dtype, device)


def eye(
    n: int,
    m: int | None = None,
    *,
    backend: str,
    dtype: TensorDataType | None = None,
    device: TensorDeviceType | None = None,
) -> Tensor:
    return _place(np.eye(n, m, dtype=_host_dtype(dtype)), backend, dtype, device)


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    backend: str,
    dtype: TensorDataType | None = None,
    device: TensorDeviceType | None = None,
) -> Tensor:
    """Counts from `start` up to but not including `end`, or from 0 up to `start`."""
    return _place(np.arange(start, end, step, dtype=_host_dtype(dtype)), backend, dtype, device)


def linspace(
    start: float,
    stop: float,
    num: int,
    *,
    backend: str,
    dtype: TensorDataType | None = None,
    device: TensorDeviceType | None = None,
) -> Tensor:
    return _place(np.linspace(start, stop, num, dtype=_host_dtype(dtype)), backend, dtype, device)


@takes_array
def zeros_like(a: Tensor) -> Tensor:
    return cast(beside(a, np.zeros(a.shape, bool)), a.dtype)


@takes_array
def ones_like(a: Tensor) -> Tensor:
    return cast(beside(a, np.ones(a.shape, bool)), a.dtype)
