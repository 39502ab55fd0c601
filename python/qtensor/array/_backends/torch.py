"""The torch backend, on array-api-compat."""

from collections.abc import Mapping
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from numpy.typing import NDArray

from .._backend import Backend
from .._types import TensorBackend, TensorDataType, TensorDeviceType


class TorchBackend(Backend):
    linalg_errors = (torch._C._LinAlgError,)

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
        shares = array.flags.writeable and array.flags.aligned and array.dtype.isnative
        if not shares or min(array.strides, default=0) < 0:
            array = np.array(array, array.dtype.name, order="C")
        tensor = torch.from_numpy(array)
        return tensor if beside is None else tensor.to(beside.device)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.numpy(force=True))

    def view(self, array: Any, dtype: TensorDataType) -> Any:
        return array.contiguous().view(self.native_dtype(dtype))

    def bincount(self, bins: Any, weights: Any, length: int) -> Any:
        return torch.bincount(bins, weights, length)

    def save(self, arrays: Mapping[str, Any], path: str) -> None:
        from safetensors.torch import save_file

        # safetensors refuses tensors that are strided or that share memory.
        dense = torch.contiguous_format
        save_file({key: x.detach().clone(memory_format=dense) for key, x in arrays.items()}, path)

    def load(self, path: str) -> dict[str, Any]:
        from safetensors.torch import load_file

        return load_file(path)


BACKEND = TorchBackend(TensorBackend.torch, array_api_compat.torch, torch.Tensor)
