"""A value exactly halfway between two codes goes where the source takes it."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.grids import ChannelGrid, Grid
from support.running import assert_same_bits, interpret, run_everywhere

both_kinds = pytest.mark.parametrize("requantize", ["float", "integer"])


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def fake_quantize(x, step, zero_point=0):
    return Grid(step, zero_point, -128, 127).quantize(x, "qat")


@both_kinds
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_zero_points_that_differ_by_channel(requantize, dtype):
    scales = torch.tensor([1, 1, 2, 0.5, 3])
    zero_points = torch.tensor([[0, 1, -3, 4, 7], [1, 3, 5, 7, 9]], dtype=dtype)

    def model(x):
        # As a sum, this has no table.
        total = fake_quantize(x, 0.25) + fake_quantize(x, 0.5)
        return [
            torch.fake_quantize_per_channel_affine(total, scales, zeros, 1, -16, 15)
            for zeros in zero_points
        ]

    x = torch.arange(-128, 128).div(4)[:, None].repeat(1, 5)
    assert_equal(run_everywhere(model, x, requantize=requantize), model(x))


@both_kinds
def test_truncation_with_bounds_that_differ_by_channel(requantize):
    low = torch.tensor([-8.0, -3.0])

    def model(x):
        total = fake_quantize(x, 0.25) + fake_quantize(x, 0.5)
        return total.clamp(low, low + 15).trunc()

    x = torch.arange(-32, 32).div(4)[:, None].repeat(1, 2)
    assert_equal(interpret(model, x, requantize=requantize), model(x))


@both_kinds
def test_ties_that_the_source_rounds_away(requantize):
    """Half of the multiples of 0.1 are ties for 0.2, but in float32 some are not."""
    steps = [(0.1, 0.2), (0.013, 0.026), (0.3, 1.2), (0.125, 0.75)]
    channels = ChannelGrid(torch.tensor([0.2, 0.4]), torch.tensor([100, 101]), axis=1)

    def model(x):
        results = [
            fake_quantize(fake_quantize(x * fine, fine), coarse, 3) for fine, coarse in steps
        ]
        return *results, channels.quantize(fake_quantize(x * 0.1, 0.1), "qat")

    x = torch.arange(-128.0, 128.0)[:, None].repeat(1, 2)
    assert_equal(interpret(model, x, requantize=requantize), model(x))


AVERAGES = {
    "sixths": lambda x: F.avg_pool2d(x, (2, 3), 1),
    "padded": lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "rows": lambda x: x.mean(3),
    "whole": lambda x: F.adaptive_avg_pool2d(x, 1).flatten(1),
}


@both_kinds
def test_average_over_a_count_that_is_no_power_of_two(requantize):
    def model(x):
        codes = fake_quantize(x, 0.25)
        return [fake_quantize(average(codes), 0.25, 5) for average in AVERAGES.values()]

    x = 8 * torch.randn(2, 100, 3, 14)
    assert_equal(run_everywhere(model, x, requantize=requantize), model(x))


@pytest.mark.parametrize("step", [0.1, 0.2, 0.03, 0.0123])
def test_dynamic_average_has_the_bits_of_a_static_one(step):
    def model(x):
        codes = fake_quantize(x, 0.1)
        means = [average(codes) for average in AVERAGES.values()]
        spelled_out = (codes.mean(3) / step + 3).round().clamp(-128, 127)
        return spelled_out, *(fake_quantize(mean, step, 5) for mean in means)

    names, bounds = [(None, None, "h", "w")], {"h": 16, "w": 64}
    example = torch.zeros(1, 300, 4, 4)
    dynamic = qt.compile(model, (example,), names=names, dynamic=bounds, target="reference")
    for size in [(2, 4), (3, 6), (2, 14)]:
        x = 2 * torch.randn(1, 300, *size)
        assert_same_bits(dynamic(x), interpret(model, x))


QUANTIZED_OPS = {
    "avg_pool1d": lambda q: F.avg_pool1d(q[0], 2),
    "avg_pool2d": lambda q: F.avg_pool2d(q, 2),
    "avg_pool3d": lambda q: F.avg_pool3d(q[:, :, None], (1, 2, 2)),
    "channels_last": lambda q: F.avg_pool2d(q.permute(0, 3, 1, 2), 2),
    "adaptive": lambda q: F.adaptive_avg_pool2d(q, 4),
    "mean": lambda q: q[..., :2].mean(3),
    "bilinear": lambda q: F.interpolate(q, scale_factor=2.0, mode="bilinear"),
    "clamp": lambda q: q.clamp(-2.5 / 32, 3.5 / 32),
    "pad": lambda q: F.pad(q, (1, 1), value=2.5 / 32),
    "leaky_relu": lambda q: F.leaky_relu(q, 0.5),
    "threshold": lambda q: F.threshold(q, 0, 2.5 / 32),
    "cat": lambda q: torch.ops.quantized.cat([q, q], 1, 1 / 16, 77),
    "dropout": lambda q: torch.ops.quantized.dropout(q, 0.5, 3, 0.5, False),
}


@both_kinds
@pytest.mark.parametrize("zero_point", [100, 101])
def test_ops_on_a_quantized_dtype(requantize, zero_point):
    def model(x):
        q = Grid(1 / 32, zero_point).quantize(x, "converted")
        return {name: op(q).dequantize() for name, op in QUANTIZED_OPS.items()}

    x = torch.randn(1, 64, 8, 64)
    assert_equal(interpret(model, x, requantize=requantize), model(x))


def test_pool_after_a_converted_convolution():
    """That gives channels last, for which PyTorch's pool rounds in another way."""
    conv = torch.ao.nn.quantized.Conv2d(16, 16, 1)
    identity = torch.quantize_per_tensor(torch.eye(16)[..., None, None], 1, 0, torch.qint8)
    conv.set_weight_bias(identity, None)
    conv.scale, conv.zero_point = 1 / 32, 101
    quantize = torch.ao.nn.quantized.Quantize(1 / 32, 101, torch.quint8)
    model = nn.Sequential(quantize, conv, nn.AvgPool2d(2), torch.ao.nn.quantized.DeQuantize())
    x = torch.randn(1, 16, 8, 8)
    assert_equal(interpret(model, x), model(x))
