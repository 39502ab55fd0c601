"""Implicit batching: running an op as if inside loops over the dims of its operands."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import _functorch as functorch
from torch._functorch.predispatch import lazy_load_decompositions
from torch.utils import _pytree as pytree

from .._eps import batching as eps
from .._labels import is_capturing, union
from .._labels.axes import align
from .._labels.capture import untraced
from .errors import DimError
from .tensor import (
    Dim,
    DimTensor,
    first_axis,
    is_portable,
    labels_of,
    map_results,
    positional,
    unwrap,
    wrap,
)
from .variable import Variable, Variables, describe

type Function = Callable[..., Any]
type Keywords = dict[str, Any]
# Runs a torch function on its arguments and keywords, some of which have dims.
type Rule = Callable[[Function, Sequence[Any], Keywords], Any]


def has_dims(*values: Any) -> bool:
    """Whether any of the values, or any item of a list among them, has dims."""
    for value in values:
        if isinstance(value, DimTensor) or (isinstance(value, tuple | list) and has_dims(*value)):
            return True
    return False


def unwrap_all(values: Sequence[Any]) -> tuple[list[Any], Variables, bool]:
    """The raw values on one device, the union of their dims, and whether all are portable."""
    raws = list(values)
    labels: Variables = ()
    portable, device = [], None
    for n, value in enumerate(values):
        if isinstance(value, DimTensor):
            raws[n] = unwrap(value)
            labels = union(labels, value._labels) if labels else value._labels
            if value._is_portable:
                portable.append(n)
                continue
        elif not isinstance(value, torch.Tensor) or (value.ndim == 0 and value.is_cpu):
            continue
        if device is None or not raws[n].is_cpu:
            device = raws[n].device
    if portable and device is not None and device.type != "cpu":
        for n in portable:
            raws[n] = raws[n].to(device)
    return raws, labels, device is None


def batched(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for any op: vmap, or real loops where that fails."""
    values, tree = pytree.tree_flatten((tuple(args), kwargs))
    raws, labels, portable = unwrap_all(values)

    def call(leaves: list[Any]) -> Any:
        own_args, own_kwargs = pytree.tree_unflatten(leaves, tree)
        return func(*own_args, **own_kwargs)

    if is_capturing() or not labels:
        return wrap(call(raws), labels, portable)
    owned = list(map(labels_of, values))
    if any(map(eps.varies_along_first, raws, map(len, owned))):
        return wrap(_loop(call, raws, owned, labels), labels, portable)
    try:
        result = _vmap(call, raws, owned, labels)
    except RuntimeError as error:
        if any(isinstance(value, Dim) for value in values):
            if ".item()" not in str(error):
                error.add_note("This function took a Dim as a value, not as an axis.")
                raise
            raise DimError(
                f"{getattr(func, '__name__', 'this function')}() takes no Dim for an axis or a "
                "number; call order() first, or wrap the function with qt.takes_dims"
            ) from None
        # vmap's own refusals, such as of a size that depends on the data, hold for loops too.
        if str(error).startswith("vmap") or not all(label.number for label in labels):
            raise
        result = _loop(call, raws, owned, labels)
    return wrap(result, labels, portable)


def _peel(
    take: Callable[[torch.Tensor, int], torch.Tensor],
    raws: list[Any],
    owned: list[Variables],
    label: Variable,
) -> tuple[list[Any], list[Variables]]:
    """Removes one dim from the raw values that have it, with `take(raw, axis)`."""
    pairs = zip(raws, owned, strict=True)
    raws = [take(raw, own.index(label)) if label in own else raw for raw, own in pairs]
    return raws, [own and tuple([other for other in own if other is not label]) for own in owned]


def _vmap(call: Function, raws: list[Any], owned: list[Variables], labels: Variables) -> Any:
    # torch.vmap would cost several times as much, and refuse results that are not tensors.
    if not labels:
        return call(raws)
    size = labels[0].number
    lazy_load_decompositions()
    level = functorch._vmap_increment_nesting(size, "different")
    try:
        inner = _peel(lambda x, n: eps.add_batch_dim(x, n, level), raws, owned, labels[0])
        result = _vmap(call, *inner, labels[1:])
        return map_results(lambda x: eps.remove_batch_dim(x, level, size), result)
    finally:
        functorch._vmap_decrement_nesting()


def _loop(call: Function, raws: list[Any], owned: list[Variables], labels: Variables) -> Any:
    if not labels:
        return call(raws)
    selectors = (functools.partial(torch.select, index=n) for n in range(labels[0].number))
    results = [_loop(call, *_peel(take, raws, owned, labels[0]), labels[1:]) for take in selectors]
    return pytree.tree_map(
        lambda *items: eps.stack_rounds(items) if isinstance(items[0], torch.Tensor) else items[0],
        *results,
    )


def pointwise(func: Function, args: Sequence[Any], kwargs: Keywords, writes: bool = False) -> Any:
    """The rule for an op that broadcasts all its tensors against each other."""
    values = (*args, *kwargs.values()) if kwargs else args
    raws, labels, portable = unwrap_all(values)
    if not is_capturing():
        ranks = [
            raw.ndim - len(labels_of(value)) if isinstance(raw, torch.Tensor) else 0
            for value, raw in zip(values, raws, strict=True)
        ]
        rank = max(ranks)
        for n, value in enumerate(values):
            if isinstance(value, DimTensor) and (value._labels != labels or ranks[n] != rank):
                own = value._labels + positional(ranks[n])
                raws[n] = align(raws[n], own, labels + positional(rank))
    elif not writes:
        _promote(values, raws)
    if kwargs:
        kwargs = dict(zip(kwargs, raws[len(args) :], strict=True))
    result = func(*raws[: len(args)], **kwargs)
    if torch._C._is_tracing() and not writes and _would_widen(result, values):
        result = result.to(result.dtype)
    return wrap(result, labels, portable)


def _would_widen(result: Any, values: Sequence[Any]) -> bool:
    """A saved trace has a number as an int64 tensor, which widens an operand with no axes."""
    is_narrow = getattr(result, "dtype", None) in (
        torch.uint8,
        torch.int8,
        torch.int16,
        torch.int32,
    )
    return is_narrow and result.ndim == 0 and any(type(value) is int for value in values)


def _promote(values: Sequence[Any], raws: list[Any]) -> None:
    """Casts the operands where a graph would take one with no positional axes for a scalar."""
    numeric = [
        n for n, x in enumerate(raws) if isinstance(x, torch.Tensor) and x.dtype != torch.bool
    ]
    if len({raws[n].dtype for n in numeric}) < 2:
        return

    def result_type(has_axes: Callable[[int], Any]) -> torch.dtype:
        with untraced():
            samples = [torch.empty([0] * bool(has_axes(n)), dtype=raws[n].dtype) for n in numeric]
            return functools.reduce(torch.mul, samples).dtype

    dtype = result_type(lambda n: raws[n].ndim or labels_of(values[n]))
    if dtype != result_type(lambda n: raws[n].ndim):
        for n in numeric:
            raws[n] = raws[n].to(dtype)


def elementwise(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for an op that maps each element of its first argument, given the others whole."""
    if not args or has_dims(*args[1:], *kwargs.values()):
        return batched(func, args, kwargs)
    x = args[0]
    return wrap(func(unwrap(x), *args[1:], **kwargs), labels_of(x), is_portable(x))


def fused_quantizer(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for the fused observer of QAT, whose statistics are those of the whole tensor."""
    args, channel_axis = list(args), 10
    if len(args) > channel_axis and args[channel_axis] >= 0:
        args[channel_axis] += first_axis(args[0])
    elif kwargs.get("ch_axis", -1) >= 0:
        kwargs = kwargs | {"ch_axis": kwargs["ch_axis"] + first_axis(args[0])}
    return elementwise(func, args, kwargs)


def check_assignable(target: Variables, *values: Any) -> None:
    """Checks that no element of a tensor with the dims `target` would be given several values."""
    for label in union((), *map(labels_of, values)):
        if label not in target:
            raise DimError(
                f"cannot write a value with the dim '{label}' to a tensor with the dims "
                f"{describe(target)}"
            )


def in_place(rule: Rule, func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """Runs an op that writes to its first argument."""
    target = args[0]
    if isinstance(target, Dim):
        raise DimError(f"dim '{target}' cannot be changed in place")
    check_assignable(labels_of(target), *pytree.tree_leaves((args[1:], kwargs)))
    if rule is pointwise:
        pointwise(func, args, kwargs, writes=True)
    else:
        rule(func, args, kwargs)
    return target
