"""What a stand-in must know of its compiled program, and the names that the two share."""

from dataclasses import dataclass
from typing import get_type_hints


@dataclass(frozen=True)
class Layout:
    """It is saved as JSON beside the program."""

    max_batch: int
    max_length: int
    # The most tokens of a row that one call of the entry `decode` takes.
    chunk: int
    layers: int
    # Whether a token's position, if none is given, leaves out the padding in front of it.
    positions_skip_padding: bool
    # How far the model shifts its labels. It is None if its loss is no plain cross-entropy.
    label_shift: int | None
    # Whether the entries `encode` and `attend` take the encoder's mask.
    takes_source_mask: bool
    # The size of that mask, if it is fixed, as for a sound.
    source_frames: int | None

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Layout).items():
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"{name} cannot be {value!r}")
        if min(self.max_batch, self.max_length, self.chunk, self.layers) < 1:
            raise ValueError("each size must be positive")


def name_states(layer: int, *, is_cross: bool) -> tuple[str, str]:
    """Returns the names of the codes of a layer's keys, and of its values."""
    prefix = "cross_" if is_cross else ""
    return f"{prefix}keys_{layer}", f"{prefix}values_{layer}"


def name_steps(codes: str) -> str:
    return f"{codes}_steps"


def find_layer(codes: str) -> int:
    return int(codes.rpartition("_")[2])
