"""Finds the parts of a tensor that are far smaller than the rest, such as scores beside boxes.

The error of a whole tensor says nothing about those. But some values of any tensor are near zero
by chance, and have large relative errors that do no harm, so a part must stand out from chance.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_Values = NDArray[np.float64]

# A part is at least this many times smaller than the whole, or than the next larger part.
_RATIO = 4
# From this many elements on, the spread within a slice tells whether it is small by chance.
_MIN_SLICE = 4
# A slice that is mostly zeros, as after a ReLU that seldom fires, has no range to speak of.
_MIN_NONZERO_SHARE = 0.25
_MAX_CHANCE = 1e-3
# Slices are set apart if all others are this many times larger. If not, they must be many.
_SLICE_GAP, _MIN_SLICE_SHARE = 8, 0.25
# Scattered elements are a part if the others are this many times larger, bar a few.
_ELEMENT_GAP = 16
_MIN_CLUSTER, _MIN_ELEMENT_SHARE = 3, 0.01


class Part(NamedTuple):
    """Some positions along `axis`, or with no axis, in the flattened tensor."""

    axis: int | None
    positions: NDArray[np.intp]
    # Whether a gap in magnitude sets it apart. If not, it may be the tail of one distribution.
    is_apart: bool

    def take(self, x: _Values) -> _Values:
        return np.take(x, self.positions, self.axis)

    def measure(self, x: _Values) -> float:
        """Returns the typical magnitude of `x` here."""
        values = self.take(x)
        # Among scattered elements are a few of the large kind, which are near zero by chance.
        return float(np.median(np.abs(values)) if self.axis is None else root_mean_square(values))

    def describe(self, name: str) -> str:
        """Returns the likes of `y[:, 4:7]`, for the name `y`."""
        first, last, count = self.positions[0], self.positions[-1], len(self.positions)
        if self.axis is None:
            return f"the {count} smallest elements of {name}"
        if last - first + 1 == count:
            index = f"{first}:{last + 1}" if count > 1 else str(first)
        else:
            index = f"[{', '.join(map(str, self.positions[:4]))}{', ...' * (count > 4)}]"
        return f"{name}[{':, ' * self.axis}{index}]"


def root_mean_square(x: _Values, axis: int | None = None) -> Any:
    return np.sqrt(np.square(x).mean(axis))


def find_small_parts(x: NDArray[Any]) -> Iterator[Part]:
    """Yields parts, which may overlap. Zeros and infinities never make one."""
    values = np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0)
    if not values.any():
        return
    for axis, size in enumerate(values.shape):
        if size > 1 and values.size >= size * _MIN_SLICE:
            yield from _find_small_slices(values, axis)
    yield from _find_small_elements(values.ravel())


def _find_small_slices(values: _Values, axis: int) -> Iterator[Part]:
    slices = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    magnitudes = root_mean_square(slices, 1) / root_mean_square(slices)
    spreads = slices.std(1)
    spreads /= root_mean_square(spreads) or 1
    is_small = np.count_nonzero(slices, 1) >= max(_MIN_NONZERO_SHARE * slices.shape[1], _MIN_SLICE)
    limit = 1 / _RATIO
    while (is_small := is_small & (magnitudes <= limit)).any():
        (positions,) = is_small.nonzero()
        largest, spread = magnitudes[positions].max(), min(spreads[positions].max(), 1)
        # This many slices would be as small if all had one range. The count is Poisson's.
        expected, count = len(slices) * largest * spread ** (_MIN_SLICE - 1), len(positions)
        is_apart = not ((largest < magnitudes) & (magnitudes < _SLICE_GAP * largest)).any()
        if _is_unlikely(count, expected) and (is_apart or count >= _MIN_SLICE_SHARE * len(slices)):
            yield Part(axis, positions, is_apart)
        limit = largest / _RATIO


def _is_unlikely(count: int, expected: float) -> bool:
    if not 0 < expected <= count / _RATIO:
        return expected == 0
    return count * math.log(expected) - math.lgamma(count + 1) < math.log(_MAX_CHANCE)


def _find_small_elements(values: _Values) -> Iterator[Part]:
    magnitudes = np.abs(values)
    ordered = np.sort(magnitudes[magnitudes > 0])
    limit = root_mean_square(ordered) / _ELEMENT_GAP
    while (count := int(ordered.searchsorted(limit, "right"))) > _MIN_ELEMENT_SHARE * len(values):
        largest = ordered[count - 1]
        start, end = ordered.searchsorted([largest / _ELEMENT_GAP, largest * _ELEMENT_GAP])
        # A cluster with a gap above it, and not the tail of one distribution.
        if count - start >= max(_RATIO * (end - count), _MIN_CLUSTER):
            yield Part(None, np.flatnonzero((magnitudes > 0) & (magnitudes <= largest)), True)
        limit = largest / _RATIO
