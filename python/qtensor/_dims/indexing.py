"""Indexing and assignment, where an index may hold dims, groups and lists of dims, and tensors."""

import operator
from typing import Any

import numpy as np
import torch

from .._labels import union
from .._labels.capture import untraced
from .batching import batched, check_assignable, has_dims
from .binding import bind, order, to_axis
from .creation import DimList, spliced
from .errors import DimensionBindError, DimError
from .gathering import Indices, gather, scatter
from .tensor import (
    AnyTensor,
    Bound,
    Dim,
    DimTensor,
    first_axis,
    is_portable,
    labels_of,
    unwrap,
    wrap,
)
from .variable import Variables, to_number

_ALL = slice(None)
_MASK_DTYPES = (torch.bool, torch.uint8)


def _is_mask(item: object) -> bool:
    return isinstance(item, (Bound, torch.Tensor)) and item.dtype in _MASK_DTYPES


def _is_open(item: object) -> bool:
    return item is ... or (isinstance(item, DimList) and not item.is_bound)


def _width(item: Any) -> int:
    """How many axes an item of an index takes."""
    if isinstance(item, Dim):
        return 1
    if item is None or isinstance(item, bool) or _is_open(item):
        return 0
    if isinstance(item, DimList):
        return len(item)
    return item.ndim if _is_mask(item) else 1


def _group(item: Any) -> Variables:
    """The dims that an item binds its axis to."""
    if isinstance(item, Dim):
        return item._labels
    if not isinstance(item, tuple | list) or not any(
        isinstance(part, DimTensor | DimList) for part in item
    ):
        return ()
    if not all(isinstance(part, Dim) for part in spliced(item)):
        raise TypeError(f"an axis can be split into dims alone, not into {item}")
    return tuple(part._labels[0] for part in spliced(item))


def _expand(x: AnyTensor, index: Any) -> list[Any]:
    """The items of an index, without `...` and dim lists."""
    items = list(index) if isinstance(index, tuple) else [index]
    for n, item in enumerate(items):
        if isinstance(item, DimTensor):
            continue
        if isinstance(item, slice) and has_dims(item.start, item.stop, item.step):
            raise TypeError("a slice cannot have dims in its bounds; index with `start + i`")
        if isinstance(item, tuple | list | range | np.ndarray) and not _group(item):
            with untraced():
                constant = torch.as_tensor(item)
                items[n] = constant if constant.numel() else constant.long()
    spare = x.ndim - sum(map(_width, items))
    if spare < 0:
        raise DimError(f"the index takes {x.ndim - spare} axes, but the tensor has {x.ndim}")
    open_items = [n for n, item in enumerate(items) if _is_open(item)]
    if len(open_items) > 1:
        raise DimensionBindError("an index can hold only one `...` or dim list without a length")
    for n in open_items:
        if items[n] is ...:
            items[n : n + 1] = [_ALL] * spare
        else:
            items[n].bind_len(spare)
    return spliced(items)


def _is_advanced(item: Any) -> bool:
    if isinstance(item, torch.Tensor):
        return item.ndim > 0 or _is_mask(item)
    return isinstance(item, Bound | bool)


def _view(x: AnyTensor, items: list[Any]) -> tuple[Any, list[Any]]:
    """Applies the items that give a view. Returns it, and the index of tensors that is left."""
    basic, groups, rest = [], [], []
    for item in items:
        if group := _group(item):
            basic.append(_ALL)
            groups.append(group)
        elif _is_advanced(item):
            width = _width(item)
            basic += [_ALL] * width
            groups += [()] * width
            rest.append(item)
        else:
            basic.append(item)
            if item is None or isinstance(item, slice):
                groups.append(())
                rest.append(_ALL)
    if any(item is not _ALL for item in basic):
        raw = unwrap(x)[(_ALL,) * first_axis(x) + tuple(basic)]
        x = wrap(raw, labels_of(x), is_portable(x))
    return bind(x, groups), rest if any(item is not _ALL for item in rest) else []


def _to_indices(rest: list[Any]) -> Indices:
    if any(_is_mask(item) or isinstance(item, bool) for item in rest):
        raise DimError(
            "a mask cannot have dims, or go with an index that has, since the size of the result "
            "would vary with them; use torch.where"
        )
    return {axis: item for axis, item in enumerate(rest) if item is not _ALL}


def get_item(x: AnyTensor, index: Any) -> Any:
    """`x[index]`"""
    given = index if type(index) is tuple else (index,)
    if all(type(item) is Dim for item in given) and len(given) <= x.ndim:
        return bind(x, [item._labels for item in given])
    items = _expand(x, index)
    view, rest = _view(x, items)
    if has_dims(*rest):
        labels = union(labels_of(x), *(_group(item) or labels_of(item) for item in items))
        return gather(view, _to_indices(rest), labels)
    return batched(operator.getitem, (view, tuple(rest)), {}) if rest else view


def set_item(x: AnyTensor, index: Any, value: Any) -> None:
    """`x[index] = value`"""
    view, rest = _view(x, _expand(x, index))
    is_tensor = isinstance(value, torch.Tensor | DimTensor)
    if not rest:
        while is_tensor and value.ndim > view.ndim and to_number(value.shape[0]) == 1:
            value = value.select(0, 0)
        view.copy_(value) if is_tensor else view.fill_(value)
    elif len(rest) == 1 and _is_mask(mask := rest[0]) and not (is_tensor and value.ndim):
        for _ in range(view.ndim - mask.ndim):
            mask = mask.unsqueeze(-1)
        view.masked_fill_(mask.bool(), value)
    elif has_dims(*rest) or not any(map(_is_mask, rest)):
        scatter(view, _to_indices(rest), value)
    else:
        check_assignable(labels_of(view), value)
        batched(operator.setitem, (view, tuple(rest), value), {})


def index(x: AnyTensor, dims: Any, indices: Any) -> Any:
    """Indexes dims or positional axes. A tuple of dims is flattened, or split into if an index.

    Lists on both sides are taken pair by pair.
    """
    if not (isinstance(dims, tuple | list) and isinstance(indices, tuple | list)):
        dims, indices = [dims], [indices]
    dims, indices = spliced(dims), spliced(indices)
    if len(dims) != len(indices):
        raise DimError(f"index() got {len(dims)} dims, but {len(indices)} indices")
    pairs = list(zip(dims, indices, strict=True))
    in_front = [(dim, item) for dim, item in pairs if not isinstance(dim, int)]
    by_axis = {to_axis(x, dim): item for dim, item in pairs if isinstance(dim, int)}
    groups = [spliced(dim) for dim, _ in in_front if isinstance(dim, tuple | list)]
    moved = {to_axis(x, part) for group in groups for part in group}
    if len(in_front) + len(by_axis.keys() - moved) < len(pairs):
        raise DimError(f"an axis is listed twice in {dims}")
    others = [by_axis.get(axis, _ALL) for axis in range(x.ndim) if axis not in moved]
    ordered = order(x, *(dim for dim, _ in in_front))
    return get_item(ordered, (*(item for _, item in in_front), *others))
