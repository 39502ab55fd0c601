"""The kinds of file that the tools and `qt.compile` are given, and what they say of themselves."""

import re
import subprocess

import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import assert_same_bits, run_tool, trace


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fail_tool(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("tool", ["qt-compile", "qt-lsp", "qt-opt", "qt-run", "qt-translate"])
def test_version(tool):
    assert run_tool(tool, "--version").stdout.split()[:2] == ["qtensor", qt.__version__]


def test_the_tools_read_an_exported_program():
    model, x = nn.Sequential(nn.Linear(5, 3), nn.ReLU()).eval(), torch.randn(4, 5)
    shapes = ({0: torch.export.Dim("batch", max=16)},)
    torch.export.save(torch.export.export(model, (x,), dynamic_shapes=shapes), "model.pt2")
    expected = qt.compile("model.pt2", names=[("rows", None)], dynamic={"rows": 8})(x[:3])
    torch.testing.assert_close(expected, model(x[:3]))

    run_tool("qt-compile", "model.pt2", "--names=rows,", "--dynamic=rows=8", "-o", "model.qtm")
    loaded = qt.load("model.qtm")
    assert "float32[rows<=8, 5]" in repr(loaded)
    assert_same_bits(loaded(x[:3]), expected)
    run_tool("qt-translate", "model.pt2", "-o", "model.mlir")
    assert_same_bits(qt.compile("model.mlir")(x)[:3], expected)


def test_a_readers_refusal_is_passed_on(tmp_path, monkeypatch):
    (tmp_path / "model.pt2").write_bytes(b"")
    error = fail_tool("qt-translate", "model.pt2", "--input=4xf32")
    assert error.startswith("model.pt2: error: a .pt2 file gives its own input types")
    monkeypatch.setenv("QTENSOR_PYTHON", "false")
    assert "needs a Python with qtensor" in fail_tool("qt-compile", "model.pt2", "-o", "model.qtm")


def test_torchscript_comes_through_a_pipe(tmp_path):
    x = torch.randn(4)
    torch.jit.save(trace(torch.relu, x), "model.pt")
    command = ["qt-translate", "-", "--input=4xf32", "-o", "model.mlir"]
    subprocess.run(command, input=(tmp_path / "model.pt").read_bytes(), check=True)
    assert_same_bits(qt.compile("model.mlir")(x), x.relu())


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("model.onnx", b"\x08\x0a\x12\x07pytorch", "an ONNX model"),
        ("MODEL.ONNX", b"\x08\x0a\x12\x07pytorch", "an ONNX model"),
        ("model.bin", b"GGUF\x03\0\0\0", "a GGUF model"),
        ("model.pt", b"\x1c\0\0\0TFL3", "a TensorFlow Lite model"),
        ("weights.pt2", b'\x40\0\0\0\0\0\0\0{"w":', "a safetensors file"),
        ("model.qtm", b"\x89QTM\r\n", "a compiled .qtm file"),
    ],
)
def test_another_kind_of_file_is_named(name, start, kind, tmp_path):
    (tmp_path / name).write_bytes(start)
    message = f"{name}: error: this is {kind}"
    assert fail_tool("qt-compile", name, "-o", "out.qtm").startswith(message)
    assert fail_tool("qt-translate", name).startswith(message)
    with pytest.raises(qt.CompileError, match=re.escape(message)):
        qt.compile(name, (torch.zeros(1),))


@pytest.mark.parametrize("target", ["cpu", "reference", "cpu:neon"])
def test_a_model_prints_its_inputs_and_results(target):
    def model(x, mask):
        return {"sums": (x * mask).sum(1), "both": (x, mask)}

    fast = qt.compile(
        model,
        (torch.randn(2, 3),),
        example_keywords={"mask": torch.ones(3, dtype=torch.bool)},
        names=[("batch", None), (None,)],
        dynamic={"batch": 8},
        target=target,
    )
    assert repr(fast).splitlines()[1] == (
        "  (x=float32[batch<=8, 3], mask=bool[3]) -> "
        "{sums: float32[batch<=8], both: (float32[batch<=8, 3], bool[3])}>"
    )
