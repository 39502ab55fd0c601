"""Finds the calls of `autograd.Function.apply` that are under way, on Python's stack.

Where `apply` is written in Python, its own frame shows the call. Newer releases of PyTorch have it
in C++, and only the frame of `forward` is left.
"""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

_apply = getattr(vars(torch.autograd.Function)["apply"], "__func__", None)
APPLY_CODE: CodeType | None = _apply and _apply.__code__

# For each `forward`, the name of its class and the number of decorators around it.
_forwards: dict[CodeType, tuple[str, int]] = {}


class FunctionCall(NamedTuple):
    name: str
    arguments: Any
    # The frame that has called an `apply` of C++.
    caller: FrameType | None = None


def read_apply(frame: FrameType) -> FunctionCall:
    local = frame.f_locals
    return FunctionCall(local["cls"].__name__, (local["args"], local["kwargs"]))


def _read_forward(frame: FrameType) -> FunctionCall:
    name, decorators = _forwards[frame.f_code]
    parameters, rest, keywords, local = inspect.getargvalues(frame)
    caller = frame.f_back
    for _ in range(decorators):
        caller = caller and caller.f_back
    arguments = [local.get(key) for key in (*parameters, rest, keywords) if key]
    return FunctionCall(name, arguments, caller)


def _index_forwards(base: type) -> None:
    kind: type
    for kind in base.__subclasses__():
        forward, decorators = "forward" in vars(kind) and vars(kind)["forward"], 0
        forward = getattr(forward, "__func__", forward)
        while hasattr(forward, "__wrapped__"):
            forward, decorators = forward.__wrapped__, decorators + 1
        if code := getattr(forward, "__code__", None):
            _forwards[code] = kind.__name__, decorators
        _index_forwards(kind)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        yield frame


def running_functions() -> list[FunctionCall]:
    """Returns them, the innermost first. It is slow, so ask `is_outside_forward` first."""
    if APPLY_CODE:
        return [read_apply(frame) for frame in _frames() if frame.f_code is APPLY_CODE]
    if not any(frame.f_code in _forwards for frame in _frames()):
        _index_forwards(torch.autograd.Function)
    return [_read_forward(frame) for frame in _frames() if frame.f_code in _forwards]
