"""Estimates the noise of a way to round: the squared relative error that it adds to the results."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .covariance import Covariance
from .equalization import Equalization
from .grids import LEAST_STEP, Codes, Grid
from .group_feedback import Feedback
from .layers import Layer, Weights
from .sensitivity import Exposure, Sensitivity
from .sites import Site

# The variance of a rounding error, in squared steps.
ROUNDING_VARIANCE = 1 / 12
# Error feedback leaves about this share of the noise of weights with a step for each channel.
_FEEDBACK_GAIN = 0.5
_MOST_WEIGHT_ROWS = 512


def estimate_table_noise(weights: Weights, sensitivity: Sensitivity) -> float:
    """Each group is taken to have the peak of its row."""
    gain = sum(sensitivity.of_rows[node] for node in weights.lookups)
    return gain / weights.format.codes.low**2 * ROUNDING_VARIANCE


def _estimate_tied_noise(
    weights: Weights, sensitivity: Sensitivity, steps: Tensor, factors: Tensor | None
) -> float:
    """That of the lookups in a layer's weights, whose columns were divided by `factors`."""
    found = (sensitivity.of_results.get(node) for node in weights.lookups)
    gradients = (x if factors is None else x * factors for x in found if x is not None)
    gain = sum(float(x.square().sum()) for x in gradients)
    return gain * float(steps.median()) ** 2 * ROUNDING_VARIANCE


def estimate_rounding_noise(exposure: Exposure | None, grid: Grid) -> float:
    if exposure is None:
        return 0.0
    errors = grid.round(exposure.rows) - exposure.rows
    return float(errors.mul_(exposure.gradients).square_().sum())


def estimate_window_noise(exposure: Exposure | None, codes: Codes) -> float:
    """A window is taken to have the range of any of its rows."""
    if exposure is None:
        return 0.0
    steps = exposure.rows.abs().amax(1, keepdim=True) / codes.high
    return float((steps * exposure.gradients).square_().sum()) * ROUNDING_VARIANCE


def equalize(exposure: Exposure | None, equalization: Equalization) -> Exposure | None:
    if exposure is None:
        return None
    rows, gradients = exposure
    factors = equalization.factors
    return Exposure(equalization.apply(rows), gradients if factors is None else gradients / factors)


class Sample(NamedTuple):
    """Rows of a site, each with its share of the effect of errors."""

    rows: Tensor
    shares: Tensor

    def join(self, exposure: Exposure | None) -> "Sample":
        """The exposure has exact shares, but of few examples. So each gets half the weight."""
        if exposure is None:
            return self
        shares = exposure.gradients.double().square().sum(1)
        halves = [self.shares / 2, (shares / shares.sum() / 2).float()]
        return Sample(torch.cat([self.rows, exposure.rows]), torch.cat(halves))

    def measure_channels(self, center: Tensor | None, order: int) -> Tensor:
        """Returns the norm of this order of each channel."""
        rows = (self.rows if center is None else self.rows - center).abs()
        units = rows.amax(0).clamp(min=LEAST_STEP)
        return units.double() * (self.shares @ rows.div_(units).pow_(order)) ** (1 / order)


class WeightNoise:
    """That of all the layers of a site. It is judged on some of the rows of their weights."""

    def __init__(
        self,
        site: Site,
        sensitivity: Sensitivity,
        sample: Sample,
        center: Tensor,
        covariance: Covariance | None,
    ) -> None:
        self._sensitivity = sensitivity
        self._magnitudes = {
            layer: layer.to_blocks(layer.weights.values)[:, :: _stride(layer)].abs().amax(3)
            for layer in site.layers
        }
        # Bias correction cancels what rounded weights do to the center.
        is_corrected = all(layer.bias is not None for layer in site.layers)
        self._spreads = sample.measure_channels(center if is_corrected else None, 2)
        # The share of the noise of each column of grouped weights that error feedback leaves.
        self._left = torch.ones(())
        if covariance and site.group:
            pieces = covariance.estimate(None, is_corrected)
            feedback = (Feedback.of(x, covariance.count, site.group) for x in pieces)
            self._left = torch.cat([own.noise_left for own in feedback])

    @cached_property
    def columns(self) -> Tensor:
        """How large the weights of each input channel are, beside the others of their rows."""
        shares = ((x / x.amax(2, keepdim=True)).nan_to_num(0) for x in self._magnitudes.values())
        return torch.stack([x.amax(1).flatten() for x in shares]).amax(0)

    def estimate(self, factors: Tensor | None) -> float:
        """Takes the factors of an equalization."""
        return sum(self.estimate_layer(layer, factors) for layer in self._magnitudes)

    def estimate_layer(self, layer: Layer, factors: Tensor | None) -> float:
        gradients = self._sensitivity.of_results.get(layer.node)
        if gradients is None:
            return 0.0
        magnitudes, spreads, groups = self._magnitudes[layer], self._spreads, layer.groups
        if factors is not None:
            magnitudes, spreads = magnitudes / factors.view(groups, 1, -1), spreads * factors
        format = layer.weights.format
        size = format.group or magnitudes.shape[2]
        steps = magnitudes.unflatten(2, (-1, size)).amax(3) / -format.codes.low
        if layer.is_dense:
            gains = gradients.view(groups, -1)[:, :: _stride(layer), None].square() * _stride(layer)
        else:
            gains = gradients.square().sum() / steps.numel()
        energies = spreads.square() * (self._left if format.group else _FEEDBACK_GAIN)
        energies = energies.view(groups, 1, -1, size).sum(3) * math.prod(layer.kernel)
        noise = float((gains * steps.double().square() * energies).sum()) * ROUNDING_VARIANCE
        lookups = _estimate_tied_noise(layer.weights, self._sensitivity, steps, factors)
        return noise + lookups


def _stride(layer: Layer) -> int:
    rows = layer.weights.values.shape[layer.weights.axis] // layer.groups
    return math.ceil(rows / _MOST_WEIGHT_ROWS)
