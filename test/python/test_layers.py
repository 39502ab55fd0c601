"""Single quantized layers with seeded odd shapes and extreme codes, on every target."""

import operator
import random

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.grids import STATES, Grid, assert_faithful
from support.layers import Contraction, between_quantizers
from support.running import run_everywhere

# On and around the widths of vectors and of register tiles.
CHANNELS = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 23, 31, 33, 48, 65)


class Draw(random.Random):
    """The random choices of one test. Consecutive seeds cycle through `states`."""

    def __init__(self, kind, seed, states=STATES):
        super().__init__(f"{kind} {seed}")
        torch.manual_seed(self.getrandbits(32))
        self.state = states[seed % len(states)]

    def chance(self, probability):
        return self.random() < probability

    def code_range(self):
        ranges = {
            "qat": [(0, 255), (-128, 127), (0, 127), (-127, 127), (0, 15)],
            "converted": [(0, 255)],
            "reference": [(0, 255), (-128, 127)],
        }
        return self.choice(ranges[self.state])

    def grid(self):
        low, high = self.code_range()
        zero_point = self.choice([low, high, self.randint(low, high), self.randint(low, high)])
        return Grid(10 ** self.uniform(-2.5, -0.5), zero_point, low, high)

    def codes(self, grid, *shape):
        """Codes over the whole range, of which none, half or nearly all are at its ends."""
        ends = torch.where(torch.rand(shape) < 0.5, grid.low, grid.high)
        extreme = torch.rand(shape) < self.choice([0.0, 0.5, 0.95])
        return torch.where(extreme, ends, grid.random_codes(*shape))

    def contraction(self, *shape, **attributes):
        transposed = attributes.get("transposed")
        outputs = shape[1] * attributes["groups"] if transposed else shape[0]
        per_channel = (shape[1 if transposed else 0],) if self.chance(0.7) else ()
        if transposed and self.state == "converted":
            per_channel = ()  # PyTorch can pack no other.
        scale = torch.empty(per_channel).uniform_(0.005, 0.02)
        zero_point = torch.zeros(per_channel, dtype=torch.int32)
        if self.chance(0.4):
            zero_point = torch.tensor([-128, 127, 0, 37])[torch.randint(4, per_channel)]
        bias = torch.randn(outputs) if self.chance(0.7) else None
        codes = self.codes(Grid(1, 0, -128, 127), *shape)
        relu = self.chance(0.3) and not transposed
        return Contraction(codes, scale, zero_point, bias, relu, **attributes)

    def window(self, rank):
        """A kernel, an input size that it fits in, and the attributes of a convolution."""
        kernel = [self.choice([1, 1, 2, 3, 3, 5]) for _ in range(rank)]
        dilation = tuple(self.choice([1, 1, 2, 3]) for _ in range(rank))
        stride = tuple(self.choice([1, 1, 2, 3]) for _ in range(rank))
        padding = tuple(self.randint(0, k) for k in kernel)
        size = [(k - 1) * d + self.randint(1, 13) for k, d in zip(kernel, dilation, strict=True)]
        return kernel, size, {"stride": stride, "padding": padding, "dilation": dilation}


def check_contraction(draw, layer, *shape):
    source = draw.grid()
    codes = draw.codes(source, *shape)
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact, *draw.code_range())
    model = layer.module(draw.state, source, result)
    assert_faithful(run_everywhere(model, source.values(codes), strict=True), exact, result)


def check_convolution(draw, rank, groups, inputs, outputs):
    """`inputs` and `outputs` count the channels of one group."""
    kernel, size, attributes = draw.window(rank)
    layer = draw.contraction(groups * outputs, inputs, *kernel, groups=groups, **attributes)
    check_contraction(draw, layer, draw.randint(1, 3), groups * inputs, *size)


@pytest.mark.parametrize("seed", range(18))
def test_conv2d(seed):
    draw = Draw("conv2d", seed)
    check_convolution(draw, 2, 1, draw.choice(CHANNELS), draw.choice(CHANNELS))


@pytest.mark.parametrize("seed", range(6))
def test_grouped_conv2d(seed):
    draw = Draw("grouped", seed)
    inputs, outputs = draw.choice(CHANNELS[1:10]), draw.choice(CHANNELS[:10])
    check_convolution(draw, 2, draw.randint(2, 5), inputs, outputs)


@pytest.mark.parametrize("seed", range(9))
def test_depthwise_conv2d(seed):
    draw = Draw("depthwise", seed)
    multiplier = 1 if seed < 6 else draw.randint(2, 3)
    check_convolution(draw, 2, draw.choice(CHANNELS[1:]), 1, multiplier)


@pytest.mark.parametrize("seed", range(6))
def test_conv1d(seed):
    draw = Draw("conv1d", seed)
    groups = draw.choice([1, 1, 3])
    check_convolution(draw, 1, groups, draw.choice(CHANNELS), draw.choice(CHANNELS))


@pytest.mark.parametrize("seed", range(3))
def test_conv3d(seed):
    draw = Draw("conv3d", seed)
    check_convolution(draw, 3, draw.choice([1, 2]), draw.randint(1, 5), draw.choice(CHANNELS[:9]))


@pytest.mark.parametrize("seed", range(12))
def test_transposed_conv(seed):
    draw = Draw("transposed", seed)
    rank = (2, 1, 2, 3)[seed // 3]
    groups, inputs, outputs = draw.choice([(1, 7, 17), (1, 16, 3), (2, 3, 5), (9, 1, 1)])
    kernel, stride = ([draw.randint(1, most) for _ in range(rank)] for most in (4, 3))
    attributes = {
        "stride": stride,
        "dilation": [draw.choice([1, 1, 2]) for _ in range(rank)],
        # Padding may exceed the kernel, and then crops the result.
        "padding": [draw.randint(0, 2) for _ in range(rank)],
        "output_padding": [draw.randrange(step) for step in stride],
        "groups": groups,
    }
    layer = draw.contraction(groups * inputs, outputs, *kernel, transposed=True, **attributes)
    check_contraction(draw, layer, 2, groups * inputs, *(draw.randint(5, 7) for _ in range(rank)))


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(["reflect", "replicate", "circular"])))
def test_padding_mode_in_front_of_a_conv(seed, mode):
    draw = Draw("padding", seed, states=("qat", "reference"))
    steps = Grid(0.01, 0, -128, 127)
    weights = draw.codes(steps, 9, 5, 3, 3)
    weight = steps.values(weights)

    def layer(x):
        exact = x.dtype == torch.float64
        filters = steps.exact(weights) if exact else steps.quantize(weight, draw.state)
        return F.conv2d(F.pad(x, (1, 2, 2, 1), mode), filters)

    check_function(draw, layer, (2, 5, 6, 7))


@pytest.mark.parametrize("seed", range(9))
def test_linear(seed):
    draw = Draw("linear", seed)
    inputs, outputs = draw.choice([*CHANNELS, 257, 1031]), draw.choice([*CHANNELS, 130])
    rows = [draw.randint(1, 7) for _ in range(1 + seed // 3)]
    check_contraction(draw, draw.contraction(outputs, inputs), *rows, inputs)


def test_linear_on_a_vector():
    draw = Draw("vector", 0)
    check_contraction(draw, draw.contraction(19, 33), 33)


@pytest.mark.parametrize(
    ("weight_shape", "input_shape", "attributes"),
    [
        ((37, 255), (7, 255), {}),
        ((19, 27, 3, 3), (2, 27, 5, 9), {"padding": 1}),
        ((33, 3, 7, 7), (1, 3, 17, 15), {"padding": 3, "stride": 2}),
        ((21, 1, 3, 3), (1, 21, 6, 11), {"padding": 1, "groups": 21}),
    ],
    ids=["linear", "conv", "stem", "depthwise"],
)
def test_accumulators_are_exact(weight_shape, input_shape, attributes):
    # With no quantizer to hide a small error, and steps that are powers of two, the result is
    # the accumulator itself. At most 255 products keep it below 2^24, where float32 is exact.
    source = Grid(1 / 8, 77)
    layer = Contraction(torch.randint(-128, 128, weight_shape), 1 / 64, **attributes)
    codes = source.random_codes(*input_shape)
    actual = run_everywhere(layer.module("qat", source, None), source.values(codes), strict=True)
    assert torch.equal(actual.double(), layer.exact(source.exact(codes)))


@pytest.mark.parametrize(
    ("weight_shape", "input_shape", "attributes"),
    [
        ((37, 255), (7, 255), {}),
        ((19, 27, 3, 3), (2, 27, 5, 9), {"padding": 1}),
        ((40, 12, 3, 2), (2, 24, 9, 8), {"padding": 2, "dilation": 2, "groups": 2}),
        ((65, 3, 7, 7), (1, 3, 17, 15), {"padding": 3, "stride": 2}),
    ],
    ids=["linear", "conv", "grouped", "stem"],
)
@pytest.mark.parametrize("pair", [(64, 64), (64, 65), (-64, -65), (127, 127), (-128, -128)])
def test_rare_large_pairs_do_not_saturate(weight_shape, input_shape, attributes, pair):
    # As in a trained layer, few neighbouring weights are both large. AVX2 then multiplies bytes.
    weights = torch.randint(-20, 21, weight_shape)
    for _ in range(weights.numel() // 400):
        output, channel, *tap = (torch.randint(size, ()).item() for size in weight_shape)
        first = min(channel, weight_shape[1] - 2)
        weights[(output, slice(first, first + 2), *tap)] = torch.tensor(pair)
    source = Grid(1 / 8, 77)
    layer = Contraction(weights, 1 / 64, **attributes)
    codes = source.random_codes(*input_shape)
    codes[torch.rand(input_shape) < 0.7] = 255
    model, x = layer.module("qat", source, None), source.values(codes)
    assert "pair_dot" in qt.compile(model, (x,), target=("cpu:avx2", "cpu:generic")).mlir("target")
    assert torch.equal(run_everywhere(model, x).double(), layer.exact(source.exact(codes)))


def test_16_bit_result():
    source = Grid(0.0213, 101)
    layer = Contraction(torch.randint(-128, 128, (33, 70)), 0.0071, bias=torch.randn(33))
    codes = source.random_codes(3000, 70)
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact, -32768, 32767)
    actual = run_everywhere(layer.module("qat", source, result), source.values(codes), strict=True)
    assert_faithful(actual, exact, result)


def test_bias_that_cancels_a_large_accumulator():
    # Accumulators near 2^25 and a result step of a few units leave float32 too coarse.
    source, result = Grid(0.0213), Grid(0.0007, 128)
    weights = torch.randint(120, 128, (17, 1024))
    weights[:, :16] = torch.randint(-2, 3, (17, 16))
    codes = torch.full((50, 1024), 255)
    codes[:, :16] = torch.randint(0, 64, (50, 16))
    bias = -Contraction(weights, 0.0071).exact(source.exact(codes)).mean(0).float()
    layer = Contraction(weights, 0.0071, bias=bias)
    model = layer.module("converted", source, result)
    actual = run_everywhere(model, source.values(codes), strict=True)
    assert_faithful(actual, layer.exact(source.exact(codes)), result)
    assert len(actual.unique()) > 100


def check_function(draw, function, *shapes):
    sources = [draw.grid() for _ in shapes]
    codes = [draw.codes(grid, *shape) for grid, shape in zip(sources, shapes, strict=True)]
    exact = function(*map(Grid.exact, sources, codes))
    # A converted pool or mean rounds back to its input's grid.
    result = sources[0] if draw.state == "converted" else Grid.covering(exact, *draw.code_range())
    model = between_quantizers(function, draw.state, sources, result)
    actual = run_everywhere(model, *map(Grid.values, sources, codes), strict=True)
    assert_faithful(actual, exact, result)


FUNCTIONS = {
    "add": (operator.add, (2, 19, 5, 3), (2, 19, 5, 3)),
    "add_broadcast": (operator.add, (3, 1, 7), (2, 1, 5, 1)),
    "add_alpha": (lambda a, b: torch.add(a, b, alpha=-3), (67,), (67,)),
    "add_itself": (lambda a: a + a, (5, 13)),
    "sub": (operator.sub, (2, 9, 4, 5), (9, 1, 1)),
    "mul": (operator.mul, (2, 17, 3, 5), (2, 17, 1, 1)),
    "scalars": (lambda a: (0.7 - a * -1.3) / 3.0 + 0.11, (7, 37)),
    "matmul": (torch.matmul, (7, 33), (33, 19)),
    "matmul_broadcast": (torch.matmul, (2, 1, 5, 9), (3, 9, 17)),
    "matmul_vector": (torch.matmul, (3, 5, 21), (21,)),
    "cat_channels": (lambda *xs: torch.cat(xs, 1), (2, 3, 4, 5), (2, 17, 4, 5), (2, 1, 4, 5)),
    "cat_last": (lambda a, b: torch.cat([a, b, a], -1), (3, 5), (3, 14)),
    "relu6": (lambda a: F.relu6(40 * a + 3), (3, 67)),
    "clamp": (lambda a, b: (a + b).clamp(-0.333, 0.777), (3, 67), (3, 67)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    draw = Draw(name, list(FUNCTIONS).index(name), states=("qat", "reference"))
    check_function(draw, *FUNCTIONS[name])


@pytest.mark.parametrize("seed", range(6))
def test_max_pool(seed):
    draw = Draw("max pool", seed)
    kernel = (draw.randint(2, 3), draw.randint(1, 4))
    attributes = {
        "stride": (draw.randint(1, 3), draw.randint(1, 3)),
        "padding": tuple(draw.randint(0, k // 2) for k in kernel),
        "dilation": draw.choice([1, 1, 2]),
        "ceil_mode": seed % 2 == 0,
    }
    shape = (2, draw.choice(CHANNELS), draw.randint(7, 12), draw.randint(7, 12))
    check_function(draw, lambda x: F.max_pool2d(x, kernel, **attributes), shape)


@pytest.mark.parametrize("seed", range(8))
def test_average_pool(seed):
    draw = Draw("average pool", seed)
    kernel = (3, draw.randint(2, 5))
    attributes = {
        "stride": (2, draw.randint(1, 3)),
        "padding": (1, draw.randint(0, kernel[1] // 2)),
        "ceil_mode": seed % 2 == 0,
        "count_include_pad": seed % 4 < 2,
    }
    # With an even height, ceil_mode adds a row of windows that reach past the padding.
    shape = (2, draw.choice(CHANNELS), 2 * draw.randint(2, 5), draw.randint(5, 12))
    check_function(draw, lambda x: F.avg_pool2d(x, kernel, **attributes), shape)


@pytest.mark.parametrize(
    ("seed", "size"), list(enumerate([(1, 1), (3, 4), (5, 2), (13, 1), (None, 3)]))
)
def test_adaptive_average_pool(seed, size):
    draw = Draw("adaptive pool", seed)
    shape = (2, draw.choice(CHANNELS), 11, 7)
    check_function(draw, lambda x: F.adaptive_avg_pool2d(x, size), shape)


@pytest.mark.parametrize(
    ("seed", "axes", "keepdim"), [(0, 1, False), (1, (2, 3), True), (2, (0, -1), False)]
)
def test_mean(seed, axes, keepdim):
    check_function(Draw("mean", seed), lambda x: x.mean(axes, keepdim), (3, 19, 5, 7))
