"""Gives narrow weights a step for each group of a row, and searches for the best of each."""

import math

import torch
from torch import Tensor

from .grids import LEAST_STEP, Codes

# Where the largest weight of a group may land, as shares of the lowest code.
_REACHES = (0.84, 0.88, 0.92, 0.96, 1.0, 1.04, 1.08, 1.14)
# The weights that are worked on at once, to stay in the cache.
_BLOCK_ELEMENTS = 2**16


def search_steps(groups: Tensor, codes: Codes, importance: Tensor | None = None) -> Tensor:
    """Returns the step with the least squared error for each column of [size, groups].

    There is one more code below zero than above, so the sign of a step turns the largest weight
    that way. Steps are bfloat16 numbers, which a file holds in two bytes.

    Args:
        importance: What the squared error of each weight counts. It broadcasts over `groups`.
    """
    low, high = groups.amin(0), groups.amax(0)
    peaks = torch.where(high > -low, high, low)
    # A group that is too small for any step becomes zeros.
    peaks = peaks.where(peaks.abs() > LEAST_STEP * 2**8, 1)
    # In units of the peak, no square overflows or vanishes.
    units = groups / peaks
    products, squares = [], []
    for reach in _REACHES:
        rounded = (units * (reach * codes.low)).round_().clamp_(codes.low, codes.high)
        weighted = rounded if importance is None else rounded * importance
        products.append((weighted * units).sum(0))
        squares.append((weighted * rounded).sum(0))
    # The least-squares step of each set of codes, and how much of the weights it explains.
    product = torch.stack(products)
    steps = (product / torch.stack(squares)).nan_to_num(1 / codes.low)
    best = (steps * product).max(0, keepdim=True).indices
    return (steps.gather(0, best)[0] * peaks).bfloat16().float()


def round_groups(weights: Tensor, size: int, codes: Codes) -> tuple[Tensor, Tensor]:
    """Returns the nearest codes of a matrix, and their steps as [rows, groups]."""
    height, width = weights.shape
    rounded = torch.empty(height, width, dtype=torch.int8)
    steps = torch.empty(height, width // size)
    count = math.ceil(_BLOCK_ELEMENTS / width)
    for rows, own_codes, own_steps in zip(
        weights.split(count), rounded.split(count), steps.split(count), strict=True
    ):
        groups = rows.reshape(-1, size)
        own_steps.view(-1).copy_(search_steps(groups.T.contiguous(), codes))
        nearest = (groups / own_steps.view(-1, 1)).round_().clamp_(codes.low, codes.high)
        own_codes.view(-1, size).copy_(nearest)
    return rounded, steps
