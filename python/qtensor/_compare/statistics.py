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


class Damage(NamedTuple):
    part: Part
    error: float


def magnitude(x: qa.Tensor) -> float:
    # The squares of large float32 values would overflow.
    return float(qa.linalg.norm(x.astype(qa.TensorDataType.float64).flatten()))


def ratio(part: float, whole: float) -> float:
    """Nothing is no part of anything, and what is undefined counts as the worst."""
    if part == 0:
        return 0.0
    quotient = part / whole if whole else math.inf
    return math.inf if math.isnan(quotient) else quotient


def relative_error(actual: qa.Tensor, expected: qa.Tensor) -> float:
    """Returns the L2 norm of the difference over that of `expected`."""
    actual, expected = _without_shared_infinities(actual, expected)
    return ratio(magnitude(actual - expected), magnitude(expected))


def _without_shared_infinities(actual: qa.Tensor, expected: qa.Tensor) -> list[qa.Tensor]:
    pair = [x.astype(qa.TensorDataType.float64) for x in (actual, expected)]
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


def match_channels(x: qa.Tensor, like: qa.Tensor, axis: int) -> qa.Tensor:
    """Scales each channel of `x` by the power of two that brings it nearest to that of `like`."""
    others = tuple(n for n in range(-len(x.shape), 0) if n != axis)
    ours, theirs = (
        np.square(np.asarray(t.data), dtype=np.float64).sum(others, keepdims=True)
        for t in (x, like)
    )
    squares = np.divide(theirs, ours, out=np.ones_like(ours), where=(ours > 0) & (theirs > 0))
    return x * qa.Tensor(np.exp2(np.round(np.log2(squares) / 2)).astype(np.float32))


def share_outside(x: qa.Tensor, low: float, high: float) -> float:
    return ratio(int(qa.count_nonzero((x < low) | (x > high))), x.size)
