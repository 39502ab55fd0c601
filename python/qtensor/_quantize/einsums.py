"""Spells an einsum of two operands as a linear layer or a matmul, where it is one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

_ATEN = torch.ops.aten

_Labels = list[str]
_Function = Callable[[Any, Any], Any]


def parse(equation: str, ranks: Sequence[int]) -> list[_Labels] | None:
    """Returns the labels of each operand and of the result, unless that is left implicit."""
    operands, arrow, result = equation.replace(" ", "").replace("...", "*").partition("->")
    terms = operands.split(",")
    hidden = [rank - len(x) + 1 if "*" in x else 0 for x, rank in zip(terms, ranks, strict=True)]

    def expand(term: str, count: int) -> _Labels:
        before, _, after = term.partition("*")
        return [*before, *(str(axis) for axis in range(-count, 0) if "*" in term), *after]

    labels = [*map(expand, terms, hidden), expand(result, max(hidden))]
    return labels if arrow and all(len({*own}) == len(own) for own in labels) else None


def _arrange(x: Any, labels: _Labels, order: _Labels) -> Any:
    return x if labels == order else _ATEN.permute.default(x, list(map(labels.index, order)))


def _split(left: _Labels, right: _Labels, result: _Labels) -> tuple[_Labels, ...] | None:
    """Returns the labels of the batch, the rows, the columns and the sum."""
    batch = [x for x in result if x in left and x in right]
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]
    summed = [x for x in left if x in right and x not in result]
    is_product = summed and columns and {*rows, *columns} <= {*result}
    return (batch, rows, columns, summed) if is_product else None


def as_linear(labels: Sequence[_Labels], shape: Sequence[int]) -> _Function | None:
    """The second operand is weights of this `shape`."""
    left, right, result = labels
    if not (parts := _split(left, right, result)) or parts[0]:
        return None
    _, rows, columns, summed = parts

    def multiply(x: Any, weights: Any) -> Any:
        x = _ATEN.flatten.using_ints(_arrange(x, left, rows + summed), len(rows))
        weights = _ATEN.flatten.using_ints(_arrange(weights, right, columns + summed), len(columns))
        product = _ATEN.linear.default(x, _ATEN.flatten.using_ints(weights, 0, -2))
        product = _ATEN.unflatten.int(product, -1, [shape[right.index(own)] for own in columns])
        return _arrange(product, rows + columns, result)

    return multiply


def as_matmul(labels: Sequence[_Labels]) -> _Function | None:
    left, right, result = labels
    if not (parts := _split(left, right, result)) or any(len(own) != 1 for own in parts[1:]):
        return None
    batch, rows, columns, summed = parts

    def multiply(a: Any, b: Any) -> Any:
        a, b = (
            _arrange(a, left, batch + rows + summed),
            _arrange(b, right, batch + summed + columns),
        )
        return _arrange(_ATEN.matmul.default(a, b), batch + rows + columns, result)

    return multiply
