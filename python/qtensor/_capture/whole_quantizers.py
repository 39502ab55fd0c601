"""Lets PyTorch's own quantizers be exported at sizes that stay open.

PyTorch finds the shape of their results by running them, which takes fixed sizes.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .stand_in_ops import define_stand_in

# Each function's overload for numbers, and then any for tensors.
_OVERLOADS = {
    "fake_quantize_per_tensor_affine": ("default", "tensor_qparams"),
    "fake_quantize_per_channel_affine": ("default",),
    "_fake_quantize_learnable_per_tensor_affine": ("default",),
    "_fake_quantize_learnable_per_channel_affine": ("default",),
    "quantize_per_tensor": ("default", "tensor_qparams"),
    "quantize_per_channel": ("default",),
    "dequantize": ("self",),
}


def _make_result(x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The exporter has no quantized dtypes, so floats do for those."""
    return torch.empty_like(x)


def _define_all() -> dict[Any, list[Any]]:
    table: dict[Any, list[Any]] = {}
    for name, overloads in _OVERLOADS.items():
        # PyTorch deprecates some of them.
        if packet := getattr(torch.ops.aten, name, None):
            ops = [getattr(packet, overload) for overload in overloads]
            stand_ins = [define_stand_in(op, _make_result) for op in ops]
            table |= {op: [own] for op, own in zip(ops, stand_ins, strict=True)}
            table |= {getattr(owner, name, packet): stand_ins for owner in (torch, torch.Tensor)}
    return table


_STAND_INS = _define_all()


class WholeQuantizers(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _STAND_INS or not args:
            return func(*args, **kwargs)
        # A tensor with dims then makes the call again on a plain one, with this mode still on.
        if not all(issubclass(own, torch.Tensor) for own in types):
            return NotImplemented
        grid = [*args[1:3], *(kwargs[key] for key in ("scale", "zero_point") if key in kwargs)]
        return _STAND_INS[func][-1 if all(map(torch.is_tensor, grid)) else 0](*args, **kwargs)
