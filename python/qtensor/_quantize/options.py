"""The options of `quantize`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from torch import fx

from .formats import BYTES, GROUP_UNIT, Format, fit_group
from .layers import Weights
from .ranges import RANGES

_GROUP_SIZE = 32
# Wider weights lose little with one step for a whole row.
_MOST_NARROW_BITS = 6


@dataclass(frozen=True)
class Options:
    activations: str
    ranges: str
    weight_bits: int
    group_size: int | None
    keep_float: Collection[str]
    # Whether products of activations become integer, or which. With None, their share decides.
    integer_attention: Callable[[fx.Node], bool] | bool | None = None

    def __post_init__(self) -> None:
        _check_choice("activations", self.activations, ["auto", "static", "per_token", "per_block"])
        _check_choice("ranges", self.ranges, list(RANGES))
        _check_choice("weight_bits", self.weight_bits, list(range(2, 9)))
        size = self.group_size
        if size is not None and (not isinstance(size, int) or size <= 0 or size % GROUP_UNIT):
            raise ValueError(
                f"group_size must be a positive multiple of {GROUP_UNIT}, but is {size!r}"
            )

    @property
    def weight_top(self) -> int:
        """The largest code of the weights."""
        return (1 << self.weight_bits - 1) - 1

    @property
    def may_widen(self) -> bool:
        """Whether activations may have more than 8 bits."""
        return self.activations == "auto"

    @property
    def is_narrow(self) -> bool:
        return self.weight_bits <= _MOST_NARROW_BITS

    @property
    def has_groups(self) -> bool:
        return self.group_size is not None or self.is_narrow

    def fit_block(self, width: int) -> int | None:
        """Returns the size of the groups of a row of weights, and of the blocks of its input."""
        return fit_group(width, self.group_size or _GROUP_SIZE)

    def choose_format(self, weights: Weights) -> Format:
        group = self.fit_block(weights.values.shape[1]) if weights.is_matrix else None
        if self.has_groups and group:
            return Format(self.weight_bits, group)
        return Format(self.weight_bits) if weights.layers else BYTES


def _check_choice(option: str, value: object, choices: list[object]) -> None:
    if value not in choices:
        raise ValueError(f"{option} must be one of {choices}, but is {value!r}")
