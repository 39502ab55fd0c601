"""Bad models, files and arguments get a message that names the cause."""

import inspect
import re
import zipfile

import numpy as np
import pytest
import torch
import torch.ao.quantization as ao
from torch import nn

import qtensor as qt
from support.grids import Grid
from support.models import Classifier, quantized
from support.running import assert_same_bits, trace


class Exotic(nn.Module):
    def forward(self, x):
        return torch.erfinv(x)


class Unsupported(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.ReLU(), Exotic())

    def forward(self, x):
        y = torch.digamma(self.features(x))
        return torch.lgamma(y + 1)


def line_of(cls, text):
    lines, first = inspect.getsourcelines(cls)
    return first + next(index for index, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("route", ["module", "traced", "scripted", "traced_file", "scripted_file"])
def test_every_unsupported_op_is_listed_with_its_line(route, tmp_path):
    model, x = Unsupported().eval(), torch.rand(2, 3)
    if route != "module":
        model = trace(model, x) if route.startswith("traced") else torch.jit.script(model)
    if route.endswith("file"):
        torch.jit.save(model, tmp_path / "model.pt")
        model = tmp_path / "model.pt"
    with pytest.raises(qt.CompileError) as refusal:
        qt.compile(model, (x,))

    message = str(refusal.value)
    for cls, op in [(Exotic, "erfinv"), (Unsupported, "digamma"), (Unsupported, "lgamma")]:
        place = rf"test_bad_input\.py:{line_of(cls, op)}(:\d+)?"
        assert re.search(f"{place}: error: unsupported op 'aten::{op}'", message)
    assert message.count("error:") == 3
    assert "features.1" in message


X = torch.ones(1, 3, 8, 8)


def test_state_dict():
    with pytest.raises(qt.CompileError, match="state dict"):
        qt.compile(nn.Conv2d(3, 4, 3).state_dict(), (X,))


def test_file_that_holds_a_state_dict(tmp_path):
    torch.save(nn.Conv2d(3, 4, 3).state_dict(), tmp_path / "weights.pt")
    with pytest.raises(qt.CompileError, match="state dict"):
        qt.compile(tmp_path / "weights.pt", (X,))


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_model_file_cut_short(share, tmp_path):
    path = tmp_path / "model.pt"
    torch.jit.save(trace(nn.Conv2d(3, 4, 3).eval(), X), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(qt.CompileError, match="truncated"):
        qt.compile(path, (X,))


@pytest.mark.parametrize("name", ["notes.pt", "notes.mlir"])
def test_file_that_is_no_model(name, tmp_path):
    (tmp_path / name).write_text("These are not the weights.\n")
    with pytest.raises(qt.CompileError, match=name):
        qt.compile(tmp_path / name, (X,))


def test_missing_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.pt"):
        qt.compile(tmp_path / "absent.pt", (X,))
    with pytest.raises(FileNotFoundError, match=r"absent\.qtm"):
        qt.load(tmp_path / "absent.qtm")


@pytest.mark.parametrize("route", ["module", "traced", "scripted"])
@pytest.mark.parametrize("part", ["", "activation_post_process_0", "head"])
def test_observers_still_on(part, route):
    model, x = quantized(Classifier, "qat")
    model.get_submodule(part).apply(ao.enable_observer)
    if route != "module":
        model = trace(model, x) if route == "traced" else torch.jit.script(model)
    with pytest.raises(qt.CompileError, match="observer"):
        qt.compile(model, (x,))


def test_unfused_observer_still_on():
    # A trace of this module has no flag to read, only the observer's arithmetic and its writes.
    model = nn.Sequential(ao.FakeQuantize()).eval()
    with pytest.raises(qt.CompileError, match="observer"):
        qt.compile(model, (torch.randn(2, 3),))


@pytest.mark.parametrize("scripted", [False, True], ids=["module", "scripted"])
@pytest.mark.parametrize("make", [lambda: nn.BatchNorm2d(3), nn.Dropout], ids=["norm", "dropout"])
def test_training_mode(make, scripted):
    model = nn.Sequential(make()).train()
    with pytest.raises(qt.CompileError, match=r"eval\(\)"):
        qt.compile(torch.jit.script(model) if scripted else model, (X,))
    assert model.training


def test_strict_lists_every_layer_left_in_float():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(144, 2)).eval()
    with pytest.raises(qt.CompileError) as refusal:
        qt.compile(model, (X,), strict=True)
    assert str(refusal.value).count("left in float") == 2


@pytest.mark.parametrize("unquantized", ["input", "weight"])
def test_strict_needs_both_operands_quantized(unquantized):
    grid, weight = Grid(0.05, 0, -128, 127), torch.randn(4, 8)

    def model(x):
        if unquantized == "input":
            return nn.functional.linear(x, grid.quantize(weight, "qat"))
        return nn.functional.linear(grid.quantize(x, "qat"), weight)

    with pytest.raises(qt.CompileError, match="left in float"):
        qt.compile(model, (X,), strict=True)


@pytest.mark.parametrize(
    "shape", [(1, 4, 8, 8), (1, 3, 2, 2), (8, 8)], ids=["channels", "too_small", "rank"]
)
def test_example_that_does_not_fit_the_model(shape):
    model = trace(nn.Conv2d(3, 4, 3).eval(), X)
    with pytest.raises(qt.CompileError, match="error:"):
        qt.compile(model, (torch.ones(shape),))


def test_example_of_the_wrong_dtype():
    with pytest.raises((TypeError, qt.CompileError), match="float32"):
        qt.compile(lambda x: x * 2, (X.double(),))


def test_unknown_target():
    with pytest.raises((ValueError, qt.CompileError), match="cpu:abacus"):
        qt.compile(lambda x: x * 2, (X,), target="cpu:abacus")


def test_wrong_number_of_names():
    with pytest.raises((ValueError, qt.CompileError), match="name"):
        qt.compile(lambda x: x * 2, (X,), names=[("batch", "channel")])


@pytest.fixture(scope="module", params=["reference", "cpu"])
def doubler(request):
    names = [("batch", "channel", "height", "width")]
    return qt.compile(lambda x: x * 2, (X,), target=request.param, names=names)


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ([torch.ones(1, 3, 9, 8)], ValueError, "height"),
        ([torch.ones(1, 8, 8, 3)], ValueError, "channel"),
        ([torch.ones(3, 8, 8)], ValueError, None),
        ([], ValueError, "input"),
        ([X, X], ValueError, "input"),
        ([X.double()], TypeError, "float32"),
        ([X.int()], TypeError, "float32"),
        ([X.to(torch.float8_e5m2)], TypeError, "float32"),
        ([np.ones(X.shape)], TypeError, "float32"),
        (["photo.jpg"], TypeError, None),
    ],
)
def test_bad_call_leaves_the_model_usable(doubler, inputs, error, words):
    with pytest.raises(error, match=words):
        doubler(*inputs)
    assert_same_bits(doubler(X), X * 2)


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    """The bytes of a good .qtm file."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("good") / "model.qtm"
    qt.compile(nn.Conv2d(3, 4, 3).eval(), (X,)).save(path)
    return path.read_bytes()


@pytest.fixture
def load_error(tmp_path):
    """Gives the message with which a file of the given bytes is refused."""

    def message(contents):
        path = tmp_path / "model.qtm"
        path.write_bytes(contents)
        with pytest.raises(qt.LoadError) as refusal:
            qt.load(path)
        # The directory is named after the test, and must not supply the expected words.
        return str(refusal.value).replace(str(tmp_path), "")

    return message


def with_bit_flipped(contents, offset):
    changed = bytearray(contents)
    changed[offset] ^= 0x40
    return changed


def test_truncated_executable(executable, load_error):
    for length in (12, len(executable) // 2, len(executable) - 1):
        assert "truncated" in load_error(executable[:length])


def test_damaged_executable(executable, load_error):
    for offset in (len(executable) // 4, len(executable) // 2, len(executable) - 1):
        assert "checksum" in load_error(with_bit_flipped(executable, offset))


def test_damaged_header_and_newer_version(executable, load_error):
    # One of these bytes holds the format version.
    messages = [load_error(with_bit_flipped(executable, offset)) for offset in range(32)]
    assert any("newer" in message for message in messages)


@pytest.mark.parametrize(
    "contents", [b"", b"These are not the kernels.\n" * 10], ids=["empty", "text"]
)
def test_file_that_is_no_executable(contents, load_error):
    assert "qtm" in load_error(contents)


def test_damaged_source_lines(tmp_path):
    x = torch.rand(2, 3)
    torch.jit.save(trace(nn.ReLU(), x), tmp_path / "whole.pt")
    with (
        zipfile.ZipFile(tmp_path / "whole.pt") as whole,
        zipfile.ZipFile(tmp_path / "damaged.pt", "w") as damaged,
    ):
        for name in whole.namelist():
            damaged.writestr(name, b"\x80\x02\xff" if "debug_pkl" in name else whole.read(name))
    with pytest.raises(qt.CompileError, match="damaged"):
        qt.compile(tmp_path / "damaged.pt", (x,))


def test_result_of_a_dtype_that_is_not_supported():
    with pytest.raises(qt.CompileError, match="float32"):
        qt.compile(lambda x: (x, torch.arange(3.0).double()), (torch.rand(2),))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"names": [(1,)]}, "axis name"), ({"names": [("n",)], "dynamic": {"n": 2.5}}, "integers")],
)
def test_names_and_bounds_of_the_wrong_type(options, cause):
    with pytest.raises(TypeError, match=cause):
        qt.compile(torch.relu, (torch.rand(2),), **options)
