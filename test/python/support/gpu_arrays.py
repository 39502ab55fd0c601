"""Stand-ins for torch CUDA tensors and CuPy arrays, in the memory of the software GPU.

That memory is the host's, so a CPU tensor can lie in it. A stand-in is such a tensor, with the few
attributes by which its library would show that it is on a GPU.
"""

import contextlib
import ctypes
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import torch

from qtensor._interface import gpu_arrays
from support.cuda import load_software_gpu


class CudaTensor(torch.Tensor):
    is_cuda = True

    def contiguous(self):
        return to_gpu(self.cpu())

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()


class CupyArray:
    def __init__(self, array, device=0):
        self.array, self.dtype, self.flags, self.ordinal = array, array.dtype, array.flags, device

    @property
    def device(self):
        return on_device(self.ordinal)

    def __dlpack__(self, *, stream):
        return self.array.__dlpack__()

    def copy(self, order):
        return to_cupy(self.array, current_device())

    def get(self):
        return self.array.copy()


def call(name, *arguments):
    """Calls the driver. An integer is passed in 64 bits, as handles and sizes need."""
    widened = [ctypes.c_uint64(own) if isinstance(own, int) else own for own in arguments]
    assert getattr(load_software_gpu(), name)(*widened) == 0, name


def count(name):
    counter = load_software_gpu().softgpu_count
    counter.restype = ctypes.c_int64
    return counter(name.encode())


def counting(*names):
    """Returns a function that gives how much each counter has grown since now."""
    before = list(map(count, names))
    return lambda: [count(name) - start for name, start in zip(names, before, strict=True)]


def current_device():
    return create("cuCtxGetDevice") if create("cuCtxGetCurrent") else 0


def create(name, *arguments):
    """Calls a function of the driver that stores a handle through its first argument."""
    handle = ctypes.c_uint64()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value


@contextlib.contextmanager
def on_device(device=0):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        create("cuCtxPopCurrent_v2")


def _free(address, device):
    with on_device(device):
        call("cuMemFree_v2", address)


def _allocate(shape, dtype, device=0, offset=0):
    size = offset + int(np.prod(shape)) * np.dtype(dtype).itemsize
    with on_device(device):
        address = create("cuMemAlloc_v2", max(size, 1))
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _free, address, device).atexit = False
    return np.ndarray(shape, dtype, memory, offset)


def to_cupy(values, device=0, offset=0):
    array = _allocate(values.shape, values.dtype, device, offset)
    array[...] = values
    return CupyArray(array, device)


def to_gpu(tensor, device=0, offset=0):
    """A copy of `tensor` that starts `offset` bytes into an allocation."""
    return torch.from_numpy(to_cupy(tensor.numpy(), device, offset).array).as_subclass(CudaTensor)


def install(monkeypatch):
    """Makes both libraries allocate stand-ins. Returns settings that the test may change."""
    settings = SimpleNamespace(stream=0, output_offset=0)
    host_empty = torch.empty

    def empty(*arguments, device=None, **options):
        if getattr(device, "type", None) != "cuda":
            return host_empty(*arguments, device=device, **options)
        return to_gpu(host_empty(*arguments, **options), device.index, settings.output_offset)

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(
        torch._C, "_cuda_getCurrentRawStream", lambda device: settings.stream, raising=False
    )
    gpu_arrays._torch_library.cache_clear()

    cupy = type(sys)("cupy")
    cupy.ndarray = CupyArray
    cupy.empty = lambda shape, dtype: to_cupy(np.empty(shape, dtype), current_device())
    cupy.cuda = SimpleNamespace(
        Device=on_device, get_current_stream=lambda: SimpleNamespace(ptr=settings.stream)
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return settings
