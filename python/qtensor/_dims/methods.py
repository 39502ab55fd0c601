"""Gives DimTensor the methods and operators of `torch.Tensor`, and routes torch functions."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any

import torch

from .batching import Function, Keywords, batched, elementwise
from .binding import check_present, order, to_axis
from .creation import DimList
from .indexing import get_item, index, set_item
from .rules import ARITHMETIC, COMPARISONS, run
from .tensor import Bound, Dim, DimTensor, unwrap

_OPERANDS = (DimTensor, torch.Tensor, int, float, numbers.Number, torch.SymInt, torch.SymFloat)
# The properties whose values have dims.
_PROPERTY_RULES = {
    **dict.fromkeys(("T", "mT", "H", "mH"), batched),
    **dict.fromkeys(("real", "imag", "grad"), elementwise),
}


def _torch_function(
    cls: type, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Keywords | None = None
) -> Any:
    return run(func, args, kwargs or {})


def _method(name: str) -> Function:
    func = getattr(torch.Tensor, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return run(func, args, kwargs)

    method.__name__, method.__doc__ = name, func.__doc__
    return method


def _operator(name: str) -> Function:
    func = getattr(torch.Tensor, name)

    def method(self: DimTensor, other: Any) -> Any:
        return run(func, (self, other), {}) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _property(name: str) -> property:
    read = operator.attrgetter(name)
    if rule := _PROPERTY_RULES.get(name):
        return property(lambda self: rule(read, (self,), {}))
    return property(lambda self: read(unwrap(self)))


def _size(self: DimTensor, dim: Dim | int | None = None) -> Any:
    """The shape, or the size of one positional axis or bound dim."""
    if dim is None:
        return self.shape
    if isinstance(axis := to_axis(self, dim), int):
        return self.shape[axis]
    check_present(self, (axis,))
    return axis.size


def _install() -> None:
    binary = [f"{side}{name}" for name in ARITHMETIC for side in ("", "r", "i")]
    binary += [*COMPARISONS, "matmul", "rmatmul"]
    members: dict[str, Any] = {
        **{
            name: _method(name) if callable(getattr(torch.Tensor, name)) else _property(name)
            for name in dir(torch.Tensor)
            if not name.startswith("_") and name not in vars(DimTensor)
        },
        **{f"__{name}__": _operator(f"__{name}__") for name in binary},
        **{name: _method(name) for name in ("__neg__", "__pos__", "__abs__", "__invert__")},
        "__torch_function__": classmethod(_torch_function),
        "data": property(_method("detach")),
        "index": index,
        "order": order,
        "size": _size,
    }
    for owner, own in (
        (DimTensor, members),
        (Bound, {"__getitem__": get_item, "__setitem__": set_item}),
        # As with a number, `i += 1` makes a new value.
        (Dim, {f"__i{name}__": members[f"__{name}__"] for name in ARITHMETIC}),
        (DimList, {"__torch_function__": members["__torch_function__"]}),
    ):
        for name, member in own.items():
            setattr(owner, name, member)


_install()
