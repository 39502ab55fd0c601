"""Refusing a custom `autograd.Function` that would lose the gradient of a labelled tensor.

PyTorch takes such an argument for a constant, and offers no hook. So the check is made when
`forward` reads one, which shows in that forward-mode gradients are off.
"""

import sys
from types import FrameType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .axes import LabelError
from .capture import is_capturing

is_outside_forward = torch._C._is_fwd_grad_enabled
_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__


class Labelled:
    """The base of the tensors with labels."""

    __slots__ = ()

    def _content(self) -> Any:
        """The raw tensor or the pending product, if it holds one."""
        raise NotImplementedError


def check_custom_functions() -> None:
    """Checks the arguments of those that are running. It is slow, so ask `is_outside_forward`."""
    if torch.is_inference_mode_enabled() or is_capturing():
        return
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if frame.f_code is _APPLY and _loses_gradient(frame.f_locals):
            raise LabelError(
                f"{frame.f_locals['cls'].__name__}.apply would lose the gradient, since autograd "
                "sees only plain tensors; with names write `x.op(Function.apply)`, and with dims "
                "`Function.apply(x.order(i, j))[i, j]`"
            )


def _loses_gradient(call: dict[str, Any]) -> bool:
    values = pytree.tree_leaves((call["args"], call["kwargs"]), lambda x: isinstance(x, Labelled))
    contents = [x._content() for x in values if isinstance(x, Labelled)]
    plain = [x for x in values if isinstance(x, torch.Tensor)]
    contents = [content for content in contents if content is not None]
    return bool(contents) and any(x.requires_grad for x in contents + plain)
