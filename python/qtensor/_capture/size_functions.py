"""The Python functions by which an exported graph computes with sizes, as ATen ops."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

# Hands an op and its arguments to the importer.
Convert = Callable[..., Any]

# The ops by which a graph asks for sizes, and their names in the importer.
SIZE_QUERIES = {"aten::sym_size": "aten::size", "aten::sym_numel": "aten::numel"}
_OPS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.floordiv: "floordiv",
    operator.truediv: "div",
    operator.mod: "remainder",
    operator.pow: "pow",
    operator.neg: "neg",
    operator.abs: "abs",
    operator.eq: "eq",
    operator.ne: "ne",
    operator.lt: "lt",
    operator.le: "le",
    operator.gt: "gt",
    operator.ge: "ge",
    operator.and_: "__and__",
    operator.or_: "__or__",
    math.pow: "pow",
    torch.sym_min: "minimum",
    torch.sym_max: "maximum",
    torch.sym_not: "logical_not",
    torch.sym_ite: "where",
    torch.sym_float: "Float",
    torch.sym_int: "Int",
    math.trunc: "Int",
}
# Each is recorded as the function of `math`, or as PyTorch's symbolic form of it.
_OPS |= {
    function: name
    for name in ("sqrt", "log2", "sin", "cos", "tan", "tanh", "asin", "acos", "atan")
    for function in (getattr(math, name), getattr(torch, f"_sym_{name}"))
}
# These give integers, where their ops keep the dtype.
_ROUNDINGS: dict[Any, str] = {math.floor: "floor", math.ceil: "ceil", round: "round"}


def convert_size_function(function: Any, arguments: Any, convert: Convert) -> Any | None:
    """Returns None if `function` has no counterpart."""
    if function in _OPS:
        return convert(f"aten::{_OPS[function]}", *arguments)
    if function in _ROUNDINGS and all(digits is None for digits in arguments[1:]):
        return convert("aten::Int", convert(f"aten::{_ROUNDINGS[function]}", arguments[0]))
    if function is torch.sym_sum:
        return functools.reduce(functools.partial(convert, "aten::add"), arguments[0])
    return arguments[0] if function is operator.pos else None
