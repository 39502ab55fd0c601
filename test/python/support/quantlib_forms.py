"""Modules that leave the same graphs as QuantLib's quantizers, for QuantLib has no package."""

import torch
import torch.nn.functional as F
from torch import nn

from qtensor import QTensor
from support.taps import Levels


class _ClipAndRound(torch.autograd.Function):
    @staticmethod
    def forward(context, x, step, low, high, headroom, floors):
        # The mask is for training, but a trace keeps its ops.
        context.save_for_backward((x >= low) * (x < high))
        steps = (x.clamp(low, high + headroom if headroom else high) - low) / step
        return (steps.floor() if floors else steps.round()) * step + low


class Pact(nn.Module):
    """Spreads `2**bits` levels up from `low`. Activations round down, and weights to nearest."""

    headroom = 1e-7

    def __init__(self, bits, low, high, floors):
        super().__init__()
        self.intervals, self.floors = 2**bits - 1, floors
        self.low, self.high = (nn.Parameter(torch.as_tensor(x).float()) for x in (low, high))

    @classmethod
    def unsigned(cls, bits, reach, floors=True):
        return cls(bits, [0.0], [reach], floors)

    @classmethod
    def signed(cls, bits, reach, floors=True):
        """Zero is a level, though only to within the rounding of float32."""
        reach = torch.as_tensor(reach).reshape(torch.as_tensor(reach).shape or 1)
        return cls(bits, -reach, reach * (1 - 2 / 2**bits), floors)

    def step(self):
        return ((self.high - self.low) / self.intervals).detach().clone()

    def levels(self, x=None):
        lowest = (self.low / self.step()).round()
        # Rounding down can miss the last level, as the step is itself rounded.
        highest = (self.forward(self.high) / self.step()).round()
        return Levels(self.step(), lowest, highest, self.floors)

    def forward(self, x):
        return _ClipAndRound.apply(x, self.step(), self.low, self.high, self.headroom, self.floors)


class Tqt(Pact):
    """PACT's formula, but clipped at exactly the highest level."""

    headroom = 0.0


class Weighted(nn.Module):
    """A convolution or a linear layer, by the rank of `shape`, with a step for each output."""

    def __init__(self, kind, bits, *shape, **attributes):
        super().__init__()
        weight = torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(0.1 * torch.randn(shape[0]))
        reach = weight.abs().amax(tuple(range(1, len(shape))), keepdim=True)
        self.quantizer, self.attributes = kind.signed(bits, reach, floors=False), attributes

    def forward(self, x):
        contract = F.linear if self.weight.dim() == 2 else F.conv2d
        return contract(x, self.quantizer(self.weight), self.bias, **self.attributes)


def declare_eps(model):
    """Makes each layer set the eps of a QTensor result. A convolution's has its weight's shape."""

    def declare(layer, inputs, result):
        if not isinstance(result, QTensor):
            return
        if isinstance(layer, Pact):
            result.eps = layer.step()
        else:
            step = layer.quantizer.step()
            result.eps = (step.flatten() if step.dim() == 2 else step) * inputs[0].eps

    for layer in model.modules():
        if isinstance(layer, Pact | Weighted):
            layer.register_forward_hook(declare)
    return model


class _MultiplyAndShift(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor, offset, divisor, low, count, bias_first):
        scaled = (
            (x + (offset / factor + 0.5).floor()) * factor if bias_first else x * factor + offset
        )
        codes = (scaled / divisor + 0.5).floor()
        return codes.clip(low.type_as(codes), (low + count - 1).type_as(codes))


class RequantShift(nn.Module):
    """Batch norm and an activation in a network whose float32 tensors hold whole numbers."""

    def __init__(self, factor, offset, shift, low, high, bias_first=False):
        super().__init__()
        constants = {"factor": factor, "offset": offset, "divisor": [2**shift]}
        for name, value in {**constants, "low": [low], "count": [high - low + 1]}.items():
            self.register_buffer(name, torch.as_tensor(value).float())
        self.bias_first = bias_first

    def forward(self, x):
        by_channel = (-1,) + (1,) * (x.dim() - 2)
        factor, offset = (v.reshape(by_channel).type_as(x) for v in (self.factor, self.offset))
        bounds = (self.low, self.count.type_as(x))
        return _MultiplyAndShift.apply(x, factor, offset, self.divisor, *bounds, self.bias_first)
