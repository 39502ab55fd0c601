"""Brings operands to the dtypes that NumPy computes in, so that no library's own rules apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dispatch import Operand, beside, cast, to_operand, to_tensor
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, TensorDataType, from_stand_in, stand_in

# A Python number is weak: it takes the dtype of the tensors beside it, if that is of its kind.
_Term = Tensor | int | float


def _terms(function: str, a: Tensor, operands: Sequence[Operand]) -> list[_Term]:
    return [x if type(x) in (int, float) else to_operand(function, a, x) for x in operands]


def _convert(a: Tensor, term: _Term, dtype: TensorDataType) -> Tensor:
    if not isinstance(term, Tensor):
        term = beside(a, np.asarray(term, float if dtype in FOREIGN_FLOATS else dtype.value))
    return cast(term, dtype)


def _dtypes(terms: Sequence[_Term]) -> frozenset[TensorDataType]:
    return frozenset(term.dtype for term in terms if isinstance(term, Tensor))


def promote(function: str, a: Tensor, operands: Sequence[Operand]) -> list[Tensor]:
    """Returns the operands in their common dtype, and with the backend of `a`."""
    terms = _terms(function, a, operands)
    common = np.result_type(*(stand_in(x.dtype) if isinstance(x, Tensor) else x for x in terms))
    dtype = from_stand_in(common, _dtypes(terms))
    return [_convert(a, term, dtype) for term in terms]


def first_tensor(function: str, operands: Sequence[Operand]) -> Tensor:
    """Returns the operand that gives the backend. Numbers alone give NumPy."""
    arrays = [x for x in operands if not isinstance(x, int | float | np.generic | list | tuple)]
    first = next((x for x in arrays if isinstance(x, Tensor)), (arrays or operands)[0])
    return to_tensor(function, "an array or a qt.array.Tensor", first)


def resolve(ufunc: np.ufunc, *operands: Operand) -> tuple[list[Tensor], TensorDataType]:
    """Returns the operands as `ufunc` would cast them, and the dtype of its result."""
    a = first_tensor(ufunc.__name__, operands)
    terms = _terms(ufunc.__name__, a, operands)
    given: list[Any] = [stand_in(x.dtype) if isinstance(x, Tensor) else type(x) for x in terms]
    loop = ufunc.resolve_dtypes((*given, None))
    sources = _dtypes(terms)
    *inputs, output = (from_stand_in(dtype, sources) for dtype in loop)
    return [_convert(a, *pair) for pair in zip(terms, inputs, strict=True)], output
