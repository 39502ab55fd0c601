"""Small inputs on which quantized runtimes are known to go wrong."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.grids import STATES, ChannelGrid, Grid, assert_faithful
from support.layers import Contraction, between_quantizers
from support.models import conv_bn, in_state, prepare, settle_batch_norms
from support.running import (
    Everywhere,
    assert_same_bits,
    capture,
    faithful_result,
    interpret,
    run_everywhere,
)


def check_layer(layer, state, source, codes):
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact)
    model = layer.module(state, source, result)
    assert_faithful(run_everywhere(model, source.values(codes), strict=True), exact, result)


@pytest.mark.parametrize("state", STATES)
def test_pairs_of_products_do_not_saturate(state):
    source, result = Grid(1 / 128, 128), Grid(0.25)
    model = Contraction(torch.full((1, 3, 3, 3), 127), 1 / 128).module(state, source, result)
    actual = run_everywhere(model, source.values(torch.full((1, 3, 3, 3), 255)), strict=True)
    assert result.codes(actual).item() == 106


def test_full_tiles_of_extreme_codes_do_not_saturate():
    weights = torch.tensor([127, -128] * 16).reshape(32, 1, 1, 1).repeat(1, 64, 3, 3)
    layer = Contraction(weights, 1 / 128, padding=1)
    check_layer(layer, "converted", Grid(1 / 128), torch.full((1, 64, 8, 8), 255))


def test_dilated_depthwise_conv():
    source = Grid(0.02, 128)
    weights = torch.randint(-128, 128, (64, 1, 3, 3))
    layer = Contraction(weights, 0.01, padding=2, dilation=2, groups=64)
    check_layer(layer, "converted", source, source.random_codes(1, 64, 56, 56))


@pytest.mark.parametrize(("kernel", "left", "right"), [(2, 0, 1), (3, 1, 1), (4, 1, 2)])
def test_same_padding_is_uneven_and_holds_real_zero(kernel, left, right):
    source = Grid(0.05, 93)
    weights, codes = torch.randint(-128, 128, (4, 2, kernel)), source.random_codes(1, 2, 16)
    exact = Contraction(weights, 0.01).exact(F.pad(source.exact(codes), (left, right)))
    result = Grid.covering(exact)
    model = Contraction(weights, 0.01, padding="same").module("qat", source, result)
    assert_faithful(run_everywhere(model, source.values(codes), strict=True), exact, result)


def test_same_padding_in_two_dimensions():
    source = Grid(0.05, 93)
    weights = torch.randint(-128, 128, (5, 3, 2, 4))
    layer = Contraction(weights, 0.01, padding="same", dilation=(3, 1))
    check_layer(layer, "reference", source, source.random_codes(2, 3, 7, 6))


def transposed_conv_case(groups, axis):
    """A model with a step for each index along `axis` of its weight, and how to judge it."""
    source = Grid(0.05, 93)
    codes, weights = (
        source.random_codes(1, 4, 5, 6),
        torch.randint(-128, 128, (4, 4 // groups, 3, 3)),
    )
    scales = torch.tensor([0.001, 0.013, 0.0037, 0.02])[: weights.shape[axis]]
    steps = ChannelGrid(scales, torch.zeros(len(scales)), axis, -128, 127)
    weight, attributes = steps.values(weights), {"stride": 2, "output_padding": 1, "groups": groups}
    exact = F.conv_transpose2d(source.exact(codes), steps.exact(weights), **attributes)
    result = Grid.covering(exact)

    def layer(x):
        return F.conv_transpose2d(x, steps.quantize(weight, "qat"), **attributes)

    return between_quantizers(layer, "qat", [source], result), source.values(codes), exact, result


@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_conv_has_its_output_channels_on_axis_1(groups):
    model, x, exact, result = transposed_conv_case(groups, axis=1)
    assert_faithful(run_everywhere(model, x, strict=True), exact, result)


@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_conv_sums_over_axis_0(groups):
    model, x, exact, result = transposed_conv_case(groups, axis=0)
    # The terms of one sum have different steps, so no integer accumulator can hold it.
    with pytest.warns(qt.CompileWarning, match="summed over|no single step for each output"):
        assert_faithful(run_everywhere(model, x), exact, result)


@pytest.mark.parametrize("bias", [False, True])
def test_batch_norm_folds_into_one_bias(bias):
    batch = torch.randn(4, 3, 6, 6) + 2
    float_model = settle_batch_norms(conv_bn(3, 5, 3, bias=bias), batch)
    assert float_model[1].running_mean.abs().max() > 0.5
    model = in_state(prepare(float_model, batch), "qat")
    assert_same_bits(run_everywhere(model, batch, strict=True), faithful_result(model, batch))


@pytest.mark.parametrize("state", ["qat", "reference"])
def test_transposed_input_to_linear(state):
    source, steps = Grid(0.05, 120), Grid(0.01, 0, -128, 127)
    codes, weights = source.random_codes(2, 8, 5), steps.random_codes(4, 8)
    weight = steps.values(weights)
    exact = source.exact(codes).transpose(1, 2) @ steps.exact(weights).T
    result = Grid.covering(exact)
    model = between_quantizers(
        lambda x: F.linear(x.transpose(1, 2), steps.quantize(weight, state)),
        state,
        [source],
        result,
    )
    assert_faithful(run_everywhere(model, source.values(codes), strict=True), exact, result)


@pytest.mark.parametrize(
    ("layer", "attribute"),
    [
        (nn.Conv2d(3, 4, 3, stride=0), "stride"),
        (nn.Conv2d(3, 4, 3, stride=(1, -1)), "stride"),
        (nn.Conv2d(3, 4, 3, dilation=0), "dilation"),
        (nn.Conv2d(3, 4, 3, padding=-1), "padding"),
        (nn.ConvTranspose2d(3, 4, 3, stride=0), "stride"),
        (nn.ConvTranspose2d(3, 4, 3, stride=2, output_padding=2), "output.padding"),
        (nn.ReflectionPad2d(8), "pad"),
        (nn.ChannelShuffle(2), "groups"),
        (nn.PixelShuffle(2), "factor"),
        (nn.GroupNorm(1, 4), "(channel|size|shape)"),
        (nn.MaxPool2d(2, stride=0), "stride"),
        (nn.AvgPool2d(2, stride=0), "stride"),
    ],
)
def test_bad_attribute_is_named(layer, attribute):
    # Scripted, because PyTorch cannot run these layers to trace them.
    with pytest.raises(qt.CompileError, match=f"error: .*{attribute}"):
        qt.compile(torch.jit.script(layer.eval()), (torch.randn(1, 3, 8, 8),))


@pytest.mark.parametrize("state", STATES)
def test_near_tie_rounds_alike_in_every_lane(state):
    sources = [Grid(0.040562574, 112), Grid(0.088816032, 126)]
    result = Grid(0.090296358, 124)

    def add(a, b):
        if state == "converted":
            return torch.ops.quantized.add(a, b, result.scale, result.zero_point)
        return a + b

    a, b = sources[0].values([158] * 131), sources[1].values([136] * 131)
    actual = run_everywhere(between_quantizers(add, state, sources, result), a, b, strict=True)
    # The exact sum is 30.499998 steps, so either neighbour is faithful.
    assert result.codes(actual).unique().tolist() in ([154], [155])


@pytest.mark.parametrize("state", STATES)
def test_cat_rescales_to_the_following_quantizer(state):
    result = Grid(0.5)

    def cat(*parts):
        if state == "converted":
            return torch.ops.quantized.cat(parts, 0, result.scale, result.zero_point)
        return torch.cat(parts)

    model = between_quantizers(cat, state, [Grid(0.01), Grid(1)], result)
    actual = run_everywhere(model, torch.tensor([1.0]), torch.tensor([100.0]), strict=True)
    assert result.codes(actual).tolist() == [2, 200]


@pytest.mark.parametrize(
    ("join", "steps", "values", "expected"),
    [
        (lambda a, b: torch.cat([a, b]), (0.01, 1.0), (1.0, 100.0), [1.0, 100.0]),
        (lambda a, b: a + b, (0.375, 0.625), (0.75, 2.5), [3.25]),
    ],
    ids=["cat", "add"],
)
def test_joining_different_steps_without_a_quantizer(join, steps, values, expected):
    def model(a, b):
        return join(Grid(steps[0]).quantize(a, "qat"), Grid(steps[1]).quantize(b, "qat"))

    inputs = tuple(torch.tensor([value]) for value in values)
    with pytest.warns(qt.CompileWarning, match="eps is lost") as caught:
        assert run_everywhere(model, *inputs).tolist() == expected
    with pytest.raises(qt.CompileError, match="eps is lost") as refusal:
        qt.compile(model, inputs, strict=True)

    for message in (caught.pop(qt.CompileWarning).message, refusal.value):
        numbers = [float(n) for n in re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", str(message))]
        for step in steps:
            assert pytest.approx(step) in numbers


@pytest.mark.parametrize("state", STATES)
def test_windows_cut_by_the_edge_average_what_they_cover(state):
    grid = Grid(0.5)
    model = between_quantizers(lambda x: F.avg_pool2d(x, 2, 3, ceil_mode=True), state, [grid], grid)
    actual = run_everywhere(model, torch.arange(49.0).reshape(1, 1, 7, 7), strict=True)
    assert grid.codes(actual)[0, 0].tolist() == [[8, 14, 19], [50, 56, 61], [85, 91, 96]]


@pytest.mark.parametrize("state", STATES)
def test_adaptive_windows_overlap(state):
    grid = Grid(0.1)
    model = between_quantizers(lambda x: F.adaptive_avg_pool2d(x, 3), state, [grid], grid)
    x = grid.values(2 * torch.arange(10).repeat(1, 1, 10, 1))
    assert grid.codes(run_everywhere(model, x, strict=True))[0, 0].tolist() == [[3, 9, 15]] * 3


@pytest.mark.parametrize("state", STATES)
def test_a_code_maps_alike_at_every_length_and_position(state):
    grid = Grid(0.06177333, 126)
    activate = between_quantizers(lambda x: F.leaky_relu(x, 0.1), state, [grid], grid)

    def model(*inputs):
        return tuple(map(activate, inputs))

    # Every tenth negative code is a tie. Each row holds one code.
    codes = torch.arange(256)[:, None]
    inputs = [grid.values(codes.repeat(1, length)) for length in (1, 63, 64)]
    single, *rows = run_everywhere(model, *inputs, strict=True)
    assert_faithful(single, F.leaky_relu(grid.exact(codes), 0.1), grid)
    assert_same_bits(rows, [single.expand_as(row) for row in rows])


@pytest.mark.parametrize("state", STATES)
def test_tables_are_exact_for_all_codes(state):
    source, result = Grid(0.13308308, 105), Grid(0.075572938, 5)

    def model(x):
        x = source.quantize(x, state)
        if state == "converted":
            kernels = (torch.ops.quantized.hardswish, torch.ops.quantized.sigmoid)
            return [f(x, result.scale, result.zero_point).dequantize() for f in kernels]
        return [result.quantize(f(x), state) for f in (F.hardswish, torch.sigmoid)]

    codes = torch.arange(256)
    hardswish, sigmoid = run_everywhere(model, source.values(codes), strict=True)
    assert_faithful(hardswish, F.hardswish(source.exact(codes)), result)
    assert_faithful(sigmoid, source.exact(codes).sigmoid(), result)
    assert result.codes(hardswish)[128] == 46


@pytest.mark.parametrize(("state", "codes"), [("qat", [1, 3, 3]), ("reference", [2, 2, 4])])
def test_zero_point_is_added_before_or_after_rounding(state, codes):
    grid = Grid(1, 1)
    actual = run_everywhere(lambda x: grid.quantize(x, state), torch.tensor([0.5, 1.5, 2.5]))
    assert grid.codes(actual).tolist() == codes


@pytest.mark.parametrize("state", ["qat", "reference"])
def test_non_finite_values_saturate(state):
    grid = Grid(0.1, 0, -128, 127)
    x = torch.tensor([1, math.inf, math.nan, -math.inf, 3e38])
    actual = run_everywhere(lambda x: grid.quantize(x, state), x)
    assert grid.codes(actual).tolist() == [10, 127, -128, -128, 127]


@pytest.mark.parametrize("state", STATES)
def test_tiny_weight_steps_do_not_clip_the_bias(state):
    source, result = Grid(0.5, 128), Grid(0.1, 100)
    weights = torch.randint(-128, 128, (3, 8))
    weights[2] = 0
    layer = Contraction(weights, [8e-10] * 3, bias=torch.tensor([5.0, -4.5, 0.0]))
    x = source.values(source.random_codes(4, 8))
    actual = run_everywhere(layer.module(state, source, result), x, strict=True)
    assert (result.codes(actual) - result.zero_point).tolist() == [[50, -45, 0]] * 4


@pytest.mark.parametrize("scale", [0.0, -0.1, math.inf, math.nan])
def test_scale_must_be_positive_and_finite(scale):
    grid = Grid(scale)
    with pytest.raises(qt.CompileError, match=r"error: .*(scale|eps|step)"):
        interpret(lambda x: grid.quantize(x, "qat"), torch.randn(4))


def copy_into_zeros(ones):
    base = torch.zeros(5, 4)
    base[:, 1:][:, :3].copy_(ones)
    return base


@pytest.mark.parametrize("route", ["live", "traced", "scripted"])
def test_write_through_a_slice_of_a_slice_is_kept(route):
    ones = torch.ones(5, 3)
    actual = run_everywhere(capture(copy_into_zeros, route, ones), ones)
    assert actual.tolist() == [[0, 1, 1, 1]] * 5


def flip_if_negative(x):
    if x.sum() > 0:
        return x
    return -x


def test_one_compiled_branch_serves_both_signs():
    x = torch.tensor([3.0, -1.0, 0.5])
    fast = Everywhere(torch.jit.script(flip_if_negative), (x,))
    assert_same_bits(fast(x), x)
    assert_same_bits(fast(-x), x)


@pytest.mark.parametrize("route", ["live", "traced"])
def test_only_a_whole_stack_in_order_is_the_input(route):
    def model(x):
        pieces = x.unbind(1)
        stacks = (pieces[:2], pieces, pieces[::-1], pieces[::2], pieces[:1] * 4)
        return *(torch.stack(stack, 1) for stack in stacks), torch.stack(pieces)

    x = torch.randn(3, 4)
    expected = (x[:, :2], x, x.flip(1), x[:, ::2], x[:, :1].expand(3, 4), x.T)
    assert_same_bits(run_everywhere(capture(model, route, x), x), expected)


STRUCTURES = {
    "one_tuple": lambda a, b: (a,),
    "list": lambda a, b: [a, b],
    "dict": lambda a, b: {"second": b, "first": a},
    "nested": lambda a, b: (a, {"pair": [b, a]}, (b,)),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_result_keeps_its_structure(name):
    def model(x):
        return STRUCTURES[name](x + 1, x[0] * 2)

    x = torch.randn(2, 3)
    assert_same_bits(run_everywhere(model, x), model(x))
