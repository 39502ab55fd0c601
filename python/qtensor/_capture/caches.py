"""Leaves out the cache of keys and values that a `transformers` model returns.

Whoever holds such a model has imported the library, so nothing here imports it.
"""

import sys
from typing import Any

from torch import nn
from torch.utils import _pytree as pytree


def _is_of_class(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(f"transformers.{module}"), name, None)
    return kind is not None and isinstance(value, kind)


def _is_cache(value: object) -> bool:
    return _is_of_class(value, "cache_utils", "Cache")


def drop_caches(result: Any) -> Any:
    """Returns `result` with None for each cache."""
    if not any(map(_is_cache, pytree.tree_leaves(result, is_leaf=_is_cache))):
        return result
    return pytree.tree_map_only(_is_cache, lambda _: None, result, is_leaf=_is_cache)


def _drop_from_result(_module: nn.Module, _arguments: Any, result: Any) -> Any:
    return drop_caches(result)


def leave_out_caches(model: nn.Module) -> None:
    """Changes `model` so that it returns no cache."""
    parts = [x for x in model.modules() if _is_of_class(x, "modeling_utils", "PreTrainedModel")]
    if not parts:
        return
    model.register_forward_hook(_drop_from_result)
    # The library's own code gives the same results without one. A wrapper may read the cache.
    if type(model).forward.__module__.startswith("transformers."):
        for part in parts:
            config: Any = part.config
            if getattr(config, "use_cache", False):
                config.use_cache = False
