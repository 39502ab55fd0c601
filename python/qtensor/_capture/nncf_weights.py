"""Spells the weights of NNCF's `compress_weights` in ops that keep their codes and their steps.

Its decompressors unpack and scale in plain arithmetic, which a reader would fold into floats.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

_QUANTIZED = torch.ops.quantized_decomposed
_Dequantize = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None, int, int], torch.Tensor]


def _by_channel(axis: int) -> _Dequantize:
    def dequantize(codes: Any, steps: Any, zero_points: Any, low: int, high: int) -> Any:
        zero_points = torch.zeros_like(steps) if zero_points is None else zero_points
        # NNCF gives a step the sign of the largest weight. Mirrored codes make it positive.
        codes, zero_points = (
            torch.where(steps < 0, low + high - own, own) for own in (codes, zero_points.long())
        )
        grid = steps.abs().flatten(), zero_points.flatten(), axis, low, high, codes.dtype
        return _QUANTIZED.dequantize_per_channel(codes, *grid)

    return dequantize


def _by_group(size: int, is_transposed: bool) -> _Dequantize:
    """For codes [rows, groups, size], or else [groups, size, rows]."""

    def to_rows(x: Any) -> Any:
        return None if x is None else (x.permute(2, 0, 1) if is_transposed else x).flatten(1)

    def dequantize(codes: Any, steps: Any, zero_points: Any, low: int, high: int) -> Any:
        parts = map(to_rows, (codes, steps, zero_points))
        rest = low, high, torch.int8, size, torch.float32
        weights = _QUANTIZED.dequantize_per_channel_group(*parts, *rest)
        return weights.t() if is_transposed else weights

    return dequantize


def _choose_op(decompressor: Any) -> _Dequantize | None:
    """Returns None for steps that vary in another way, as those of a stack of matrices do."""
    varying = [axis for axis, size in enumerate(decompressor._scale.shape) if size > 1]
    shape = getattr(decompressor, "compressed_weight_shape", ())
    if shape and tuple(shape) != tuple(decompressor.result_shape):
        if len(shape) != 3:
            return None
        is_transposed = decompressor._scale.shape[2] == shape[2]
        return _by_group(shape[1 if is_transposed else 2], is_transposed)
    return _by_channel(*varying or [0]) if len(varying) < 2 else None


def _unpack(packed: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).reshape(shape).to(torch.int8)


def _decompress(decompressor: Any, dequantize: _Dequantize, codes: torch.Tensor) -> torch.Tensor:
    steps, zero_points = decompressor._scale, getattr(decompressor, "_zero_point", None)
    if not (shape := getattr(decompressor, "compressed_weight_shape", None)):
        limits = torch.iinfo(codes.dtype)
        return dequantize(codes, steps, zero_points, limits.min, limits.max)
    if zero_points is None:
        return dequantize(_unpack(codes, shape) - 8, steps, None, -8, 7)
    zero_points = _unpack(zero_points, decompressor.zero_point_shape)
    return dequantize(_unpack(codes, shape), steps, zero_points, 0, 15)


def expose_nncf_weights(model: torch.nn.Module) -> None:
    """Changes the decompressors of `model`, if it has any."""
    if (layers := sys.modules.get("nncf.torch.quantization.layers")) is None:
        return
    for module in model.modules():
        if isinstance(module, layers.BaseWeightsDecompressor) and (op := _choose_op(module)):
            vars(module)["forward"] = functools.partial(_decompress, module, op)
