"""Weighs the rows of a sample by how much their errors matter.

That follows their size. In front of a norm, the errors of a quiet row are amplified, as in the
pauses of speech, while the few huge tokens of a transformer hardly matter.
"""

import torch
from torch import Tensor

# Rows go into bins by the exponent of their root mean square, which covers those of float32.
_LEAST_EXPONENT, _BINS = -150, 280


def _find_bins(rows: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(rows, dim=-1, dtype=torch.float64)
    exponents: Tensor = (norms.flatten() / rows.shape[-1] ** 0.5).log2().floor()
    return (exponents - _LEAST_EXPONENT).clamp(0, _BINS - 1).long()


class Importance:
    """The mean squared gradient of the rows of each size."""

    def __init__(self) -> None:
        self._sums = torch.zeros(_BINS, dtype=torch.float64)
        self._counts = torch.zeros(_BINS, dtype=torch.int64)

    def add(self, rows: Tensor, gradient_norms: Tensor) -> None:
        bins = _find_bins(rows)
        self._sums += bins.bincount(gradient_norms.square(), _BINS)
        self._counts += bins.bincount(minlength=_BINS)

    def weigh(self, rows: Tensor) -> Tensor:
        """Returns a share for each row. Together they make 1."""
        (seen,) = self._sums.nonzero(as_tuple=True)
        if not len(seen):
            return torch.full((len(rows),), 1 / len(rows))
        nearest = seen[(_find_bins(rows)[:, None] - seen).abs().argmin(1)]
        shares = self._sums[nearest] / self._counts[nearest]
        return (shares / shares.sum()).float()
