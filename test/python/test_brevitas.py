"""Brevitas models compile unchanged, with Brevitas's own rounding."""

import pytest
import torch
from brevitas import nn as qnn
from brevitas import quant
from brevitas.core.quant import IntQuant
from brevitas.inject.enum import FloatToIntImplType as Rounding
from torch import nn

from support.front_ends import CHANNELS, WIDTHS, check_network, check_rounding, near_boundaries
from support.models import settle_batch_norms
from support.running import assert_same_bits, interpret, run_everywhere, trace
from support.taps import Levels

PER_CHANNEL = {
    "scaling_per_output_channel": True,
    "per_channel_broadcastable_shape": (1, CHANNELS, 1),
    "scaling_stats_permute_dims": (1, 0, 2),
}


def levels_of(quantizer, scale, zero_point, bit_width, x):
    low, high = quantizer.min_int(bit_width), quantizer.max_int(bit_width)
    floors = type(quantizer.float_to_int_impl).__name__ == "FloorSte"
    return Levels(scale, low - zero_point, high - zero_point, floors)


def calibrated(module, *shape):
    with torch.no_grad():
        module.train()(torch.randn(shape) + 0.3)
    return module.eval()


def check_activations(activations, **options):
    inputs = []
    for activation in activations:
        proxy = calibrated(activation, 4, CHANNELS, 50).act_quant
        quantizer = proxy.fused_activation_quant_proxy.tensor_quant.int_quant
        levels = levels_of(quantizer, proxy.scale(), proxy.zero_point(), proxy.bit_width(), None)
        inputs.append(near_boundaries(levels))
    check_rounding(activations, inputs, **options)


def test_rounding_at_every_width():
    kinds = (quant.Int8ActPerTensorFloat, quant.ShiftedUint8ActPerTensorFloat)
    check_activations([qnn.QuantIdentity(kinds[bits % 2], bit_width=bits) for bits in WIDTHS])


@pytest.mark.parametrize(
    "capture",
    [trace, lambda model, x: torch.export.export(model, (x,))],
    ids=["traced", "exported"],
)
def test_rounding_of_each_kind(capture):
    shifted = quant.ShiftedUint8ActPerTensorFloat
    roundings = (Rounding.FLOOR, Rounding.CEIL, Rounding.ROUND_TO_ZERO, Rounding.DPU)
    activations = [
        qnn.QuantReLU(),
        qnn.QuantIdentity(shifted),
        qnn.QuantIdentity(narrow_range=True),
        qnn.QuantIdentity(quant.Int8ActPerTensorFixedPoint),
        qnn.QuantIdentity(**PER_CHANNEL),
        qnn.QuantHardTanh(min_val=-0.7, max_val=0.7, bit_width=5),
        *(qnn.QuantIdentity(float_to_int_impl_type=rounding) for rounding in roundings),
    ]
    check_activations(activations, capture=capture)


class Pools(nn.Module):
    def __init__(self):
        super().__init__()
        self.activation = qnn.QuantReLU(bit_width=6, return_quant_tensor=True)
        options = {"bit_width": 6, "return_quant_tensor": False}
        self.pools = nn.ModuleList(
            [
                qnn.TruncAvgPool2d(2, **options),
                qnn.TruncAvgPool2d(3, float_to_int_impl_type=Rounding.FLOOR, **options),
                qnn.TruncAdaptiveAvgPool2d(1, **options),
            ]
        )

    def forward(self, x):
        x = self.activation(x)
        return tuple(pool(x) for pool in self.pools)


@pytest.mark.parametrize("requantize", ["float", "integer"])
def test_truncating_average_pools(requantize):
    model, x = calibrated(Pools(), 2, 5, 6, 6), torch.randn(2, 5, 6, 6)
    actual = run_everywhere(model, x, targets=["cpu"], strict=True, requantize=requantize)
    with torch.no_grad():
        assert_same_bits(actual, model(x))


class Network(nn.Module):
    """With `typed`, layers pass QuantTensors, which lets biases be quantized too."""

    def __init__(self, typed, weight_quant):
        super().__init__()
        passing = {"return_quant_tensor": typed}
        weights = {"weight_quant": weight_quant, "bias_quant": quant.Int32Bias if typed else None}
        self.stem = nn.Sequential(
            qnn.QuantIdentity(**passing),
            qnn.QuantConv2d(3, 9, 3, padding=1, **weights),
            nn.BatchNorm2d(9),
            qnn.QuantReLU(**passing),
        )
        self.body = nn.Sequential(
            qnn.QuantConv2d(9, 9, 3, padding=1, groups=9, weight_bit_width=4, **weights),
            qnn.QuantReLU(bit_width=4, float_to_int_impl_type=Rounding.FLOOR, **passing),
            qnn.QuantConv2d(9, 9, 1, **weights, **passing),
        )
        self.add = qnn.QuantEltwiseAdd(output_quant=quant.ShiftedUint8ActPerTensorFloat, **passing)
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), qnn.QuantLinear(81, 5, **weights))

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.add(x, self.body(x)))


@pytest.mark.parametrize(
    ("typed", "weight_quant"),
    [(True, quant.Int8WeightPerChannelFloat), (False, quant.ShiftedUint8WeightPerTensorFloat)],
)
def test_network(typed, weight_quant):
    model = settle_batch_norms(Network(typed, weight_quant), torch.randn(8, 3, 6, 7))
    check_network(model, torch.randn(2, 3, 6, 7), IntQuant, levels_of, layers=4)


def test_layers_of_every_width():
    model = nn.Sequential()
    for bits in reversed(WIDTHS):
        model.append(qnn.QuantIdentity(bit_width=bits))
        model.append(qnn.QuantLinear(12, 12, bias=False, weight_bit_width=bits))
    check_network(
        calibrated(model, 32, 12), torch.randn(16, 12), IntQuant, levels_of, len(WIDTHS), ["cpu"]
    )


def test_quant_tensor_as_result_gives_its_value():
    model = calibrated(qnn.QuantReLU(return_quant_tensor=True), 4, 9)
    x = torch.randn(4, 9)
    assert_same_bits(interpret(model, x, strict=True), model(x).value.detach())
