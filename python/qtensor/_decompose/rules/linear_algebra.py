"""Inverses, determinants and factors of small matrices, such as cameras', by unrolled elimination.

A matrix that is singular, or not positive definite, fails the run, also for the `_ex` ops.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..calls import Undecomposable
from .table import is_static, require, rule

_MAX_ORDER = 64


def _order_of(matrix: Tensor) -> int:
    order = matrix.shape[-1]
    if matrix.dtype != torch.float32 or not is_static(order) or order > _MAX_ORDER:
        raise Undecomposable(f"it needs float32 matrices of a static order, up to {_MAX_ORDER}")
    return order


def _success(matrix: Tensor) -> Tensor:
    return torch.zeros(matrix.shape[:-2], dtype=torch.int32)


class _Echelon(NamedTuple):
    # Only what is on and above the diagonal has a meaning.
    rows: Tensor
    # That of the permutation.
    sign: Tensor


def _eliminate(rows: Tensor, order: int) -> _Echelon:
    """Gaussian elimination with partial pivoting, on the first `order` columns."""
    row = torch.arange(order).unsqueeze(1)
    sign = torch.ones(rows.shape[:-2])
    for step in range(order - 1):
        best = rows[..., step:, step].abs().argmax(-1) + step
        sign = torch.where(best == step, sign, -sign)
        best = best[..., None, None]
        source = torch.where(row == step, best, torch.where(row == best, step, row))
        rows = rows.gather(-2, source.expand(rows.shape))
        leader = rows.narrow(-2, step, 1)
        pivot = leader.narrow(-1, step, 1)
        factors = rows.narrow(-1, step, 1) / torch.where(pivot == 0, 1.0, pivot)
        rows = torch.where(row > step, rows - factors * leader, rows)
    return _Echelon(rows, sign)


def _substitute(
    triangle: Tensor, right: Tensor, upper: bool, has_unit_diagonal: bool = False
) -> Tensor:
    """Solves a triangular system, and reads nothing of the other triangle."""
    order = _order_of(triangle)
    row = torch.arange(order).unsqueeze(1)
    for step in reversed(range(order)) if upper else range(order):
        column, solved = triangle.narrow(-1, step, 1), right.narrow(-2, step, 1)
        if not has_unit_diagonal:
            solved = solved / column.narrow(-2, step, 1)
        rest = torch.where(row < step if upper else row > step, right - column * solved, right)
        right = torch.where(row == step, solved, rest)
    return right


def _solve(matrix: Tensor, right: Tensor) -> Tensor:
    order = _order_of(matrix)
    batch = torch.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    rows = _eliminate(
        torch.cat([own.expand(*batch, -1, -1) for own in (matrix, right)], -1), order
    ).rows
    triangle, right = rows.split([order, right.shape[-1]], -1)
    require(triangle.diagonal(0, -2, -1) != 0, "a matrix is singular")
    return _substitute(triangle, right, upper=True)


@rule("linalg_inv_ex")
def invert(matrix: Tensor, *, check_errors: bool) -> tuple[Tensor, Tensor]:
    return _solve(matrix, torch.eye(_order_of(matrix))), _success(matrix)


@rule("_linalg_solve_ex")
def solve(matrix: Tensor, right: Tensor, *, left: bool, check_errors: bool) -> Any:
    if not left:
        solution = _solve(matrix.mT, right.mT).mT
    elif right.dim() == 1 or (right.dim() == matrix.dim() - 1 and right.shape == matrix.shape[:-1]):
        solution = _solve(matrix, right.unsqueeze(-1)).squeeze(-1)
    else:
        solution = _solve(matrix, right)
    return solution, None, None, _success(matrix)


@rule("_linalg_check_errors")
def check_status(status: Tensor, name: str, *, is_matrix: bool) -> None:
    require(status == 0, f"{name} fails")


@rule("linalg_solve_triangular")
def solve_triangular(
    matrix: Tensor, right: Tensor, *, upper: bool, left: bool, unitriangular: bool
) -> Tensor:
    if left:
        return _substitute(matrix, right, upper, unitriangular)
    return _substitute(matrix.mT, right.mT, not upper, unitriangular).mT


def _find_pivots(matrix: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    rows, sign = _eliminate(matrix, _order_of(matrix))
    return sign, rows.diagonal(0, -2, -1).unbind(-1)


@rule("_linalg_det")
def determinant(matrix: Tensor) -> tuple[Tensor, None, None]:
    sign, pivots = _find_pivots(matrix)
    return functools.reduce(torch.mul, pivots, sign), None, None


@rule("_linalg_slogdet")
def log_determinant(matrix: Tensor) -> tuple[Tensor, Tensor, None, None]:
    sign, pivots = _find_pivots(matrix)
    logarithm = functools.reduce(torch.add, (pivot.abs().log() for pivot in pivots))
    return functools.reduce(torch.mul, map(torch.sign, pivots), sign), logarithm, None, None


@rule("cholesky")
def cholesky(matrix: Tensor, upper: bool) -> Tensor:
    order = _order_of(matrix)
    rest, columns = matrix.mT if upper else matrix, []
    for step in range(order):
        column = rest.narrow(-1, step, 1)
        columns.append(column / column.narrow(-2, step, 1).sqrt())
        rest = rest - columns[-1] * columns[-1].mT
    lower = torch.cat(columns, -1).tril()
    require(lower.diagonal(0, -2, -1) > 0, "a matrix is not positive definite")
    return lower.mT if upper else lower


@rule("linalg_cholesky_ex")
def cholesky_with_status(
    matrix: Tensor, *, upper: bool, check_errors: bool
) -> tuple[Tensor, Tensor]:
    return cholesky(matrix, upper), _success(matrix)


@rule("cholesky_solve")
def cholesky_solve(right: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mT if upper else factor
    return _substitute(lower.mT, _substitute(lower, right, upper=False), upper=True)
