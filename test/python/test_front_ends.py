"""However a model reaches the compiler, it gives the same bits."""

import pytest
import torch
import torch.ao.quantization as ao
from torch.ao.quantization import quantize_fx

from support.grids import STATES, Grid
from support.models import (
    BACKENDS,
    Branches,
    Classifier,
    Residual,
    Sequence,
    Shuffle,
    calibrate,
    quantized,
    quantized_eagerly,
    settle_batch_norms,
)
from support.oracle import eager_to_graph
from support.running import assert_same_bits, faithful_result, interpret, run_everywhere, trace


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("block", [Classifier, Branches, Shuffle, Sequence])
def test_scripted(block, state):
    model, x = quantized(block, state)
    assert_same_bits(interpret(torch.jit.script(model), x, strict=True), faithful_result(model, x))


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("scripted", [False, True], ids=["traced", "scripted"])
def test_saved_file(scripted, state, tmp_path):
    model, x = quantized(Classifier, state, "qnnpack")
    path = tmp_path / "model.pt"
    torch.jit.save(torch.jit.script(model) if scripted else trace(model, x), path)
    assert_same_bits(interpret(path, x, strict=True), interpret(model, x))


@pytest.mark.parametrize("state", ["qat", "converted"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_eager_mode(backend, state):
    model, x = quantized_eagerly(state, backend)
    expected = faithful_result(eager_to_graph(model), x)
    assert_same_bits(run_everywhere(model, x, strict=True), expected)
    if state == "converted":  # PyTorch cannot script the hooks of an eager QAT model.
        assert_same_bits(interpret(torch.jit.script(model), x, strict=True), expected)


def test_unfused_fake_quantizers():
    batch = torch.randn(Residual.shape)
    mapping = ao.get_default_qat_qconfig_mapping("x86", version=0)
    model = settle_batch_norms(Residual(), batch).train()
    model = calibrate(quantize_fx.prepare_qat_fx(model, mapping, (batch,)), batch)
    assert type(model.activation_post_process_0) is ao.FakeQuantize
    expected = faithful_result(model, batch)
    assert_same_bits(interpret(torch.jit.script(model), batch, strict=True), expected)


@pytest.mark.parametrize("convert", [quantize_fx.convert_fx, quantize_fx.convert_to_reference_fx])
def test_post_training_quantization(convert):
    batch = torch.randn(Classifier.shape)
    model = settle_batch_norms(Classifier(), batch)
    model = quantize_fx.prepare_fx(model, ao.get_default_qconfig_mapping("x86"), (batch,))
    model(batch)
    model = convert(model).eval()
    assert_same_bits(interpret(model, batch, strict=True), faithful_result(model, batch))


@pytest.mark.parametrize("engine", torch.backends.quantized.supported_engines)
def test_weights_packed_by_any_engine(engine, monkeypatch):
    def result():
        torch.manual_seed(0)
        return interpret(*quantized(Classifier, "converted", "qnnpack"), strict=True)

    expected = result()
    monkeypatch.setattr(torch.backends.quantized, "engine", engine)
    assert_same_bits(result(), expected)


def test_scripted_float_model():
    x = torch.randn(Classifier.shape)
    model = settle_batch_norms(Classifier(), x)
    assert_same_bits(interpret(torch.jit.script(model), x), interpret(model, x))


class StaticControlFlow(torch.nn.Module):
    def __init__(self, doubled):
        super().__init__()
        self.doubled = doubled

    def shift(self, x, amount: float):
        return x + amount

    def forward(self, x):
        if x.dim() != 2:
            raise ValueError("expected a matrix")
        pieces = []
        for index in range(x.size(1)):
            pieces.append(self.shift(x[:, index : index + 1], float(index)))
        y = torch.cat(pieces, 1)
        return y * 2 if self.doubled else y


@pytest.mark.parametrize("doubled", [False, True])
def test_scripted_control_flow_on_constants_and_sizes(doubled):
    model, x = StaticControlFlow(doubled).eval(), torch.randn(2, 3)
    assert_same_bits(interpret(torch.jit.script(model), x), model(x))


def test_quantized_result_comes_back_dequantized():
    grid, x = Grid(0.05, 128), torch.randn(3, 5)
    actual = interpret(lambda x: grid.quantize(x, "converted"), x)
    assert_same_bits(actual, grid.quantize(x, "converted").dequantize())
