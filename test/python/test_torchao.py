"""torchao's PT2E graphs, prepared and converted, and its affine quantizers."""

import copy
import functools

import pytest
import torch
from torch import nn
from torchao.quantization import pt2e
from torchao.quantization.pt2e import qat_utils
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import (
    QuantizationAnnotation,
    QuantizationSpec,
    Quantizer,
)
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86
from torchao.quantization.quant_primitives import dequantize_affine, quantize_affine

import qtensor as qt
from support.front_ends import CHANNELS, WIDTHS, check_network, check_rounding, near_boundaries
from support.models import Branches, Classifier, settle_batch_norms
from support.running import assert_same_bits, interpret, trace
from support.taps import Levels, fake_quantize_levels

ops = torch.ops.quantized_decomposed


def export(model, x):
    return torch.export.export(model, (x,))


def signed_range(bits):
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, torch.int8 if bits <= 8 else torch.int16


class RoundTrip(nn.Module):
    """Quantizes and dequantizes, by the pair of ops that `form` names."""

    def __init__(self, form, low, high, dtype):
        super().__init__()
        self.form, self.codes = form, (low, high, dtype)
        shape = (CHANNELS,) if "channel" in form else ()
        self.register_buffer("scale", (0.5 + torch.rand(shape)) / (high - low))
        self.register_buffer("zero_point", torch.randint(low, high + 1, shape))
        # Not a float32, so that it matters in which type the reciprocal is taken.
        self.numbers = (self.scale.max().item() * (1 + 2.0**-25), self.zero_point.max().item())

    def levels(self):
        low, high, _ = self.codes
        return Levels(self.scale, low - self.zero_point, high - self.zero_point)

    def forward(self, x):
        grid = self.numbers if self.form == "numbers" else (self.scale, self.zero_point)
        low, high, dtype = self.codes
        if self.form.startswith("affine"):
            block = (1, 1 if "channel" in self.form else CHANNELS, int(x.shape[2]))
            arguments = (block, *grid, dtype, low, high)
            return dequantize_affine(quantize_affine(x, *arguments), *arguments)
        if self.form == "channel":
            arguments = (*grid, 1, *self.codes)
            return ops.dequantize_per_channel(ops.quantize_per_channel(x, *arguments), *arguments)
        arguments = (*grid, *self.codes)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *arguments), *arguments)


@pytest.mark.parametrize("capture", [trace, export])
def test_rounding(capture):
    forms = ("numbers", "tensors", "channel", "affine", "affine by channel")
    quantizers = [
        *(RoundTrip(form, 0, 255, torch.uint8) for form in forms),
        *(RoundTrip(forms[bits % len(forms)], *signed_range(bits)) for bits in WIDTHS),
    ]
    check_rounding(quantizers, [near_boundaries(q.levels()) for q in quantizers], capture)


class Dequantize(nn.Module):
    """A dequantize node as a module, with the quantize node before it if there is one."""

    def __init__(self, quantize, dequantize):
        super().__init__()
        self.quantize, self.dequantize = quantize, dequantize

    def forward(self, x, *grid):
        return self.dequantize(self.quantize(x, *grid) if self.quantize else x, *grid)

    def levels(self, x, scale, zero_point, *rest):
        *axis, low, high, _ = rest
        shape = [-1 if [index] == axis else 1 for index in range(x.dim())]
        scale, zero_point = (torch.as_tensor(v).reshape(shape) for v in (scale, zero_point))
        return Levels(scale, low - zero_point, high - zero_point)


def with_quantizer_modules(converted):
    """A copy of a converted graph whose quantizers can be tapped."""
    model = copy.deepcopy(converted)
    for node in model.graph.nodes:
        if "dequantize_per" in str(node.target):
            codes, *grid = node.args
            quantize = codes.target if codes.op == "call_function" else None
            model.add_module(node.name, Dequantize(quantize, node.target))
            node.op, node.target = "call_module", node.name
            node.args = (codes.args[0] if quantize else codes, *grid)
    model.graph.eliminate_dead_code()
    model.recompile()
    return model


def check_converted(converted, x, layers):
    model = with_quantizer_modules(converted)
    result = check_network(model, x, Dequantize, Dequantize.levels, layers)
    assert_same_bits(interpret(converted, x, strict=True), result)
    return result


def check_saved(model, x, expected, directory):
    torch.export.save(export(model, x), directory / "model.pt2")
    assert_same_bits(qt.compile(directory / "model.pt2", strict=True)(x), expected)


@functools.cache
def trained_classifier():
    """A prepared QAT graph whose observers are still on, and an input."""
    with torch.random.fork_rng():
        torch.manual_seed(1)
        batch, x = torch.randn(2, *Classifier.shape)
        model = export(settle_batch_norms(Classifier(), batch).train(), batch).module()
        config = x86.get_default_x86_inductor_quantization_config(is_qat=True)
        model = prepare_qat_pt2e(model, x86.X86InductorQuantizer().set_global(config))
        model(batch)
    return pt2e.move_exported_model_to_eval(model), x


def test_prepared_for_qat(tmp_path):
    model, x = trained_classifier()
    model = copy.deepcopy(model).apply(pt2e.disable_observer)
    result = check_network(model, x, pt2e.FakeQuantizeBase, fake_quantize_levels, layers=3)
    check_saved(model, x, result, tmp_path)


def test_observers_must_be_off():
    with pytest.raises(qt.CompileError, match="observer"):
        interpret(*trained_classifier())


def test_converted_after_qat(tmp_path, monkeypatch):
    # torchao would spend most of its time exporting patterns for other kinds of convolution.
    fold = qat_utils._fold_conv_bn_qat_helper

    def fold_conv2d(model, conv, *arguments, **options):
        return fold(model, conv, *arguments, **options) if conv is torch.conv2d else model

    monkeypatch.setattr(qat_utils, "_fold_conv_bn_qat_helper", fold_conv2d)
    model, x = trained_classifier()
    model = convert_pt2e(copy.deepcopy(model))
    check_saved(model, x, check_converted(model, x, layers=3), tmp_path)


def calibrated(model, batch, quantizer):
    prepared = prepare_pt2e(export(model, batch).module(), quantizer)
    prepared(batch)
    return convert_pt2e(prepared)


def test_converted_after_calibration():
    batch, x = torch.randn(2, *Branches.shape)
    config = x86.get_default_x86_inductor_quantization_config()
    quantizer = x86.X86InductorQuantizer().set_global(config)
    check_converted(
        calibrated(settle_batch_norms(Branches(), batch), batch, quantizer), x, layers=3
    )


class NarrowingQuantizer(Quantizer):
    """Gives each linear layer one bit fewer than the one before."""

    def annotate(self, model):
        layers = model.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
        for bits, layer in zip(reversed(WIDTHS), layers, strict=True):
            low, high, dtype = signed_range(bits)
            activation = QuantizationSpec(
                dtype, pt2e.MinMaxObserver, low, high, torch.per_tensor_affine
            )
            weight = QuantizationSpec(
                dtype, pt2e.PerChannelMinMaxObserver, low, high, torch.per_channel_symmetric, 0
            )
            layer.meta["quantization_annotation"] = QuantizationAnnotation(
                {layer.args[0]: activation, layer.args[1]: weight}, _annotated=True
            )
        return model

    def validate(self, model):
        pass


def test_layers_of_every_width():
    model = nn.Sequential(*(nn.Linear(12, 12) for _ in WIDTHS)).eval()
    for layer in model:
        nn.init.orthogonal_(layer.weight)
    batch, x = torch.randn(2, 16, 12)
    check_converted(calibrated(model, batch, NarrowingQuantizer()), x, len(WIDTHS))


def test_weights_with_a_step_for_each_group_under_a_static_input():
    codes, steps = torch.randint(-8, 8, (4, 16), dtype=torch.int8), torch.rand(4, 2) + 0.5

    class Grouped(nn.Module):
        def forward(self, x):
            x = torch.fake_quantize_per_tensor_affine(x, 0.05, 0, -128, 127)
            return x @ dequantize_affine(codes, (1, 8), steps, None, torch.int8, -8, 7).T

    x = torch.randn(3, 16)
    fast = qt.compile(export(Grouped(), x), (x,), target="reference", strict=True)
    (row,) = fast.report().rows
    assert row.is_integer
    torch.testing.assert_close(fast(x), Grouped()(x))
