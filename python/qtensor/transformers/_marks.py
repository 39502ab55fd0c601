"""A cache that only marks, in an export, where a model keeps its keys and values.

The marks are ops of their own, which stay while the graph is checked and quantized. So both see a
plain float model, through which gradients flow. `_entries` then turns the marks into states.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.cache_utils import (
    Cache,
    DummyLayer,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    EncoderDecoderCache,
)

from .._errors import CompileError
from ._layout import name_states


@torch.library.custom_op("qtensor::appended", mutates_args=())
def _appended(new: Tensor, past: int, name: str) -> Tensor:
    """Stands for `new` after `past` earlier positions, which are zeros here."""
    batch, heads, _, width = new.shape
    return torch.cat([new.new_zeros(batch, heads, past, width), new], 2)


@torch.library.custom_op("qtensor::stored", mutates_args=())
def _stored(x: Tensor, name: str) -> Tensor:
    """Stands for `x`, which one entry computes and another reads."""
    return x.clone(memory_format=torch.contiguous_format)


def _keep_past(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.past = inputs[1]


_appended.register_fake(_appended._init_fn)
_appended.register_autograd(
    lambda ctx, grad: (grad[:, :, ctx.past :], None, None), setup_context=_keep_past
)
_stored.register_fake(_stored._init_fn)
_stored.register_autograd(lambda _, grad: (grad, None))

APPENDED, STORED = torch.ops.qtensor.appended.default, torch.ops.qtensor.stored.default
# The names of the stored tensors that are no keys or values.
ENCODED, SOURCE_MASK = "encoded", "source_mask"


class _MarkingLayer(DynamicLayer):
    """Keeps every position. Where attention has a window, the model's own mask applies it."""

    def __init__(self, index: int, past: int | None) -> None:
        """A layer of cross-attention has None for `past`."""
        super().__init__()
        self._names = name_states(index, is_cross=past is None)
        self._past, self._is_written = past, False
        self._length = 0 if past is None else past

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if self._is_written or {keys.dim(), values.dim()} != {4}:
            raise CompileError(
                "error: a layer must store its keys and values once in each call, as "
                "(batch, heads, length, width)"
            )
        self.keys, self.values = (
            STORED(x, name) if self._past is None else APPENDED(x, self._past, name)
            for x, name in zip((keys, values), self._names, strict=True)
        )
        self._is_written = self.is_initialized = True
        self._length += keys.shape[2]
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._length


def count_layers(model: PreTrainedModel) -> int:
    """Returns enough layers for a model's cache, which must hold only keys and values."""
    layers = DynamicCache(config=model.config).layers
    for index, layer in enumerate(layers):
        if type(layer) not in (DynamicLayer, DynamicSlidingWindowLayer, DummyLayer):
            raise CompileError(
                f"error: layer {index} keeps its state in a {type(layer).__name__}, but only the "
                "keys and values of attention can be cached"
            )
    # A configuration may count the layers of the encoder.
    indices = (getattr(module, "layer_idx", None) for module in model.modules())
    return max([len(layers), *(index + 1 for index in indices if isinstance(index, int))])


def make_marking_cache(layers: int, past: int, has_encoder: bool) -> Cache:
    def make(past: int | None) -> Cache:
        cache = DynamicCache()
        cache.layers = [_MarkingLayer(index, past) for index in range(layers)]
        return cache

    return EncoderDecoderCache(make(past), make(None)) if has_encoder else make(past)
