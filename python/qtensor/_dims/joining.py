"""Stacking, joining and splitting along dims."""

from collections.abc import Sequence
from typing import Any

import torch

from .._labels import union
from .._labels.capture import Size
from .batching import batched
from .binding import arranged, bind, check_present, to_axis, unbind_each
from .creation import DimList
from .errors import DimensionBindError
from .indexing import index
from .tensor import AnyTensor, Dim, labels_of
from .variable import Variables, to_infer, to_number


def stack(tensors: Sequence[AnyTensor], new_dim: Dim, dim: Dim | int = 0) -> Any:
    """Stacks tensors along a new dim. If `dim` is a Dim, the new one is listed just before it."""
    if not isinstance(new_dim, Dim):
        raise TypeError(f"stack() needs a Dim to stack along, but got {type(new_dim).__name__}")
    stacked = batched(torch.stack, (list(tensors),), {})
    own = labels_of(stacked)
    if new_dim._labels[0] in own:
        raise DimensionBindError(f"cannot stack along '{new_dim}', which the tensors already have")
    place = len(own)
    if not isinstance(axis := to_axis(stacked, dim), int):
        check_present(stacked, (axis,))
        place = own.index(axis)
    return arranged(bind(stacked, [new_dim._labels]), own[:place] + new_dim._labels + own[place:])


def cat(tensors: Sequence[AnyTensor], dim: Dim | int, new_dim: Dim) -> Any:
    """Joins tensors of one shape along `dim`, which becomes `new_dim`."""
    piece = Dim("piece")
    return index(stack(tensors, piece), (piece, dim), new_dim)


def _share(total: Size, parts: Variables) -> None:
    """Sets the sizes that are missing, so that they add up to `total`."""
    unknown = to_infer(parts)
    left = total - sum(part.size for part in parts if part not in unknown)
    if to_number(left) < 0 or (to_number(left) and not unknown):
        sizes = ", ".join(f"{part}: {part.number if part.is_bound else '?'}" for part in parts)
        raise DimensionBindError(f"cannot cut an axis of size {to_number(total)} into ({sizes})")
    share = (left + len(unknown) - 1) // len(unknown) if len(unknown) > 1 else left
    for part in unknown:
        part.fit(min(left, share, key=to_number))
        left = left - part.size


def split(tensor: AnyTensor, sizes: Any, dim: Dim | int = 0) -> tuple[Any, ...]:
    """Cuts `dim` into a piece for each Dim in `sizes`. Those without a size share what is left.

    With integers for both, it is `torch.split`.
    """
    parts = list(sizes) if isinstance(sizes, Sequence | DimList) else [sizes]
    count = sum(isinstance(part, Dim) for part in parts)
    if count == 0 and not isinstance(dim, Dim):
        return batched(torch.split, (tensor, sizes, dim), {})  # type: ignore[no-any-return]
    if count < len(parts) or isinstance(sizes, Dim):
        raise TypeError("to split along a Dim, or into any, the sizes must be a list of dims")
    labels = tuple(part._labels[0] for part in parts)
    own, axis = labels_of(tensor), to_axis(tensor, dim)
    cut = () if isinstance(axis, int) else (axis,)
    position = axis if isinstance(axis, int) else 0
    tensor = unbind_each(tensor, cut)
    _share(tensor.shape[position], labels)
    pieces = batched(torch.split, (tensor, [label.size for label in labels], position), {})
    return tuple(
        arranged(
            bind(piece, [()] * position + [(label,)]),
            union((), (label if other in cut else other for other in own), (label,)),
        )
        for piece, label in zip(pieces, labels, strict=True)
    )
