"""Hands arrays in host memory to the runtime through DLPack, and its outputs back.

Whoever holds an array has imported its library, so nothing here imports one. This is on the path of
every call, where a lookup or a Python frame for each tensor shows in `./dev bench calls`.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Converter = Callable[[Array], Any]

# These go where float32 does, which holds each of their values.
HALF_DTYPES = ("float16", "bfloat16")


def _not_on_host(label: str, place: str) -> ValueError:
    return ValueError(f"{label} must be in host memory, but is on {place}")


class _Library(ABC):
    def __init__(self, module: Any) -> None:
        # The library's dtype objects that `with_dtype` has found right, by name.
        self.known_dtypes: dict[str, object] = {}

    @abstractmethod
    def export(self, value: Any, label: str) -> object:
        """Returns row-major, aligned memory as a DLPack capsule or a NumPy array."""

    def converter_like(self, value: Any) -> Converter:
        return np.asarray

    def widen(self, value: Any) -> Any:
        return value.astype(np.float32)


class _NumPy(_Library):
    def export(self, value: Any, label: str) -> object:
        flags = value.flags
        if flags.c_contiguous and flags.aligned and value.dtype.isnative:
            return value
        return np.array(value, value.dtype.name, order="C")


class _CuPy(_Library):
    def export(self, value: Any, label: str) -> object:
        raise _not_on_host(label, "a GPU")


class _Torch(_Library):
    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self._strided, self._row_major = torch.strided, torch.contiguous_format
        # `__dlpack__` takes several times as long, and refuses a tensor that has a gradient.
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._from_numpy: Converter = torch.from_numpy
        self._is_tracing = torch._C._is_tracing

    def export(self, value: Any, label: str) -> object:
        if self._is_tracing():
            raise RuntimeError(
                "a trace cannot follow the call of a compiled model; call the model that it was "
                "compiled from"
            )
        if value.is_cuda or not value.is_cpu:
            raise _not_on_host(label, "a GPU" if value.is_cuda else f"the device {value.device}")
        if value.layout is not self._strided:
            raise ValueError(f"{label} must be a dense tensor, but has the layout {value.layout}")
        if not value.is_contiguous() or value.is_neg() or value.data_ptr() % value.itemsize:
            value = value.detach().clone(memory_format=self._row_major)
        return self._to_dlpack(value)

    def converter_like(self, value: Any) -> Converter:
        return self._from_numpy

    def widen(self, value: Any) -> Any:
        return value.float()


class _QTensor(_Torch):
    """Handing out its own memory would make each later use of a QTensor check its values."""

    def __init__(self, eps: Any) -> None:
        super().__init__(sys.modules["torch"])

    def export(self, value: Any, label: str) -> object:
        return super().export(value._detach_plain(), label)


class _TensorFlow(_Library):
    def __init__(self, tf: Any) -> None:
        super().__init__(tf)
        self._to_dlpack = tf.experimental.dlpack.to_dlpack
        self._from_dlpack = tf.experimental.dlpack.from_dlpack
        self._cast = tf.cast

    def export(self, value: Any, label: str) -> object:
        if (device := getattr(value, "backing_device", None)) is None:
            raise ValueError(f"{label} is symbolic; in a tf.function, call through tf.py_function")
        if "CPU" not in device:
            raise _not_on_host(label, f"the device {device}")
        return self._to_dlpack(value)

    def converter_like(self, value: Any) -> Converter:
        return lambda array: self._from_dlpack(array.__dlpack__())

    def widen(self, value: Any) -> Any:
        return self._cast(value, "float32")


class _TensorFlowVariable(_TensorFlow):
    def export(self, value: Any, label: str) -> object:
        return super().export(value.value(), label)


class _Wrapped(_Library):
    """A `qt.array.Tensor` goes the way of its data."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self._wrap = array.Tensor

    def export(self, value: Any, label: str) -> object:
        return _library_of(value.data, label).export(value.data, label)

    def converter_like(self, value: Any) -> Converter:
        convert = converter_like(value.data)
        return lambda array: self._wrap(convert(array))

    def widen(self, value: Any) -> Any:
        return _library_of(value.data, "an input").widen(value.data)


# The module and the name of each array type, and its adapter.
_LIBRARIES: tuple[tuple[str, str, Callable[[Any], _Library]], ...] = (
    ("numpy", "ndarray", _NumPy),
    ("qtensor._eps", "QTensor", _QTensor),
    ("torch", "Tensor", _Torch),
    ("tensorflow", "Tensor", _TensorFlow),
    ("tensorflow", "Variable", _TensorFlowVariable),
    ("cupy", "ndarray", _CuPy),
    ("qtensor.array", "Tensor", _Wrapped),
)
_libraries_by_type: dict[type, _Library] = {}


def _library_of(value: object, label: str) -> _Library:
    if library := _libraries_by_type.get(type(value)):
        return library
    for module_name, type_name, adapt in _LIBRARIES:
        module = sys.modules.get(module_name)
        if module and isinstance(value, getattr(module, type_name)):
            return _libraries_by_type.setdefault(type(value), adapt(module))
    raise TypeError(
        f"{label} must be a torch tensor, a NumPy array or a TensorFlow tensor, but is of type "
        f"{type(value).__name__}"
    )


def _name_dtype(value: Any) -> str:
    return str(getattr(value.dtype, "name", value.dtype)).removeprefix("torch.")


def is_half(value: Any) -> bool:
    return _name_dtype(value) in HALF_DTYPES


def dtype_of(value: Any, label: str) -> str:
    """Returns NumPy's name for the dtype of an input, which messages call `label`."""
    _library_of(value, label)
    return _name_dtype(value)


def with_dtype(value: Any, dtype: str, label: str) -> Any:
    """Returns an input that has `dtype`, or a float32 copy of one in half precision."""
    library = _libraries_by_type.get(type(value)) or _library_of(value, label)
    # NumPy takes microseconds to work out a name.
    if value.dtype is not library.known_dtypes.get(dtype):
        if dtype == "float32" and is_half(value):
            return library.widen(value)
        if (actual := _name_dtype(value)) != dtype:
            raise TypeError(f"{label} must have dtype {dtype}, but has {actual}")
        library.known_dtypes[dtype] = value.dtype
    return value


def to_dlpack(value: Any, dtype: str, label: str) -> object:
    """Returns an input in a form that the runtime reads, and copies it only if it must."""
    value = with_dtype(value, dtype, label)
    return (_libraries_by_type.get(type(value)) or _library_of(value, label)).export(value, label)


class _Capsule:
    """NumPy reads DLPack only from an object that gives the capsule."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def read_exported(exported: object) -> Array:
    """Returns what `to_dlpack` gave as a NumPy array, and uses a capsule up."""
    return exported if isinstance(exported, np.ndarray) else np.from_dlpack(_Capsule(exported))


def to_numpy(value: Any, dtype: str, label: str) -> Array:
    """Like `to_dlpack`, but gives a NumPy array."""
    return read_exported(to_dlpack(value, dtype, label))


def converter_like(value: object) -> Converter:
    """Returns the function that gives an output the array type of `value`, without a copy."""
    return np.asarray if value is None else _library_of(value, "an input").converter_like(value)
