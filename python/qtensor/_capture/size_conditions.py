"""Conditions on the sizes of dynamic axes, and the checks that a call needs for them."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._interface.signature import Input

# Applies a function to numbers, or to whatever stands for them.
Apply = Callable[..., Any]

# A condition on one axis is tried at each size, if there are no more than this.
_MAX_TRIED_SIZES = 2048
# What sets the name of an axis apart from that of a function.
_AXIS = "$"

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.Not: torch.sym_not,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_EXTREMES = {"max": torch.sym_max, "min": torch.sym_min}
_SCOPE = {"math": math, "torch": torch, "inf": math.inf, "float": torch.sym_float}


class _Bind(ast.NodeTransformer):
    """Puts a number or an axis for each size of `args`, and its value for each plain argument."""

    def __init__(self, arguments: Sequence[Any], dynamic: Mapping[str, int]) -> None:
        self._arguments, self._dynamic = arguments, dynamic

    def _size(self, own: Input, axis: int) -> ast.expr:
        name = own.names[axis]
        return ast.Name(_AXIS + name) if name in self._dynamic else ast.Constant(own.shape[axis])

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        index = ast.literal_eval(node.slice)
        match node.value:
            case ast.Call(ast.Attribute(ast.Subscript(_, ast.Constant(int(number))), query)):
                own = self._arguments[number]
                if query == "size":
                    return self._size(own, index)
                stride: ast.expr = ast.Constant(1)
                for axis in range(index + 1, len(own.shape)):
                    stride = ast.BinOp(stride, ast.Mult(), self._size(own, axis))
                return stride
        return ast.Constant(self._arguments[index])


class Condition:
    def __init__(self, source: str, arguments: Sequence[Any], dynamic: Mapping[str, int]) -> None:
        """`source` is a guard's Python, and `arguments` has an Input for each tensor in it."""
        self._tree = _Bind(arguments, dynamic).visit(ast.parse(source, mode="eval").body)
        names = (own.id for own in ast.walk(self._tree) if isinstance(own, ast.Name))
        self.axes = sorted({x.removeprefix(_AXIS) for x in names if x.startswith(_AXIS)})

    def __str__(self) -> str:
        return ast.unparse(self._tree).replace(_AXIS, "")

    def evaluate(self, sizes: Mapping[str, Any], apply: Apply = operator.call) -> Any:
        def compute(node: ast.expr) -> Any:
            match node:
                case ast.Name(name) if name.startswith(_AXIS):
                    return sizes[name.removeprefix(_AXIS)]
                case ast.Constant(value):
                    return value
                case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                    return apply(_OPERATORS[type(op)], compute(left), compute(right))
                case ast.UnaryOp(unary, operand):
                    return apply(_OPERATORS[type(unary)], compute(operand))
                case ast.BoolOp(connective, operands):
                    return fold(_OPERATORS[type(connective)], operands)
                case ast.IfExp(test, first, second):
                    return apply(torch.sym_ite, *map(compute, (test, first, second)))
                case ast.Call(ast.Name(name), operands) if name in _EXTREMES:
                    return fold(_EXTREMES[name], operands)
                case ast.Call(function, operands):
                    return apply(compute(function), *map(compute, operands))
            return eval(ast.unparse(node), dict(_SCOPE))

        def fold(function: Any, operands: list[ast.expr]) -> Any:
            return functools.reduce(functools.partial(apply, function), map(compute, operands))

        return compute(self._tree)

    def holds(self, sizes: Mapping[str, int]) -> bool:
        try:
            return bool(self.evaluate(sizes))
        except ZeroDivisionError:
            return False


class Check(NamedTuple):
    condition: Condition
    message: str


def _find_unproven(
    conditions: Sequence[Condition], ranges: Mapping[str, range]
) -> Iterator[Condition]:
    """Yields the conditions that the ends of the ranges do not show to hold."""
    from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true

    shapes = ShapeEnv()
    symbols = {axis: shapes.create_unbacked_symint() for axis in ranges}
    for axis, sizes in ranges.items():
        shapes.constrain_symbol_range(symbols[axis].node.expr, sizes[0], sizes[-1])
    for condition in conditions:
        try:
            if statically_known_true(condition.evaluate(symbols)):
                continue
        except Exception:
            # PyTorch has no symbolic form of one of its functions.
            pass
        yield condition


def find_checks(conditions: Sequence[Condition], ranges: Mapping[str, range]) -> list[Check]:
    """Returns a check for each condition that may fail for sizes within `ranges`."""
    unproven = list(_find_unproven(conditions, ranges)) if conditions else []
    checks, multiples = [], {}
    for axis, sizes in ranges.items():
        own, tried = [x for x in unproven if x.axes == [axis]], sizes[:_MAX_TRIED_SIZES]
        allowed = [n for n in tried if all(x.holds({axis: n}) for x in own)] if own else []
        if len(allowed) == len(sizes):
            unproven = [x for x in unproven if x not in own]
        elif (step := math.gcd(*allowed)) > 1 and len(allowed) > 1:
            multiples[axis] = step, [n for n in tried if n % step == 0]
    for condition in unproven:
        message = f"the model was captured only for sizes at which {condition}"
        if len(condition.axes) == 1 and (axis := condition.axes[0]) in multiples:
            step, sizes_of_step = multiples[axis]
            if all(condition.holds({axis: n}) for n in sizes_of_step):
                message = f"the model needs axis '{axis}' to be a multiple of {step}"
        checks.append(Check(condition, message))
    return checks
