"""Copies a model, since running it can move its scales and statistics."""

import copy
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _DetachWhenCopying(TorchFunctionMode):
    """PyTorch will not copy a tensor with a history, such as a weight that a layer has cached."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def _find_uncopyable(model: torch.nn.Module) -> dict[int, Any]:
    """Returns, by id, the attributes that cannot be copied, such as locks and open files."""
    memo: dict[int, Any] = {id(module): module for module in model.modules()}
    uncopyable = {}
    for module in model.modules():
        for value in vars(module).values():
            try:
                copy.deepcopy(value, memo)
            except Exception:
                uncopyable[id(value)] = value
    return uncopyable


def find_user_hooks(module: torch.nn.Module) -> list[tuple[str, int]]:
    """Returns the table and the key of each forward hook that the exporter did not add."""
    return [
        (table, key)
        for table in ("_forward_pre_hooks", "_forward_hooks")
        for key, hook in getattr(module, table).items()
        if not getattr(hook, "__module__", "").startswith("torch.export")
    ]


def _copy(model: torch.nn.Module, memo: dict[int, Any]) -> torch.nn.Module:
    result = copy.deepcopy(model, memo)
    # The copy of an FX module leaves out its hooks.
    for module in model.modules():
        if isinstance(module, torch.fx.GraphModule) and id(module) in memo:
            twin = memo[id(module)]
            for table, key in find_user_hooks(module):
                getattr(twin, table)[key] = copy.deepcopy(getattr(module, table)[key], memo)
            twin._forward_hooks_with_kwargs.update(module._forward_hooks_with_kwargs)
            twin._forward_pre_hooks_with_kwargs.update(module._forward_pre_hooks_with_kwargs)
    return result


def copy_model(model: torch.nn.Module, donor: torch.nn.Module | None = None) -> torch.nn.Module:
    """Returns a deep copy, which shares with `model` only what cannot be copied or changed.

    It takes over the parameters of `donor`, an earlier copy that is no longer needed.
    """
    # Packed weights never change, and copying them means packing them again.
    shared: dict[int, Any] = {
        id(value): value
        for module in model.modules()
        for name, value in vars(module).items()
        if name == "_packed_params" and isinstance(value, torch.ScriptObject)
    }
    spare = dict(donor.named_parameters()) if donor is not None else {}
    shared |= {id(own): spare[name] for name, own in model.named_parameters() if name in spare}
    try:
        return _copy(model, dict(shared))
    except Exception:
        with _DetachWhenCopying():
            return _copy(model, _find_uncopyable(model) | shared)
