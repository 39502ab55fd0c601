"""Reads and writes safetensors files. The data passes as bytes, which every backend can hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._creation import from_numpy, on_device
from ._dispatch import takes_array_dict
from ._tensor import Tensor
from ._types import TensorDataType, TensorDeviceType

__all__ = ["load_file", "save_file"]

_STORED_DTYPES = {
    "BOOL": TensorDataType.bool,
    **{f"I{bits}": TensorDataType[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": TensorDataType[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{f"F{bits}": TensorDataType[f"float{bits}"] for bits in (16, 32, 64)},
    "BF16": TensorDataType.bfloat16,
    "F8_E4M3": TensorDataType.f8e4m3,
    "F8_E5M2": TensorDataType.f8e5m2,
}


@takes_array_dict
def save_file(data: Mapping[str, Tensor], file_path: str | os.PathLike[str]) -> None:
    """The tensors may have any strides, and may share memory."""
    from safetensors import SafetensorError, TensorSpec, serialize_file

    # These own the memory that the specs point to.
    buffers = [np.ascontiguousarray(a.flatten().view(TensorDataType.uint8)) for a in data.values()]
    specs = {
        key: TensorSpec(dtype=a.dtype, shape=a.shape, data_ptr=own.ctypes.data, data_len=own.size)
        for (key, a), own in zip(data.items(), buffers, strict=True)
    }
    try:
        serialize_file(specs, file_path)
    except SafetensorError as error:
        raise OSError(f"cannot write {os.fspath(file_path)}: {error}") from None


def _decode(key: str, stored: Mapping[str, Any], backend: str) -> Tensor:
    if stored["dtype"] not in _STORED_DTYPES:
        raise TypeError(f"qt.array does not support the dtype {stored['dtype']}, which {key!r} has")
    flat = from_numpy(np.frombuffer(stored["data"], np.uint8), backend=backend)
    return Tensor(flat.view(_STORED_DTYPES[stored["dtype"]]).reshape(stored["shape"]).data)


def load_file(
    file_path: str | os.PathLike[str], *, backend: str, device: TensorDeviceType | None = None
) -> dict[str, Tensor]:
    """Returns the tensors in the order of their names."""
    from safetensors import SafetensorError, deserialize

    try:
        contents = dict(deserialize(Path(file_path).read_bytes()))
    except SafetensorError as error:
        raise ValueError(f"{os.fspath(file_path)} is not a safetensors file: {error}") from None
    return {
        key: on_device(_decode(key, contents[key], backend), device) for key in sorted(contents)
    }
