"""The torch backend, on array-api-compat."""

from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from numpy.typing import NDArray

from .._backend import Backend
from .._types import TensorBackend, TensorDataType, TensorDeviceType


class TorchBackend(Backend):
    linalg_errors = (torch.linalg.LinAlgError,)  # type: ignore[attr-defined]

    def device_of(self, array: Any) -> TensorDeviceType:
        return TensorDeviceType.CPU if array.is_cpu else TensorDeviceType.GPU

    def to_device(self, array: Any, device: TensorDeviceType) -> Any:
        if device == TensorDeviceType.CPU:
            return array.cpu()
        if not torch.cuda.is_available():
            raise ValueError("the torch backend has no GPU device")
        return array.cuda()

    def from_numpy(self, array: NDArray[Any], beside: Any = None) -> Any:
        # A tensor is always writable, and its strides are whole, ascending steps.
        steps = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
        if not (steps and array.flags.behaved and array.dtype.isnative):
            array = np.array(array, array.dtype.name, order="C")
        tensor = torch.from_numpy(array)
        return tensor if beside is None else tensor.to(beside.device)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.numpy(force=True))

    def view(self, array: Any, dtype: TensorDataType) -> Any:
        if array.stride(0) != 1 or array.storage_offset() * array.itemsize % dtype.itemsize:
            array = array.clone(memory_format=torch.contiguous_format)
        return array.view(self.native_dtype(dtype))

    def bincount(self, bins: Any, weights: Any, length: int) -> Any:
        return torch.bincount(bins, weights, length)


BACKEND = TorchBackend(TensorBackend.torch, array_api_compat.torch, torch.Tensor)
