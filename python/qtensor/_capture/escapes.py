"""What to do where a tensor's value reaches Python, which a trace cannot follow.

The trace then holds only for inputs that give the same value. For a condition or an integer that
becomes a check, which the compiled model makes at each call. A float that is computed from the
inputs would hardly ever be the same again, so that is refused.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._labels.capture import untraced
from .._pytorch import can_read_torchscript
from .checks import check, check_is_among
from .memory import MemoryWatch, memory_of
from .numbers import Formula, Numbers
from .places import Place, find_user_frame, place_of

# A line, and the number of escapes that came before on that line.
Key = tuple[Place, int]
# The values for which a trace is known to hold, or None if it does for all.
Allowed = Mapping[Key, Collection[float] | None]

KEEPS_ONE_SIDE = (
    "this condition was {value} for the example, and the compiled model has only that side; to "
    "have both, use torch.where"
    + (", torch.cond or torch.jit.script" if can_read_torchscript() else " or torch.cond")
)
KEEPS_ONE_VALUE = (
    "this takes a Python value from a tensor, and the compiled model holds only for the one that "
    "the example gave; compute with the tensor itself"
)
READS_FLOAT = (
    "this turns a tensor into a Python float, so the example's value would be compiled in; "
    "compute with the tensor itself, or with its item()"
)
READS_MEMORY = (
    "this uses the memory of a tensor where PyTorch cannot follow it, as NumPy, DLPack and "
    "copy.copy do, so the example's values would be compiled in; use PyTorch's ops, such as clone()"
)


@dataclass(frozen=True)
class Escape:
    # A tuple has the elements of a tensor.
    value: bool | int | float | tuple[float, ...]
    # Whether it comes from the values of the inputs, and not from their sizes alone.
    is_data: bool
    formula: Formula | None


def _comes_from_inputs(tensor: torch.Tensor) -> bool:
    """Whether the trace under way computes `tensor` from the values or the sizes of its inputs."""
    seen, pending = set(), [torch._C._get_value_trace(tensor).node()]  # type: ignore[attr-defined]
    while pending:
        node = pending.pop()
        if node.kind() == "prim::Param":
            return True
        if node not in seen:
            seen.add(node)
            pending += [value.node() for value in node.inputs()]
    return False


class Escapes:
    """Records the escapes of one trace, and adds their checks to it.

    Without `allowed`, those of sizes get no checks, so that traces at other sizes compare equal.
    """

    def __init__(self, memory: MemoryWatch, numbers: Numbers, allowed: Allowed | None) -> None:
        self.seen: dict[Key, Escape] = {}
        self.refusals: list[str] = []
        self._memory, self._numbers, self._allowed = memory, numbers, allowed
        self._counts: Counter[Place] = Counter()

    def is_data(self, tensor: torch.Tensor) -> bool:
        return self._memory.is_data(memory_of(tensor))

    def may_vary(self, tensor: torch.Tensor) -> bool:
        """Whether another call could give `tensor` other values or sizes."""
        if self.is_data(tensor) or self._numbers.formula_of(tensor):
            return True
        return not (tensor.requires_grad and tensor.is_leaf) and _comes_from_inputs(tensor)

    def refuse(self, message: str, place: Place | None = None) -> None:
        self.refusals.append(f"{(place or place_of(find_user_frame())).prefix}error: {message}")

    def add_memory(self, tensor: torch.Tensor) -> None:
        """Python has been given the memory of `tensor`."""
        if self.is_data(tensor):
            self.refuse(READS_MEMORY)
        else:
            self.add(tensor)

    def add(self, tensor: torch.Tensor, as_dtype: torch.dtype | None = None) -> None:
        """Python has read the elements of `tensor`, and converted them to any `as_dtype`."""
        if not self.may_vary(tensor):
            return
        formula, is_data = self._numbers.formula_of(tensor), self.is_data(tensor)
        if as_dtype not in (None, tensor.dtype):
            tensor = tensor.to(as_dtype)
        if is_data and tensor.is_floating_point():
            self.refuse(READS_FLOAT)
            return
        with untraced():
            value: Any = tensor.item() if tensor.numel() == 1 else tuple(tensor.flatten().tolist())

        place = place_of(find_user_frame())
        key = place, self._counts[place]
        self._counts[place] += 1
        self.seen[key] = Escape(value, is_data, formula)
        if not is_data and self._allowed is None:
            return
        if (values := (self._allowed or {}).get(key, [value])) is None:
            return
        if isinstance(value, bool):
            check(tensor if value else ~tensor, KEEPS_ONE_SIDE.format(value=value))
        elif isinstance(value, tuple):
            check(tensor.flatten() == torch.tensor(value, dtype=tensor.dtype), KEEPS_ONE_VALUE)
        else:
            check_is_among(tensor, values, KEEPS_ONE_VALUE)
