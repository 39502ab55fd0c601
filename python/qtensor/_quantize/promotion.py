"""Chooses the few narrow weights that get a byte each, since they lose the most for their size."""

from collections.abc import Mapping

from .formats import BYTES
from .layers import Weights

# The share of the noise that must go for each share that the weights grow. One more bit for all of
# them would give about 3.
_LEAST_BARGAIN = 6


def choose_promotions(noises: Mapping[Weights, float]) -> list[Weights]:
    """Takes all the weights, each with the noise of its rounding."""

    def count_added_bits(weights: Weights) -> float:
        format = weights.format
        return weights.values.numel() * (BYTES.bits - format.bits - format.step_bits)

    size = sum(x.values.numel() * (x.format.bits + x.format.step_bits) for x in noises)
    narrow = [x for x in noises if count_added_bits(x) > 0]
    chosen, left = [], sum(noises.values())
    for own in sorted(narrow, key=lambda x: -noises[x] / count_added_bits(x)):
        if noises[own] * size <= _LEAST_BARGAIN * left * count_added_bits(own):
            break
        chosen.append(own)
        left -= noises[own]
    return chosen
