"""Tensors whose axes have names: constructors, functions and `nn` modules.

Each method of `NamedTensor` is also a function here, as in `named.softmax(x, "key")`.
"""

import torch

from . import distributions, nn
from ._base import Method
from ._functions import assert_match, cat, constructor, dot, function_form, stack, tensor, where
from ._names import AxisError, UnsupportedMethodError
from ._tensor import NamedTensor

arange = constructor(torch.arange)
empty = constructor(torch.empty)
full = constructor(torch.full)
ones = constructor(torch.ones)
rand = constructor(torch.rand)
randint = constructor(torch.randint)
randn = constructor(torch.randn)
zeros = constructor(torch.zeros)

__all__ = [
    "AxisError",
    "NamedTensor",
    "arange",
    "assert_match",
    "cat",
    "distributions",
    "dot",
    "empty",
    "full",
    "nn",
    "ones",
    "rand",
    "randint",
    "randn",
    "stack",
    "tensor",
    "where",
    "zeros",
]

# They are no globals, since many would hide a builtin.
_FUNCTION_FORMS = {
    name: function_form(method)
    for name in dir(NamedTensor)
    if not name.startswith("_") and callable(method := getattr(NamedTensor, name))
}


def __getattr__(name: str) -> Method:
    if name not in _FUNCTION_FORMS:
        raise UnsupportedMethodError(f"qtensor.named has no {name!r}")
    return _FUNCTION_FORMS[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_FUNCTION_FORMS})
