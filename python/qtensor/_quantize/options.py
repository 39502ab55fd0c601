"""The options of `quantize`."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    activations: str
    ranges: str
    weight_bits: int
    keep_float: Collection[str]

    @property
    def weight_top(self) -> int:
        """The largest code of the weights."""
        return (1 << self.weight_bits - 1) - 1

    @property
    def may_widen(self) -> bool:
        """Whether activations may have more than 8 bits."""
        return self.activations == "auto"
