"""The functions of `qtensor.named` that are not methods."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._labels.capture import is_capturing, untraced
from ._base import Method, broadcast, check_named, check_sizes
from ._indexing import check_mask
from ._names import AxisError, NameOrNames, also_dim, as_names
from ._reductions import split_names
from ._tensor import NamedTensor


def tensor(data: Any, names: NameOrNames, **options: Any) -> NamedTensor:
    """Names a torch tensor, or one that `torch.tensor(data, **options)` makes."""
    requires_grad = options.pop("requires_grad", False)
    if isinstance(data, torch.Tensor):
        data = data.to(**options) if options else data
    elif is_capturing() and not pytree.tree_any(torch.is_tensor, data):
        # The tracer would warn that this is a constant, as it is meant to be.
        with untraced():
            constant = torch.tensor(data, **options)
        data = constant.clone()
    else:
        data = torch.tensor(data, **options)
    return NamedTensor(data.detach().requires_grad_() if requires_grad else data, names)


def assert_match(*tensors: NamedTensor) -> None:
    """Checks that the names which these tensors share have equal sizes."""
    check_sizes(*[check_named(x)._labelled() for x in tensors])


def constructor(make: Method) -> Callable[..., NamedTensor]:
    def construct(*args: Any, names: NameOrNames, **kwargs: Any) -> NamedTensor:
        return NamedTensor(make(*args, **kwargs), names)

    construct.__name__ = construct.__qualname__ = make.__name__
    construct.__doc__ = f"`torch.{make.__name__}`, with `names` for the axes."
    return construct


def function_form(method: Method) -> Method:
    @functools.wraps(method)
    def call(x: NamedTensor, /, *args: Any, **kwargs: Any) -> Any:
        return method(check_named(x), *args, **kwargs)

    return call


def dot(*operands: Any, dim: NameOrNames | None = None) -> NamedTensor:
    """`dot(names, *tensors)` sums the product of `tensors` over `names`."""
    over, tensors = split_names(operands, dim)
    first, *others = _check_tensors(tensors)
    return first.dot(over, *others)


def where(condition: NamedTensor, if_true: Any, if_false: Any) -> NamedTensor:
    """`torch.where`, on operands that are aligned by name."""
    (mask, yes, no), names = broadcast(check_named(condition), if_true, if_false)
    return condition._new(torch.where(check_mask(mask), yes, no), names, if_true, if_false)


@also_dim("name")
def stack(tensors: Sequence[NamedTensor], name: str) -> NamedTensor:
    """Joins tensors with the same names along a new first axis."""
    first, *others = tensors = _check_tensors(tensors)
    names = first._replacing((), as_names((name,)))
    return first._new(torch.stack(_in_one_order(tensors)), names, *others)


def cat(
    tensors: Sequence[NamedTensor], dim: str | Sequence[str], name: str | None = None
) -> NamedTensor:
    """Joins tensors along `dim`, which is renamed to `name`. `dim` may hold a name for each."""
    tensors = _check_tensors(tensors)
    dims = [dim] * len(tensors) if isinstance(dim, str) else list(dim)
    if len(dims) != len(tensors):
        raise AxisError(f"cannot join {len(tensors)} tensors along the {len(dims)} axes {dims}")
    if name is None and len(set(dims)) > 1:
        raise AxisError(f"joining along the axes {dims} needs a name for the result")
    name = dims[0] if name is None else name
    first, *others = tensors = [x.rename(own, name) for x, own in zip(tensors, dims, strict=True)]
    joined = torch.cat(_in_one_order(tensors, unshared=name), first._axis(name))
    return first._new(joined, first._names, *others)


def _check_tensors(tensors: Sequence[NamedTensor]) -> list[NamedTensor]:
    if not (checked := list(map(check_named, tensors))):
        raise ValueError("expected at least one NamedTensor")
    return checked


def _in_one_order(
    tensors: Sequence[NamedTensor], unshared: str | None = None
) -> list[torch.Tensor]:
    first = tensors[0]
    for x in tensors[1:]:
        if set(x._names) != set(first._names):
            raise AxisError(f"cannot join {first._describe()} and {x._describe()}: names differ")
        check_sizes(first._labelled(unshared), x._labelled())
    return [x._aligned(first._names) for x in tensors]
