"""The measures of a comparison, for arrays of any backend."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import array as qa
from .._parts import Part, find_small_parts

# A small part is damaged from this error on, if that is also this many times the whole's.
_MIN_DAMAGE, _MIN_CONTRAST = 0.1, 10
# A part has collapsed if it keeps less than this share of its distinct values.
_MIN_DISTINCT_SHARE = 0.25
# From this many values on, their mean and their spread are taken to be typical.
MIN_SAMPLES = 16
# Values that vary by less than this share of their size are as good as constant.
_MIN_VARIATION = 1e-4


class Damage(NamedTuple):
    part: Part
    error: float


def _widen(x: qa.Tensor) -> qa.Tensor:
    """The squares of large float32 values would overflow."""
    wide = qa.TensorDataType.float64
    return x if x.dtype == wide else x.astype(wide)


def magnitude(x: qa.Tensor) -> float:
    return float(qa.linalg.norm(_widen(x).reshape(-1)))


def ratio(part: float, whole: float) -> float:
    """Nothing is no part of anything, and what is undefined counts as the worst."""
    if part == 0:
        return 0.0
    quotient = part / whole if whole else math.inf
    return math.inf if math.isnan(quotient) else quotient


def relative_error(actual: qa.Tensor, expected: qa.Tensor) -> float:
    """Returns the L2 norm of the difference over that of `expected`."""
    if math.isinf(size := magnitude(expected)):
        actual, expected = _without_shared_infinities(actual, expected)
        size = magnitude(expected)
    return ratio(magnitude(_widen(actual) - _widen(expected)), size)


def _without_shared_infinities(actual: qa.Tensor, expected: qa.Tensor) -> list[qa.Tensor]:
    pair = [_widen(actual), _widen(expected)]
    is_shared = (pair[0] == pair[1]) & (abs(pair[1]) == math.inf)
    return [qa.where(is_shared, 0.0, x) for x in pair]


def find_damage(actual: qa.Tensor, expected: qa.Tensor) -> Damage | None:
    """Returns the worst of the parts whose error is hidden by larger values elsewhere."""
    whole = relative_error(actual, expected)
    if not 0 < whole < math.inf:
        return None
    values, exact = (np.asarray(x.data) for x in _without_shared_infinities(actual, expected))
    errors = values - exact
    found = []
    for part in find_small_parts(exact):
        error = ratio(part.measure(errors), part.measure(exact))
        # In a sound model too, the tail of a softmax or a sigmoid has large relative errors.
        if error >= max(_MIN_DAMAGE, _MIN_CONTRAST * whole) and (
            part.is_apart or _has_collapsed(part.take(values), part.take(exact))
        ):
            found.append(Damage(part, error))
    # Slices say more than scattered elements, and of parts that are all lost, the first is largest.
    return max(found, key=lambda x: (x.part.axis is not None, min(x.error, 0.9)), default=None)


def _has_collapsed(values: NDArray[Any], exact: NDArray[Any]) -> bool:
    return len(np.unique(values)) < _MIN_DISTINCT_SHARE * len(np.unique(exact))


def remove_offsets(*matrices: NDArray[Any]) -> list[qa.Tensor]:
    """Takes from each matrix the mean of each channel, and then that of each row.

    Such an offset says nothing about the input, but may be so large as to hide any error. It stays
    if there are too few values to tell it, or if the last matrix would be left with nothing.
    """
    results = [x.astype(np.float64) for x in matrices]
    for axis, size in enumerate(results[-1].shape):
        if size < MIN_SAMPLES or not math.isfinite(energy := np.vdot(results[-1], results[-1])):
            continue
        means = [x.mean(axis, keepdims=True) for x in results]
        if energy - size * np.vdot(means[-1], means[-1]) > _MIN_VARIATION**2 * energy:
            for x, mean in zip(results, means, strict=True):
                x -= mean
    return list(map(qa.Tensor, results))


def share_outside(x: qa.Tensor, low: float, high: float) -> float:
    return ratio(int(qa.count_nonzero((x < low) | (x > high))), x.size)
