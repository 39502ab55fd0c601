"""The positions that a mask marks as padding, whose values matter to nobody."""

import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .._batch import Batch

_Mask = NDArray[np.bool_]

_MASK_NAME = re.compile(r"masks?|(\w*_)?(attention|attn|input|src|pad|padding)_mask")
# Far enough below zero to leave a position no weight in a softmax.
BARRED = -1e3


class Padding:
    """Has a `[batch, length]` array for each size of mask, which is true at the real positions."""

    def __init__(self, masks: Sequence[_Mask] = ()) -> None:
        self._masks: dict[tuple[int, ...], _Mask] = {}
        for mask in masks:
            # Of two sequences that are as long, a tensor could follow either.
            self._masks[mask.shape] = self._masks.get(mask.shape, mask) | mask

    @classmethod
    def find(cls, model: nn.Module, batch: Batch) -> Self:
        masks = (
            _read_mask(name, value.numpy(force=True))
            for name, value in _name_inputs(model, batch)
            if isinstance(value, torch.Tensor) and value.dim() == 2 and _MASK_NAME.fullmatch(name)
        )
        return cls([mask for mask in masks if _pads_one_end(mask)])

    def __bool__(self) -> bool:
        return not all(mask.all() for mask in self._masks.values())

    def find_real(self, shape: Sequence[int], channel_axis: int | None = None) -> _Mask:
        """Returns which elements of a tensor are real. Channels are not taken for positions."""
        sizes = list(shape)
        if channel_axis is not None:
            sizes[channel_axis] = -1
        laid_out = (_lay_out(mask, sizes) for mask in self._masks.values())
        return np.broadcast_to(next((x for x in laid_out if x is not None), True), shape)

    def to_rows(self, x: NDArray[Any], channel_axis: int) -> NDArray[Any]:
        """Returns a matrix with a row of channels for each real position of `x`."""
        is_real = np.moveaxis(self.find_real(x.shape, channel_axis), channel_axis, -1)
        return np.moveaxis(x, channel_axis, -1)[is_real[..., 0]]


def _name_inputs(model: nn.Module, batch: Batch) -> Iterator[tuple[str, Any]]:
    """Yields the arguments and the items of any dict among them, with their names."""
    is_scripted = isinstance(model, torch.jit.ScriptModule)
    names = [] if is_scripted else inspect.signature(model.forward).parameters
    for name, value in [*zip(names, batch.arguments, strict=False), *batch.keywords.items()]:
        items = value.items() if isinstance(value, dict) else [(name, value)]
        yield from ((str(key), item) for key, item in items)


def _read_mask(name: str, mask: NDArray[Any]) -> _Mask:
    if (mask <= BARRED).any():
        return mask > BARRED
    # As in `nn.Transformer`, a padding mask is true at the padding.
    is_real: _Mask = mask == 0 if "pad" in name else mask != 0
    return is_real


def _pads_one_end(mask: _Mask) -> bool:
    """A mask with holes in it has some other meaning."""
    changes = np.diff(mask.astype(np.int8))
    return bool(mask.any() and ((changes <= 0).all() or (changes >= 0).all()))


def _lay_out(mask: _Mask, sizes: list[int]) -> _Mask | None:
    """Shapes `mask` to broadcast over a tensor, if that has its axes."""
    batch, length = mask.shape
    ones = [1] * len(sizes)
    if sizes[:1] == [batch] and length in sizes[1:]:
        ones[0], ones[sizes.index(length, 1)] = batch, length
        return mask.reshape(ones)
    if sizes[:2] == [length, batch]:
        return mask.T.reshape(length, batch, *ones[2:])
    if sizes[:1] == [batch * length]:
        return mask.reshape(-1, *ones[1:])
    return None
