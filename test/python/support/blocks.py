"""Layers whose weights and inputs have a step for each block."""

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

QUANTIZED = torch.ops.quantized_decomposed


def by_token(x):
    steps = x.abs().amax(-1, keepdim=True).clamp(min=1e-9) / 127
    return (x / steps).round().clamp(-127, 127) * steps


def by_block(size):
    return lambda x: by_token(x.unflatten(-1, (-1, size))).flatten(-2)


class Grouped(nn.Module):
    """Random codes, with steps of either sign."""

    def __init__(self, outputs, blocks, terms, bits=4, has_zero_points=False, short_steps=False):
        super().__init__()
        self.bounds = low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        self.terms = terms
        codes = torch.randint(low, high + 1, (outputs, blocks * terms), dtype=torch.int8)
        # The largest sums that a block can have.
        codes[0], codes[-1] = high, low
        steps = torch.randn(outputs, blocks) / high
        zero_points = torch.randint(low, high + 1, steps.shape) * has_zero_points
        self.register_buffer("codes", codes)
        self.register_buffer("steps", steps.bfloat16().float() if short_steps else steps)
        self.register_buffer("zero_points", zero_points.int())

    def forward(self):
        parameters = self.steps, self.zero_points, *self.bounds, torch.int8, self.terms
        return QUANTIZED.dequantize_per_channel_group(self.codes, *parameters, torch.float32)


class Layers(nn.Module):
    def __init__(self, quantize, *weights):
        super().__init__()
        self.quantize, self.weights = quantize, nn.ModuleList(weights)

    def forward(self, *inputs):
        pairs = zip(inputs, self.weights, strict=True)
        return [nn.functional.linear(self.quantize(x), w()) for x, w in pairs]

    def check(self, inputs, results):
        """Only the roundings of f32 are allowed, which are far below one code."""
        for x, w, result in zip(inputs, self.weights, results, strict=True):
            x, w = self.quantize(x).double(), w().double()
            # A zero point that is taken out of the sum leaves terms of the row's largest size.
            size = x.abs().amax(-1, keepdim=True) * w.abs().sum(1)
            assert ((result - x @ w.T).abs() <= 1e-6 * size).all()
