"""The ways to round an activation. Each runs on tensors, and is recorded into a graph as it is."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.ao.quantization.fx._decomposed  # Defines the ops of quantized_decomposed.

_ATEN, _QUANTIZED = torch.ops.aten, torch.ops.quantized_decomposed
# A step's reciprocal must be finite.
LEAST_STEP = torch.finfo(torch.float32).tiny
# The step of a tensor that has only ever been zero.
_STEP_OF_ZEROS = torch.finfo(torch.float32).eps


@dataclass(frozen=True)
class Codes:
    low: int
    high: int

    @classmethod
    def wide(cls, depth: int, other_top: int) -> Self:
        """Returns the widest codes whose `depth` products with other codes add up in 32 bits."""
        # Real weights are far below their top, so the least is nearly always safe too. The
        # compiler proves that from their values, or else sums in 64 bits.
        top = min(max((2**31 - 1) // (depth * other_top), 2**11 - 1), 2**15 - 1)
        return cls(-top, top)

    @classmethod
    def wide_for_winograd(cls, depth: int, other_top: int) -> Self:
        """Likewise, with two bits to spare in each code and each sum for Winograd's method."""
        top = min(cls.wide(4 * depth, other_top).high, 2**13 - 1)
        return cls(-top, top)

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()

    @property
    def arguments(self) -> tuple[int, int, torch.dtype]:
        """The last three of PyTorch's quantizers."""
        byte = torch.int8 if self.low < 0 else torch.uint8
        return self.low, self.high, byte if self.bits <= 8 else torch.int16


UNSIGNED_BYTES, SIGNED_BYTES = Codes(0, 255), Codes(-127, 127)


@dataclass(frozen=True)
class Static:
    """One step for the whole tensor, which calibration has fixed."""

    step: float
    zero_point: int
    codes: Codes

    @classmethod
    def covering(cls, low: float, high: float, codes: Codes) -> Self:
        """Unsigned codes get a zero point, and signed ones are symmetric."""
        low, high = min(low, 0.0), max(high, 0.0)
        width = max(-low, high) if codes.low < 0 else high - low
        step = float(torch.tensor(max(width / codes.high, LEAST_STEP) if width else _STEP_OF_ZEROS))
        return cls(step, 0 if codes.low < 0 else round(-low / step), codes)

    def round(self, x: Any) -> Any:
        grid = self.step, self.zero_point, *self.codes.arguments
        codes = _QUANTIZED.quantize_per_tensor.default(x, *grid)
        return _QUANTIZED.dequantize_per_tensor.default(codes, *grid)


@dataclass(frozen=True)
class PerToken:
    """A step for each vector along the last axis, which is chosen at run time."""

    codes: Codes = SIGNED_BYTES
    # A zero point for each vector halves the step of a lopsided one, as after a GELU.
    has_zero_point: bool = False

    def quantize(self, x: Any) -> tuple[Any, Any, Any]:
        """Returns the codes, the steps and the zero points."""
        if self.has_zero_point:
            low = _ATEN.clamp_max.default(_ATEN.amin.default(x, [-1], True), 0.0)
            high = _ATEN.clamp_min.default(_ATEN.amax.default(x, [-1], True), 0.0)
            steps = self._divide(_ATEN.sub.Tensor(high, low))
            zero_points = _ATEN.round.default(_ATEN.div.Tensor(_ATEN.neg.default(low), steps))
            zero_points = _ATEN.clamp.default(zero_points, self.codes.low, self.codes.high)
        else:
            magnitudes = _ATEN.abs.default(x) if self.codes.low < 0 else x
            steps = self._divide(_ATEN.amax.default(magnitudes, [-1], True))
            zero_points = _ATEN.zeros_like.default(steps)
        codes = _QUANTIZED.quantize_per_token.default(x, steps, zero_points, *self.codes.arguments)
        return codes, steps, zero_points

    def _divide(self, widths: Any) -> Any:
        # PyTorch's own choosers have a least step that is too coarse for small values.
        return _ATEN.clamp_min.default(_ATEN.div.Tensor(widths, self.codes.high), LEAST_STEP)

    def round(self, x: Any) -> Any:
        arguments = *self.quantize(x), *self.codes.arguments, torch.float32
        return _QUANTIZED.dequantize_per_token.default(*arguments)


@dataclass(frozen=True)
class PerBlock:
    """A run-time step for each block of channels of a token, so that an outlier spoils only one."""

    size: int
    codes: Codes = SIGNED_BYTES

    def round(self, x: Any) -> Any:
        blocks = _ATEN.unflatten.int(x, -1, [-1, self.size])
        return _ATEN.flatten.using_ints(PerToken(self.codes).round(blocks), -2)


Grid = Static | PerToken | PerBlock
