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
from .._labels.custom_functions import running_functions
from .._labels.gradients import is_outside_forward
from . import capture
from .carrier import Carrier, Loss, as_plain, reports_losses
from .contractions import find_channel_axis
from .steps import ONE, Lost, Operand, PlainWeights, Steps, compact
from .table import Call, Function, find_functions, find_law

type Keywords = dict[str, Any]

# These give sizes, constants or their own argument, none of which needs a law.
_UNTRACKED = frozenset(
    find_functions(
        """Tensor.size Tensor.dim Tensor.stride Tensor.storage_offset numel Tensor.nelement
        Tensor.requires_grad_ Tensor.detach_ zeros_like ones_like full_like
        new_zeros new_ones new_full new_tensor Tensor.__repr__"""
    )
)
# These hand out the memory of a tensor.
_EXPOSING = frozenset(
    find_functions(
        """Tensor.numpy Tensor.__array__ Tensor.__dlpack__ Tensor.data_ptr Tensor.storage
        Tensor.untyped_storage Tensor.share_memory_"""
    )
) | {vars(torch.Tensor)["__cuda_array_interface__"].__get__}
# These update the statistics that they are given, and PyTorch does not count that as a write.
_KEEPS_STATISTICS = re.compile(r"batch_norm|instance_norm|moving_avg_obs")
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


def _apply_law(call: Call, args: Sequence[Any], kwargs: Keywords) -> list[Steps]:
    """Returns the steps of the first results, or raises `Lost`."""
    if (law := find_law(call.func)) is None:
        raise Lost("it has no eps law")
    options = {_KEYWORD_ALIASES.get(key, key): own for key, own in kwargs.items() if key != "out"}
    try:
        with untraced(), np.errstate(all="ignore"):
            outcome = law(call, *args, **options)
    except (TypeError, ValueError):
        # PyTorch has accepted the arguments, so this is an overload that the law does not know.
        raise Lost("it has no eps law for these arguments") from None
    outcomes = outcome if isinstance(outcome, list) else [] if outcome is None else [outcome]
    found = [compact(np.asarray(own)) for own in outcomes]
    limits = torch.finfo(torch.promote_types(call.results[0].dtype, torch.float32))
    if not all(limits.tiny <= own.min() and own.max() <= limits.max for own in found):
        raise Lost(f"the step is beyond the range of {limits.dtype}")
    return found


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
        return
    target._expose()
    if had_eps:
        Loss.here("eps is lost: the new data is a plain tensor").warn()


def _link(result: Carrier, given: Sequence[torch.Tensor]) -> None:
    is_alias = torch._C._is_alias_of  # type: ignore[attr-defined]
    for source in given:
        if isinstance(source, Carrier) and is_alias(source, result):
            source._share_memory_with(result)
            return
    if any(is_alias(source, result) for source in given):
        result._expose()


def _is_in_custom_function() -> bool:
    return not is_outside_forward() and any(running_functions())


def _report(loss: Loss, results: Sequence[torch.Tensor], may_wait: bool) -> None:
    """Warns of a loss, or leaves it on the results, in case the user is about to set their eps."""
    carriers = [x for x in results if isinstance(x, Carrier) and x._steps is None]
    if not may_wait:
        loss.warn()
    elif reports_losses():
        for result in carriers:
            result._pending_loss = loss


def _run_tracked(
    cls: type[Carrier], func: Function, name: str, args: Sequence[Any], kwargs: Keywords
) -> Any:
    written = _find_written(name, args, kwargs)
    if torch._C._is_tracing():
        args, kwargs = _map(lambda x: capture.prepare(x, written), (tuple(args), kwargs))
    given = list(_tensors_in([*args, *kwargs.values()]))
    carriers = [x for x in given if isinstance(x, Carrier)]
    operands = _map(_to_operand, (tuple(args), kwargs))
    reals = [x for x in carriers if not _is_whole(x)]
    had_eps = any(x._steps is not None for x in reals)
    if _KEEPS_STATISTICS.search(name):
        for x in carriers:
            if x is not given[0]:
                x._expose()

    with ExitStack() as writes:
        for target in written:
            if isinstance(target, Carrier):
                writes.enter_context(target._writing())
        returned = func(*args, **kwargs)
        results = written or list(_tensors_in(returned))
        is_new = [type(own) is torch.Tensor and all(own is not x for x in given) for own in results]
        if not written and (not any(is_new) or results[0].is_quantized):
            return returned

        # A custom Function counts as one op, so only a loss that reaches its result matters.
        is_inner = _is_in_custom_function()
        for x in () if is_inner else carriers:
            x._report_pending_loss()
        inherited = next((x._pending_loss for x in carriers if x._pending_loss), None)
        try:
            found, reason, may_wait = _apply_law(Call(func, results), *operands), "", is_inner
        except Lost as lost:
            found, reason, may_wait = [], str(lost), is_inner or isinstance(lost, PlainWeights)
        for result, is_own, steps in itertools.zip_longest(results, is_new, found):
            if _is_whole(result) and (steps is None or reals):
                steps = ONE
            steps = None if result.dtype == torch.bool else steps
            if is_own:
                carrier = cls._adopt(result, steps)
                carrier._channel_axis = find_channel_axis(func)
                _link(carrier, given)
            elif written and isinstance(result, Carrier):
                result._set_steps(steps)
            elif written and name in ("copy_", "__setitem__"):
                # Storing values in a plain tensor is how eps is dropped on purpose.
                reason = ""
            elif written:
                reason = reason or "it writes to a plain tensor"

    if reason and had_eps and not _is_whole(results[0]):
        _report(Loss.here(f"eps is lost in {name.strip('_')}: {reason}"), results, may_wait)
    elif inherited:
        _report(inherited, results, may_wait=True)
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
        if func in _EXPOSING:
            args[0]._expose()
            return func(*args, **kwargs)
        if (name := _name_of(func)) is None:
            return func(*args, **kwargs)
        return _run_tracked(cls, func, name, args, kwargs)
