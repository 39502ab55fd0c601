"""Refusing a custom `autograd.Function` that would lose the gradient of a labelled tensor.

PyTorch takes such an argument or result for a constant, and offers no hook. So the check is made
when `apply` asks whether it is a tensor, and, for one inside a list, when `forward` reads it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .axes import LabelError
from .capture import is_capturing

# Forward-mode gradients are off inside `forward`, and in inference mode.
is_outside_forward = torch._C._is_fwd_grad_enabled
_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__
_are_unwanted = ContextVar("are_unwanted", default=False)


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
        if caller and caller.f_code is _APPLY and torch.is_grad_enabled():
            _check_call(caller, self)
        return type(self)


def running_functions() -> Iterator[FrameType]:
    """Yields the frame of each `apply` under way. It is slow, so ask `is_outside_forward` first."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if frame.f_code is _APPLY:
            yield frame


def check_custom_functions() -> None:
    """Checks the arguments of those that are running."""
    if not torch.is_inference_mode_enabled():
        for frame in running_functions():
            _check_call(frame)


def _check_call(frame: FrameType, *results: Labelled) -> None:
    if is_capturing() or _are_unwanted.get():
        return
    call = frame.f_locals
    values = pytree.tree_leaves(
        (call["args"], call["kwargs"], results), lambda x: isinstance(x, Labelled)
    )
    contents = [x._content() for x in values if isinstance(x, Labelled)]
    contents = [content for content in contents if content is not None]
    plain = [x for x in values if isinstance(x, torch.Tensor)]
    if contents and any(x.requires_grad for x in contents + plain):
        raise LabelError(
            f"{call['cls'].__name__}.apply would lose the gradient, since autograd sees only plain "
            "tensors; with names write `x.op(Function.apply)`, and with dims "
            "`Function.apply(x.order(i, j))[i, j]`"
        )
