"""Lets a cache of `transformers` stand for a context.

It gets layers that hold no tensors. So the library's own classes crop, reorder and copy a context,
and a caller may hand over an empty `DynamicCache`, as to any model.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache, EncoderDecoderCache

from .._model import CompiledModel
from ._context import Context
from ._layout import Layout, name_states


class _View(CacheLayerMixin):
    """Shows one layer of a context. A cache applies each change to all of its layers in turn."""

    is_sliding, is_croppable, supports_early_init = False, True, False

    def __init__(self, context: Context, index: int, is_cross: bool = False) -> None:
        self.context, self._index, self._is_cross = context, index, is_cross

    def _read(self, which: int) -> Tensor | None:
        name = name_states(self._index, is_cross=self._is_cross)[which]
        return torch.from_numpy(self.context.read(name)) if self.is_initialized else None

    keys = property(lambda self: self._read(0))
    values = property(lambda self: self._read(1))
    is_initialized = property(lambda self: self.context.length > 0)

    def update(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("this cache belongs to a compiled model, and no other can write to it")

    lazy_initialization = update

    def get_seq_length(self) -> int:
        if self._is_cross and self.is_initialized:
            return int(self.keys.shape[2])
        return self.context.length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_seq_length() + query_length, 0

    def get_max_length(self) -> int:
        return self.context.layout.max_length

    def _leave_to_first(self, *_: Any) -> None:
        pass

    reset = crop = reorder_cache = batch_select_indices = batch_repeat_interleave = _leave_to_first


class _FirstView(_View):
    """Makes the changes, to all layers at once."""

    def reset(self, *_: Any) -> None:
        self.context.reset()

    def crop(self, tokens_to_remove: int) -> None:
        if tokens_to_remove > 0:
            raise ValueError(f"to remove n tokens, call crop(-n); got {tokens_to_remove}")
        self.context.truncate(self.context.length + int(tokens_to_remove))

    def reorder_cache(self, beam_idx: Tensor) -> None:
        if self.is_initialized:
            self.context.select(torch.arange(self.context.rows)[beam_idx].tolist())

    batch_select_indices = reorder_cache

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.reorder_cache(torch.arange(self.context.rows).repeat_interleave(repeats))


def make_cache(has_encoder: bool) -> Cache:
    return EncoderDecoderCache(DynamicCache(), DynamicCache()) if has_encoder else DynamicCache()


def find_context(cache: Cache, program: CompiledModel, layout: Layout) -> Context:
    """Returns the context of `cache`. An empty cache is given one."""
    own = getattr(cache, "self_attention_cache", cache)
    layers = getattr(own, "layers", None)
    if layers and type(layers[0]) is _FirstView and layers[0].context.program is program:
        return layers[0].context
    if not isinstance(cache, Cache):
        raise TypeError(f"the cache must be a transformers.Cache, but is a {type(cache).__name__}")
    if cache.get_seq_length():
        raise ValueError("the cache was filled by another model; start from an empty one")
    context = Context(program, layout)
    own.layers = [(_View if i else _FirstView)(context, i) for i in range(layout.layers)]
    if own is not cache:
        cache.cross_attention_cache.layers = [_View(context, i, True) for i in range(layout.layers)]
    return context
