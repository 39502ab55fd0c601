"""Views and rearrangements. PyTorch spells these with strides, or only for static sizes."""

import math
from typing import Any

import torch
from torch import Tensor

from .table import Size, aten, is_static, require, rule, shared_stack


@rule("ravel")
def ravel(x: Tensor) -> Any:
    return aten.contiguous(x).view(-1)


@rule("lift_fresh")
def lift_fresh(x: Tensor) -> Tensor:
    return x


@rule("empty_strided")
def empty_strided(
    sizes: list[Size], strides: list[Size], *, dtype: torch.dtype | None, **_: Any
) -> Tensor:
    order = sorted(range(len(sizes)), key=lambda axis: -strides[axis])
    stored = [sizes[axis] for axis in order]
    for place, axis in enumerate(order):
        # The elements must lie densely.
        torch._check((sizes[axis] == 1) | (strides[axis] == math.prod(stored[place + 1 :])))
    return torch.empty(stored, dtype=dtype).permute([order.index(axis) for axis in sorted(order)])


@rule("unsafe_split")
def unsafe_split(x: Tensor, size: Size, dim: int) -> Any:
    return x.split(size, dim)


@rule("unsafe_split_with_sizes")
def unsafe_split_with_sizes(x: Tensor, sizes: list[Size], dim: int) -> Any:
    return x.split(sizes, dim)


@rule("unfold")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Any:
    if x.dim() == 0:
        return x.unsqueeze(0).narrow(0, 0, size)
    dim %= x.dim()
    torch._check(x.shape[dim] >= size)
    if not is_static(x.shape[dim]):
        starts = x.shape[dim] - size + 1
        return shared_stack([aten.slice(x, dim, i, starts + i, step) for i in range(size)], -1)
    count = (x.shape[dim] - size) // step + 1
    if size == step:
        return x.narrow(dim, 0, count * size).unflatten(dim, (count, size)).movedim(dim + 1, -1)

    # Windows start and end on whole blocks. They are stacked from the fewest slices of those.
    block = math.gcd(size, step)
    width, stride = size // block, step // block
    reach = (count - 1) * stride + 1
    blocks = x.narrow(dim, 0, (reach + width - 1) * block).unflatten(
        dim, (reach + width - 1, block)
    )
    if count < width:
        windows = shared_stack([blocks.narrow(dim, i * stride, width) for i in range(count)], dim)
    else:
        columns = (blocks.narrow(dim, i, reach) for i in range(width))
        windows = shared_stack(
            [aten.slice(own, dim, None, None, stride) for own in columns], dim + 1
        )
    return windows.view(*x.shape[:dim], count, size, *x.shape[dim + 1 :]).movedim(dim + 1, -1)


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, source: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    torch._check(source.dim() == x.dim() - 1)
    rows, columns = x.shape[dim1], x.shape[dim2]
    row = torch.arange(rows).unsqueeze(1)
    position = (row + min(offset, 0)).clamp(0, source.shape[-1] - 1).squeeze(1)
    spread = source.to(x.dtype).index_select(-1, position).unsqueeze(-1)
    matrices = torch.where(
        row + offset == torch.arange(columns), spread, x.movedim((dim1, dim2), (-2, -1))
    )
    return matrices.movedim((-2, -1), (dim1, dim2))


@rule("block_diag")
def block_diag(tensors: list[Tensor]) -> Tensor:
    blocks = [x.reshape(1, -1) if x.dim() < 2 else x for x in tensors]
    widths = [block.shape[1] for block in blocks]
    return torch.cat(
        [
            torch.constant_pad_nd(block, (sum(widths[:index]), sum(widths[index + 1 :])))
            for index, block in enumerate(blocks)
        ]
    )


@rule("trace")
def trace(x: Tensor) -> Tensor:
    return x.diagonal().sum()


@rule("repeat_interleave.self_int")
def repeat_each(x: Tensor, count: Size, dim: int | None, *, output_size: Size | None) -> Tensor:
    x, dim = (x.flatten(), 0) if dim is None else (x, dim % x.dim())
    copies = x.unsqueeze(dim + 1).expand(*x.shape[: dim + 1], count, *x.shape[dim + 1 :])
    return copies.clone().flatten(dim, dim + 1)


@rule("repeat_interleave.Tensor")
def repeat_positions(counts: Tensor, *, output_size: Size | None) -> Any:
    if output_size is None:
        return NotImplemented
    require(
        (counts >= 0).all() & (counts.sum() == output_size), "the repeats must sum to output_size"
    )
    ends = counts.cumsum(0)
    return torch.searchsorted(ends, torch.arange(output_size), right=True).to(counts.dtype)
