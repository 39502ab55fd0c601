"""How a tensor crosses into, or out of, a model that runs on integer codes alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._interface.arrays import Array, converter_like, dtype_of, to_numpy


@dataclass(frozen=True)
class Coding:
    """A code stands for `step * (code - zero_point)`, and lies from `low` to `high`."""

    shape: tuple[int, ...]
    dtype: str
    # For an input that the model normalizes by channel, these are arrays that broadcast over it.
    step: float | Array
    # It is whole unless the quantizer rounds down or up, or its input is shifted first.
    zero_point: float | Array
    low: int
    high: int

    def quantize(self, values: Any) -> Any:
        """Returns the nearest codes, in an array of the same kind. NaN gets the lowest."""
        array = to_numpy(values, dtype_of(values, "the values"), "the values")
        whole = np.rint(self.zero_point)
        # PyTorch multiplies by the reciprocal in float32, which decides the values near a tie.
        kind = np.float32 if np.ndim(self.step * self.zero_point) == 0 else np.float64
        with np.errstate(over="ignore"):
            steps = array * np.reciprocal(np.asarray(self.step, kind))
        codes = np.rint(np.asarray(steps, np.float64) + (self.zero_point - whole)) + whole
        codes = np.fmin(np.fmax(codes, self.low), self.high)
        return converter_like(values)(np.asarray(codes, self.dtype))

    def dequantize(self, codes: Any) -> Any:
        """Returns the float32 values that `codes` stand for, in an array of the same kind."""
        array = to_numpy(codes, self.dtype, "the codes").astype(np.float64)
        values = self.step * (array - self.zero_point)
        return converter_like(codes)(np.asarray(values, np.float32))


def read_coding(
    shape: tuple[int, ...], dtype: str, step: Any, zero_point: Any, low: int, high: int
) -> Coding:
    """The compiler gives each array as its elements and its shape."""
    steps, zero_points = (
        x[0] if len(x) == 1 else np.reshape(x, own) for x, own in (step, zero_point)
    )
    return Coding(shape, dtype, steps, zero_points, low, high)
