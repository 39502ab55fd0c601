"""Runs a torch function on QTensors, and gives its results the eps that its law finds."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from .._labels.capture import untraced
from . import capture
from .carrier import Carrier, as_plain, warn_of_loss
from .steps import ONE, Lost, Operand, Steps, compact
from .table import Call, Function, find_functions, find_law

type Keywords = dict[str, Any]

# These give sizes, constants or their own argument, none of which needs a law.
_UNTRACKED = frozenset(
    find_functions(
        """Tensor.size Tensor.dim Tensor.stride Tensor.storage_offset numel Tensor.nelement
        Tensor.requires_grad_ Tensor.detach_ Tensor.share_memory_ zeros_like ones_like full_like
        new_zeros new_ones new_full new_tensor Tensor.__repr__"""
    )
)
# Code that runs inside these, such as a checkpoint's, must see QTensors as such.
_REENTRANT = frozenset({torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad})
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]
_IN_PLACE = re.compile(
    r".*[^_]_|__setitem__|__i(add|sub|mul|(true|floor)?div|mod|pow|and|x?or|[lr]shift)__"
)
_KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim", "self": "input", "tensor": "input"}


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item)


def _map(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) is dict:
        return {key: _map(change, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([_map(change, item) for item in value])
    return value


def _is_whole(x: torch.Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def _to_operand(x: torch.Tensor) -> Operand | torch.Tensor:
    if isinstance(x, Carrier):
        steps = x._get_steps()
    elif torch._C._is_tracing() and capture.depends_on_inputs(x):
        steps = None
    else:
        return x
    if steps is None and _is_whole(x):
        steps = ONE
    with untraced():
        return Operand(x, tuple(x.shape), None if steps is None else compact(steps))


def _find_written(name: str, args: Sequence[Any], kwargs: Keywords) -> list[torch.Tensor]:
    if kwargs.get("out") is not None:
        return list(_tensors_in(kwargs["out"]))
    if _IN_PLACE.fullmatch(name) or kwargs.get("inplace"):
        return list(_tensors_in([*args, *kwargs.values()][0]))
    return []


def _apply_law(call: Call, args: Sequence[Any], kwargs: Keywords) -> tuple[list[Steps], str]:
    """Returns the steps of the first results, or else why they are lost."""
    if (law := find_law(call.func)) is None:
        return [], "it has no eps law"
    options = {_KEYWORD_ALIASES.get(key, key): own for key, own in kwargs.items() if key != "out"}
    try:
        with untraced(), np.errstate(all="ignore"):
            outcome = law(call, *args, **options)
    except Lost as lost:
        return [], str(lost)
    except (TypeError, ValueError):
        # PyTorch has accepted the arguments, so this is an overload that the law does not know.
        return [], "it has no eps law for these arguments"
    outcomes = outcome if isinstance(outcome, list) else [] if outcome is None else [outcome]
    found = [compact(np.asarray(own)) for own in outcomes]
    limits = torch.finfo(torch.promote_types(call.results[0].dtype, torch.float32))
    if not all(limits.tiny <= own.min() and own.max() <= limits.max for own in found):
        return [], f"the step is beyond the range of {limits.dtype}"
    return found, ""


def _assign_data(target: torch.Tensor, source: torch.Tensor) -> None:
    _SET_DATA(target, source)
    if not isinstance(target, Carrier):
        return
    had_eps = target._steps is not None
    target._set_steps(source._get_steps() if isinstance(source, Carrier) else None)
    if target._aliases is not None:
        target._aliases.pop(id(target), None)
        target._aliases = None
    if isinstance(source, Carrier):
        source._share_memory_with(target)
    elif had_eps:
        warn_of_loss("eps is lost: the new data is a plain tensor")


def _link(result: Carrier, given: Sequence[torch.Tensor]) -> None:
    is_alias = torch._C._is_alias_of  # type: ignore[attr-defined]
    for source in given:
        if isinstance(source, Carrier) and is_alias(source, result):
            source._share_memory_with(result)
            return


def _run_tracked(
    cls: type[Carrier], func: Function, name: str, args: Sequence[Any], kwargs: Keywords
) -> Any:
    written = _find_written(name, args, kwargs)
    if torch._C._is_tracing():
        args, kwargs = _map(lambda x: capture.prepare(x, written), (tuple(args), kwargs))
    given = list(_tensors_in([*args, *kwargs.values()]))
    operands = _map(_to_operand, (tuple(args), kwargs))
    reals = [own for own in given if isinstance(own, Carrier) and not _is_whole(own)]
    had_eps = any(own._steps is not None for own in reals)

    with ExitStack() as writes:
        for target in written:
            if isinstance(target, Carrier):
                writes.enter_context(target._writing())
        returned = func(*args, **kwargs)
        results = written or list(_tensors_in(returned))
        is_new = [type(own) is torch.Tensor and all(own is not x for x in given) for own in results]
        if not written and (not any(is_new) or results[0].is_quantized):
            return returned

        found, loss = _apply_law(Call(func, results), *operands)
        for result, is_own, steps in itertools.zip_longest(results, is_new, found):
            if _is_whole(result) and (steps is None or reals):
                steps = ONE
            steps = None if result.dtype == torch.bool else steps
            if is_own:
                _link(cls._adopt(result, steps), given)
            elif written and isinstance(result, Carrier):
                result._set_steps(steps)
            elif written and name != "copy_":
                loss = loss or "it writes to a plain tensor"

    if loss and had_eps and not _is_whole(results[0]):
        warn_of_loss(f"eps is lost in {name.strip('_')}: {loss}")
    return returned


@functools.cache
def _name_of(func: Function) -> str | None:
    """Returns None for a function whose results are left as they are."""
    name: str = getattr(getattr(func, "overloadpacket", func), "__name__", "this function")
    if name in ("__get__", "__set__", "__delete__"):
        return func.__self__.__name__ if find_law(func) else None  # type: ignore[attr-defined]
    return None if func in _UNTRACKED else name


def run(
    cls: type[Carrier], func: Function, types: Any, args: Sequence[Any], kwargs: Keywords
) -> Any:
    if func in _REENTRANT:
        return torch.overrides.redispatch_function(func, types, args, kwargs)
    with as_plain():
        if func == _SET_DATA:
            return _assign_data(*args)
        if (name := _name_of(func)) is None:
            return func(*args, **kwargs)
        return _run_tracked(cls, func, name, args, kwargs)
