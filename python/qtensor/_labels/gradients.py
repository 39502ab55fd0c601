"""Refusing a custom `autograd.Function` that would lose the gradient of a labelled tensor.

PyTorch takes such an argument or result for a constant, and offers no hook. So the check is made
when `apply` asks whether it is a tensor, and, for one inside a list, when `forward` reads it.
An `apply` of C++ shows itself only once `forward` reads or makes a labelled tensor.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .axes import LabelError
from .capture import is_capturing
from .custom_functions import APPLY_CODE, FunctionCall, read_apply, running_functions

# Forward-mode gradients are off inside `forward`, and in inference mode.
is_outside_forward = torch._C._is_fwd_grad_enabled
_are_unwanted = ContextVar("are_unwanted", default=False)

type _Site = tuple[int, CodeType, int]


class _LastCall(threading.local):
    """A call of an `apply` of C++ that needs a gradient, and whose results are yet to be seen."""

    site: _Site | None = None
    name = ""


_last = _LastCall()


@contextmanager
def gradients_unwanted() -> Iterator[None]:
    """Turns the checks off. Within `forward`, they cannot see its caller's grad mode."""
    token = _are_unwanted.set(True)
    try:
        yield
    finally:
        _are_unwanted.reset(token)


class Labelled:
    """The base of the tensors with labels."""

    __slots__ = ()

    def _content(self) -> Any:
        """The raw tensor or the pending product, if it holds one."""
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this when it fails, as for the arguments and results of `apply`."""
        caller = sys._getframe().f_back
        if caller and caller.f_code is APPLY_CODE and torch.is_grad_enabled():
            _check_call(read_apply(caller), self)
        is_result = caller and _last.site and _last.site == _site_of(caller)
        if is_result and torch.is_grad_enabled() and self._content() is not None:
            raise _refuse(_last.name)
        return type(self)


def _site_of(frame: FrameType) -> _Site:
    return id(frame), frame.f_code, frame.f_lasti


def check_custom_functions() -> None:
    """Checks the arguments of those that are running."""
    if not torch.is_inference_mode_enabled():
        for call in running_functions():
            _check_call(call)


def _refuse(name: str) -> LabelError:
    return LabelError(
        f"{name}.apply would lose the gradient, since autograd sees only plain tensors; with names "
        "write `x.op(Function.apply)`, and with dims `Function.apply(x.order(i, j))[i, j]`"
    )


def _check_call(call: FunctionCall, *results: Labelled) -> None:
    _last.site = None
    if is_capturing() or _are_unwanted.get():
        return
    values = pytree.tree_leaves((call.arguments, results), lambda x: isinstance(x, Labelled))
    contents = [x._content() for x in values if isinstance(x, Labelled)]
    contents = [content for content in contents if content is not None]
    plain = [x for x in values if isinstance(x, torch.Tensor)]
    if any(x.requires_grad for x in contents + plain):
        if contents:
            raise _refuse(call.name)
        _last.site, _last.name = call.caller and _site_of(call.caller), call.name
