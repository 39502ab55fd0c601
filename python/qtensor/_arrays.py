"""Moves arrays between the caller's library and the runtime, which speaks NumPy."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._gpu_arrays import gpu_library_of

Array = NDArray[Any]


def _is_torch_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch, so there is no need to.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_of(value: Any, label: str) -> str:
    """Returns NumPy's name for the dtype of an input, which messages call `label`."""
    if _is_torch_tensor(value):
        return str(value.dtype).removeprefix("torch.")
    if isinstance(value, np.ndarray) or gpu_library_of(value):
        return str(value.dtype.name)
    raise TypeError(
        f"{label} must be a torch tensor or a NumPy array, but is of type {type(value).__name__}"
    )


def check_dtype(value: Any, dtype: str, label: str) -> None:
    if (actual := dtype_of(value, label)) != dtype:
        raise TypeError(f"{label} must have dtype {dtype}, but has {actual}")


def to_numpy(value: Any, dtype: str, label: str) -> Array:
    """Returns an input as a dense array, and copies it only if it must."""
    check_dtype(value, dtype, label)
    if gpu_library_of(value):
        raise ValueError(f"{label} must be in host memory, but is on a GPU")
    array = value if isinstance(value, np.ndarray) else value.detach().resolve_neg().numpy()
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def converter_like(value: object) -> Callable[[Array], Any]:
    """Returns the function that gives an output the array type of `value`."""
    if _is_torch_tensor(value):
        from_numpy: Callable[[Array], Any] = sys.modules["torch"].from_numpy
        return from_numpy
    return lambda array: array
