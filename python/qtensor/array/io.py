"""Reads and writes safetensors files, whichever backend wrote them."""

import os
from collections.abc import Mapping

from ._creation import on_device
from ._dispatch import dict_guard
from ._registry import backend_named
from ._tensor import Tensor
from ._types import TensorDeviceType

__all__ = ["load_file", "save_file"]


@dict_guard
def save_file(data: Mapping[str, Tensor], file_path: str | os.PathLike[str]) -> None:
    """The tensors may have any strides, and may share memory."""
    library = next(iter(data.values())).library
    library.save({key: a.data for key, a in data.items()}, os.fspath(file_path))


def load_file(
    file_path: str | os.PathLike[str], *, backend: str, device: TensorDeviceType | None = None
) -> dict[str, Tensor]:
    arrays = backend_named(backend).load(os.fspath(file_path))
    return {key: on_device(Tensor(array), device) for key, array in arrays.items()}
