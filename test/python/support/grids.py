"""Quantization grids, and what "faithful" means for one tensor."""

from dataclasses import dataclass

import numpy as np
import torch

# How close to a rounding boundary, in steps, an exact value must be for either code to be right.
MARGIN = 0.001

# The three forms in which torch.ao spells a quantized model.
STATES = ("qat", "converted", "reference")

DTYPES = {(0, 255): torch.quint8, (-128, 127): torch.qint8}


@dataclass
class Grid:
    """The values `(code - zero_point) * scale` for codes from `low` to `high`."""

    scale: float
    zero_point: int = 0
    low: int = 0
    high: int = 255

    def __post_init__(self):
        self.scale = float(np.float32(self.scale))

    @classmethod
    def of(cls, quantized):
        """The grid of a tensor with one of PyTorch's quantized dtypes."""
        info = torch.iinfo(quantized.dtype)
        return cls(quantized.q_scale(), quantized.q_zero_point(), info.min, info.max)

    @classmethod
    def covering(cls, values, low=0, high=255):
        """A grid slightly too narrow for `values`, so that the extremes saturate."""
        least, most = min(values.min().item(), 0.0), max(values.max().item(), 0.0)
        scale = (most - least) / (high - low) or 1.0
        return cls(0.97 * scale, low - round(least / scale), low, high)

    def parameters(self, rank):
        """The step and the zero point, in a form that broadcasts against a tensor of `rank`."""
        return self.scale, self.zero_point

    def exact(self, codes):
        """The real values of `codes`, which float64 holds without rounding."""
        codes = torch.as_tensor(codes)
        scale, zero_point = self.parameters(codes.dim())
        return (codes.double() - zero_point) * scale

    def values(self, codes):
        """The dequantized float32 values of `codes`."""
        return self.exact(codes).float()

    def codes(self, values):
        """The codes of dequantized `values`, which must lie on the grid."""
        assert values.dtype == torch.float32
        scale, zero_point = self.parameters(values.dim())
        codes = (values.double() / scale).round().long() + zero_point
        assert torch.equal(self.values(codes), values), f"values are not on {self}"
        return codes

    def random_codes(self, *shape):
        return torch.randint(self.low, self.high + 1, shape)

    def quantize(self, x, state):
        """Applies this grid as `state` spells it. Only "converted" gives a quantized dtype."""
        if state == "qat":
            return torch.fake_quantize_per_tensor_affine(
                x, self.scale, self.zero_point, self.low, self.high
            )
        dtype = DTYPES[self.low, self.high]
        quantized = torch.quantize_per_tensor(x, self.scale, self.zero_point, dtype)
        return quantized if state == "converted" else quantized.dequantize()


class ChannelGrid(Grid):
    """A fake quantizer's grid, with a step and a zero point for each index along `axis`."""

    def __init__(self, scales, zero_points, axis, low=0, high=255):
        self.scale, self.zero_point = scales.float(), zero_points.int()
        self.axis, self.low, self.high = axis, low, high

    def parameters(self, rank):
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scale.double().reshape(shape), self.zero_point.reshape(shape)

    def quantize(self, x, state):
        assert state == "qat"
        return torch.fake_quantize_per_channel_affine(
            x, self.scale, self.zero_point, self.axis, self.low, self.high
        )


def assert_faithful(actual, exact, grid, where="the result"):
    """Checks that `actual` is `exact` rounded to `grid`, either way within MARGIN of a tie."""
    assert exact.dtype == torch.float64
    assert actual.shape == exact.shape, f"{where} has the wrong shape"
    codes = grid.codes(actual)
    scale, zero_point = grid.parameters(exact.dim())
    steps = exact / scale + zero_point
    least = (steps - 0.5 - MARGIN).ceil().clamp(grid.low, grid.high)
    most = (steps + 0.5 + MARGIN).floor().clamp(grid.low, grid.high)
    wrong = (~((least <= codes) & (codes <= most))).nonzero()
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{where} is not faithful in {len(wrong)} of {codes.numel()} elements: "
            f"at {first} the code is {codes[first]}, for an exact {steps[first]:.6f} on {grid}"
        )
