"""The inputs or the results of a call, as rows of positions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._compiler import PaddedAxes
from .._interface.arrays import Array


def _take(array: Array, axes: PaddedAxes, rows: Sequence[int], length: int) -> Array:
    if axes.rows is not None:
        array = array.take(rows, axes.rows)
    for axis in axes.positions:
        array = array.take(range(length), axis)
    return array


def _has_same_bits(first: Array, second: Array) -> bool:
    if first.dtype != np.float32:
        return np.array_equal(first, second)
    is_same = first.view(np.int32) == second.view(np.int32)
    return bool((is_same | (np.isnan(first) & np.isnan(second))).all())


@dataclass(frozen=True)
class Batch:
    arrays: list[Array]
    axes: Sequence[PaddedAxes]

    def take(self, rows: Sequence[int], length: int) -> Self:
        """Returns these rows, up to `length`."""
        pairs = zip(self.arrays, self.axes, strict=True)
        return replace(self, arrays=[_take(*pair, rows, length) for pair in pairs])

    def with_padding_of(self, other: Self, length: int) -> Self:
        """Returns a copy that has the values of `other` from `length` on."""
        arrays = [array.copy() for array in other.arrays]
        for array, own, axes in zip(arrays, self.arrays, self.axes, strict=True):
            real = tuple(slice(length if i in axes.positions else None) for i in range(own.ndim))
            array[real] = own[real]
        return replace(self, arrays=arrays)

    def find_difference(self, other: Self) -> int | None:
        """Returns the index of the first array whose bits differ, but for those of a NaN."""
        pairs = enumerate(zip(self.arrays, other.arrays, strict=True))
        return next((index for index, pair in pairs if not _has_same_bits(*pair)), None)

    def has_nan(self) -> bool:
        return any(np.isnan(array).any() for array in self.arrays)

    def find_all_nan(self) -> set[int]:
        """Returns the indices of the arrays that have elements, but no numbers."""
        return {index for index, x in enumerate(self.arrays) if x.size and np.isnan(x).all()}
