"""The tensors that stand for Python's numbers in a trace, and how they come from sizes.

The tracer gives each size as a tensor with no axes, so that it can follow arithmetic on it. The
same serves for `x.item()` and `len(x)`.
"""

import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch

from .._labels.capture import static_shape, static_size
from .checks import DIVIDES_BY_ZERO, check
from .places import find_user_frame

_Tensor = torch.Tensor
SIZE_QUERIES = {
    _Tensor.shape.__get__,  # type: ignore[attr-defined]
    _Tensor.size,
    _Tensor.numel,
    _Tensor.nelement,
    torch.numel,
}
# What `n += 1` and its kin call, and what they do to a number of Python's.
_AUGMENTED = {
    name + "_": getattr(_Tensor, name)
    for name in ("add", "sub", "mul", "div", "floor_divide", "remainder", "pow")
}
# Which operand each division divides by.
_DIVISORS = {"div": 1, "floordiv": 1, "remainder": 1, "rdiv": 0, "rfloordiv": 0, "rmod": 0}
_NARROW = (torch.uint8, torch.int8, torch.int16, torch.int32)


@dataclass(frozen=True, eq=False)
class Query:
    """A size that the model has asked a tensor for."""

    answer: int


@dataclass(frozen=True)
class Formula:
    """How a number comes from sizes."""

    queries: tuple[Query, ...]
    # Takes a vector of other answers for each query, and gives the vector of numbers.
    compute: Callable[[Mapping[Query, torch.Tensor]], torch.Tensor]


class StandIn(torch.Tensor):
    """A tensor that the model has been given where it asked for a number."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __hash__(self) -> int:
        # A tensor's is its address, so no set or dict would be found to hold it.
        return hash(float(self) if self.is_floating_point() else int(self))

    def __format__(self, specification: str) -> str:
        return format(self.as_subclass(_Tensor), specification)

    def __round__(self, digits: int | None = None) -> torch.Tensor:
        if not self.is_floating_point():
            return self
        return self.round().long() if digits is None else self.round(decimals=digits)


class _Size(torch.Tensor):
    """A size that tells who uses it as a key. Its hash is a tensor's, so no table holds it."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    users: set[CodeType]

    def __hash__(self) -> int:
        if frame := find_user_frame():
            self.users.add(frame.f_code)
        return id(self)

    __format__ = StandIn.__format__


def traced_len(value: Any) -> Any:
    """Like `len`, but gives a tensor's as a size that the tracer follows."""
    if type(value) is not torch.Tensor or not torch._C._is_tracing() or not value.dim():
        return builtins.len(value)
    size: Any = value.size(0)
    size.__class__ = StandIn
    return size


class Numbers:
    def __init__(self) -> None:
        # By id. Holding a tensor keeps its id from being reused.
        self._tensors: dict[int, torch.Tensor] = {}
        self._formulas: dict[int, Formula] = {}
        self._held: list[torch.Tensor] = []
        # The code that has looked a size up in a set or a dict.
        self.size_lookups: set[CodeType] = set()

    def formula_of(self, value: object) -> Formula | None:
        return self._formulas.get(id(value))

    def add_size(self, size: torch.Tensor) -> None:
        query = Query(static_size(size))
        size.__class__ = _Size
        vars(size)["users"] = self.size_lookups
        self._tensors[id(size)] = size
        self._formulas[id(size)] = Formula((query,), lambda answers: answers[query].clone())

    def stand_in_for(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the tensor to give for `tensor.item()`."""
        # Python's integers do not wrap.
        dtype = tensor.dtype if tensor.is_floating_point() else torch.int64
        number = tensor.reshape(()).to(dtype, copy=True)
        number.__class__ = StandIn
        self._tensors[id(number)] = number
        return number

    def out_of_place(self, func: Any, args: Any) -> Any:
        """Returns the function to call for `func`, which must not change a number."""
        if args and id(args[0]) in self._tensors:
            return _AUGMENTED.get(getattr(func, "__name__", ""), func)
        return func

    def act_as_python(self, func: Any, args: Any) -> Any:
        """Returns the operands with which `func` treats a stand-in as it would a number."""
        if len(args) != 2 or StandIn not in map(type, args):
            return args
        name = getattr(func, "__name__", "").strip("_")
        others = [x for x in args if torch.is_tensor(x) and id(x) not in self._tensors]
        if not others and name in _DIVISORS and type(args[_DIVISORS[name]]) is StandIn:
            check(args[_DIVISORS[name]] != 0, DIVIDES_BY_ZERO)
        # A number has no say in the dtype, which a tensor with no axes would have.
        if others and name in ("add", "sub", "rsub", "mul") and others[0].dtype in _NARROW:
            is_whole = (type(x) is StandIn and not x.is_floating_point() for x in args)
            return [
                x.to(others[0].dtype) if own else x for x, own in zip(args, is_whole, strict=True)
            ]
        return args

    def derive(self, result: torch.Tensor, func: Any, args: Any, kwargs: Any) -> None:
        """Takes note of a result with no axes, if it is computed from numbers."""
        tensors = [value for value in args if isinstance(value, torch.Tensor)]
        if tensors and all(id(tensor) in self._tensors for tensor in tensors):
            self._tensors[id(result)] = result
            if any(isinstance(tensor, StandIn) for tensor in tensors):
                result.__class__ = StandIn

        operands = [self.formula_of(value) or value for value in args]
        formulas = [operand for operand in operands if isinstance(operand, Formula)]
        if not formulas or any(map(static_shape, tensors)):
            return

        def compute(answers: Mapping[Query, torch.Tensor]) -> Any:
            given = (x.compute(answers) if isinstance(x, Formula) else x for x in operands)
            return func(*given, **kwargs)

        queries = tuple(dict.fromkeys(query for formula in formulas for query in formula.queries))
        self._formulas[id(result)] = Formula(queries, compute)
        self._held.append(result)
