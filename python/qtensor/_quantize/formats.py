"""How weights are stored: their bits, and which of them share a step."""

import math
from typing import NamedTuple

from .grids import Codes

# Kernels take groups in multiples of this.
GROUP_UNIT = 8
# The step of a group is a bfloat16.
_STEP_BITS = 16


class Format(NamedTuple):
    """Without a `group` size, there is a step for each output channel."""

    bits: int
    group: int | None = None

    @property
    def codes(self) -> Codes:
        top = (1 << self.bits - 1) - 1
        return Codes(-top - 1 if self.group else -top, top)

    @property
    def step_bits(self) -> float:
        """What the step of a group adds to each of its weights."""
        return _STEP_BITS / self.group if self.group else 0


BYTES = Format(8)


def fit_group(width: int, wanted: int) -> int | None:
    """Returns the size nearest to `wanted` that cuts `width` evenly, if a kernel takes one."""
    sizes = [size for size in range(GROUP_UNIT, width + 1, GROUP_UNIT) if width % size == 0]
    return min(sizes, key=lambda size: abs(math.log(size / wanted)), default=None)
