"""The measures of a comparison, for arrays of any backend."""

import math

from .. import array as qa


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
    difference = actual.astype(qa.TensorDataType.float64) - expected
    return ratio(magnitude(difference), magnitude(expected))


def share_outside(x: qa.Tensor, low: float, high: float) -> float:
    return ratio(int(qa.count_nonzero((x < low) | (x > high))), x.size)
