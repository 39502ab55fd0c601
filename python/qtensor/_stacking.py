"""Stacks tensors without a copy, where they already lie at even distances in one storage."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor

from ._labels.capture import Size, is_capturing, untraced


class _Axis(NamedTuple):
    stride: int
    size: int


def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Like `torch.unbind`, but the backward pass does not copy gradients that are stacked."""
    if is_capturing() or not (isinstance(x, Tensor) and x.requires_grad and x.numel()):
        return x.unbind(dim)
    pieces: tuple[Tensor, ...] = _Unbind.apply(x, dim)
    return pieces


def stack_or_none(tensors: Sequence[Tensor], dim: int = 0) -> Tensor | None:
    """Returns `torch.stack(tensors, dim)` as a view of `tensors`, or None if it needs a copy."""
    if is_capturing():
        return _stack_view(list(tensors), dim) if _is_stacked(dim, *tensors) else None
    strides = get_stack_strides(tensors, dim)
    return None if strides is None else _view(tensors, dim, strides)


def get_stack_strides(tensors: Sequence[Tensor], dim: int = 0) -> tuple[int, ...] | None:
    """Returns the strides of `stack_or_none(tensors, dim)`, or None if that is None.

    The tensors must have one storage, dtype, shape and strides, and offsets that ascend evenly.
    No two of them may overlap, since writes to their stack would collide.
    """
    with untraced():
        strides = _find_strides(tensors, dim)
        return None if strides is None or _overlap(tensors, strides[dim]) else strides


def _is_stacked(dim: int, *tensors: Tensor) -> bool:
    return get_stack_strides(tensors, dim) is not None


# A strict export cannot look at storages, so it must run this instead of reading it. The public
# decorator for that, assume_constant_result, takes seconds to import.
_is_stacked._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _example(size: Size) -> int:
    """Returns the size in the example input. Comparing the exporter's symbol would constrain it."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def _axes(x: Tensor) -> list[_Axis]:
    return [_Axis(_example(x.stride(i)), _example(size)) for i, size in enumerate(x.shape)]


def _is_plain(x: Tensor) -> bool:
    """Whether a storage, an offset and strides say all about where the elements of `x` are."""
    if x.is_quantized:
        return x.qscheme() == torch.per_tensor_affine
    return x.layout == torch.strided and not x.is_nested and torch._C._has_storage(x)


def _format(x: Tensor) -> tuple[object, ...]:
    """Returns all that decides which values a tensor reads from the memory at its offset."""
    grid = (x.q_scale(), x.q_zero_point()) if x.is_quantized else None
    has_elements = _example(x.numel()) > 0
    axes = [axis if axis.size > 1 and has_elements else axis.size for axis in _axes(x)]
    return x.dtype, x.device, x.is_conj(), x.is_neg(), grid, axes


def _find_strides(tensors: Sequence[Tensor], dim: int) -> tuple[int, ...] | None:
    """Returns the strides of a view that reads as the stack, even if the tensors overlap."""
    if not isinstance(tensors, Sequence):
        raise TypeError(f"expected a sequence of tensors, but got a {type(tensors).__name__}")
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"only torch tensors can be stacked, but got a {type(x).__name__}")
    if not tensors:
        return None
    first, *rest = tensors
    rank = first.dim() + 1
    if not -rank <= operator.index(dim) < rank:
        raise IndexError(f"dim must be from {-rank} to {rank - 1} for this stack, but is {dim}")
    if not all(map(_is_plain, tensors)):
        return None
    expected = _format(first)
    if any(_format(x) != expected for x in rest):
        return None

    dim %= rank
    strides = first.stride()
    if rest and _example(first.numel()):
        step: Size = rest[0].storage_offset() - first.storage_offset()
        if _example(step) < 0 or not all(_follows(*pair, step) for pair in pairwise(tensors)):
            return None
    else:
        # Any stride would do. This is the one that unsqueeze gives.
        step = strides[dim] * first.shape[dim] if dim < len(strides) else 1
    return (*strides[:dim], step, *strides[dim:])


def _follows(x: Tensor, following: Tensor, step: Size) -> bool:
    distance = following.storage_offset() - x.storage_offset()
    has_same_storage = x.untyped_storage() is following.untyped_storage()
    return has_same_storage and _example(distance) == _example(step)


def _overlap(tensors: Sequence[Tensor], step: Size) -> bool:
    """Whether any two of `tensors`, whose offsets are `step` apart, share an element."""
    if not _example(tensors[0].numel()):
        return False
    axes = sorted((a for a in _axes(tensors[0]) if a.stride and a.size > 1), reverse=True)
    return any(_spans(axes, k * _example(step)) for k in range(1, len(tensors)))


def _spans(axes: Sequence[_Axis], distance: int) -> bool:
    """Whether two elements lie `distance` apart. The longest stride comes first in `axes`."""
    if not axes:
        return distance == 0
    (stride, size), *inner = axes
    reach = sum(axis.stride * (axis.size - 1) for axis in inner)
    # Only moves that land within reach of the inner axes can do: two at most, in a dense tensor.
    least = max(1 - size, -((reach - distance) // stride))
    most = min(size - 1, (distance + reach) // stride)
    return any(_spans(inner, distance - move * stride) for move in range(least, most + 1))


def _view_or_copy(tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Stacks for a reader, to which it does not matter whether the tensors overlap."""
    # The sizes in a decomposition have no examples, by which to tell where tensors lie.
    is_open = any(isinstance(n, torch.SymInt) and n.node.hint is None for n in tensors[0].shape)
    strides = None if is_open else _find_strides(tensors, dim)
    # A functional graph has no storages, and so no way from one tensor to its neighbours.
    if strides is None or isinstance(tensors[0], FunctionalTensor):
        return torch.stack(list(tensors), dim)
    return _view(tensors, dim, strides)


def _view(tensors: Sequence[Tensor], dim: int, strides: tuple[int, ...]) -> Tensor:
    stack: Tensor = _StackView.apply(dim % len(strides), strides, *tensors)
    return stack


class _StackView(torch.autograd.Function):
    """Autograd alone would send the whole gradient to the first tensor, whose view this is."""

    @staticmethod
    def forward(ctx: Any, dim: int, strides: tuple[int, ...], *tensors: Tensor) -> Tensor:
        ctx.dim = dim
        shape = tensors[0].shape
        return tensors[0].as_strided((*shape[:dim], len(tensors), *shape[dim:]), strides)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *unbind(gradients[0], ctx.dim)


class _Unbind(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, dim: int) -> tuple[Tensor, ...]:
        return x.unbind(dim)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.dim = inputs[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _view_or_copy(gradients, ctx.dim), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple[Tensor, ...]:
        return tangents[0].unbind(ctx.dim)


_LIBRARY = torch.library.Library("qtensor", "FRAGMENT")
# A schema cannot say that the result may alias a list's items. Taken at its word, this one would
# let the tracer drop a write to the stack as dead code.
_LIBRARY.define("stack_view(Tensor[] tensors, int dim) -> Tensor", alias_analysis="CONSERVATIVE")
_LIBRARY.impl("stack_view", _view_or_copy, "CompositeImplicitAutograd")
_stack_view: Callable[[list[Tensor], int], Tensor] = torch.ops.qtensor.stack_view.default
