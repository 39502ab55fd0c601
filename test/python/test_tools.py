"""The command-line tools, run as a user runs them."""

import platform
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from support.models import Classifier, quantized
from support.running import assert_same_bits, interpret, run_tool, trace

SIGNATURE = "2x3x8x8xf32"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A model as .pt, .mlir and .qtm files, an input, and the interpreter's result."""
    torch.manual_seed(0)
    model, x = quantized(Classifier, "converted")
    directory = tmp_path_factory.mktemp("tools")
    pt, mlir, qtm, npy = (directory / f"case.{suffix}" for suffix in ("pt", "mlir", "qtm", "npy"))
    torch.jit.save(trace(model, x), pt)
    np.save(npy, x.numpy())
    run_tool("qt-translate", "--import-torchscript", pt, "--input", SIGNATURE, "-o", mlir)
    run_tool("qt-compile", pt, "--input", SIGNATURE, "--strict", "--target", "cpu", "-o", qtm)
    y = interpret(model, x)
    return SimpleNamespace(model=model, x=x, y=y, pt=pt, mlir=mlir, qtm=qtm, npy=npy)


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def qt_run(executable, array, *options):
    np.save("x.npy", array)
    run_tool("qt-run", executable, "--input", "x.npy", "--output", "y.npy", *options)
    return torch.from_numpy(np.load("y.npy"))


@pytest.mark.parametrize("threads", [1, 2])
def test_compile_and_run(case, threads):
    assert_same_bits(qt_run(case.qtm, case.x.numpy(), "--threads", threads), case.y)


def test_python_and_the_tools_read_each_others_files(case):
    assert_same_bits(qt.load(case.qtm)(case.x), case.y)
    assert_same_bits(qt.compile(case.mlir)(case.x), case.y)
    qt.compile(case.model, (case.x,)).save("python.qtm")
    assert_same_bits(qt_run("python.qtm", case.x.numpy()), case.y)


def test_step_by_step_through_stock_mlir_opt(case):
    run_tool("qt-opt", case.mlir, "--qtensor-to-linalg", "-o", "linalg.mlir")
    run_tool("mlir-opt", "linalg.mlir", "-o", "reprinted.mlir")
    run_tool("qt-compile", "reprinted.mlir", "--target", "cpu", "-o", "model.qtm")
    assert_same_bits(qt_run("model.qtm", case.x.numpy()), case.y)


@pytest.mark.parametrize("dynamic", [None, {"batch": 8}], ids=["static", "dynamic"])
def test_stock_mlir_opt_accepts_the_linalg_stage(case, dynamic, tmp_path):
    names = [("batch", "c", "h", "w")]
    fast = qt.compile(case.model, (case.x,), names=names, dynamic=dynamic)
    (tmp_path / "linalg.mlir").write_text(fast.mlir("linalg"))
    assert "linalg." in run_tool("mlir-opt", "linalg.mlir").stdout
    size = 1 if dynamic else 2
    assert_same_bits(qt.compile("linalg.mlir")(case.x[:size]), case.y[:size])


def test_dynamic_batch(case):
    options = ("--input", SIGNATURE, "--names", "batch,c,h,w", "--dynamic", "batch=8")
    run_tool("qt-compile", case.pt, *options, "--target", "cpu", "-o", "model.qtm")
    x, y = case.x.repeat(5, 1, 1, 1), case.y.repeat(5, 1)
    for size in (0, 1, 5, 8):
        assert_same_bits(qt_run("model.qtm", x[:size].numpy()), y[:size])
    assert "batch" in run_tool("qt-run", "model.qtm", "--info").stdout

    np.save("x.npy", x[:9].numpy())
    failure = run_tool("qt-run", "model.qtm", "--input", "x.npy", "--output", "y.npy", status=1)
    assert "batch" in failure.stderr


def test_report_has_a_row_for_each_layer(case):
    options = ("--input", SIGNATURE, "--report", "-o", "model.qtm")
    report = run_tool("qt-compile", case.pt, *options).stdout
    assert report.strip() == str(qt.compile(case.pt, (case.x,)).report()).strip()
    for module in ("stem.0", "body.0", "head.1"):
        assert re.search(rf"^\W*{module}\b.*8", report, re.MULTILINE)
    assert_same_bits(qt_run("model.qtm", case.x.numpy()), case.y)


def test_integer_requantization(case):
    options = ("--input", SIGNATURE, "--requantize=integer", "-o", "model.qtm")
    run_tool("qt-compile", case.pt, *options)
    expected = interpret(case.pt, case.x, requantize="integer")
    assert_same_bits(qt_run("model.qtm", case.x.numpy()), expected)

    # Only the dequantizer at the end converts an integer to a float.
    def conversions(mode):
        flags = (f"--requantize={mode}", "--emit-assembly", "-o", "-")
        return run_tool("qt-compile", case.mlir, *flags).stdout.count("cvtdq2ps")

    assert conversions("integer") < conversions("float")


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [("ui8", torch.uint8), ("i8", torch.int8), ("i16", torch.int16), ("i32", torch.int32)],
)
def test_integer_input(spelling, dtype):
    def model(x):
        return x.long().sum(1)

    limits = torch.iinfo(dtype)
    x = torch.tensor([[limits.min] * 3, [limits.max] * 3], dtype=dtype)
    torch.jit.save(trace(model, x), "model.pt")
    run_tool("qt-compile", "model.pt", "--input", f"2x3x{spelling}", "-o", "model.qtm")
    assert_same_bits(qt_run("model.qtm", x.numpy()), model(x))


def test_info_names_the_target(case):
    assert qt.load(case.qtm).target in run_tool("qt-run", case.qtm, "--info").stdout


def test_bench_prints_a_time(case):
    report = run_tool("qt-run", case.qtm, "--input", case.npy, "--bench").stdout
    assert re.search(r"\d ?[mu\N{MICRO SIGN}n]?s\b", report)


def test_timing_finds_inputs_that_the_model_takes():
    table = torch.ones(1, 2)

    def model(ids, signal):
        return table[ids], nn.functional.max_pool1d(signal, 5)

    options = {"names": [("batch",), ("batch", "time")], "dynamic": {"batch": 64, "time": 64}}
    examples = (torch.zeros(2, dtype=torch.int64), torch.ones(2, 9))
    qt.compile(model, examples, **options).save("model.qtm")
    done = run_tool("qt-run", "model.qtm", "--profile", "--threads=1")
    assert "input 1 has shape [1, 8]" in done.stderr
    assert "total" in done.stdout


@pytest.mark.skipif(
    platform.machine() != "x86_64" or "cpu:avx512vnni" in qt.available_targets(),
    reason="needs an x86 target that this machine cannot run",
)
def test_file_for_another_cpu_is_refused(case):
    run_tool("qt-compile", case.mlir, "--target", "cpu:avx512vnni", "-o", "model.qtm")
    with pytest.raises(qt.LoadError, match="avx512"):
        qt.load("model.qtm")


class Unsupported(nn.Module):
    def forward(self, x):
        return torch.lgamma(torch.erfinv(x))


def save_traced(model, path):
    torch.jit.save(trace(model.eval(), torch.rand(2, 3, 8, 8)), path)


def save_half(path):
    save_traced(nn.Conv2d(3, 4, 3), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


BAD_MODELS = {
    "unsupported": (
        lambda path: save_traced(Unsupported(), path),
        ["test_tools.py:", "unsupported op 'aten::erfinv'", "unsupported op 'aten::lgamma'"],
    ),
    "state_dict": (lambda path: torch.save(nn.Linear(2, 2).state_dict(), path), ["state dict"]),
    "cut_short": (save_half, ["truncated"]),
    "float": (lambda path: save_traced(nn.Conv2d(3, 4, 3), path), ["left in float"]),
    "missing": (lambda path: None, ["bad.pt"]),
}


@pytest.mark.parametrize("name", BAD_MODELS)
def test_failed_compile_explains_and_leaves_the_output_alone(name, tmp_path):
    save, expected = BAD_MODELS[name]
    save(tmp_path / "bad.pt")
    (tmp_path / "model.qtm").write_bytes(b"the previous model")
    files = set(tmp_path.iterdir())

    options = ("--input", SIGNATURE, "--strict", "--target", "cpu", "-o", "model.qtm")
    failure = run_tool("qt-compile", "bad.pt", *options, status=1)
    for words in expected:
        assert words in failure.stderr
    assert (tmp_path / "model.qtm").read_bytes() == b"the previous model"
    assert set(tmp_path.iterdir()) == files


def test_translate_lists_unsupported_ops(tmp_path):
    save, expected = BAD_MODELS["unsupported"]
    save(tmp_path / "bad.pt")
    command = ("qt-translate", "--import-torchscript", "bad.pt", "--input", SIGNATURE)
    failure = run_tool(*command, status=1)
    for words in expected:
        assert words in failure.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--input", "2x3xbanana", "--target", "cpu"], "banana"),
        (["--input", SIGNATURE, "--target", "cpu:abacus"], "cpu:abacus"),
        (["--target", "cpu"], "input"),
        (["--input", "2x3x8x8xf64"], "f64"),
        (["--input", SIGNATURE, "--requantize=roughly"], "roughly"),
    ],
    ids=["signature", "target", "no_signature", "dtype", "requantize"],
)
def test_bad_compile_option(case, options, words, tmp_path):
    assert words in run_tool("qt-compile", case.pt, *options, "-o", "model.qtm", status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.zeros((2, 3, 8, 13), np.float32), "13"), (np.zeros((2, 3, 8, 8), np.int32), "float32")],
    ids=["shape", "dtype"],
)
def test_run_refuses_the_wrong_array(case, array, words, tmp_path):
    np.save("x.npy", array)
    failure = run_tool("qt-run", case.qtm, "--input", "x.npy", "--output", "y.npy", status=1)
    assert words in failure.stderr
    assert not (tmp_path / "y.npy").exists()


@pytest.mark.parametrize("damaged", ["case.qtm", "case.npy"])
def test_run_refuses_a_file_cut_short(case, damaged, tmp_path):
    for path in (case.qtm, case.npy):
        contents = path.read_bytes()
        (tmp_path / path.name).write_bytes(contents[:-8] if path.name == damaged else contents)
    failure = run_tool("qt-run", "case.qtm", "--input", "case.npy", "--output", "y.npy", status=1)
    assert "truncated" in failure.stderr
