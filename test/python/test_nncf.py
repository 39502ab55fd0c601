"""NNCF models compile unchanged, stripped or not, with NNCF's own rounding."""

import nncf
import pytest
import torch
from nncf.torch.quantization import extensions, reference
from nncf.torch.quantization.layers import (
    AsymmetricQuantizer,
    BaseQuantizer,
    PTQuantizerSpec,
    SymmetricQuantizer,
)
from torch import nn
from torch.ao.quantization import FakeQuantize

from support.front_ends import CHANNELS, WIDTHS, check_network, check_rounding, near_boundaries
from support.models import Classifier, InvertedResidual, settle_batch_norms
from support.running import trace
from support.taps import Levels, fake_quantize_levels


def like_the_extension(x, low, extent, levels):
    """The ops that NNCF's C++ kernel leaves in a trace. Its factor is a true quotient."""
    factor = torch.empty_like(extent).fill_(levels - 1).div_(extent)
    clipped = torch.max(torch.min(x, low + extent), low)
    return clipped.sub_(low).mul_(factor).sub_((-low * factor).round_()).round_().div_(factor)


def use_kernel(monkeypatch, kernel):
    monkeypatch.setattr(extensions.QuantizedFunctionsCPU, "get", {"Quantize_forward": kernel}.get)


@pytest.fixture(autouse=True)
def _python_kernel(monkeypatch):
    """NNCF would otherwise spend a minute building its C++ extension."""
    use_kernel(monkeypatch, reference.torch_executor.forward)


def levels_of(quantizer, x=None):
    low, high = (bound.detach().double() for bound in quantizer.get_input_low_input_high())
    step = (high - low) / (quantizer.levels - 1)
    return Levels(step, (low / step).round(), (high / step).round())


def make_quantizer(kind, bits, shape=(1,), signed=True, narrow=False, half=False, reach=2.0):
    mode = "symmetric" if kind is SymmetricQuantizer else "asymmetric"
    quantizer = kind(PTQuantizerSpec(bits, mode, signed, narrow, half, shape, False))
    low, high = (reach * (0.7 + torch.rand(shape)) for _ in range(2))
    if kind is SymmetricQuantizer:
        quantizer.scale.data = high
    else:
        quantizer.input_low.data, quantizer.input_range.data = -low, low + high
    return quantizer.eval()


def each_kind():
    return [
        make_quantizer(SymmetricQuantizer, 8),
        make_quantizer(SymmetricQuantizer, 8, signed=False),
        make_quantizer(SymmetricQuantizer, 8, narrow=True),
        make_quantizer(SymmetricQuantizer, 8, half=True),
        make_quantizer(SymmetricQuantizer, 8, (1, CHANNELS, 1)),
        make_quantizer(AsymmetricQuantizer, 8),
        make_quantizer(AsymmetricQuantizer, 8, (1, CHANNELS, 1)),
    ]


@pytest.mark.parametrize("kernel", [reference.torch_executor.forward, like_the_extension])
def test_rounding(kernel, monkeypatch):
    use_kernel(monkeypatch, kernel)
    kinds = (SymmetricQuantizer, AsymmetricQuantizer)
    quantizers = [*each_kind(), *(make_quantizer(kinds[bits % 2], bits) for bits in WIDTHS)]
    check_rounding(quantizers, [near_boundaries(levels_of(q)) for q in quantizers])


def test_rounding_of_a_trace():
    """While it is traced NNCF rounds as torch.ao does, so such a trace is a model of its own."""
    quantizers = each_kind()
    # PyTorch's per-channel kernel wraps around where a code overflows 64 bits.
    inputs = [near_boundaries(levels_of(q)).clamp(-1e9, 1e9) for q in quantizers]
    check_rounding(quantizers, inputs, capture=trace)


class Depthwise(InvertedResidual):
    """NNCF gives the input of a depthwise convolution a step for each channel."""

    def forward(self, x):
        return self.project(self.depthwise(self.expand(x)))


@pytest.mark.parametrize("stripped", [False, True], ids=["unstripped", "stripped"])
@pytest.mark.parametrize(("block", "preset"), [(Classifier, "performance"), (Depthwise, "mixed")])
def test_network(block, preset, stripped):
    batch, x = torch.randn(8, *block.shape[1:]), torch.randn(block.shape)
    model = nncf.quantize(
        settle_batch_norms(block(), batch),
        nncf.Dataset([batch]),
        preset=nncf.QuantizationPreset(preset),
        subset_size=1,
    )
    if stripped:
        model = nncf.strip(model, example_input=batch).eval()
        check_network(model, x, FakeQuantize, fake_quantize_levels, layers=3)
    else:
        check_network(model.eval(), x, BaseQuantizer, levels_of, layers=3)


class Layer(nn.Module):
    def __init__(self, bits):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(12, 12) / 12**0.5)
        self.activation = make_quantizer(AsymmetricQuantizer, bits)
        self.weights = make_quantizer(SymmetricQuantizer, bits, (12, 1), narrow=True, reach=0.5)

    def forward(self, x):
        return nn.functional.linear(self.activation(x), self.weights(self.weight))


def test_layers_of_every_width():
    model = nn.Sequential(*map(Layer, reversed(WIDTHS))).eval()
    check_network(model, torch.randn(16, 12), BaseQuantizer, levels_of, len(WIDTHS), ["cpu"])
