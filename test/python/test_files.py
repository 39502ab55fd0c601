"""Files as people save and name them, and saving when the disk is full."""

import os
import resource
import signal
import stat
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import assert_same_bits, run_tool, trace

X = np.random.default_rng(0).normal(size=(2, 30, 40))


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    """The paths of a model as .mlir and as .qtm."""
    folder = tmp_path_factory.mktemp("doubler")
    fast = qt.compile(lambda x: x * 2, (X.astype(np.float32),))
    fast.save(folder / "model.qtm")
    (folder / "model.mlir").write_text(fast.mlir("imported"))
    return folder / "model.mlir", folder / "model.qtm"


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_npy_as_numpy_saves_it(doubler, dtype, order, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    run_tool("qt-run", doubler[1], "--input", "x.npy", "--output", "y.npy")
    assert np.array_equal(np.load("y.npy"), X.astype(np.float32) * 2)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda file: np.save(file, X.astype(np.float16)), "'f2'"),
        (lambda file: np.save(file, X.astype(complex)), "'c16'"),
        (lambda file: np.save(file, np.array([X, None], object)), "'O'"),
        (lambda file: np.save(file, np.zeros(2, "f4,f4")), "plain array"),
        (lambda file: np.savez(file, X), "not a .npy"),
        (lambda file: np.savetxt(file, X[0]), "not a .npy"),
        (lambda file: file.write(b"\x93NUMPY\x04\0" + bytes(99)), "version is 4"),
    ],
)
def test_npy_that_cannot_be_read(doubler, save, cause):
    with open("x.npy", "wb") as file:
        save(file)
    failure = run_tool("qt-run", doubler[1], "--input", "x.npy", "--output", "y.npy", status=1)
    assert cause in failure.stderr


def test_spaces_and_other_scripts_in_paths_and_names(monkeypatch):
    folder = Path("meine Modelle", "模型 (1)").resolve()
    folder.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(folder))
    layers = OrderedDict([("größe", nn.Conv1d(3, 4, 1)), ("出力", nn.Linear(5, 2))])
    model, x = nn.Sequential(layers).eval(), torch.randn(2, 3, 5)
    names = {"names": [("批 次", None, None)], "dynamic": {"批 次": 4}}
    qt.compile(model, (x,), cache=folder, **names).save(folder / "é.qtm")
    fast = qt.load(folder / "é.qtm")
    assert [module for module, _ in fast.profile(x) if module][-1] == "出力"

    torch.jit.save(trace(model, x), folder / "a b.pt")
    flags = ("--input", "2x3x5xf32", "--names", "批 次,,", "--dynamic", "批 次=4")
    run_tool(
        "qt-translate", "--import-torchscript", folder / "a b.pt", *flags, "-o", folder / "ü.mlir"
    )
    assert (
        "größe"
        in run_tool("qt-compile", folder / "ü.mlir", "--report", "-o", folder / "c d.qtm").stdout
    )
    np.save(folder / "x ß.npy", x)
    files = ("--input", folder / "x ß.npy", "--output", folder / "y ß.npy")
    assert "批 次" in run_tool("qt-run", folder / "c d.qtm", "--info", *files).stdout
    assert_same_bits(torch.from_numpy(np.load(folder / "y ß.npy")), fast(x))


class Exotic(nn.Module):
    def forward(self, x):
        return torch.erfinv(x)


def test_an_error_in_such_a_module_keeps_its_line():
    model = nn.Sequential(OrderedDict([("größe", nn.ReLU()), ("出力", Exotic())])).eval()
    with pytest.raises(qt.CompileError, match=r"test_files\.py:\d+.*erfinv.*出力"):
        qt.compile(model, (torch.rand(2),))


SAVE = """
import signal, sys, qtensor as qt
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[2] == "True" else signal.SIG_IGN)
qt.load(sys.argv[1]).save("old")
"""


@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize("writer", ["save", "qt-compile", "qt-run"])
def test_an_interrupted_write_leaves_the_old_file(writer, is_killed, tmp_path):
    """A limit on a file's size fails the write as a full disk does, or kills the writer."""
    limit, x = 100_000, torch.randn(200, 200)
    fast = qt.compile(nn.Linear(200, 200).eval(), (x,))
    fast.save("model.qtm")
    Path("model.mlir").write_text(fast.mlir("imported"))
    np.save("x.npy", x)
    Path("old").write_text("the old contents")
    before = set(tmp_path.iterdir())

    def set_limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    command = {
        "save": [sys.executable, "-B", "-c", SAVE, "model.qtm", str(is_killed)],
        "qt-compile": ["qt-compile", "model.mlir", "-o", "old"],
        "qt-run": ["qt-run", "model.qtm", "--input", "x.npy", "--output", "old"],
    }[writer]
    done = subprocess.run(command, preexec_fn=set_limit, capture_output=True, text=True)
    assert done.returncode != 0
    assert Path("old").read_text() == "the old contents"
    if not is_killed:
        assert "File too large" in done.stderr
        assert set(tmp_path.iterdir()) == before


def test_saving_keeps_links_modes_and_pipes(doubler):
    fast, contents = qt.load(doubler[1]), doubler[1].read_bytes()
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    fast.save("link")
    assert Path("link").is_symlink()
    assert Path("real").read_bytes() == contents
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600

    Path("dangling").symlink_to("new")
    fast.save("dangling")
    assert Path("new").read_bytes() == contents

    with open("log", "ab", buffering=0) as log:
        log.write(b"first")
        fast.save(f"/dev/fd/{log.fileno()}")
    assert Path("log").read_bytes() == b"first" + contents

    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE) as reader:
        fast.save("pipe")
        assert reader.stdout.read() == contents
    with pytest.raises(FileNotFoundError, match="absent"):
        fast.save("absent/model.qtm")


def test_npy_with_a_second_array_behind_it(doubler):
    with open("x.npy", "wb") as file:
        np.save(file, X)
        np.save(file, -X)
    run_tool("qt-run", doubler[1], "--input", "x.npy", "--output", "y.npy")
    assert np.array_equal(np.load("y.npy"), X.astype(np.float32) * 2)


def other_names(path):
    Path("soft").symlink_to(path)
    Path("hard").hardlink_to(path)
    Path("folder").symlink_to(".")
    return [path, "soft", "hard", f"folder/{path}"]


@pytest.mark.parametrize(
    ("victim", "command"),
    [
        ("model.mlir", "qt-compile model.mlir -o"),
        ("model.pt", "qt-translate --import-torchscript model.pt --input 2xf32 -o"),
        ("model.qtm", "qt-run model.qtm --input x.npy --output"),
        ("x.npy", "qt-run model.qtm --input x.npy --output"),
    ],
)
def test_no_tool_overwrites_its_input(doubler, victim, command):
    for path in doubler:
        Path(path.name).write_bytes(path.read_bytes())
    torch.jit.save(trace(nn.ReLU(), torch.ones(2)), "model.pt")
    np.save("x.npy", X)
    before = Path(victim).read_bytes()
    names = other_names(victim)
    # The other tools take a while to load LibTorch.
    for name in names if command.startswith("qt-run") else names[1:2]:
        assert "would overwrite" in run_tool(*command.split(), name, status=1).stderr
    assert Path(victim).read_bytes() == before


def test_two_outputs_need_two_files_or_a_stream():
    x = np.ones(2, np.float32)
    qt.compile(lambda x: (x + 1, x + 2), (x,)).save("model.qtm")
    np.save("x.npy", x)
    Path("dangling").symlink_to("y.npy")
    command = ("qt-run", "model.qtm", "--input=x.npy")
    for name in ("y.npy", Path("y.npy").resolve(), "dangling"):
        failure = run_tool(*command, "--output=y.npy", f"--output={name}", status=1)
        assert "would overwrite the output" in failure.stderr
    assert not Path("y.npy").exists()

    with open("both", "wb") as file:
        subprocess.run([*command, *["--output=/dev/stdout"] * 2], stdout=file, check=True)
    with open("both", "rb") as file:
        assert [np.load(file).tolist() for _ in range(2)] == [[2, 2], [3, 3]]


def test_qt_opt_edits_in_place_only_if_it_succeeds(doubler):
    text = doubler[0].read_text()
    Path("model.mlir").write_text(text, encoding="utf-8-sig")
    run_tool("qt-opt", "model.mlir", "--qtensor-plan-arena", "-o", "model.mlir", status=1)
    assert Path("model.mlir").read_text(encoding="utf-8-sig") == text
    run_tool("qt-opt", "model.mlir", "--qtensor-to-linalg", "-o", "model.mlir")
    assert "linalg.generic" in Path("model.mlir").read_text()


def test_compiling_with_no_temporary_folder(doubler, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path("absent").resolve()))
    x = X.astype(np.float32)
    assert np.array_equal(qt.compile(doubler[0])(x), x * 2)


@pytest.fixture
def saved():
    """Writes model.pt, and returns its input and its result."""
    model, x = nn.Linear(2, 3).requires_grad_(False), torch.ones(2)
    torch.jit.save(trace(model, x), "model.pt")
    return x, qt.compile("model.pt", (x,), target="reference")(x)


def test_a_flipped_bit_in_a_pt_file_is_refused_or_harmless(saved):
    (x, expected), whole = saved, Path("model.pt").read_bytes()
    # The weights come first, and the zip's directory last.
    bits = np.random.default_rng(0).integers(8 * len(whole), size=150)
    causes = []
    for bit in [*bits, 8 * whole.index(b"PK\7\x08") - 1]:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        Path("damaged.pt").write_bytes(damaged)
        try:
            assert_same_bits(qt.compile("damaged.pt", (x,), target="reference")(x), expected)
        except qt.CompileError as error:
            causes.append(str(error))
    assert "the checksum of model/data/0 is wrong" in causes[-1]
    failure = run_tool("qt-compile", "damaged.pt", "--input=2xf32", "-o", "m.qtm", status=1)
    assert "checksum" in failure.stderr


def test_a_pt_file_that_is_zipped_again_or_has_no_checksums(saved):
    x, expected = saved
    with (
        zipfile.ZipFile("model.pt") as source,
        zipfile.ZipFile("again.pt", "w", zipfile.ZIP_DEFLATED) as again,
        zipfile.ZipFile("unchecked.pt", "w") as unchecked,
    ):
        again.comment = b"a comment"
        again.mkdir("model/data")
        for name in source.namelist():
            again.writestr(name, source.read(name))
            unchecked.writestr(name, source.read(name))
            unchecked.getinfo(name).CRC = 0
    for path in ("again.pt", "unchecked.pt"):
        assert_same_bits(qt.compile(path, (x,), target="reference")(x), expected)
