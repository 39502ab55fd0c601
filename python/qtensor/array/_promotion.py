"""Brings operands to the dtypes that NumPy computes in, so that no library's own rules apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dispatch import Operand, beside, cast, not_a_tensor, to_operand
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


def resolve(ufunc: np.ufunc, *operands: Operand) -> tuple[list[Tensor], TensorDataType]:
    """Returns the operands as `ufunc` would cast them, and the dtype of its result."""
    a = next((x for x in operands if isinstance(x, Tensor)), None)
    if a is None:
        raise not_a_tensor(ufunc.__name__, "a qt.array.Tensor", operands[0])
    terms = _terms(ufunc.__name__, a, operands)
    given: list[Any] = [stand_in(x.dtype) if isinstance(x, Tensor) else type(x) for x in terms]
    loop = ufunc.resolve_dtypes((*given, None))
    sources = _dtypes(terms)
    *inputs, output = (from_stand_in(dtype, sources) for dtype in loop)
    return [_convert(a, *pair) for pair in zip(terms, inputs, strict=True)], output
