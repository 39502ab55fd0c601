"""Undoes the smoothing of a layer's input, which is no error.

A quantizer's input may be shifted and scaled by channel, while the layer's weights and bias undo
that. The compiled layer then has other operands than the model's, and the same result.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from .. import array as qa
from .._interface.arrays import Array
from .compiled import Product
from .reference import ReferenceLayer
from .statistics import relative_error


def undo_smoothing(
    product: Product, values: Mapping[int, qa.Tensor], layer: ReferenceLayer
) -> tuple[qa.Tensor, qa.Tensor]:
    """Returns the layer's input in the model's units, and the shift that has been taken from it.

    The model's own arithmetic, such as a norm's, looks the same. So this takes the scale under
    which the model's weights give the layer's product, and the shift that best fits its input.
    """
    x, result = values[product.input], values[product.result]
    candidates = list(_find_inverses(product, values, layer.input_axis))

    def misfit_of_weights(candidate: tuple[qa.Tensor, list[qa.Tensor]]) -> float:
        if len(candidates) == 1 or layer.multiply is None:
            return 0
        if (exact := layer.multiply(x * candidate[0])).shape != result.shape:
            return math.inf
        return min(relative_error(result, exact * gain) for gain in layer.gains)

    scale, shifts = min(candidates, key=misfit_of_weights)
    x = x * scale
    return x, min(shifts, key=lambda shift: relative_error(x + shift, layer.input))


def _find_inverses(
    product: Product, values: Mapping[int, qa.Tensor], axis: int
) -> Iterator[tuple[qa.Tensor, list[qa.Tensor]]]:
    """Yields each scale, with its shifts, that takes the input back past some adjustments."""
    channels = values[product.input].shape[axis]
    shape = (channels, *[1] * (-1 - axis))
    scale: Array = np.ones(shape, np.float32)
    shifts: list[Array] = [np.zeros(shape, np.float32)]
    for adjustment in product.adjustments:
        constant = np.asarray(values[adjustment.constant].data, np.float32)
        # Any other constant is a quantizer's own step or zero point, or the model's.
        if constant.size != channels or not np.isfinite(constant).all():
            continue
        constant = constant.reshape(shape)
        if adjustment.op == "add":
            shifts.append(shifts[-1] - constant)
        elif constant.all():
            yield qa.Tensor(scale), list(map(qa.Tensor, shifts))
            factor = constant if adjustment.op == "div" else 1 / constant
            scale, shifts = scale * factor, [shifts[-1] * factor]
    yield qa.Tensor(scale), list(map(qa.Tensor, shifts))
