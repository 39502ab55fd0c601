"""Ops that have no converter, and reach the importer in terms of others."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.decomposed_ops import CASES, NEED_ELEMENTS
from support.dim_programs import Function
from support.running import interpret, run_everywhere, trace
from support.sizes import Shapes

pytestmark = pytest.mark.filterwarnings("error::qtensor.CompileWarning", r"ignore:var_mean\(\)")

ROUTES = ("traced", "exported")


def capture(function, route, *inputs):
    if route == "traced":
        return trace(function, *inputs)
    return torch.export.export(Function(function), inputs)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-5, equal_nan=True)


def check_sizes(name, route):
    function, *shapes = CASES[name]
    shapes = Shapes(*shapes, n=40)
    example = shapes.draw(n=20)
    model = trace(function, *example) if route == "traced" else shapes.export(function, example)
    fast = qt.compile(model, example, target="reference", **shapes.options)
    for size in (0, 1, 2, 9, 33)[name in NEED_ELEMENTS :]:
        inputs = shapes.draw(n=size)
        try:
            expected = function(*inputs)
        except RuntimeError:
            with pytest.raises(ValueError, match="size"):
                fast(*inputs)
        else:
            assert_close(fast(*inputs), expected)


@pytest.mark.parametrize("name", CASES)
def test_every_size_of_a_dynamic_axis(name):
    check_sizes(name, "traced")


@pytest.mark.parametrize("name", ["diff of rows", "rotary embedding", "mean of bags", "stft"])
def test_exported_with_a_dynamic_axis(name):
    check_sizes(name, "exported")


def test_spectrogram_and_warp_on_every_target():
    def model(signal, grid):
        spectrum = torch.stft(signal, 8, 4, window=torch.hann_window(8), return_complex=True)
        return F.grid_sample(spectrum.abs().unsqueeze(1), grid, align_corners=True)

    inputs = torch.randn(2, 24), torch.randn(2, 3, 3, 2)
    assert_close(run_everywhere(model, *inputs), model(*inputs))


def test_infinities_nan_and_signed_zeros():
    def model(x, y):
        return x.atan2(y), x.hypot(y), x.copysign(y), x.fmax(y), *x.frexp()

    edges = torch.tensor([0.0, -0.0, 1.0, -3e38, 1e-42, math.inf, -math.inf, math.nan])
    inputs = [own.contiguous() for own in torch.meshgrid(edges, edges, indexing="ij")]
    for actual, expected in zip(interpret(model, *inputs), model(*inputs), strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-6, atol=2e-45, equal_nan=True)


def test_remainder_of_floats_is_exact():
    x = torch.randn(500) * 2.0 ** torch.randint(-20, 20, (500,))
    y = (torch.rand(500) + 0.01) * torch.randn(500).sign()
    assert torch.equal(interpret(torch.remainder, x, y), x % y)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64])
def test_bits_of_integers(dtype):
    def model(x, y):
        return x & y, x | y, x ^ y, ~x, x & 15, x >> y % 9

    x, y = torch.randint(-(2**31), 2**31, (2, 50)).to(dtype)
    torch.testing.assert_close(interpret(model, x, y), model(x, y), rtol=0, atol=0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.MultiheadAttention(8, 2, batch_first=True)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                8, 2, 12, activation=kind, batch_first=True, norm_first=first
            )
            for kind, first in (("relu", False), ("gelu", True))
        )

    def forward(self, x, padding):
        x = self.layers[0](x)
        x = self.layers[1](x, src_key_padding_mask=padding)
        return self.heads(x, x, x, key_padding_mask=padding)


def test_fused_attention_in_a_saved_trace(tmp_path):
    model, x = Attention().eval(), torch.randn(2, 5, 8)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    traced = trace(model, x, padding)
    for op in ("_transformer_encoder_layer_fwd", "_native_multi_head_attention"):
        assert op in str(traced.inlined_graph)
    traced.save(tmp_path / "model.pt")
    fast = qt.compile(tmp_path / "model.pt", (x, padding), target="reference")
    assert_close(fast(x, padding.flip(0)), model(x, padding.flip(0)))


@pytest.mark.parametrize("route", ROUTES)
def test_views_share_memory_and_copies_do_not(route):
    def model(x):
        y = x * 2
        copies = torch.alias_copy(y), y.rot90(0), y.T.ravel()
        y.hsplit(2)[1].add_(1)
        y.unfold(1, 2, 2)[0].lerp_(x[:2, :2], 0.5)
        torch.view_as_complex(y.view(-1, 2)).imag.neg_()
        y.ravel()[3] = 7
        return y, *copies

    x = torch.randn(3, 4)
    assert_close(interpret(capture(model, route, x), x), model(x))


@pytest.mark.parametrize(
    "view", [lambda y: y.unfold(0, 3, 1), lambda y: torch.view_as_complex(y).conj().imag]
)
def test_write_behind_a_view_that_is_compiled_as_a_copy(view):
    def model(x):
        y = x * 2
        seen = view(y)
        y += 1
        return seen * 1

    with pytest.raises(qt.CompileError, match="may or may not share"):
        interpret(model, torch.randn(4, 2))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.mvlgamma(2), "'aten::mvlgamma'"),
        (lambda x: x.float_power(x).float(), "'aten::float_power': it computes in float64"),
        (lambda x: x.bernoulli(), "'aten::bernoulli'"),
    ],
)
def test_one_error_names_the_users_op(function, words, route):
    x = torch.rand(3) * 0.4 + 0.6
    with pytest.raises(qt.CompileError, match=f"unsupported op {words}") as caught:
        interpret(capture(lambda x: function(x).diff(), route, x), x)
    assert str(caught.value).count("error:") == 1


@pytest.mark.parametrize("function", [lambda x: torch.fft.rfft(x).abs(), torch.combinations])
def test_size_that_a_definition_branches_on_is_not_baked_in(function):
    x = torch.randn(6)
    with pytest.raises(qt.CompileError, match="unsupported op"):
        qt.compile(trace(function, x), (x,), names=[("n",)], dynamic={"n": 9})


@pytest.mark.parametrize(
    ("function", "good", "bad", "words"),
    [
        (lambda x: F.one_hot(x, 3), [0, 2], [0, 3], "class that is out of range"),
        (torch.linalg.inv, [[0.0, 1.0], [2.0, 0.0]], [[1.0, 2.0], [2.0, 4.0]], "singular"),
        (lambda x: F.binary_cross_entropy(x, x), [0.5], [1.5], "from 0 to 1"),
        (
            lambda x: F.embedding_bag(torch.arange(3), torch.eye(3), x),
            [0, 2],
            [0, 4],
            "offsets of bags",
        ),
    ],
)
def test_value_that_pytorch_rejects_fails_the_call(function, good, bad, words):
    good = torch.tensor(good)
    fast = qt.compile(function, (good,), target="reference")
    assert_close(fast(good), function(good))
    with pytest.raises(ValueError, match=words):
        fast(torch.tensor(bad))
