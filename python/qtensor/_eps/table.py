"""The table of laws, by torch function.

A law takes the call, and then the function's own arguments, with an `Operand` for each QTensor. It
returns the steps of the first result, or of each, or None if there was no eps to lose.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import GetSetDescriptorType
from typing import Any

import torch
from torch.nn import functional

from .._pytorch import is_oldest
from .steps import Steps

type Function = Callable[..., Any]
type Outcome = Steps | list[Steps] | None
type Law = Callable[..., Outcome]

NAMESPACES: dict[str, Any] = {
    "torch": torch,
    "Tensor": torch.Tensor,
    "F": functional,
    "aten": torch.ops.aten,
}

_LAWS: dict[Any, Law] = {}


@dataclass(frozen=True, slots=True)
class Call:
    """A call that has run."""

    func: Function
    results: list[torch.Tensor]


def find_functions(names: str) -> list[Any]:
    """Returns the functions of these names, and their in-place forms. `F.pad` is that one alone."""
    return [function for name in names.split() for function in _find(name)]


def _find(name: str) -> list[Any]:
    # The marker ops go by their names, since each is defined only once it is needed.
    if name.startswith("qtensor::"):
        return [name]
    owner, _, name = name.rpartition(".")
    spellings = (name, f"__i{name[2:]}" if name.startswith("__") else f"{name}_")
    namespaces = [NAMESPACES[owner]] if owner else NAMESPACES.values()
    found = [getattr(own, spelling, None) for own in namespaces for spelling in spellings]
    # A property reaches `__torch_function__` as its getter.
    found = [own.__get__ if isinstance(own, GetSetDescriptorType) else own for own in found]
    assert any(map(callable, found)) or not is_oldest(), f"PyTorch has no {name}"
    return list(filter(callable, found))


def law[T: Law](names: str) -> Callable[[T], T]:
    """Registers a law for what `find_functions` finds."""

    def register(function: T) -> T:
        _LAWS.update(dict.fromkeys(find_functions(names), function))
        return function

    return register


def find_law(func: Function) -> Law | None:
    packet = getattr(func, "overloadpacket", func)
    return _LAWS.get(packet) or _LAWS.get(getattr(packet, "_qualified_op_name", None))
