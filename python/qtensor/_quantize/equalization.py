"""Moves the differences between the channels of an activation into the weights that read it.

This is SmoothQuant (Xiao et al., 2023), with the shift of Outlier Suppression+ (Wei et al., 2023).
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

_ATEN = torch.ops.aten
# A channel that was quiet in calibration may not be so in use.
_LEAST_SHARE_OF_MEDIAN = 1 / 4
_MOST_RATIO = 2.0**40


class Equalization(NamedTuple):
    """An activation is rounded as `(x - shifts) * factors`. Its readers undo that."""

    shifts: Any = None
    factors: Any = None

    def apply(self, x: Any) -> Any:
        if self.shifts is not None:
            x = _ATEN.sub.Tensor(x, self.shifts)
        return x if self.factors is None else _ATEN.mul.Tensor(x, self.factors)

    def list_parts(self) -> list["Equalization"]:
        """Returns it with and without each of its two steps, the simplest first."""
        shifts, factors = ([None] if x is None else [None, x] for x in self)
        return [Equalization(*pair) for pair in itertools.product(shifts, factors)]


def propose_factors(
    magnitudes: Tensor, columns: Tensor, strengths: Iterable[float]
) -> Iterator[Tensor]:
    """Takes the size of each channel of the activation, and of the weights that multiply it.

    A strength is the share of the differences that goes to the weights.
    """
    if not magnitudes.any() or not columns.any():
        return
    columns = columns.double().clamp(min=float(columns.max()) / _MOST_RATIO)
    products = magnitudes * columns
    median = products[products > 0].median()
    products = products.where(products > 0, median).clamp(min=median * _LEAST_SHARE_OF_MEDIAN)
    for strength in strengths:
        factors = columns / products**strength
        yield (factors / factors.median()).clamp(1 / _MOST_RATIO, _MOST_RATIO).float()
