"""Turning positional axes into dims, and back."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._labels import infer_sizes, is_capturing, union, wrap_axis
from .._labels.axes import align
from .._labels.capture import Size
from .creation import spliced
from .errors import DimensionBindError, DimError
from .tensor import (
    AnyTensor,
    Dim,
    first_axis,
    is_portable,
    labels_of,
    mark,
    positional,
    unwrap,
    wrap,
)
from .variable import Variable, Variables, describe, to_infer


def _fit(group: Variables, size: Size) -> None:
    """Sets or checks the sizes of the dims that an axis splits into."""
    unknown = to_infer(group)
    if len(unknown) > 1:
        unknown = tuple(label for label in unknown if not label.is_bound) or unknown[:1]
    sizes = [None if label in unknown else label.size for label in group]
    for label, own in zip(group, infer_sizes(size, group, sizes, DimensionBindError), strict=True):
        label.fit(own)


def bind(x: AnyTensor, groups: Sequence[Variables]) -> Any:
    """Splits each leading positional axis into its group of dims. An empty group leaves it be."""
    raw, own, start = unwrap(x), labels_of(x), first_axis(x)
    bound: Variables = ()
    for axis, group in enumerate(groups, start):
        if len(group) == 1:
            group[0].fit(raw.size(axis))
        elif group:
            _fit(group, raw.size(axis))
        bound += group
    if not bound:
        return x
    labels = union(own, bound)
    if is_capturing():
        counts = [len(group) for group in groups] + [0] * (raw.ndim - len(groups))
        if shared := tuple(label for label in own if label in bound):
            # The graph does not show that a tensor such as `zeros_like(x)` has the dims of `x`.
            ones = [1] * len(shared)
            raw, bound, counts = mark("order", raw, shared, ones), shared + bound, ones + counts
        raw = mark("bind", raw, bound, counts)
    elif len(labels) != start + len(groups) or not all(groups) or len(bound) != len(groups):
        raw = _rearrange(raw, own, groups, labels)
    return wrap(raw, labels, is_portable(x))


def _rearrange(
    raw: torch.Tensor, own: Variables, groups: Sequence[Variables], labels: Variables
) -> torch.Tensor:
    """Splits axes, takes diagonals, and moves the dims to the front."""
    axes: list[Any] = list(own)
    for group in groups:
        if len(group) > 1:
            raw = raw.unflatten(len(axes), [label.number for label in group])
        axes += group or [len(axes)]
    axes += range(len(axes), raw.ndim)
    for label in labels:
        while axes.count(label) > 1:
            first = axes.index(label)
            second = axes.index(label, first + 1)
            raw = raw.diagonal(0, first, second)
            del axes[second], axes[first]
            axes.append(label)
    return align(raw, tuple(axes), union(labels, axes))


def check_present(x: AnyTensor, wanted: Variables) -> None:
    """Checks that `x` has each of these dims, and that none is listed twice."""
    own = labels_of(x)
    for n, label in enumerate(wanted):
        if label not in own:
            twin = any(label.name == other.name for other in own)
            note = f"; its '{label}' is another dim of the same name" if twin else ""
            raise DimError(f"the tensor has the dims {describe(own)}, but not '{label}'{note}")
        if label in wanted[:n]:
            raise DimError(f"dim '{label}' is listed twice")


def unbind_groups(x: AnyTensor, groups: Sequence[Variables]) -> Any:
    """Flattens each group of dims into a positional axis, in front of the others."""
    listed = tuple([label for group in groups for label in group])
    if not listed:
        return x
    check_present(x, listed)
    raw, own = unwrap(x), labels_of(x)
    kept = tuple([label for label in own if label not in listed])
    if is_capturing():
        raw = mark("order", raw, listed, [len(group) for group in groups])
    else:
        rest = positional(raw.ndim - len(own))
        raw = align(raw, own + rest, kept + listed + rest)
        if len(listed) > len(groups):
            sizes = [math.prod(label.number for label in group) for group in groups]
            raw = raw.reshape(*raw.shape[: len(kept)], *sizes, *raw.shape[len(own) :])
    return wrap(raw, kept, is_portable(x))


def unbind_each(x: AnyTensor, labels: Variables) -> Any:
    """Makes each of these dims a positional axis, in front of the others."""
    return unbind_groups(x, [(label,) for label in labels])


def bind_each(x: AnyTensor, labels: Variables) -> Any:
    """The inverse of `unbind_each`."""
    return bind(x, [(label,) for label in labels])


def arranged(x: Any, labels: Variables) -> Any:
    """`x` with its dims listed in another order."""
    if labels_of(x) == labels:
        return x
    rest = positional(x.ndim)
    raw = unwrap(x) if is_capturing() else align(unwrap(x), x._labels + rest, labels + rest)
    return wrap(raw, labels, x._is_portable)


def to_axis(x: AnyTensor, item: Any) -> Variable | int:
    """The label of a Dim, or the position that an integer stands for."""
    if isinstance(item, Dim):
        return item._labels[0]
    if isinstance(item, int) and not isinstance(item, bool):
        return wrap_axis(item, x.ndim)
    raise TypeError(f"expected a Dim or the position of an axis, but got {type(item).__name__}")


def order(x: AnyTensor, *items: Any) -> Any:
    """Makes dims positional, in front of the other axes. A tuple of dims is flattened."""
    if all(type(item) is Dim for item in items):
        return unbind_groups(x, [item._labels for item in items])
    groups = [
        [to_axis(x, own) for own in spliced(item if isinstance(item, tuple | list) else [item])]
        for item in spliced(items)
    ]
    # An integer moves a positional axis, and an empty group makes an axis of size 1.
    moved = {n: Variable(f"axis{n}") for group in groups for n in group if isinstance(n, int)}
    x = bind(x, [(moved[n],) if n in moved else () for n in range(x.ndim)])
    labelled = [tuple(moved[n] if isinstance(n, int) else n for n in group) for group in groups]
    x = unbind_groups(x, [group for group in labelled if group])
    for axis, group in enumerate(groups):
        x = x if group else x.unsqueeze(axis)
    return x


def add_dims(x: AnyTensor, labels: Variables) -> Any:
    """Repeats `x` along new dims, without copying."""
    for n, label in enumerate(labels):
        if label in labels_of(x) + labels[:n]:
            raise DimError(f"cannot expand along '{label}', which the tensor already has")
    raw, start = unwrap(x), first_axis(x)
    for _ in labels:
        raw = raw.unsqueeze(start)
    raw = raw.expand([-1] * start + [label.size for label in labels] + [-1] * x.ndim)
    return bind_each(wrap(raw, labels_of(x), is_portable(x)), labels)
