"""Running passes on IR text, and watching those of a compilation."""

import re

import pytest
import torch

import qtensor as qt
from support.running import run_tool

LAYER = """!f = !qtensor.tensor<[2, 2], f32>
!codes = !qtensor.tensor<[2, 2], i8, eps 0.25>
func.func @main(%x: !f) -> !f {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : !f
  %codes = qtensor.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> -> !codes
  %w = qtensor.dequantize %codes : !codes -> !f
  %y = qtensor.contract "ik,kj->ij" %q, %w : !f
  return %y : !f
}
"""
# Quantized weights that must stay in float: a warning on line 7, or an error if strict.
FLOAT_LAYER = LAYER.replace("%q, %w", "%x, %w")


def layer(x):
    return torch.fake_quantize_per_tensor_affine(x, 0.5, 0, 0, 255) * 3


X = torch.tensor([0.3, 1.0, 200.0])


def test_passes_give_what_qt_opt_gives(tmp_path):
    (tmp_path / "layer.mlir").write_text(LAYER)
    expected = run_tool("qt-opt", tmp_path / "layer.mlir", "--qtensor-to-linalg", "--canonicalize")
    assert qt.run_passes(LAYER, "qtensor-to-linalg,canonicalize").strip() == expected.stdout.strip()


@pytest.mark.parametrize("form", ["{}", "func.func({})", " builtin.module(func.func({}))\n"])
def test_a_pipeline_may_name_its_anchors(form):
    result = qt.run_passes(LAYER, form.format("qtensor-propagate-eps"))
    # 255 * (2 + 4) steps of 0.5 * 0.25.
    assert "eps 0.125, range [0, 1530]" in result


def test_upstreams_passes_are_there():
    pipeline = "qtensor-to-linalg,one-shot-bufferize{bufferize-function-boundaries}"
    result = qt.run_passes(LAYER, f"{pipeline},convert-linalg-to-loops")
    assert "scf.for" in result
    assert "linalg." not in result


def test_an_empty_pipeline_prints_text_that_reads_back():
    printed = qt.run_passes(LAYER, "")
    assert "qtensor.contract" in printed
    assert qt.run_passes(printed, "") == printed


def test_the_result_compiles(tmp_path):
    (tmp_path / "linalg.mlir").write_text(qt.run_passes(LAYER, "qtensor-to-linalg"))
    x = torch.tensor([[0.5, 1.0], [2.0, 0.0]])
    expected = x @ torch.tensor([[0.25, 0.5], [0.75, 1.0]])
    assert torch.equal(qt.compile(tmp_path / "linalg.mlir")(x), expected)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("no-such-pass", "no-such-pass"),
        ("qtensor-check-eps{stritc}", "stritc"),
        ("qtensor-to-linalg{stritc}", "stritc"),
        ("func.func(cse", "parenthes"),
    ],
)
def test_a_bad_pipeline(pipeline, message):
    with pytest.raises(ValueError, match=message):
        qt.run_passes(LAYER, pipeline)


def test_text_that_cannot_be_read():
    with pytest.raises(qt.CompileError, match=r"<text>:8.*undeclared"):
        qt.run_passes(LAYER.replace("return %y", "return %z"), "cse")


def test_a_pass_warns_or_fails():
    with pytest.warns(qt.CompileWarning, match="<text>:7") as caught:
        qt.run_passes(FLOAT_LAYER, "qtensor-to-linalg")
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(qt.CompileError, match="<text>:7"):
        qt.run_passes(FLOAT_LAYER, "qtensor-to-linalg{strict}")


def dumps(text):
    return re.findall(r"IR Dump After .*\((.*)\)", text)


def test_print_ir(capfd):
    fast = qt.compile(layer, (X,), print_ir=True)
    out, err = capfd.readouterr()
    assert not out
    passes = dumps(err)
    assert passes.index("qtensor-integerize") < passes.index("qtensor-form-kernels")
    assert "qtensor-resolve-dims" not in passes, "it changes nothing here"
    # Only the compilation itself is watched.
    assert torch.equal(fast(X), layer(X))
    fast.mlir("linalg")
    assert not capfd.readouterr().err


def test_time_passes(capfd):
    fast = qt.compile(layer, (X,), time_passes=True)
    err = capfd.readouterr().err
    assert err.count("Execution time report") == 1
    assert "Integerize" in err
    assert "Emit machine code" in err
    assert torch.equal(fast(X), layer(X))


def test_the_interpreters_passes_are_watched_too(capfd):
    fast = qt.compile(layer, (X,), target="reference", print_ir=True, time_passes=True)
    err = capfd.readouterr().err
    assert dumps(err)[-1].startswith(("qtensor-integerize", "cse"))
    assert err.count("Execution time report") == 1
    assert torch.equal(fast(X), layer(X))


@pytest.mark.parametrize(("target", "mark"), [("cpu", "llvm.func"), ("cuda:sm_80", "nvvm.")])
def test_a_reproducer_runs_the_passes_again(tmp_path, target, mark):
    path = tmp_path / "reproducer.mlir"
    qt.compile(layer, (X,), target=target, reproducer=path)
    assert "qtensor.quantize" in path.read_text()
    assert mark in run_tool("qt-opt", path, "--run-reproducer").stdout


def test_a_warm_cache_hides_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("QTENSOR_NO_CACHE")
    cache, path = tmp_path / "cache", tmp_path / "reproducer.mlir"
    qt.compile(layer, (X,), cache=cache)
    assert any(cache.iterdir())
    assert not capfd.readouterr().err
    qt.compile(layer, (X,), cache=cache, print_ir=True)
    assert "qtensor-integerize" in dumps(capfd.readouterr().err)
    qt.compile(layer, (X,), cache=cache, time_passes=True)
    assert "Execution time report" in capfd.readouterr().err
    qt.compile(layer, (X,), cache=cache, reproducer=path)
    assert "mlir_reproducer" in path.read_text()


def test_watching_a_model_that_fails(tmp_path, capfd):
    model, path = tmp_path / "layer.mlir", tmp_path / "reproducer.mlir"
    model.write_text(FLOAT_LAYER)
    with pytest.raises(qt.CompileError, match=r"layer\.mlir:7") as failure:
        qt.compile(model, strict=True, print_ir=True, time_passes=True, reproducer=path)
    # The traceback still holds the module, and the report must not wait for that to go.
    err = capfd.readouterr().err
    assert "qtensor-propagate-eps" in dumps(err)
    assert "Execution time report" in err
    message = str(failure.value).splitlines()[0].split("error: ")[1]
    again = run_tool("qt-opt", path, "--run-reproducer", status=1).stderr
    assert "layer.mlir:7" in again
    assert message in again


def test_a_reproducer_that_cannot_be_written(tmp_path):
    with pytest.raises(OSError, match="missing"):
        qt.compile(layer, (X,), reproducer=tmp_path / "missing" / "reproducer.mlir")


def test_a_reproducer_does_not_overwrite_the_model(tmp_path):
    model = tmp_path / "layer.mlir"
    model.write_text(LAYER)
    with pytest.raises(ValueError, match="overwrite"):
        qt.compile(model, reproducer=model)
    assert model.read_text() == LAYER
