"""Brings operands to the dtypes that NumPy computes in, so that no library's own rules apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dispatch import Operand, beside, cast, not_a_tensor, to_operand
from ._tensor import Tensor
from ._types import FOREIGN_FLOATS, TensorDataType, from_stand_in, stand_in

# A Python number is weak: it takes the dtype of the tensors beside it, if that is of its kind.
_Term = Tensor | int | float


def _terms(function: str, operands: Sequence[Operand]) -> tuple[Tensor, list[_Term]]:
    """Returns the first Tensor, and the operands as Tensors and Python numbers."""
    first = next((x for x in operands if isinstance(x, Tensor)), None)
    if first is None:
        raise not_a_tensor(function, "a qt.array.Tensor", operands[0])
    return first, [
        x if type(x) in (int, float) else to_operand(function, first, x) for x in operands
    ]


def _convert(first: Tensor, term: _Term, dtype: TensorDataType) -> Tensor:
    if not isinstance(term, Tensor):
        term = beside(first, np.asarray(term, float if dtype in FOREIGN_FLOATS else dtype.value))
    return cast(term, dtype)


def _dtypes(terms: Sequence[_Term]) -> list[TensorDataType]:
    return [term.dtype for term in terms if isinstance(term, Tensor)]


def promote(function: str, *operands: Operand) -> list[Tensor]:
    """Returns the operands in their common dtype."""
    first, terms = _terms(function, operands)
    common = np.result_type(*(stand_in(x.dtype) if isinstance(x, Tensor) else x for x in terms))
    dtype = from_stand_in(common, _dtypes(terms))
    return [_convert(first, term, dtype) for term in terms]


def resolve(ufunc: np.ufunc, *operands: Operand) -> tuple[list[Tensor], TensorDataType]:
    """Returns the operands as `ufunc` would cast them, and the dtype of its result."""
    first, terms = _terms(ufunc.__name__, operands)
    given: list[Any] = [stand_in(x.dtype) if isinstance(x, Tensor) else type(x) for x in terms]
    loop = ufunc.resolve_dtypes((*given, None))
    *inputs, output = (from_stand_in(dtype, _dtypes(terms)) for dtype in loop)
    return [_convert(first, *pair) for pair in zip(terms, inputs, strict=True)], output
