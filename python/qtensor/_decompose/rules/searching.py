"""Ops that look for values, or put them at positions that a tensor gives."""

import math
from typing import Any

import torch
from torch import Tensor

from ..calls import Undecomposable
from .table import Size, aten, require, rule, upper_bound


@rule("searchsorted")
def searchsorted(
    sequence: Tensor,
    values: Tensor | float,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Tensor:
    """A binary search, step for step as PyTorch's, so that they agree on any sequence."""
    if not isinstance(values, Tensor):
        values = torch.scalar_tensor(values, dtype=torch.result_type(sequence, values))
    if sorter is not None:
        sequence = sequence.gather(-1, sorter)
    length = sequence.shape[-1]
    wanted = values.flatten() if sequence.dim() == 1 else values
    start = torch.zeros(wanted.shape, dtype=torch.int64)
    end = start + length
    for _ in range(upper_bound(length).bit_length()):
        middle = (start + end) // 2
        found = sequence.gather(-1, middle.clamp(max=length - 1))
        is_past = found > wanted if right or side == "right" else found >= wanted
        start = torch.where(is_past | (start == end), start, middle + 1)
        end = torch.where(is_past, middle, end)
    return start.view(values.shape).to(torch.int32 if out_int32 else torch.int64)


@rule("bucketize")
def bucketize(values: Tensor | float, edges: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return searchsorted(edges, values, out_int32=out_int32, right=right, side=None, sorter=None)


# Up to this many, all the elements of a set are compared with each value.
_MAX_COMPARED = 64


@rule("isin")
def isin(
    values: Tensor | float, members: Tensor | float, *, assume_unique: bool, invert: bool
) -> Any:
    if not isinstance(values, Tensor) or not isinstance(members, Tensor):
        found: Any = values == members
        found = found if isinstance(values, Tensor) else found.any()
    elif upper_bound(members.numel()) <= _MAX_COMPARED:
        found = (values.unsqueeze(-1) == members.flatten()).any(-1)
    else:
        # NaN equals nothing, and would mislead the search.
        ordered = members.flatten().sort().values
        keys = (
            torch.where(ordered.isnan(), math.inf, ordered)
            if ordered.is_floating_point()
            else ordered
        )
        found = ordered[torch.searchsorted(keys, values).clamp(max=ordered.numel() - 1)] == values
    return ~found if invert else found


@rule("one_hot")
def one_hot(labels: Tensor, classes: Size) -> Tensor:
    if isinstance(classes, int) and classes == -1:
        raise Undecomposable("the size of its result depends on the data; pass num_classes")
    require((labels >= 0) & (labels < classes), "one_hot is given a class that is out of range")
    return (labels.unsqueeze(-1) == torch.arange(classes)).long()


@rule("nonzero_static")
def nonzero_static(x: Tensor, *, size: Size, fill_value: int) -> Tensor:
    counts = (x != 0).flatten().cumsum(0)
    flat = torch.searchsorted(counts, torch.arange(size), right=True)
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.dim())]
    positions = [flat // stride % length for stride, length in zip(strides, x.shape, strict=True)]
    return torch.stack(positions, 1).masked_fill((flat == x.numel()).unsqueeze(1), fill_value)


@rule("take")
def take(x: Tensor, index: Tensor) -> Any:
    return aten.index(x.flatten(), [index])


@rule("take_along_dim")
def take_along_dim(x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return x.flatten().gather(0, index.flatten())
    x, index = x.movedim(dim, -1), index.movedim(dim, -1)
    others = torch.broadcast_shapes(x.shape[:-1], index.shape[:-1])
    # PyTorch wraps an index around, however far it is out of range.
    wrapped = index % x.shape[-1]
    return x.expand(*others, -1).gather(-1, wrapped.expand(*others, -1)).movedim(-1, dim)


@rule("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


@rule("_unsafe_masked_index")
def masked_index(x: Tensor, mask: Tensor, indices: list[Tensor | None], fill: float) -> Any:
    # PyTorch's decomposition differs from its kernel on negative indices.
    inside = [
        None if index is None else index.clamp(-size, size - 1)
        for index, size in zip(indices, x.shape, strict=False)
    ]
    return aten.index(x, inside).masked_fill(~mask, fill)


@rule("scatter.reduce scatter.value_reduce")
def scatter_with(
    x: Tensor, dim: int, index: Tensor, source: Tensor | float, *, reduce: str
) -> Tensor:
    if not isinstance(source, Tensor):
        source = torch.full(index.shape, source, dtype=x.dtype)
    return x.scatter_reduce(dim, index, source, "sum" if reduce == "add" else "prod")


@rule("max_unpool2d max_unpool3d")
def max_unpool(x: Tensor, index: Tensor, sizes: list[Size], *_: Any) -> Tensor:
    leading = x.shape[: -len(sizes)]
    empty = x.new_zeros(*leading, math.prod(sizes))
    return empty.scatter(-1, index.flatten(len(leading)), x.flatten(len(leading))).view(
        *leading, *sizes
    )
