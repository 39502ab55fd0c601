"""The names of backends, devices and dtypes, and NumPy's rules for promoting the last."""

import builtins
import functools
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

Axes = int | tuple[int, ...] | None
Shape = int | tuple[int, ...]


class TensorBackend(StrEnum):
    """The built-in backends. One that is registered later goes by its name, a plain string."""

    numpy = "numpy"
    torch = "torch"
    tf = "tf"


class TensorDeviceType(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


class TensorDataType(StrEnum):
    """The value of each member is the name that the array libraries give it."""

    bool = "bool"
    int8 = "int8"
    int16 = "int16"
    int32 = "int32"
    int64 = "int64"
    uint8 = "uint8"
    uint16 = "uint16"
    uint32 = "uint32"
    uint64 = "uint64"
    f8e4m3 = "float8_e4m3fn"
    f8e5m2 = "float8_e5m2"
    bfloat16 = "bfloat16"
    float16 = "float16"
    float32 = "float32"
    float64 = "float64"

    def is_float(self) -> builtins.bool:
        return "float" in self.value

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return 1 if self.value.startswith("float8") else stand_in(self).itemsize


@dataclass(frozen=True)
class TypeInfo:
    """The gap between 1 and the next float, and the ends of the finite range."""

    eps: float
    max: float
    min: float


# The floats that NumPy lacks, with the gap above 1 and the largest value of each.
FOREIGN_FLOATS = {
    TensorDataType.f8e4m3: (2.0**-3, 448.0),
    TensorDataType.f8e5m2: (2.0**-2, 57344.0),
    TensorDataType.bfloat16: (2.0**-7, (2 - 2.0**-7) * 2.0**127),
}
NARROW_FLOATS = frozenset({*FOREIGN_FLOATS, TensorDataType.float16})


def dtype_named(name: str) -> TensorDataType:
    try:
        return TensorDataType(name)
    except ValueError:
        raise TypeError(f"qt.array does not support the dtype {name}") from None


@functools.cache
def stand_in(dtype: TensorDataType) -> np.dtype[Any]:
    """Returns the NumPy dtype that promotes as `dtype` does."""
    return np.dtype("float16" if dtype in FOREIGN_FLOATS else dtype.value)


@functools.cache
def from_stand_in(promoted: np.dtype[Any], sources: frozenset[TensorDataType]) -> TensorDataType:
    """Returns what `promoted` stands for, given the dtypes whose stand-ins were promoted to it."""
    narrow = NARROW_FLOATS & sources
    if promoted != np.float16 or not narrow:
        return dtype_named(promoted.name)
    return next(iter(narrow)) if len(narrow) == 1 else TensorDataType.float32


def float_dtype(dtype: TensorDataType) -> TensorDataType:
    """Returns the dtype of a mean, a norm or an inverse."""
    return dtype if dtype.is_float() else TensorDataType.float64
