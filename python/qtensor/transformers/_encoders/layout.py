"""What the stand-in for an encoder must know of its compiled program."""

from dataclasses import dataclass
from typing import Any, Self

BATCH, LENGTH = "batch", "length"
MASK, TOKEN_TYPES = "attention_mask", "token_type_ids"


@dataclass(frozen=True)
class Input:
    name: str
    # The size of each axis, or its name if it is dynamic.
    shape: list[int | str]
    # "float32", "int64" or "bool".
    dtype: str
    # The value of every element if a call leaves the input out. It is None if a call must have it.
    default: int | None


@dataclass(frozen=True)
class EncoderLayout:
    """It is saved as JSON beside the program."""

    # The main input comes first.
    inputs: list[Input]
    # The bound of each dynamic axis.
    bounds: dict[str, int]
    # Keywords that the model accepts and does not read.
    ignored: list[str]
    result_class: str

    @classmethod
    def read(cls, inputs: list[dict[str, Any]], **fields: Any) -> Self:
        layout = cls([Input(**own) for own in inputs], **fields)
        if not layout.inputs or not all(type(n) is int and n > 0 for n in layout.bounds.values()):
            raise ValueError("it must have an input, and each bound must be positive")
        axes = {axis for own in layout.inputs for axis in own.shape if isinstance(axis, str)}
        if axes | {BATCH} != layout.bounds.keys():
            raise ValueError("each dynamic axis must have a bound")
        return layout

    @property
    def max_batch(self) -> int:
        return self.bounds[BATCH]

    @property
    def max_length(self) -> int | None:
        return max((n for axis, n in self.bounds.items() if axis != BATCH), default=None)
