"""Chooses the range of a static step.

Calibration data is seldom plenty, and other inputs go beyond what it shows: single channels often
by several times. Clipping those does far more harm than a coarser step, so ranges leave room.
"""

import math

import torch
from torch import Tensor

from .calibration import Statistics
from .equalization import Equalization
from .grids import UNSIGNED_BYTES, Codes, Static
from .noise import ROUNDING_VARIANCE
from .sensitivity import Exposure

RANGES = ("auto", "minmax", "percentile", "mse")

_Range = tuple[float, float]

_TAIL = 1e-4
_SHARES_TRIED = [0.9**power for power in range(20)]
# A channel is given its variability to this power as room, within these bounds.
_CHANNEL_ROOM_POWER, _LEAST_CHANNEL_ROOM, _MOST_CHANNEL_ROOM = 3, 1.5, 16
# The room of a whole tensor, at most. Wide codes always have it.
_MOST_ROOM = 3
# With more examples than these, the room shrinks.
_FEW_EXAMPLES = 16
# The weight of the tail in `_choose_room`, after one example.
_TAIL_WEIGHT = 0.16


def _doubt(statistics: Statistics) -> float:
    return min(_FEW_EXAMPLES / statistics.examples, 1)


def bound_channels(statistics: Statistics, shifts: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the ends of each channel with room, but within the range of the whole tensor."""
    low, high = map(Equalization(shifts).apply, (statistics.low, statistics.high))
    low, high = low.clamp(max=0), high.clamp(min=0)
    power = _CHANNEL_ROOM_POWER * _doubt(statistics)
    room = min(max(statistics.variability**power, _LEAST_CHANNEL_ROOM), _MOST_CHANNEL_ROOM)
    return (room * low).clamp(min=low.min()), (room * high).clamp(max=high.max())


def _bound(statistics: Statistics, equalization: Equalization) -> _Range:
    scale = Equalization(factors=equalization.factors).apply
    low, high = map(scale, bound_channels(statistics, equalization.shifts))
    return float(low.min()), float(high.max())


def cover(
    statistics: Statistics, equalization: Equalization, codes: Codes, exposure: Exposure | None
) -> Static:
    """Returns a grid that clips nothing that was seen. With an `exposure`, bytes have room too."""
    low, high = _bound(statistics, equalization)
    room = 1.0
    if codes.bits > 8:
        room = _MOST_ROOM
    elif exposure is not None and low < high:
        room = _choose_room(statistics, exposure, (high - low) / codes.high)
    return Static.covering(room * low, room * high, codes)


def _choose_room(statistics: Statistics, exposure: Exposure, step: float) -> float:
    """Balances the noise of rounding, which grows as `room**2`, against that of clipping.

    If unseen values are those seen times a factor with a fourth-power tail, the latter falls as
    `room**-2`. So a tensor whose large values matter, as a pooled one, gets the most room.
    """
    examples = statistics.examples
    shares = exposure.gradients.double().square()
    moment = float((shares * (exposure.rows / step) ** 4).sum() / shares.sum())
    clipping = _TAIL_WEIGHT / examples * moment / UNSIGNED_BYTES.high**2
    worthwhile = math.pow(clipping / ROUNDING_VARIANCE, 1 / 4)
    # What hardly varies from one example to the next, as the range of pixels, needs none.
    doubt = math.sqrt(_doubt(statistics))
    plausible = 1 + max((min(statistics.variability, _MOST_ROOM) - 1) * doubt, 0.5 / examples)
    return max(1, min(plausible, worthwhile))


def clip(statistics: Statistics, equalization: Equalization, ranges: str) -> Static:
    """Returns bytes with the range of "percentile" or "mse"."""
    sample = equalization.apply(statistics.sample.rows)
    if ranges == "percentile":
        return Static.covering(*_leave_out_tails(sample.flatten()), UNSIGNED_BYTES)
    ends = _find_least_squares(sample, _bound(statistics, equalization))
    return Static.covering(*ends, UNSIGNED_BYTES)


def _leave_out_tails(values: Tensor) -> _Range:
    count = int(_TAIL * len(values)) + 1
    return float(values.topk(count, largest=False)[0][-1]), float(values.topk(count)[0][-1])


def _find_least_squares(sample: Tensor, seen: _Range) -> _Range:
    """Draws in one end and then the other, as far as that lowers the squared error."""

    def measure(ends: _Range) -> float:
        rounded = Static.covering(*ends, UNSIGNED_BYTES).round(sample)
        return float(torch.linalg.vector_norm(rounded - sample, dtype=torch.float64))

    low, high = seen
    _, high = min(((low, high * share) for share in _SHARES_TRIED), key=measure)
    return min({(low * share, high) for share in _SHARES_TRIED}, key=measure)
