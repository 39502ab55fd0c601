"""What qt.array needs of an array library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._types import NARROW_FLOATS, TensorDataType, TensorDeviceType, dtype_named

_WORKING_DTYPES = {
    **dict.fromkeys(NARROW_FLOATS, TensorDataType.float32),
    TensorDataType.bool: TensorDataType.int32,
    TensorDataType.int8: TensorDataType.int32,
    TensorDataType.int16: TensorDataType.int32,
    TensorDataType.uint8: TensorDataType.int32,
    TensorDataType.uint16: TensorDataType.int32,
    TensorDataType.uint32: TensorDataType.int64,
    TensorDataType.uint64: TensorDataType.int64,
}


class Backend:
    """An array library: its namespace `xp`, and the few things that the standard leaves out.

    This class serves any library that follows the array API standard and keeps its arrays in host
    memory. What the standard lacks goes through NumPy, unless a subclass has a better way.
    """

    # What the library raises for a matrix that is singular, or not positive definite.
    linalg_errors: tuple[type[Exception], ...] = ()
    # Whether `array[key] = values` works for a key of integers and slices.
    is_mutable = True

    def __init__(self, name: str, xp: Any, array_types: type | tuple[type, ...]) -> None:
        self.name = name
        self.xp = xp
        self.array_types = array_types
        self._native_dtypes = {own: getattr(xp, own) for own in TensorDataType if hasattr(xp, own)}
        self._own_dtypes = {native: own for own, native in self._native_dtypes.items()}

    def dtype_of(self, array: Any) -> TensorDataType:
        return self._own_dtypes.get(array.dtype) or dtype_named(str(array.dtype))

    def native_dtype(self, dtype: TensorDataType) -> Any:
        if (own := dtype_named(dtype)) not in self._native_dtypes:
            raise ValueError(f"the {self.name} backend has no dtype {own.name}")
        return self._native_dtypes[own]

    def working_dtype(self, dtype: TensorDataType) -> TensorDataType:
        """Returns the dtype to compute in, since few libraries have every op for every dtype."""
        return _WORKING_DTYPES.get(dtype, dtype)

    def device_of(self, array: Any) -> TensorDeviceType:
        return TensorDeviceType.CPU

    def to_device(self, array: Any, device: TensorDeviceType) -> Any:
        if device != TensorDeviceType.CPU:
            raise ValueError(f"the {self.name} backend has no {device.name} device")
        return array

    def from_numpy(self, array: NDArray[Any], beside: Any = None) -> Any:
        """Returns `array` on the device of `beside`, or else in host memory."""
        return self.xp.asarray(array, device=None if beside is None else beside.device)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.from_dlpack(array)

    def overwrite(self, array: Any, values: Any) -> Any:
        """Returns `array` filled with `values`, or a new array if the library's are immutable."""
        array[...] = values
        return array

    def view(self, array: Any, dtype: TensorDataType) -> Any:
        """Reads the bytes of a vector as another dtype."""
        host = self.to_numpy(array)
        # The dtype's name leaves out its byte order, so a swapped array is converted.
        return self.from_numpy(np.asarray(host, host.dtype.name, "C").view(dtype.value), array)

    def bincount(self, bins: Any, weights: Any, length: int) -> Any:
        """Takes int64 bins below `length`, and float64 weights or None."""
        on_host = None if weights is None else self.to_numpy(weights)
        return self.from_numpy(np.bincount(self.to_numpy(bins), on_host, length), bins)
