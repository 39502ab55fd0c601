"""Views move the right elements, and in-place ops change the tensor that they are given."""

import pytest
import torch
import torch.nn.functional as F

from support.grids import Grid, assert_faithful
from support.layers import between_quantizers
from support.running import assert_same_bits, run_everywhere

SHAPE = (2, 6, 4, 5)


def views(x):
    return {
        "same": x,
        "view": x.view(3, -1, 5),
        "flatten": x.flatten(1, 2),
        "unsqueeze": x.unsqueeze(-1).unsqueeze(1),
        "squeeze": x[:1, :, 2:3].squeeze(),
        "squeeze_longer_axis": x.squeeze(1),
        "permute": x.permute(2, 0, 3, 1),
        "transpose_reshape": x.transpose(1, -1).reshape(10, 24),
        "contiguous": x.permute(0, 2, 3, 1).contiguous().view(-1, 6),
        "steps": x[:, 1::2, :-1, -4:99:3],
        "slice_of_slice": x[:, 1:][:, ::2, 1:3],
        "select": x[1, :, -1],
        "uneven_chunk": x.chunk(2, 3)[1],
        "rejoined": torch.cat(x.chunk(4, 1)[::-1], 1),
        "dropout": F.dropout(x, 0.5, training=False),
    }


def test_views_of_floats():
    x = torch.randn(SHAPE)
    assert_same_bits(run_everywhere(views, x), views(x))


@pytest.mark.parametrize("state", ["qat", "converted"])
def test_views_of_codes(state):
    grid = Grid(0.05, 131)

    def model(x):
        results = views(grid.quantize(x, state))
        return {name: y.dequantize() if y.is_quantized else y for name, y in results.items()}

    x = grid.values(grid.random_codes(*SHAPE))
    assert_same_bits(run_everywhere(model, x, strict=True), views(x))


def test_per_channel_steps_follow_their_axis():
    scales, zero_points = torch.rand(6) / 20 + 0.01, torch.randint(256, (6,), dtype=torch.int32)

    def model(x):
        return views(torch.fake_quantize_per_channel_affine(x, scales, zero_points, 1, 0, 255))

    x = torch.randn(SHAPE)
    torch.testing.assert_close(run_everywhere(model, x), model(x), rtol=0, atol=0)


@pytest.mark.parametrize(
    "name", ["permute", "steps", "select", "uneven_chunk", "transpose_reshape"]
)
def test_view_between_convolutions(name):
    # Convolutions keep channels last, so the view must be translated to that layout and back.
    source, steps = Grid(0.05, 131), Grid(0.01, 0, -128, 127)
    codes, weights = source.random_codes(2, 3, 4, 5), steps.random_codes(6, 3, 1, 1)
    weight = steps.values(weights)
    exact = F.conv2d(source.exact(codes), steps.exact(weights))
    middle = Grid.covering(exact)

    def view(y):
        y = views(y)[name]
        return y[(None,) * (4 - y.dim())]

    # A convolution with the identity as its weight changes no value.
    expected = view(exact)
    identity = torch.eye(expected.shape[1])[:, :, None, None]

    def model(x):
        y = F.conv2d(source.quantize(x, "qat"), steps.quantize(weight, "qat"))
        y = F.conv2d(view(middle.quantize(y, "qat")), Grid(1).quantize(identity, "qat"))
        return middle.quantize(y, "qat")

    actual = run_everywhere(model, source.values(codes), strict=True)
    assert_faithful(actual, expected, middle)


def test_in_place_ops_on_floats():
    def model(a, b):
        y = a * 2
        alias = y
        y += b
        y.mul_(4).sub_(a).div_(b).clamp_(-9, 9)
        before = y * 1
        F.hardtanh(F.relu6(y.relu_(), inplace=True), 0.5, 5, inplace=True)
        F.dropout(y, training=False, inplace=True)
        return before, alias

    a, b = torch.randn(3, 19), torch.randn(3, 19)
    assert_same_bits(run_everywhere(model, a, b), model(a, b))


@pytest.mark.parametrize("state", ["qat", "converted"])
def test_in_place_op_on_codes_is_seen_by_later_readers(state):
    grid = Grid(0.125, 100)

    def clip(x):
        F.hardtanh(x, -2, 6, inplace=True)
        return x

    x = grid.values(torch.arange(256))
    actual = run_everywhere(between_quantizers(clip, state, [grid], grid), x, strict=True)
    assert torch.equal(actual, x.clamp(-2, 6))
