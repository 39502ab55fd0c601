"""Rounds weights so that their errors cancel on typical inputs.

This is GPTQ (Frantar et al., 2023), in the form of Chee et al. (2023), which needs no inverse: the
columns are rounded in turn, and each first takes up what it can of the errors before it.
"""

import math

import torch
from torch import Tensor

from .grids import LEAST_STEP

# The time grows with the cube of the columns that are rounded together, so longer rows are cut.
# Few rows do not repay even that.
_MOST_COLUMNS, _MOST_COLUMNS_PER_ROW = 1024, 16
# Columns and rows that are worked on at once, to stay in the cache.
_BLOCK_COLUMNS, _BLOCK_ROWS = 32, 4096
# A channel this far below the largest is dead, and a finer step would lead to denormals.
_LEAST_SHARE = 2.0**-40
# What is added to each variance: shares of their mean and, for each column per sample, of itself.
_LEAST_DAMPING, _DAMPING = 0.02, 0.25
# For inputs that are all zeros. Others are scaled to a largest value of 1.
_LEAST_VARIANCE = 1e-6


def choose_steps(weights: Tensor, axis: int, top: int) -> Tensor:
    """Returns the step of each channel along `axis`, shaped to broadcast over `weights`."""
    others = [own for own in range(weights.dim()) if own != axis]
    steps = weights.abs().amax(others, keepdim=True) / top
    return steps.clamp(min=max(float(steps.max()) * _LEAST_SHARE, LEAST_STEP))


def round_to_nearest(weights: Tensor, top: int) -> Tensor:
    """Takes weights in units of their steps."""
    return weights.round().clamp_(-top, top).to(torch.int8)


def _estimate_covariance(inputs: Tensor) -> Tensor:
    inputs = inputs / inputs.abs().amax((1, 2), keepdim=True).clamp(min=LEAST_STEP)
    # A few large samples count as few, however many small ones there are.
    energies = inputs.square().sum((0, 1)).double()
    count = float(energies.sum() ** 2 / energies.square().sum()) if energies.any() else 1
    return damp(inputs @ inputs.mT, count)


def damp(covariance: Tensor, count: float) -> Tensor:
    """Correlations in few rows are mostly chance, so the fewer, the more they are damped."""
    variances = covariance.diagonal(dim1=-2, dim2=-1)
    # A quiet column may be loud on other data, so it must not take up large errors.
    least = _LEAST_DAMPING * variances.mean(-1, keepdim=True).clamp(min=_LEAST_VARIANCE)
    typical = variances.median(-1, keepdim=True).values
    variances += least + _DAMPING * covariance.shape[-1] / count * (variances + typical) / 2
    return covariance


def round_with_feedback(weights: Tensor, inputs: Tensor, top: int) -> Tensor:
    """Rounds [groups, rows, columns] of weights, in steps, for [groups, samples, columns]."""
    groups, height, width = weights.shape
    pieces = math.ceil(width / min(_MOST_COLUMNS, _MOST_COLUMNS_PER_ROW * max(height, 4)))

    def cut(x: Tensor) -> Tensor:
        """Makes each piece of the columns a group, as [groups, columns, rows]."""
        x = torch.nn.functional.pad(x, (0, -width % pieces))
        return torch.unflatten(x.mT, 1, (pieces, -1)).flatten(0, 1)

    inputs = cut(inputs)
    # The columns with the largest inputs go first, while many others can make up for them.
    order = inputs.abs().sum(2).argsort()
    index = torch.arange(len(order))[:, None], order
    factor = torch.linalg.cholesky(_estimate_covariance(inputs[index]))
    feedback = (factor / factor.diagonal(dim1=1, dim2=2)[:, None]).mT

    def round_rows(rows: Tensor) -> Tensor:
        columns = cut(rows)
        codes = torch.empty(columns.shape, dtype=torch.int8)
        codes[index] = _round_in_turn(columns[index].contiguous(), feedback, top)
        return codes.view(groups, -1, rows.shape[1])[:, :width].transpose(1, 2)

    return torch.cat([round_rows(rows) for rows in weights.split(_BLOCK_ROWS, 1)], 1)


def _round_in_turn(columns: Tensor, feedback: Tensor, top: int) -> Tensor:
    """Goes from the last column to the first, and leaves the error of each in its place.

    Row k of `feedback` says how much of the error of each later column goes to column k.
    """
    codes = torch.empty(columns.shape, dtype=torch.int8)
    for end in range(columns.shape[1], 0, -_BLOCK_COLUMNS):
        start = max(end - _BLOCK_COLUMNS, 0)
        block = columns[:, start:end]
        targets = torch.baddbmm(block, feedback[:, start:end, end:], columns[:, end:])
        # A column takes the errors of its own block one by one, and the others' all at once.
        shares = feedback[:, start:end, start:end].triu(1)
        steps = zip(targets.split(1, 1), block.split(1, 1), shares.split(1, 1), strict=True)
        for target, column, share in reversed(list(steps)):
            column.sub_(target.add_(torch.bmm(share, block)).round_().clamp_(-top, top))
        codes[:, start:end] = targets
    return codes
