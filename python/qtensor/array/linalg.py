"""Linear algebra on the last two axes. As in NumPy, factorizations are computed in float64."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ._dispatch import Operand, cast, result, takes_array, to_operand, working
from ._elementwise import isfinite, isnan, sqrt, where
from ._promotion import promote, resolve
from ._reductions import all, any, reduced_axes, reduced_shape, sum
from ._shapes import moveaxis
from ._tensor import Tensor
from ._types import Axes, TensorDataType, float_dtype

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_inverse",
    "inv",
    "lstsq",
    "norm",
    "pinv",
    "svd",
]

_DOUBLE = TensorDataType.float64
_DRIVERS = (None, "gels", "gelsd", "gelss", "gelsy")


@np.errstate(all="ignore")
def matmul(x1: Operand, x2: Operand) -> Tensor:
    """Multiplies matrices, whose leading axes broadcast. Either operand may be a vector."""
    (a, b), dtype = resolve(np.matmul, x1, x2)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"cannot multiply the shapes {a.shape} and {b.shape}")
    np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return result(a.library.xp.matmul(working(a), working(b)), dtype)


def _transposed(a: Tensor) -> Tensor:
    return moveaxis(a, -1, -2)


def _factor(name: str, a: Tensor, *, square: bool, **options: Any) -> Any:
    """Calls the library's function `name` in float64, and raises its failures as NumPy does."""
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise LinAlgError(f"{name}() needs {kind}, but the shape is {a.shape}")
    try:
        return getattr(a.library.xp.linalg, name)(cast(a, _DOUBLE).data, **options)
    except a.library.linalg_errors as error:
        raise LinAlgError(str(error)) from None


@takes_array
def inv(a: Tensor) -> Tensor:
    return result(_factor("inv", a, square=True), float_dtype(a.dtype))


@takes_array
def cholesky(a: Tensor, upper: bool = False) -> Tensor:
    """Returns `L` with `a = L @ L.T`, or its transpose. Only that triangle of `a` is read."""
    if upper and a.ndim >= 2:
        return _transposed(cholesky(_transposed(a)))
    lower = Tensor(_factor("cholesky", a, square=True))
    # TensorFlow reports failure with NaNs.
    if any(isnan(lower)):
        raise LinAlgError("the matrix is not positive definite")
    return cast(lower, float_dtype(a.dtype))


@takes_array
def cholesky_inverse(a: Tensor, upper: bool = False) -> Tensor:
    """Returns the inverse of the matrix whose Cholesky factor is `a`."""
    root = Tensor(_factor("inv", a, square=True))
    product = root @ _transposed(root) if upper else _transposed(root) @ root
    return cast(product, float_dtype(a.dtype))


@takes_array
def svd(a: Tensor, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `U, S, Vh`, with `S` descending. The vectors' signs are the library's choice."""
    if not all(isfinite(a)):
        raise LinAlgError("svd() needs finite elements")
    factors = _factor("svd", a, square=False, full_matrices=full_matrices)
    u, s, vh = (result(factor, float_dtype(a.dtype)) for factor in factors)
    return u, s, vh


def _pseudo_inverse(a: Tensor, cutoff: float) -> Tensor:
    """Singular values of at most `cutoff` times the largest count as zero."""
    u, s, vh = svd(cast(a, _DOUBLE), full_matrices=False)
    inverses = where(s > cutoff * s[..., :1], 1 / s, 0)
    return _transposed(vh) @ (inverses[..., None] * _transposed(u))


@takes_array
def pinv(a: Tensor) -> Tensor:
    return cast(_pseudo_inverse(a, 1e-15), float_dtype(a.dtype))


@takes_array
def lstsq(a: Tensor, b: Operand, driver: str | None = None) -> Tensor:
    """Returns the shortest `x` that minimizes the norm of `a @ x - b`.

    `driver` may name a LAPACK routine. The answer is always that of "gelsd", which suits any rank.
    """
    if driver not in _DRIVERS:
        raise ValueError(f"driver must be one of {_DRIVERS}, but is {driver!r}")
    b = to_operand("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq() cannot solve for the shapes {a.shape} and {b.shape}")
    a, b = promote("lstsq", a, [cast(x, float_dtype(x.dtype)) for x in (a, b)])
    return cast(_pseudo_inverse(a, np.finfo(float).eps.item() * max(a.shape)) @ b, a.dtype)


def _vector_norm(magnitudes: Tensor, order: float, axes: tuple[int, ...]) -> Tensor:
    if order == -np.inf:
        return magnitudes.min(axes, keepdims=True)
    if order == np.inf and magnitudes.size:
        return magnitudes.max(axes, keepdims=True)
    if order in (1, np.inf):
        return sum(magnitudes, axes, keepdims=True)
    if order == 0:
        return sum(magnitudes != 0, axes, keepdims=True)
    if order == 2:
        return sqrt(sum(magnitudes * magnitudes, axes, keepdims=True))
    return sum(magnitudes**order, axes, keepdims=True) ** (1 / order)


def _matrix_norm(a: Tensor, order: float | str, rows: int, columns: int) -> Tensor:
    if order in ("nuc", 2, -2):
        values = svd(moveaxis(a, (rows, columns), (-2, -1)), full_matrices=False)[1]
        return _vector_norm(values, 1 if order == "nuc" else float(order) * np.inf, (-1,))
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"there is no matrix norm of order {order!r}")
    summed, compared = (rows, columns) if order in (1, -1) else (columns, rows)
    return _vector_norm(sum(a.abs(), summed, keepdims=True), float(order) * np.inf, (compared,))


@takes_array
def norm(
    a: Tensor, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """A vector norm over one axis or a matrix norm over two, as in `numpy.linalg.norm`."""
    a = cast(a, float_dtype(a.dtype))
    axes = reduced_axes(a, axis)
    if (ord is None and (axis is None or len(axes) in (1, 2))) or (ord == "fro" and len(axes) == 2):
        value = _vector_norm(a, 2, axes)
    elif len(axes) == 1 and ord is not None and not isinstance(ord, str):
        value = _vector_norm(a.abs(), ord, axes)
    elif len(axes) == 2 and ord is not None:
        value = _matrix_norm(a, ord, *axes)
    else:
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    return cast(value, a.dtype).reshape(reduced_shape(a, axis, keepdims))
