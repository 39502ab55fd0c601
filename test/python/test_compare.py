"""`qt.compare`: the error of each layer of a compiled model."""

import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
import torch.ao.quantization as ao
import torch.nn.functional as F
from torch import nn
from torch.ao.quantization import quantize_fx

import qtensor as qt
import qtensor.array as qa
from qtensor._compare import statistics
from support.float_networks import Detector, Encoder, Residual, images, relative_error, tokens

ops = torch.ops.quantized_decomposed


def compare(model, int8, inputs, **options):
    return qt.compare(model, qt.compile(int8, inputs, target="reference"), inputs, **options)


def by_module(comparison):
    return {row.module: row for row in comparison.layers}


@pytest.fixture(scope="module")
def residual():
    torch.manual_seed(0)
    model, x = Residual(), images()
    return model, qt.quantize(model, [x]), x


def spoil(int8, layer, operand, factor):
    """Multiplies the scale of a layer's input (operand 0) or weights (operand 1) by `factor`."""
    int8 = copy.deepcopy(int8)
    (node,) = (
        node
        for node in int8.graph.nodes
        if node.target in (torch.ops.aten.conv2d.default, torch.ops.aten.linear.default)
        and list(node.meta["nn_module_stack"].values())[-1][0] == layer
    )
    int8.get_buffer(node.args[operand].args[1].target).mul_(factor)
    return int8


def test_sound_network(residual):
    model, int8, x = residual
    comparison = compare(model, int8, x)
    layers = [row for row in comparison.layers if row.weights is not None]
    assert tuple(row.module for row in layers) == Residual.LAYERS
    for row in layers:
        assert max(row.own, row.accumulated) < 0.025 and row.clipped < 0.01, row
    assert comparison.first_difference is None and comparison.agrees

    against_source = compare(int8, int8, x, tolerance=1e-3)
    assert against_source.first_difference is None
    assert all(by_module(against_source)[name].weights < 1e-5 for name in Residual.LAYERS)


@pytest.mark.parametrize(
    ("layer", "operand", "factor"),
    [("first.conv2", 0, 30), ("second.conv1", 0, 0.01), ("stem", 1, 0.01), ("first.conv1", 1, 2)],
    ids=["coarse_input", "clipped_residual", "shrunken_weights", "doubled_weights"],
)
def test_bad_scale_ranks_first(residual, layer, operand, factor):
    model, int8, x = residual
    comparison = compare(model, spoil(int8, layer, operand, factor), x)
    worst, second, *_ = comparison.rows
    assert worst.module == layer and worst.own > 2 * second.own, comparison
    assert comparison.first_difference is worst
    assert (worst.clipped > 0.2) == (operand == 0 and factor < 1)


@pytest.mark.parametrize("factor", [0.02, 40])
def test_bad_scale_in_a_converted_model(factor):
    model, x = Residual(), images()
    observed = quantize_fx.prepare_fx(copy.deepcopy(model), ao.get_default_qconfig_mapping(), (x,))
    observed(x)
    int8 = quantize_fx.convert_fx(observed)
    int8.first.conv2.scale *= factor
    fast = qt.compile(int8, (x,))
    for reference in (model, int8):
        comparison = qt.compare(reference, fast, x)
        assert comparison.rows[0].module == "first.conv2", comparison
    # The compiled model has its source's fault, and no other.
    assert comparison.first_difference is None
    assert by_module(comparison)["second.conv1"].accumulated < 0.01


def test_bad_scale_in_a_transformer():
    model, batch = Encoder(), tokens()
    comparison = compare(model, spoil(qt.quantize(model, [batch]), "mix", 1, 1.5), batch)
    worst, *others = comparison.rows
    assert worst.module == "mix" and worst.weights == pytest.approx(0.5, abs=0.01)
    others = [row for row in others if row.module in Encoder.LAYERS]
    assert {row.module for row in others} == set(Encoder.LAYERS) - {"mix"}
    assert all(0 < row.activations < row.own < 0.015 and row.clipped == 0 for row in others)


def fake_quantize(x, step, low, high):
    return torch.fake_quantize_per_tensor_affine(x, step, 0, low, high)


def by_hand(x, step, low, high):
    return (x / step).round().clamp(low, high) * step


class Coarse(nn.Module):
    def __init__(self, layer, quantize, step):
        super().__init__()
        self.layer, self.quantize, self.step = layer, quantize, step

    def operands(self, x):
        return self.quantize(x, self.step, -8, 7), fake_quantize(self.layer.weight, 0.05, -20, 20)

    def forward(self, x):
        return F.linear(*self.operands(x), self.layer.bias)


def centered(x):
    return x - x.mean(0)


@pytest.mark.parametrize("quantize", [fake_quantize, by_hand])
def test_each_figure_is_as_defined(quantize):
    model = nn.Sequential(nn.Linear(12, 9), nn.Tanh(), nn.Linear(9, 5)).requires_grad_(False)
    int8 = nn.Sequential(
        Coarse(model[0], quantize, 0.25), model[1], Coarse(model[2], quantize, 0.1)
    )
    x = torch.randn(50, 12)
    comparison = compare(model, int8, x.numpy())
    assert comparison.output_error == pytest.approx(relative_error(int8(x), model(x)), rel=1e-4)

    level = 1
    for row, index in zip(comparison.layers, (0, 2), strict=True):
        given, layer = int8[:index](x), int8[index]
        rounded, weight = layer.operands(given)
        product, exact = rounded @ weight.T, model[:index](x) @ model[index].weight.T
        weights = relative_error(centered(product), centered(rounded @ model[index].weight.T))
        activations = float((rounded - given).norm() / centered(given).norm()) * level
        accumulated = relative_error(centered(product), centered(exact))
        clipped = ((given < -8.5 * layer.step) | (given > 7.5 * layer.step)).float().mean().item()
        own = math.hypot(weights, activations)
        figures = (own, weights, activations, accumulated, clipped)
        assert dataclasses.astuple(row) == pytest.approx((str(index), *figures), rel=1e-4)
        assert clipped > 0
        level = min(1, float(product.norm() / exact.norm()))


def test_offset_of_the_input_hides_no_error():
    model, x = nn.Linear(32, 32).requires_grad_(False), 1000 + torch.randn(64, 32)
    (row,) = compare(model, lambda x: model(fake_quantize(x, 8.0, 0, 255)), x).layers
    assert row.activations > 0.9 and row.accumulated > 0.9


class Smoothed(nn.Module):
    """Rounds its input after a shift and a scale, and corrects its bias."""

    def __init__(self, layer, x, quantize):
        super().__init__()
        others = [0, *range(2, x.dim())]
        self.shift, self.factors = x.mean(others, True)[0], 1 / x.std(others, keepdim=True)[0]
        self.quantize, self.multiply = quantize, F.linear if x.dim() == 2 else F.conv1d
        self.weight = layer.weight / self.factors
        self.step = float(self.weight.abs().max() / 127)
        self.bias = None
        self.bias = (layer(x) - self(x)).mean(others)

    def forward(self, x):
        weight = fake_quantize(self.weight, self.step, -127, 127)
        return self.multiply(self.quantize((x - self.shift) * self.factors), weight, self.bias)


def by_token(x):
    step, zero_point = ops.choose_qparams_per_token(x, torch.int8)
    grid = (step, zero_point, -127, 127, torch.int8)
    return ops.dequantize_per_token(ops.quantize_per_token(x, *grid), *grid, torch.float32)


@pytest.mark.parametrize(
    ("make_layer", "shape", "quantize"),
    [
        (lambda: nn.Linear(8, 6), (40, 8), by_token),
        (lambda: nn.Linear(8, 6), (6, 8), lambda x: fake_quantize(x, 0.001, -4096, 4095)),
        (lambda: nn.Conv1d(8, 6, 3), (4, 8, 20), lambda x: fake_quantize(x, 0.03, -128, 127)),
    ],
    ids=["by_token", "wide", "convolution"],
)
def test_smoothing_is_no_error(make_layer, shape, quantize):
    norm = nn.GroupNorm(1, 8) if len(shape) > 2 else nn.LayerNorm(8)
    model, x = nn.Sequential(norm, make_layer()).requires_grad_(False), torch.randn(shape)
    norm.weight.uniform_(0.3, 3)
    norm.bias.normal_(0, 10)
    smoothed = nn.Sequential(norm, Smoothed(model[1], norm(x), quantize))
    comparison = compare(model, smoothed, x)
    (row,) = comparison.layers
    assert row.weights > 0 and max(row.own, row.accumulated) < 0.03 and comparison.agrees


def test_rounded_embedding_has_a_row():
    model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 4)).requires_grad_(False)
    rounded, ids = copy.deepcopy(model), torch.arange(10)
    rounded[0].weight.round_()
    table, layer = compare(model, rounded, ids).layers
    assert table.module == "0" and layer.own < 1e-6
    assert table.own == pytest.approx(relative_error(rounded[0].weight, model[0].weight))


class Rounding(nn.Module):
    def forward(self, x):
        return fake_quantize(x, 2.0, 0, 255)


@pytest.mark.parametrize(
    ("join", "part"),
    [
        (lambda *parts: torch.cat(parts, 1), "result[:, 4:8]"),
        (lambda *parts: torch.stack(parts, -1), "result[:, :, :, :, 1]"),
        (lambda *parts: torch.stack(parts, -1).flatten(), "the 576 smallest elements of result"),
    ],
    ids=["channels", "last_axis", "scattered"],
)
def test_small_part_that_is_rounded_away(join, part):
    model, x = Detector(lambda _, *parts: join(*parts)), images()
    rounded = nn.Sequential(model, Rounding())
    assert relative_error(rounded(x), model(x)) < 0.005
    comparison = compare(model, rounded, x)
    assert comparison.output_error == pytest.approx(1) and comparison.damaged_part == part
    assert not comparison.agrees and f"100.00% in {part}" in comparison.verdict
    assert comparison.rows[0] is comparison.first_difference is by_module(comparison)["1"]

    sound = compare(model, qt.quantize(model, [x]), x)
    assert sound.output_error < 0.01 and sound.damaged_part is None and sound.agrees


def test_values_that_are_small_by_chance_are_no_part():
    generator = np.random.default_rng(0)
    for shape in [(10,), (2, 10), (4, 1000), (1, 8, 6, 6), (200, 3)] * 10:
        logits = generator.normal(size=shape)
        noisy = logits + 0.02 * generator.normal(size=shape)
        for function in (np.positive, lambda x: np.maximum(x, 0), lambda x: np.exp(3 * x)):
            assert (
                statistics.find_damage(*(qa.Tensor(function(x)) for x in (noisy, logits))) is None
            )


def test_infinities_of_a_mask_are_no_error():
    actual, expected = (qa.Tensor(np.array([-np.inf, x])) for x in (5.0, 4.0))
    assert statistics.relative_error(actual, expected) == 0.25


def by_torch_ao(x):
    return torch.quantize_per_tensor_dynamic(x, torch.quint8, True).dequantize()


def by_pt2e(x):
    grid = (*ops.choose_qparams.tensor(x, 0, 255, 2.0**-12, torch.uint8), 0, 255, torch.uint8)
    return ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *grid), *grid)


@pytest.mark.parametrize(
    ("quantize", "exact"),
    [
        (by_torch_ao, nn.Identity()),
        (by_pt2e, nn.Identity()),
        (lambda x: by_hand(x.relu(), 0.5, 0, 15), nn.ReLU()),
    ],
    ids=["shifts_at_run_time", "rounds_first_at_run_time", "absorbs_a_relu"],
)
def test_other_quantizers(quantize, exact):
    x = torch.randn(50, 12) + 1
    (row,) = compare(exact, quantize, x).layers
    assert row.activations == pytest.approx(relative_error(quantize(x), exact(x)), rel=1e-3)
    assert row.clipped == 0


class WithUnusedLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused, self.used = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, *, gain):
        self.unused(x)
        return self.used(x) * gain


def test_unused_layer_is_not_mistaken_for_another():
    model, x, keywords = WithUnusedLayer(), torch.randn(3, 4), {"gain": torch.rand(4)}
    fast = qt.compile(model, (x,), example_keywords=keywords)
    (row,) = qt.compare(model, fast, (x,), keywords=keywords).layers
    assert row.module == "used" and row.own < 1e-6 and row.clipped is None


class WithDims(nn.Module):
    def forward(self, x):
        row = qt.dims(1)
        return x[row].sum().order(row)


def test_bad_arguments(tmp_path):
    model, x = nn.Linear(4, 2), torch.ones(3, 4)
    fast = qt.compile(model, (x,))
    fast.save(tmp_path / "model.qtm")
    for arguments, error, message in [
        ((fast, model, x), TypeError, "but got a CompiledModel and a Linear"),
        ((model, qt.load(tmp_path / "model.qtm"), x), ValueError, "holds no IR"),
        ((nn.Linear(4, 3), fast, x), ValueError, "not the same network"),
        ((WithDims(), qt.compile(WithDims(), (x,)), x), ValueError, "binds dims"),
        ((model, fast, x * torch.nan), ValueError, "input 0 of the batch is not finite"),
        ((model, fast, x.double()), TypeError, "must have dtype float32"),
    ]:
        with pytest.raises(error, match=message):
            qt.compare(*arguments)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_statistics(kind):
    def error(actual, expected):
        return statistics.relative_error(qa.Tensor(kind(actual)), qa.Tensor(kind(expected)))

    assert error([3e30, 5e30], [3e30, 4e30]) == pytest.approx(0.2)
    assert error([0.0], [0.0]) == 0
    assert error([1.0], [0.0]) == error([math.nan], [1.0]) == math.inf
    assert statistics.share_outside(qa.Tensor(kind([-2.0, -1.0, 1.0, 3.0, 0.0])), -1, 1) == 0.4
