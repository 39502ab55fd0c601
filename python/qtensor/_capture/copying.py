"""Copies a model, since running it can move its scales and statistics."""

import contextlib
import copy
import operator
from types import CellType, FunctionType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._interface.arrays import is_half
from .._state.pure import PureModel
from .caches import leave_out_caches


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
    """Returns the table and the key of each forward hook that is not there to check the inputs."""
    return [
        (table, key)
        for table in ("_forward_pre_hooks", "_forward_hooks")
        for key, hook in getattr(module, table).items()
        if not getattr(hook, "__module__", "").startswith(("torch.export", "qtensor._quantize."))
    ]


def _rebind(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """Returns a function that refers to the copies of what `function` does, such as `self`."""

    def redirect(value: Any) -> Any:
        if isinstance(value, FunctionType) and id(value) not in memo:
            memo[id(value)] = value  # It may refer to itself.
            memo[id(value)] = _rebind(value, memo)
        return memo.get(id(value), value)

    def redirect_cell(cell: CellType) -> CellType:
        # A cell may be empty.
        with contextlib.suppress(ValueError):
            if (twin := redirect(cell.cell_contents)) is not cell.cell_contents:
                return CellType(twin)
        return cell

    scope, cells, defaults = function.__globals__, function.__closure__, function.__defaults__
    named = {name: scope[name] for name in function.__code__.co_names if name in scope}
    moved = {name: memo[id(x)] for name, x in named.items() if memo.get(id(x), x) is not x}
    own = (*(cells or ()), *(defaults or ()))
    cells = cells and tuple(map(redirect_cell, cells))
    defaults = defaults and tuple(map(redirect, defaults))
    if not moved and all(map(operator.is_, own, (*(cells or ()), *(defaults or ())))):
        return function
    twin = FunctionType(function.__code__, scope | moved if moved else scope, None, defaults, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def _rebind_functions(twin: torch.nn.Module, memo: dict[int, Any]) -> None:
    """A deep copy shares functions, so its hooks and lambdas would act on the original."""
    copied = [x for x in vars(twin).values() if isinstance(x, dict | list) and id(x) not in memo]
    for table in (vars(twin), *copied):
        for key, value in list(table.items() if isinstance(table, dict) else enumerate(table)):
            if isinstance(value, FunctionType):
                table[key] = _rebind(value, memo)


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
    for twin in result.modules():
        _rebind_functions(twin, memo)
    return result


def _widen_halves(model: torch.nn.Module, memo: dict[int, Any]) -> None:
    """Enters a float32 copy of each float16 or bfloat16 tensor, so that no other copy is made."""
    for module in model.modules():
        for table in (module._parameters, module._buffers, vars(module)):
            for own in table.values():
                if isinstance(own, torch.Tensor) and is_half(own) and id(own) not in memo:
                    # Unlike `float()`, this reaches the steps in a weight of torchao.
                    wide = own.detach().to(torch.float32)
                    is_parameter = isinstance(own, torch.nn.Parameter)
                    memo[id(own)] = (
                        torch.nn.Parameter(wide, own.requires_grad) if is_parameter else wide
                    )


def copy_model(model: torch.nn.Module, donor: torch.nn.Module | None = None) -> torch.nn.Module:
    """Returns a deep copy, which shares with `model` only what cannot be copied or changed.

    The copy has float32 for float16 and bfloat16, and returns no cache of keys and values.
    It takes over the parameters of `donor`, an earlier copy that is no longer needed.
    """
    if isinstance(model, PureModel):
        return model.around(copy_model(model.__wrapped__, donor))
    # Packed weights never change, and copying them means packing them again.
    shared: dict[int, Any] = {
        id(value): value
        for module in model.modules()
        for name, value in vars(module).items()
        if name == "_packed_params" and isinstance(value, torch.ScriptObject)
    }
    spare = dict(donor.named_parameters()) if donor is not None else {}
    shared |= {id(own): spare[name] for name, own in model.named_parameters() if name in spare}
    _widen_halves(model, shared)
    try:
        twin = _copy(model, dict(shared))
    except Exception:
        with _DetachWhenCopying():
            twin = _copy(model, _find_uncopyable(model) | shared)
    leave_out_caches(twin)
    return twin


def copy_for_eval(model: torch.nn.Module, donor: torch.nn.Module | None = None) -> torch.nn.Module:
    twin = copy_model(model, donor)
    twin.eval()  # A model that overrides `train` may return nothing.
    return twin
