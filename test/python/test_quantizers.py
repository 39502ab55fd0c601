"""Each quantizer keeps its front end's formula, to the last tie."""

import math

import pytest
import torch
import torch.ao.quantization as ao
import torch.nn.functional as F
from torch import nn

from support.grids import Grid
from support.running import interpret, run_everywhere

# Steps with inexact reciprocals, and odd zero points, tell the formulas apart.
SCALES = torch.tensor([0.1, 0.0371, 0.7303])
ZERO_POINTS = torch.tensor([3, 101, 77], dtype=torch.int32)


class Fused(nn.Module):
    """The default QAT quantizer. Its step comes from the observed range, not from `scale`."""

    def __init__(self):
        super().__init__()
        self.quantizer = ao.FusedMovingAvgObsFakeQuantize(quant_min=0, quant_max=255)
        self.quantizer(torch.tensor([-0.3, 25.2]))
        self.quantizer.disable_observer()
        self.quantizer.scale.fill_(123.0)

    def forward(self, x):
        return self.quantizer(x)


def per_tensor(dtype):
    return lambda x: torch.quantize_per_tensor(x, 0.1, 3, dtype).dequantize()


# Each entry makes a quantizer for three rows. The first row has step 0.1 and zero point 3.
QUANTIZERS = {
    "fake": lambda: lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 255),
    "fake_4_bit": lambda: lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
    "fake_tensor_parameters": lambda: (
        lambda x: torch.fake_quantize_per_tensor_affine(x, SCALES[:1], ZERO_POINTS[:1], -128, 127)
    ),
    "fake_per_channel": lambda: (
        lambda x: torch.fake_quantize_per_channel_affine(x, SCALES, ZERO_POINTS, 0, -128, 127)
    ),
    "fused": lambda: Fused().eval(),
    "quint8": lambda: per_tensor(torch.quint8),
    "qint8": lambda: per_tensor(torch.qint8),
    "per_channel": lambda: (
        lambda x: torch.quantize_per_channel(x, SCALES, ZERO_POINTS, 0, torch.qint8).dequantize()
    ),
}


def around_ties():
    """For each step, a row with every tie and the two floats on either side of it."""
    ties = ((torch.arange(-260, 261).double() + 0.5) * SCALES.double()[:, None]).float()
    up, down = torch.tensor(math.inf), torch.tensor(-math.inf)
    above, below = ties.nextafter(up), ties.nextafter(down)
    return torch.cat([below.nextafter(down), below, ties, above, above.nextafter(up)], 1)


@pytest.mark.parametrize("name", QUANTIZERS)
def test_ties_and_non_finite_values(name):
    quantize = QUANTIZERS[name]()
    ties = around_ties()
    # PyTorch's kernels disagree with each other about non-finite values. Ours saturate, with NaN
    # at the lowest code, so PyTorch is asked about finite stand-ins.
    special = torch.tensor([math.inf, 3e38, -math.inf, -3e38, math.nan]).repeat(3, 1)
    stand_ins = torch.tensor([1e4, 1e4, -1e4, -1e4, -1e4]).repeat(3, 1)
    actual = run_everywhere(quantize, torch.cat([special, ties, special], 1))
    assert torch.equal(actual, quantize(torch.cat([stand_ins, ties, stand_ins], 1)))


@pytest.mark.parametrize("name", [name for name in QUANTIZERS if name != "fake_4_bit"])
def test_ties_in_weights(name):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.quantize = QUANTIZERS[name]()
            self.register_buffer("weight", around_ties())

        def forward(self, x):
            return F.linear(Grid(1).quantize(x, "qat"), self.quantize(self.weight))

    # The rows of the identity read out the weights one at a time.
    model = Model().eval()
    actual = interpret(model, torch.eye(model.weight.shape[1]), strict=True)
    assert torch.equal(actual.T, model.quantize(model.weight))


def test_per_channel_on_the_last_axis():
    def model(x):
        return torch.fake_quantize_per_channel_affine(x, SCALES, ZERO_POINTS, 1, 0, 255)

    x = around_ties().T.contiguous()
    assert torch.equal(run_everywhere(model, x), model(x))


def test_fake_quantizer_that_is_switched_off_changes_nothing():
    model = Fused().eval().apply(ao.disable_fake_quant)
    x = torch.randn(3, 7)
    assert torch.equal(run_everywhere(model, x), x)


def test_stacked_quantizers_each_round():
    fine, coarse = Grid(0.25, 128), Grid(0.75, 128)

    def model(x):
        return fine.quantize(coarse.quantize(fine.quantize(x, "qat"), "qat"), "qat")

    x = 10 * torch.randn(500)
    assert torch.equal(run_everywhere(model, x), model(x))
