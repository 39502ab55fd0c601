"""Notes where a traced model turns a size into a Python value, which the trace cannot follow.

Under the tracer a size is a tensor with no axes, so every use of one shows to a function mode.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.jit._trace import TracerWarning
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .._labels.capture import static_shape, untraced
from .places import Place, find_user_frame, place_of

_Tensor = torch.Tensor
_QUERIES = {
    _Tensor.shape.__get__,  # type: ignore[attr-defined]
    _Tensor.size,
    _Tensor.numel,
    _Tensor.nelement,
    torch.numel,
}
_CONVERSIONS = {
    _Tensor.__bool__,
    _Tensor.__float__,
    _Tensor.__index__,
    _Tensor.__int__,
    _Tensor.__array__,
    _Tensor.item,
    _Tensor.numpy,
    _Tensor.tolist,
}
_CONSTRUCTORS = {torch.tensor, torch.as_tensor, _Tensor.new_tensor}
# The functions whose result may keep its size while their operand grows.
_WINDOWS = re.compile(r"conv|pool|__getitem__|interpolate")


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
    uses_data: bool = False


@dataclass(frozen=True)
class Escape:
    value: bool | int | float
    formula: Formula
    # The integers in the function that took the value, which it may be compared with.
    literals: frozenset[int]


def _ask(answer: int) -> Formula:
    query = Query(answer)
    return Formula((query,), lambda answers: answers[query].clone())


class EscapeWatch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        # Each is keyed by its line, and by how many came before it on that line.
        self.escapes: dict[tuple[Place, int], Escape] = {}
        # The sizes of each axis before and after one of `_WINDOWS`, by line.
        self.windows: dict[Place, list[tuple[int, int]]] = {}
        self._counts: Counter[Place] = Counter()
        # Holding a tensor keeps its id from being reused.
        self._formulas: dict[int, tuple[torch.Tensor, Formula]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch._C._is_tracing():
            return func(*args, **kwargs)
        if func is _Tensor.__len__ or func in _CONVERSIONS:
            return self._convert(func, args, kwargs)
        if func in _CONSTRUCTORS:
            for item in pytree.tree_leaves(args):
                self._note(item)
        result = func(*args, **kwargs)
        if func in _QUERIES:
            for size in result if isinstance(result, tuple) else [result]:
                if isinstance(size, torch.Tensor):
                    with untraced():
                        self._formulas[id(size)] = size, _ask(int(size))
        elif type(result) is torch.Tensor and not static_shape(result):
            self._derive(result, func, args, kwargs)
        elif _WINDOWS.search(getattr(func, "__name__", "")) and args:
            self._note_window(args[0], result)
        return result

    def _note_window(self, source: object, result: object) -> None:
        if isinstance(source, torch.Tensor) and isinstance(result, torch.Tensor):
            before, after = static_shape(source), static_shape(result)
            if len(before) == len(after):
                sizes = self.windows.setdefault(place_of(find_user_frame()), [])
                sizes += zip(before, after, strict=True)

    def _formula_of(self, value: object) -> Formula | None:
        return self._formulas[id(value)][1] if id(value) in self._formulas else None

    def _derive(self, result: torch.Tensor, func: Any, args: Any, kwargs: Any) -> None:
        operands = [self._formula_of(value) or value for value in args]
        formulas = [own for own in operands if isinstance(own, Formula)]
        data = [own for own in operands if isinstance(own, torch.Tensor)]
        if not formulas or any(map(static_shape, data)):
            return

        def compute(answers: Mapping[Query, torch.Tensor]) -> Any:
            given = (own.compute(answers) if isinstance(own, Formula) else own for own in operands)
            return func(*given, **kwargs)

        queries = tuple(dict.fromkeys(query for own in formulas for query in own.queries))
        uses_data = bool(data) or any(own.uses_data for own in formulas)
        self._formulas[id(result)] = result, Formula(queries, compute, uses_data)

    def _convert(self, func: Any, args: Any, kwargs: Any) -> Any:
        # PyTorch would warn of every size, and on a line of this file.
        with untraced():
            result = func(*args, **kwargs)
        if func is _Tensor.__len__:
            self._record(result, _ask(result))
            return result
        formula = self._formula_of(args[0])
        if formula is not None:
            self._note(args[0], is_flag=func is _Tensor.__bool__)
        if formula is None or formula.uses_data:
            warnings.warn(
                "this turns a tensor into a Python value, which the trace keeps as a constant",
                TracerWarning,
                stacklevel=3,
            )
        return result

    def _note(self, size: Any, is_flag: bool = False) -> None:
        if formula := self._formula_of(size):
            with untraced():
                self._record(bool(size) if is_flag else size.item(), formula)

    def _record(self, value: bool | int | float, formula: Formula) -> None:
        frame = find_user_frame()
        place = place_of(frame)
        literals = frozenset(n for n in (frame.f_code.co_consts if frame else ()) if type(n) is int)
        self.escapes[place, self._counts[place]] = Escape(value, formula, literals)
        self._counts[place] += 1
