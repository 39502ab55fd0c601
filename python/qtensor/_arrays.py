"""Moves arrays between the caller's library and the runtime, which speaks NumPy."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def _is_torch_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch, so there is no need to.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any, position: int) -> Array:
    """Returns input number `position` as dense float32, and copies it only if it must."""
    is_tensor = _is_torch_tensor(value)
    if not is_tensor and not isinstance(value, np.ndarray):
        raise TypeError(
            f"input {position} must be a torch tensor or a NumPy array, "
            f"but is a {type(value).__name__}"
        )
    dtype = str(value.dtype).removeprefix("torch.") if is_tensor else value.dtype.name
    if dtype != "float32":
        raise TypeError(f"input {position} must have dtype float32, but has {dtype}")
    array = value.detach().resolve_neg().numpy() if is_tensor else value
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])


def converter_like(inputs: Sequence[object]) -> Callable[[Array], Any]:
    """Returns the function that gives an output the array type of the first input."""
    if inputs and _is_torch_tensor(inputs[0]):
        from_numpy: Callable[[Array], Any] = sys.modules["torch"].from_numpy
        return from_numpy
    return lambda array: array
