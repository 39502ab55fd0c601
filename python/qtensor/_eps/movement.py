"""The laws of ops that only move elements. A per-channel eps is moved by the op itself."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

from .steps import (
    ONE,
    Lost,
    Operand,
    Steps,
    are_equal,
    common_steps,
    compact,
    count_axes,
    has_eps,
    is_on_grid,
    join,
    reduce,
    spread,
    steps_of,
    values_of,
    with_rank,
)
from .table import Call, Outcome, law


def _move(x: Any, move: Callable[[torch.Tensor], Any]) -> list[Steps]:
    """Applies `move` to a tensor that holds the step of each element of `x`."""
    steps = steps_of(x)
    laid_out = torch.tensor(steps, device=x.tensor.device).expand(x.shape)
    try:
        moved = move(laid_out)
    except RuntimeError:
        # An expanded tensor saves memory, but not every view can be taken of it.
        moved = move(laid_out.contiguous())
    results = [compact(_read(own)) for own in pytree.tree_leaves(moved)]
    if any(count_axes(own) > count_axes(steps) for own in results):
        raise Lost("a per-channel eps would be spread over several axes")
    return results


def _read(steps: torch.Tensor) -> Steps:
    for axis, stride in enumerate(steps.stride()):
        if stride == 0 and steps.numel():
            steps = steps.narrow(axis, 0, 1)
    return values_of(steps)


def _plain(arguments: Any) -> Any:
    return pytree.tree_map_only(Operand, lambda own: own.tensor, arguments)


@law("""Tensor.T Tensor.mT Tensor.H Tensor.mH adjoint t transpose swapaxes swapdims permute movedim
    moveaxis reshape reshape_as view_as aten._unsafe_view flatten unflatten ravel squeeze unsqueeze
    expand expand_as broadcast_to narrow select aten.slice __getitem__ aten.index index_select
    gather take_along_dim masked_select split split_with_sizes tensor_split chunk unbind flip fliplr
    flipud __reversed__ roll rot90 repeat tile repeat_interleave diagonal Tensor.unfold
    pixel_shuffle pixel_unshuffle channel_shuffle qtensor::align qtensor::regroup""")
def _moved(call: Call, input: Any, *arguments: Any, **options: Any) -> Outcome:
    if not has_eps(input):
        return None
    if (steps := steps_of(input)).ndim == 0:
        return [steps] * len(call.results)
    arguments, options = _plain((arguments, options))
    return _move(input, lambda laid_out: call.func(laid_out, *arguments, **options))


@law("""clone detach contiguous aten.alias Tensor.data Tensor.real conj resolve_conj resolve_neg
    Tensor.pin_memory qtensor::set_names""")
def _same(call: Call, input: Any, *_: Any, **__: Any) -> Steps:
    return steps_of(input)


@law("view")
def _view(call: Call, input: Any, *arguments: Any, **options: Any) -> Outcome:
    if not any(isinstance(own, torch.dtype) for own in (*arguments, *options.values())):
        return _moved(call, input, *arguments, **options)
    if call.results[0].dtype != input.tensor.dtype:
        raise Lost("the bits are read as another dtype")
    return steps_of(input)


@law("F.embedding")
def _embedding(
    call: Call, input: Any, weight: Any, *_: Any, max_norm: float | None = None, **__: Any
) -> Outcome:
    if not has_eps(weight):
        return None
    if max_norm is not None:
        raise Lost("max_norm rescales the rows")
    if steps_of(weight).ndim == 0 or spread(weight).shape[0] == 1:
        return steps_of(weight).reshape(steps_of(weight).shape[-1:])
    return _move(weight, lambda laid_out: laid_out[_plain(input)])


@law("torch.embedding aten.embedding")
def _raw_embedding(call: Call, weight: Any, indices: Any, *_: Any, **__: Any) -> Outcome:
    return _embedding(call, indices, weight)


@law("interpolate")
def _interpolate(call: Call, input: Any, *, mode: str, **options: Any) -> Outcome:
    if not mode.startswith("nearest"):
        raise Lost("only nearest resizing has a law")
    return _moved(call, input, mode=mode, **options)


@law("pad")
def _pad(
    call: Call, input: Any, pad: Sequence[int], mode: str = "constant", value: Any = None
) -> Outcome:
    if mode != "constant":
        return _moved(call, input, pad, mode)
    (steps,) = _move(input, lambda laid_out: F.pad(laid_out, [min(int(n), 0) for n in pad]))
    counts = [(0, 0)] * len(input.shape)
    for axis, own in enumerate(itertools.batched(pad, 2), start=1):
        if steps.ndim and steps.shape[-axis] > 1:
            counts[-axis] = max(int(own[0]), 0), max(int(own[1]), 0)
    if not np.any(counts):
        return join([replace(input, steps=steps), value or 0])
    if count_axes(steps) > 1:
        raise Lost("eps varies along the padded axis and along another")
    # New channels take the step of the first, as the constants in a `cat` do.
    first = common_steps([replace(input, steps=np.asarray(steps.flat[0])), value or 0])
    return np.pad(steps, counts, constant_values=first)


@law("constant_pad_nd")
def _constant_pad(call: Call, input: Any, pad: Any, value: Any = 0) -> Outcome:
    return _pad(call, input, pad, value=value)


@law("stack qtensor::stack_view")
def _stack(call: Call, tensors: Sequence[Any], dim: int = 0) -> Steps:
    return np.expand_dims(with_rank(join(tensors), call.results[0].ndim - 1), dim)


@law("cat concat concatenate")
def _cat(call: Call, tensors: Sequence[Any], dim: int = 0) -> Steps:
    parts = [own for own in tensors if 0 not in own.shape] or tensors[:1]
    operands = [own for own in parts if isinstance(own, Operand)]
    if all(spread(own).shape[dim] == 1 for own in operands):
        return join(parts)

    # Along the axis of a per-channel eps, each part keeps its own steps.
    pieces = []
    for own in parts:
        steps = spread(own) if isinstance(own, Operand) else spread(operands[0]).take([0], dim)
        if steps.size != steps.shape[dim]:
            raise Lost("eps varies along the joined axis and along another")
        if not isinstance(own, Operand) and not is_on_grid(values_of(own), steps):
            raise Lost("a constant is not on the grid")
        pieces.append(steps.repeat(own.shape[dim] // steps.shape[dim], dim))
    return np.concatenate(pieces, dim)


@law("Tensor.__setitem__")
def _assign(call: Call, input: Any, index: Any, value: Any) -> Steps:
    steps = steps_of(input)
    if steps.ndim:
        (steps,) = _move(input, lambda laid_out: laid_out[_plain(index)])
    # Otherwise the value has eps 1, which the whole tensor must then take.
    is_kept = are_equal(join([replace(input, steps=steps), value]), steps)
    return steps_of(input) if is_kept else join([input, replace(input, steps=ONE)])


@law("index_fill index_copy scatter")
def _scatter(call: Call, input: Any, dim: int, index: Any, *given: Any, **named: Any) -> Steps:
    # With `reduce=`, there is one more, and no law.
    (source,) = (*given, *named.values())
    if getattr(source, "shape", ()):
        reduce(spread(input), [dim])
    return join([input, source])


@law("masked_scatter")
def _masked_scatter(call: Call, input: Any, mask: Any, source: Any) -> Steps:
    reduce(spread(input), range(len(input.shape)))
    return join([input, source])


@law("index_put")
def _index_put(
    call: Call, input: Any, indices: Any, values: Any, accumulate: bool = False
) -> Steps:
    return _assign(call, input, tuple(slice(None) if i is None else i for i in indices), values)
