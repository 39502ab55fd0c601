"""The covariance of a layer's inputs over all the calibration data.

Narrow weights need a better estimate of it than a sample of the rows gives.
"""

import math

import torch
from torch import Tensor

from .grids import LEAST_STEP

# Memory grows with the square of the channels that are kept together, so longer rows are cut.
_MOST_CHANNELS = 2048


def _weigh(rows: Tensor) -> Tensor:
    """No row counts more than a typical one, or the huge tokens of a transformer would be all."""
    norms: Tensor = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float64)
    return (norms[norms > 0].median() / norms).nan_to_num(1, 1).clamp(max=1).square().float()


class Covariance:
    """Its pieces are blocks along the diagonal, each of whole groups of channels."""

    def __init__(self, width: int, group: int) -> None:
        self._piece = group * math.ceil(width / group / math.ceil(width / _MOST_CHANNELS))
        # The sum of the rows' weights.
        self.count = 0.0
        self._mean = torch.zeros(width)
        # Products of deviations from the mean, in a unit that keeps them finite.
        self._sums = [torch.zeros(len(x), len(x)) for x in self._mean.split(self._piece)]
        self._unit = LEAST_STEP

    def add(self, rows: Tensor) -> None:
        """Takes [rows, channels], and merges them in as Chan et al. (1979) do."""
        weights = _weigh(rows)
        count = float(weights.sum())
        mean, share = (weights / count) @ rows, count / (self.count + count)
        between = (mean - self._mean) * math.sqrt(self.count * share)
        deviations = torch.cat([(rows - mean) * weights.sqrt()[:, None], between[None]])
        unit = max(self._unit, float(deviations.abs().max()))
        for sums, own in zip(self._sums, (deviations / unit).split(self._piece, 1), strict=True):
            sums.addmm_(own.T, own, beta=(self._unit / unit) ** 2)
        self._mean, self._unit = self._mean.lerp(mean, share), unit
        self.count += count

    def estimate(self, factors: Tensor | None, is_centered: bool) -> list[Tensor]:
        """Returns the pieces in float64, for channels that are multiplied by `factors`.

        Unless `is_centered`, they are second moments about zero.
        """
        factors = torch.ones_like(self._mean) if factors is None else factors
        means, scales = (x.double().split(self._piece) for x in (self._mean, factors))
        pieces = []
        for sums, mean, scale in zip(self._sums, means, scales, strict=True):
            piece = sums.double() * (self._unit**2 / self.count)
            piece = piece if is_centered else piece.addr_(mean, mean)
            pieces.append(piece.mul_(scale).mul_(scale[:, None]))
        return pieces
