"""A model that takes and gives codes: its arithmetic, its errors, and its twins on a desktop."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from bench.firmware.networks import NETWORKS
from support import cuda
from support.activations import ELEMENTARY, PIECEWISE, SMOOTH
from support.firmware import M4, M55, TARGETS, OnEveryChip, draw_codes, to_codes
from support.grids import Grid, assert_faithful
from support.layers import Contraction
from support.lines import marked_line
from support.running import assert_same_bits, batched

SOURCE = Grid(0.039, 128)


def rounded(x, grid=SOURCE):
    return grid.quantize(x, "qat")


def in_codes(model, *inputs):
    """The interpreter's results, as reals."""
    return OnEveryChip(model, inputs, targets=())(*inputs)


def describe(coding):
    return coding.dtype, coding.step, coding.zero_point, coding.low, coding.high


@pytest.mark.parametrize(
    ("grid", "dtype"),
    [
        (Grid(0.0213, 101), "uint8"),
        (Grid(0.0213, -3, -128, 127), "int8"),
        (Grid(0.4, 1, -8, 7), "int8"),
        (Grid(0.0001, 0, -32768, 32767), "int16"),
    ],
)
def test_inputs_and_results_are_their_quantizers_codes(grid, dtype):
    x = 2 * torch.randn(5, 40)
    fast = qt.compile(lambda x: rounded(rounded(x, grid).flip(1), grid), (x,), target=M4)
    (source,), (result,) = fast.inputs, fast.outputs
    expected = (dtype, grid.scale, grid.zero_point, grid.low, grid.high)
    assert describe(source) == describe(result) == expected
    assert source.shape == result.shape == (5, 40)
    codes = source.quantize(x)
    assert torch.equal(codes.long(), grid.codes(rounded(x, grid)))
    np.testing.assert_array_equal(source.quantize(x.numpy()), codes.numpy(), strict=True)
    assert torch.equal(result.dequantize(fast(codes)), rounded(x, grid).flip(1))


def test_scalar_arithmetic_is_part_of_an_inputs_coding():
    def model(x):
        return rounded((x - 128) / 31)

    x = torch.arange(256.0)
    assert torch.equal(in_codes(model, x)[0], model(x))


@pytest.mark.parametrize("flattens", [False, True])
def test_a_normalization_by_channel_is_part_of_an_inputs_coding(flattens):
    means, scales = torch.tensor([[[500.0]], [[-3.0]]]), torch.tensor([[[0.25]], [[-8.0]]])
    x = means + torch.randint(-60, 60, (1, 2, 3, 4)) * 0.125 / scales

    def model(x):
        if flattens:
            flat_means, flat_scales = (own.expand(2, 3, 4).flatten() for own in (means, scales))
            return rounded((x.flatten(1) - flat_means) * flat_scales, Grid(0.125, 100))
        return rounded((x - means) * scales, Grid(0.125, 100))

    fast = qt.compile(model, (x,), target=M4)
    (source,), (result,) = fast.inputs, fast.outputs
    assert source.step.shape == source.zero_point.shape == (1, 2, 1, 1)
    assert torch.equal(source.dequantize(source.quantize(x)), x)
    assert torch.equal(result.dequantize(fast(source.quantize(x))), model(x))


def test_a_gate_and_a_threshold_on_sums():
    weight = torch.randn(8, 40)

    def model(x):
        sums = F.linear(rounded(x), rounded(weight, Grid(0.02, 128)))
        gated = F.hardswish(sums[:, :4]) * F.hardsigmoid(sums[:, 4:] * 0.3)
        return rounded(gated, Grid(0.1, 10)), sums.sigmoid() > 0.7

    x = torch.randn(200, 40)
    (gated, flags), (expected, expected_flags) = in_codes(model, x), model(x)
    assert (gated - expected).abs().max() < 0.11 and (gated != expected).float().mean() < 0.005
    assert torch.equal(flags.bool(), expected_flags)
    # C has no integers of 128 bits.
    chips = OnEveryChip(model, (x[:3],), targets=("c",))
    chips.run_calls([to_codes(chips.interpreter, x[:3])])


HEADS = {
    "argmax": lambda y: y.argmax(1),
    "argmin": lambda y: y.argmin(1),
    "softmax": lambda y: y.softmax(1).argmax(1),
    "relu": lambda y: y.relu().argmax(1),
    "pooled": lambda y: y.view(-1, 5, 2).amax(2).argmax(1),
    "winners": lambda y: y == y.amax(1, keepdim=True),
    "larger_half": lambda y: (own := y[:, :5]) == torch.maximum(own, y[:, 5:] * 3),
}


@pytest.mark.parametrize("head", HEADS)
def test_the_largest_of_unquantized_logits(head):
    weight, bias, scales = torch.randn(10, 40), torch.randn(10), 0.1 + torch.rand(10) / 5

    def model(x):
        return HEADS[head](F.linear(rounded(x), rounded(weight, Grid(0.02, 128)), bias) * scales)

    x = torch.randn(300, 40)
    assert torch.equal(in_codes(model, x)[0], model(x).float())


def test_a_call_takes_no_floats():
    fast = qt.compile(rounded, (torch.zeros(3),), target=M4)
    with pytest.raises(TypeError, match="must have dtype uint8, but has float32"):
        fast(torch.zeros(3))


def test_a_result_with_no_quantizer_has_32_bits():
    scales = 0.003 * torch.logspace(-1, 0, 9)
    layer = Contraction(torch.randint(-128, 128, (9, 70)), scales, bias=torch.randn(9))
    codes = SOURCE.random_codes(50, 70)
    codes[:9] = 255 * (layer.codes > 0)
    fast = qt.compile(layer.module("qat", SOURCE, None), (SOURCE.values(codes),), target=M4)
    (result,), exact = fast.outputs, layer.exact(SOURCE.exact(codes))
    assert (result.dtype, result.zero_point, np.log2(result.step) % 1) == ("int32", 0, 0)
    actual = fast(codes.to(torch.uint8)).double() * result.step
    # That is as near as float32 is to the largest result.
    assert (actual - exact).abs().max() <= 2**-23 * exact.abs().max()


@pytest.mark.unsanitized
def test_rescales_are_faithful_on_every_core():
    codes, layers, grids = SOURCE.random_codes(120, 70), [], []
    ordinary, wide, tiny_step = (0.0071, 1.0, 8), (0.0071, 1.0, 16), (8e-10, 5.0, 8)
    for step, bias, bits in (ordinary, wide, tiny_step, (0.0071, 3e4, 8), (900.0, 0.0, 8)):
        weights, scales = torch.randint(-128, 128, (17, 70)), step * torch.logspace(-2, 0, 17)
        codes[17 * len(layers) :][:17] = 255 * (weights > 0)
        layers.append(Contraction(weights, scales, bias=bias * torch.randn(17)))
        grids.append(Grid.covering(layers[-1].exact(SOURCE.exact(codes)), 0, 2**bits - 1))
    modules = [own.module("qat", SOURCE, grid) for own, grid in zip(layers, grids, strict=True)]
    x = SOURCE.values(codes)
    results = OnEveryChip(lambda x: [module(x) for module in modules], (x,))(x)
    for index, (actual, layer, grid) in enumerate(zip(results, layers, grids, strict=True)):
        assert_faithful(actual, layer.exact(SOURCE.exact(codes)), grid, f"layer {index}")


@pytest.mark.unsanitized
def test_ties_go_to_even_on_every_core():
    fine, coarse = Grid(0.25, 0, -128, 127), Grid(1.0, 3, -128, 127)

    def model(x, y):
        x, y = rounded(x, fine), rounded(y, fine)
        return rounded(x + y, coarse), rounded(F.avg_pool2d(x, 2), fine)

    inputs = [fine.values(fine.random_codes(1, 5, 8, 8)) for _ in range(2)]
    assert_same_bits(OnEveryChip(model, inputs)(*inputs), [y + 0.0 for y in model(*inputs)])


def check_functions(functions, prepare, x, targets):
    """Holds each function of `prepare(x)`, rounded to 8 bits, to float64."""
    exact = [function(prepare(SOURCE.exact(SOURCE.codes(x)))) for function in functions.values()]
    grids = [Grid.covering(y) for y in exact]

    def model(x):
        x = prepare(rounded(x))
        return [rounded(f(x), grid) for f, grid in zip(functions.values(), grids, strict=True)]

    results = OnEveryChip(model, (x,), targets)(x)
    for case in zip(results, exact, grids, functions, strict=True):
        assert_faithful(*case)


def test_functions_of_codes():
    x = SOURCE.values(torch.arange(256))
    check_functions(PIECEWISE | ELEMENTARY | SMOOTH, lambda x: x, x, targets=())


@pytest.mark.unsanitized
def test_functions_of_sums():
    layer = Contraction(torch.randint(-128, 128, (12, 20)), 0.002 * torch.logspace(-1, 0, 12))

    def prepare(x):
        if x.dtype == torch.float64:
            return layer.exact(x)
        return module(x)

    module = layer.module("qat", SOURCE, None)
    names = ("tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "elu")
    functions = {name: SMOOTH[name] for name in names} | {
        "hardswish": F.hardswish,
        "hardsigmoid": F.hardsigmoid,
        "leaky_relu": PIECEWISE["leaky_relu"],
        "exp": lambda x: (-x.abs()).exp(),
        "softmax": lambda x: x.softmax(1),
        "log_softmax": lambda x: x.log_softmax(1),
    }
    check_functions(functions, prepare, SOURCE.values(SOURCE.random_codes(300, 20)), TARGETS)


@pytest.mark.parametrize("classes", [1, 2, 12, 1000])
@pytest.mark.parametrize("step", [0.001, 0.06, 3.0])
def test_softmax(classes, step):
    source, result = Grid(step, 90), Grid(1 / 256, 0)
    codes = source.random_codes(40, classes)
    codes[0], codes[1], codes[1, 0] = 255, 0, 255

    def model(x):
        y = rounded(x, source).softmax(1)
        return rounded(y, result), y

    quantized, plain = in_codes(model, source.values(codes))
    exact = source.exact(codes).softmax(1)
    assert_faithful(quantized, exact, result)
    torch.testing.assert_close(plain, exact.float())


def test_a_desktop_gives_the_same_bits():
    network = NETWORKS["lenet"]
    int8, x = network.quantize(), network.draw()
    fast = qt.compile(int8, (x,), target=M55)
    cuda.load_software_gpu()
    for target in ("reference", "cpu", "cpu:generic", *cuda.choose_targets()):
        twin = qt.compile(int8, (x,), target=target, codes=True)
        twin = cuda.record(twin) if target == "reference" else twin
        assert (twin.inputs, twin.outputs) == (fast.inputs, fast.outputs), target
        for codes in [to_codes(fast, x), *draw_codes(fast, 1)]:
            np.testing.assert_array_equal(twin(*codes), fast(*codes), target, strict=True)


WEIGHTS = torch.linspace(-1, 1, 24).reshape(4, 6) ** 3


def float_weights(x):
    x = rounded(x)
    y = F.linear(x, WEIGHTS)  # here
    return rounded(y)


def norm(x):
    x = rounded(x)
    y = F.layer_norm(x, (6,))  # here
    return rounded(y)


def no_quantizer(x):
    return x.tanh()  # here


def run_time_step(x):
    x = rounded(x)
    y = x / x.abs().amax()  # here
    return rounded(y)


@pytest.mark.parametrize("model", [float_weights, norm, no_quantizer, run_time_step])
def test_float_is_an_error_on_its_line(model):
    with pytest.raises(qt.CompileError) as raised:
        qt.compile(model, (torch.randn(2, 6),), target=M4)
    assert re.search(marked_line(model) + "error: .*(float|quantiz)", str(raised.value), re.M)


def test_a_dynamic_size_is_an_error_on_its_line():
    def model(x):
        return torch.fake_quantize_per_tensor_affine(x, 0.1, 0, 0, 255)  # here

    x = torch.randn(2, 6)
    with pytest.raises(qt.CompileError) as raised:
        qt.compile(model, (x,), target="c", **batched(x))
    assert re.search(marked_line(model) + "error: .*batch", str(raised.value), re.M)


@pytest.fixture(scope="module")
def lopsided():
    """Its module `wide` has most of the activations, and `dense` most of the weights."""
    torch.manual_seed(0)
    model, x = nn.Sequential(), torch.randn(1, 2, 16, 16)
    model.add_module("wide", nn.Conv2d(2, 32, 1))
    model.add_module("narrow", nn.Conv2d(32, 2, 3))
    model.add_module("flatten", nn.Flatten())
    model.add_module("dense", nn.Linear(2 * 14 * 14, 64))
    model.add_module("softmax", nn.Softmax(1))
    return model, qt.quantize(model, [x, torch.randn(8, 2, 16, 16)], activations="static"), x


@pytest.mark.parametrize(("budget", "costliest"), [("flash", "dense"), ("ram", "narrow")])
def test_a_budget_holds_to_the_byte(lopsided, budget, costliest):
    _, int8, x = lopsided
    size = qt.compile(int8, (x,), target=M4).footprint
    buffers = x.numel() + 64 * 4
    needed = size.code + size.weights if budget == "flash" else size.arena + size.stack + buffers
    assert qt.compile(int8, (x,), target=M4, **{budget: needed}).footprint == size
    with pytest.raises(qt.CompileError, match=rf"(?i)\b{budget}\b") as raised:
        qt.compile(int8, (x,), target=M4, **{budget: needed - 1})
    assert str(needed) in str(raised.value).replace(",", "")
    assert re.search(r"note: .*\(in module (\w+)\)", str(raised.value))[1] == costliest


@pytest.mark.parametrize(
    "options",
    [{"target": M4, "flash": -1}, {"target": M4, "ram": 1.5}, {"target": "cpu", "ram": 999}],
)
def test_a_budget_is_bytes_of_a_chip(options):
    with pytest.raises((TypeError, ValueError), match=r"flash|ram"):
        qt.compile(rounded, (torch.zeros(3),), **options)


def test_firmware_is_no_qtm_file(tmp_path):
    with pytest.raises(ValueError, match="export"):
        qt.compile(rounded, (torch.zeros(3),), target=M4).save(tmp_path / "model.qtm")


@pytest.mark.parametrize("options", [{"target": M4}, {"codes": True}], ids=["chip", "desktop"])
def test_compare_takes_the_floats_of_the_model(lopsided, options):
    model, int8, x = lopsided
    coded = qt.compare(model, qt.compile(int8, (x,), **options), x)
    plain = qt.compare(model, qt.compile(int8, (x,)), x)
    assert coded.agrees
    assert coded.output_error == pytest.approx(plain.output_error, rel=0.01)
    assert [row.module for row in coded.layers] == [row.module for row in plain.layers]
    assert [row.own for row in coded.layers] == pytest.approx([r.own for r in plain.layers], 0.01)
    assert coded.report.integer_share == 1


class Labeller(nn.Module):
    """Takes an integer and twice the same float, and gives a label and a float."""

    def forward(self, x, *, offset, y):
        total = rounded(rounded(x) + rounded(y, Grid(0.05, 70)))
        return {"label": total.argmax(1) + offset, "total": total}


def test_compare_codes_only_floats():
    x, offset = torch.randn(20, 6), torch.arange(20, dtype=torch.uint8)
    keywords = {"y": x, "offset": offset}
    fast = qt.compile(Labeller(), (x,), example_keywords=keywords, target="c")
    comparison = qt.compare(Labeller(), fast, x, keywords=keywords)
    assert [result.error for result in comparison.results] == [0, 0]


def test_the_report_shows_no_float(lopsided):
    _, int8, x = lopsided
    fast = qt.compile(int8, (x,), target=M4)
    rows = fast.report().rows
    assert [row.module for row in rows if row.has_weights] == ["wide", "narrow", "dense"]
    assert all(row.is_integer and not row.float_ops for row in rows)
    with pytest.raises(ValueError, match="cannot be timed"):
        fast.report(*to_codes(fast, x))
