"""Putting off a multiplication, so that a sum of the product is a contraction."""

from collections.abc import Sequence
from typing import Any

import torch

from .._labels import Labels, Product, is_capturing, snapshot, union
from .._labels.product import Scaling
from .batching import Function, Keywords, pointwise, unwrap_all
from .tensor import AnyTensor, Bound, DimTensor, is_portable, labels_of, positional, wrap
from .variable import Variable

_TENSORS = (DimTensor, torch.Tensor)


def pending_product(x: object) -> Product | None:
    """The product that `x` is, if it is not yet computed and this is eager execution."""
    return x._product if isinstance(x, DimTensor) and not is_capturing() else None


def _axes(x: AnyTensor) -> tuple[Variable | int, ...]:
    return labels_of(x) + positional(x.ndim)


def _is_scalar(x: object) -> bool:
    return x.ndim == 0 if isinstance(x, torch.Tensor) else isinstance(x, int | float | complex)


def _scaled(x: Any, scalar: Any, is_divisor: bool) -> DimTensor:
    return Bound(x._product.scaled(scalar, is_divisor), x._labels)


def divide(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for `/`. A pending product stays so when it is divided by a scalar."""
    if not kwargs and len(args) == 2 and pending_product(args[0]) and _is_scalar(args[1]):
        return _scaled(args[0], args[1], is_divisor=True)
    return pointwise(func, args, kwargs)


def multiply(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for `*`."""
    if kwargs or len(args) != 2 or is_capturing():
        return pointwise(func, args, kwargs)
    lhs, rhs = reversed(args) if _is_scalar(args[0]) else args
    if pending_product(lhs) and _is_scalar(rhs):
        return _scaled(lhs, rhs, is_divisor=False)
    if not (isinstance(lhs, _TENSORS) and isinstance(rhs, _TENSORS)):
        return pointwise(func, args, kwargs)
    products = [pending_product(lhs), pending_product(rhs)]
    if not any(products) and (
        not Product.is_worthwhile(_axes(lhs), _axes(rhs)) or (is_portable(lhs) and is_portable(rhs))
    ):
        return pointwise(func, args, kwargs)
    if lhs.ndim and rhs.ndim and lhs.shape != rhs.shape:
        torch.broadcast_shapes(lhs.shape, rhs.shape)

    values: list[AnyTensor] = []
    # The labels of each factor, and whether it is a snapshot already.
    roles: list[tuple[Labels, bool]] = []
    scalings: tuple[Scaling, ...] = ()
    for x, product in zip((lhs, rhs), products, strict=True):
        for value, axes in product.factors() if product else [(x, _axes(x))]:
            values.append(value)
            roles.append((axes, product is not None))
        scalings += product.scalings() if product else ()
    factors = [
        (raw, axes) if is_snapshot else snapshot(raw, axes)
        for raw, (axes, is_snapshot) in zip(unwrap_all(values)[0], roles, strict=True)
    ]
    labels = union(labels_of(lhs), labels_of(rhs))
    product = Product(factors, labels + positional(max(lhs.ndim, rhs.ndim)), scalings)
    return Bound(product, labels)


def contract(
    x: DimTensor, axes: Sequence[Variable | int], dtype: torch.dtype | None, is_mean: bool
) -> Any:
    """The sum or mean of a pending product, over some dims and positional axes."""
    assert x._product is not None
    over = tuple([axis - x.ndim if isinstance(axis, int) else axis for axis in axes])
    raw, _ = (x._product.mean if is_mean else x._product.sum)(over, dtype)
    return wrap(raw, tuple([label for label in x._labels if label not in over]))
