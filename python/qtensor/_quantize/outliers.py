"""Equalizes, without calibration data, the channels that are huge in every token.

A few tokens of any kind show those. Other differences between channels may be chance.
"""

import math
from functools import partial

import torch
from torch import Tensor

from .grids import SIGNED_BYTES
from .sites import Site

# For an ordinary channel: its largest value, and its root mean square, in medians of its magnitude.
_PEAK, _SPREAD = 4, 1.5
_STRENGTHS = (0.25, 0.5, 0.75)
# Factors must leave at most this share of the noise of the layers.
_WORTHWHILE = 0.5
_MOST_WEIGHT_ROWS = 128


def _estimate_noise(site: Site, excess: Tensor, factors: Tensor) -> float:
    """`excess` is how many times each channel is above the peak of an ordinary one."""
    peaks = _PEAK * excess * factors
    energies = peaks.where(excess > 1, _SPREAD * factors).square()
    blocks = partial(torch.unflatten, dim=-1, sizes=(-1, site.block or len(peaks)))
    input_steps, noise = blocks(peaks).amax(-1) / SIGNED_BYTES.high, 0.0
    for weights in (layer.weights for layer in site.layers):
        rows = weights.values[:: math.ceil(len(weights.values) / _MOST_WEIGHT_ROWS)] / factors
        groups = partial(torch.unflatten, dim=-1, sizes=(-1, weights.format.group or len(peaks)))
        steps = groups(rows).abs().amax(-1) / -weights.format.codes.low
        of_weights = steps.square() @ groups(energies).sum(-1)
        of_input = blocks(rows).square().sum(-1) @ input_steps.square()
        noise += float((of_weights + of_input).mean()) * len(weights.values)
    return noise


def tame_outliers(site: Site, rows: Tensor) -> Tensor | None:
    """Returns the factors of an equalization, if one pays. `rows` holds some tokens of `site`."""
    if not site.owns_weights or not all(layer.weights.is_matrix for layer in site.layers):
        return None
    usual = rows.abs().median(0).values.double()
    excess = (usual / (_PEAK * usual.median())).clamp(min=1)
    if not excess.isfinite().all():
        return None
    estimate = partial(_estimate_noise, site, excess)
    best = min((excess**-strength for strength in _STRENGTHS), key=estimate)
    return best.float() if estimate(best) < _WORTHWHILE * estimate(torch.ones_like(best)) else None
