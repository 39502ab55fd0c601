"""Hands arrays on a GPU to the runtime as DLPack capsules, with no copy to the host.

Whoever holds such an array has imported its library, so nothing here imports one.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any, Protocol


class Library(Protocol):
    """What a run needs of the library that its arrays belong to."""

    def current_stream(self, device: int) -> int: ...

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any: ...

    def to_capsule(self, array: Any) -> object:
        """Returns a dense form of `array` that is ready in the order of the current stream."""

    def to_host(self, array: Any) -> Any: ...


class _Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # The public ways build a Stream object, and `__dlpack__` an event too, which together take
        # longer than the launch.
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._device = functools.cache(functools.partial(torch.device, "cuda"))

    def current_stream(self, device: int) -> int:
        if self._raw_stream is None:
            return int(self._torch.cuda.current_stream(device).cuda_stream)
        return int(self._raw_stream(device))

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        torch = self._torch
        return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device(device))

    def to_capsule(self, array: Any) -> object:
        if array.is_neg() or not array.is_contiguous():
            array = array.detach().resolve_neg().contiguous()
        return self._to_dlpack(array)

    def to_host(self, array: Any) -> Any:
        return array.cpu()


class _CuPy:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def current_stream(self, device: int) -> int:
        with self._cupy.cuda.Device(device):
            return int(self._cupy.cuda.get_current_stream().ptr)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        with self._cupy.cuda.Device(device):
            return self._cupy.empty(shape, dtype)

    def to_capsule(self, array: Any) -> object:
        # A copy goes to the current device.
        with array.device:
            dense = array if array.flags.c_contiguous else array.copy(order="C")
            # The run is on the current stream too, and -1 asks for no synchronization.
            return dense.__dlpack__(stream=-1)

    def to_host(self, array: Any) -> Any:
        return array.get()


_torch_library = functools.cache(_Torch)
_cupy_library = functools.cache(_CuPy)


def torch_device() -> int | None:
    """Returns torch's current GPU, if it uses one. The driver learns of a change only later."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    return int(torch.cuda.current_device())


def gpu_library_of(value: object) -> Library | None:
    """Returns None unless `value` is a torch CUDA tensor or a CuPy array."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _torch_library(torch) if value.is_cuda else None
    cupy = sys.modules.get("cupy")
    return _cupy_library(cupy) if cupy is not None and isinstance(value, cupy.ndarray) else None
