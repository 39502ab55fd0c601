"""What is known of a call before it runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from .._compiler import Symbolic

_MEMORY_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)


class Undecomposable(ValueError):
    """Its message, if it has one, tells the user why."""


@functools.cache
def number_of(value: torch.dtype | torch.layout | torch.memory_format) -> int:
    """Returns the number by which TorchScript knows `value`."""
    if isinstance(value, torch.memory_format):
        return _MEMORY_FORMATS.index(value)
    if isinstance(value, torch.layout):
        return int(torch.ops.prim.layout(torch.empty(0, 0, layout=value)))
    return int(torch.ops.prim.dtype(torch.empty(0, dtype=value, device="meta")))


DTYPES = {
    number_of(dtype): dtype
    for dtype in (
        *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
        *(torch.complex64, torch.complex128),
    )
}
# By the type of a parameter, what the number or the string that it is given stands for.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "ScalarType": DTYPES.__getitem__,
    "Layout": {0: torch.strided}.__getitem__,
    "MemoryFormat": _MEMORY_FORMATS.__getitem__,
    "Device": torch.device,
}


def _as_tensor(value: Any) -> Any:
    """A trace may have a number where a tensor belongs."""
    if value is None or isinstance(value, torch.Tensor):
        return value
    return torch.full((), value)


def _type_name(parameter: torch.Argument) -> str:
    """Returns the type of a parameter as its schema spells it, less any question mark."""
    own = parameter.real_type
    return str(own.getElementType() if isinstance(own, torch.OptionalType) else own)


def outline_of(value: Any) -> Any:
    """Returns a value of the reader's in the form that a `Call` has."""
    match value:
        case list() | tuple():
            return list(map(outline_of, value))
        case torch.Tensor():
            return ("tensor", number_of(value.dtype), list(value.shape))
        case Symbolic() if value.description:
            return value.description
        case None | int() | float() | complex() | str():
            return value
        case torch.dtype() | torch.layout() | torch.memory_format():
            return number_of(value)
        case torch.device():
            return "cpu"
    raise Undecomposable


@dataclass(frozen=True)
class Call:
    """An op, with an outline of each argument of its schema.

    An outline is None, a number, a string, a list of outlines, or one of two leaves: a tensor is
    `("tensor", dtype, sizes)`, and a run-time size is `("size", formula, bound)`. Dtypes, layouts
    and memory formats go by their numbers.
    """

    op: OpOverload
    outlines: Sequence[Any] = field(compare=False)
    # Unlike the outlines, this tells 1 from 1.0 and from True.
    key: str

    @classmethod
    def of(cls, op: OpOverload, outlines: Sequence[Any]) -> Self:
        return cls(op, outlines, repr(outlines))

    @property
    def leaves(self) -> list[tuple[Any, ...]]:
        def find(outline: Any) -> list[tuple[Any, ...]]:
            if isinstance(outline, list):
                return [leaf for item in outline for leaf in find(item)]
            return [outline] if isinstance(outline, tuple) else []

        return find(list(self.outlines))

    def bind(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the op's positional and keyword arguments, with these values as the leaves."""
        remaining = iter(leaves)

        def fill(outline: Any) -> Any:
            if isinstance(outline, list):
                return list(map(fill, outline))
            return next(remaining) if isinstance(outline, tuple) else outline

        name = self.op.overloadpacket.__name__
        takes_numbers = torch._C._should_allow_numbers_as_tensors(name)
        arguments, keywords = [], {}
        for parameter, outline in zip(self.op._schema.arguments, self.outlines, strict=True):
            value = fill(outline)
            if value is not None and (decode := _DECODERS.get(_type_name(parameter))):
                value = decode(value)
            elif "Tensor" in str(parameter.type) and not takes_numbers:
                value = pytree.tree_map(_as_tensor, value)
            if parameter.kwarg_only:
                keywords[parameter.name] = value
            else:
                arguments.append(value)
        return arguments, keywords
