"""Error feedback, as in `rounding`, for weights with a step for each group.

The groups are rounded in turn, so the step of each is sought for weights that have already taken up
the errors before them.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .grids import Codes
from .groups import search_steps
from .rounding import damp

# Rows that are worked on at once, to stay in the cache.
_BLOCK_ROWS = 2048


class Feedback(NamedTuple):
    """How a piece of the columns takes up errors. They are rounded from the last in `order`."""

    group: int
    order: Tensor
    # Row k says how much of the error of each later column goes to column k.
    shares: Tensor
    # In that order, the variance of each input, and what the inputs before it leave unexplained.
    variances: Tensor
    residuals: Tensor

    @classmethod
    def of(cls, covariance: Tensor, count: float, group: int) -> Self:
        """`count` is the number of rows that `covariance` rests on."""
        covariance = (covariance / covariance.diagonal().max()).nan_to_num_(0).float()
        variances = damp(covariance, count).diagonal().reshape(-1, group)
        # The largest inputs go first, among the groups and within each.
        groups = variances.sum(1).argsort()
        order = (groups[:, None] * group + variances[groups].argsort()).flatten()
        factor = torch.linalg.cholesky(covariance[order][:, order])
        roots = factor.diagonal()
        shares = (factor / roots).T.triu(1).contiguous()
        return cls(group, order, shares, variances.flatten()[order], roots.square())

    @property
    def noise_left(self) -> Tensor:
        """For each column in its own place, the share of its noise that no other takes up."""
        return (self.residuals / self.variances)[self.order.argsort()]

    def round(self, weights: Tensor, codes: Codes) -> tuple[Tensor, Tensor]:
        """Returns the codes of [rows, columns], and their steps as [rows, groups]."""
        # Each column holds its weights until it is rounded, and then its errors.
        columns = weights.T[self.order].contiguous()
        rounded = torch.empty(columns.shape, dtype=torch.int8)
        steps = torch.empty(len(columns) // self.group, len(weights))
        for end in range(len(columns), 0, -self.group):
            own = slice(end - self.group, end)
            block, shares = columns[own], self.shares[own, own]
            targets = torch.addmm(block, self.shares[own, end:], columns[end:])
            step = search_steps(targets, codes, self.residuals[own, None])
            transposed = block.T
            for target, column, share in reversed(list(zip(targets, block, shares, strict=True))):
                target.addmv_(transposed, share).div_(step).round_().clamp_(codes.low, codes.high)
                column.addcmul_(target, step, value=-1)
            rounded[self.order[own]] = targets.to(torch.int8)
            steps[self.order[own.start] // self.group] = step
        return rounded.T, steps.T


def round_groups_with_feedback(
    weights: Tensor, pieces: Sequence[Feedback], codes: Codes
) -> tuple[Tensor, Tensor]:
    """Returns the codes of a matrix, and their steps as [rows, groups]."""

    def round_rows(rows: Tensor) -> list[Tensor]:
        parts = rows.split([len(piece.order) for piece in pieces], 1)
        results = (piece.round(x, codes) for piece, x in zip(pieces, parts, strict=True))
        return [torch.cat(own, 1) for own in zip(*results, strict=True)]

    rounded, steps = zip(*map(round_rows, weights.split(_BLOCK_ROWS)), strict=True)
    return torch.cat(rounded), torch.cat(steps)
