"""Each dtype on its way in and out of the runtime, through qt-run and through the bindings."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor import _runtime
from support.running import run_tool

INPUT_DTYPES = ["float32", "uint8", "int8", "int16", "int32"]
OUTPUT_DTYPES = [*INPUT_DTYPES, "int64", "bool"]
SHAPE = (2, 3, 5)


def flip_and_compare(real, u8, i8, i16, i32):
    return *(x.flip(2) for x in (real, u8, i8, i16, i32)), real.argmax(1), real > 0


def random_array(dtype, generator):
    """Normal floats, or integers that include both ends of their range."""
    if dtype == "float32":
        return generator.standard_normal(SHAPE, dtype)
    limits = np.iinfo(dtype)
    array = generator.integers(limits.min, limits.max, SHAPE, dtype)
    array.flat[:2] = limits.min, limits.max
    return array


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A .qtm file that has every dtype, inputs for it, and PyTorch's results."""
    generator = np.random.default_rng(0)
    inputs = [random_array(dtype, generator) for dtype in INPUT_DTYPES]
    tensors = tuple(map(torch.from_numpy, inputs))
    path = tmp_path_factory.mktemp("dtypes") / "model.qtm"
    qt.compile(flip_and_compare, tensors).save(path)
    expected = [result.numpy() for result in flip_and_compare(*tensors)]
    executable = _runtime.Executable(path.read_bytes(), 2)
    return SimpleNamespace(path=path, executable=executable, inputs=inputs, expected=expected)


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_arrays(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


def qt_run(path, inputs, *options, status=0):
    """Runs the tool with an output file for each of OUTPUT_DTYPES."""
    for index, array in enumerate(inputs):
        np.save(f"input{index}.npy", array)
        options += ("--input", f"input{index}.npy")
    for dtype in OUTPUT_DTYPES:
        options += ("--output", f"{dtype}.npy")
    return run_tool("qt-run", path, *options, status=status)


def load_outputs():
    return [np.load(f"{dtype}.npy") for dtype in OUTPUT_DTYPES]


@pytest.mark.parametrize(
    "store",
    [np.asarray, np.asfortranarray, lambda array: array.astype(array.dtype.newbyteorder(">"))],
    ids=["plain", "fortran", "big_endian"],
)
def test_tool_reads_and_writes_each_dtype(case, store):
    qt_run(case.path, map(store, case.inputs))
    assert_same_arrays(load_outputs(), case.expected)


def test_info_names_each_dtype(case):
    lines = run_tool("qt-run", case.path, "--info").stdout.splitlines()
    assert [line.split()[2] for line in lines[1:]] == INPUT_DTYPES + OUTPUT_DTYPES


def test_bench_makes_up_inputs_of_each_dtype(case):
    assert "median" in qt_run(case.path, [], "--bench", "--threads", 1).stdout
    *flipped, _, is_positive = load_outputs()
    for array in flipped:
        assert len(np.unique(array)) > array.size / 2
    np.testing.assert_array_equal(is_positive, np.flip(flipped[0], 2) > 0)


def with_second_as(inputs, dtype):
    return [inputs[0], inputs[1].astype(dtype), *inputs[2:]]


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ("int8", "input 1 must be uint8, but is int8"),
        ("bool", "input 1 must be uint8, but is bool"),
        ("uint16", "its dtype is 'u2', but must be one of float32, uint8, int8"),
    ],
)
def test_tool_refuses_another_dtype(case, dtype, message):
    assert message in qt_run(case.path, with_second_as(case.inputs, dtype), status=1).stderr


def test_bindings_take_and_give_each_dtype(case):
    assert case.executable.input_dtypes == INPUT_DTYPES
    assert_same_arrays(case.executable.run(case.inputs), case.expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bool", "float32", "float64", "complex64"])
def test_bindings_convert_no_dtype(case, dtype):
    with pytest.raises(TypeError, match=f"input 1 must be uint8, but is {dtype}$"):
        case.executable.run(with_second_as(case.inputs, dtype))


def test_bindings_count_the_inputs(case):
    with pytest.raises(ValueError, match="has 5 inputs, but got 6"):
        case.executable.run([*case.inputs, case.inputs[0]])


def at_odd_address(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def test_alignment_follows_the_dtype(case):
    real, u8, i8, i16, i32 = case.inputs
    results = case.executable.run([real, at_odd_address(u8), at_odd_address(i8), i16, i32])
    assert_same_arrays(results, case.expected)
    with pytest.raises(ValueError, match="input 3 is misaligned: int16 needs a multiple of 2"):
        case.executable.run([real, u8, i8, at_odd_address(i16), i32])


def load_executable(model, *inputs):
    qt.compile(model, inputs).save("model.qtm")
    return _runtime.Executable(Path("model.qtm").read_bytes(), 2)


def test_file_records_how_inputs_nest(case):
    assert case.executable.input_tree is None
    pair = {"left": torch.ones(2), "right": torch.ones(2)}
    executable = load_executable(lambda pair: pair["left"] + pair["right"], pair)
    assert json.loads(executable.input_tree) == {"tuple": [{"dict": [["left", 0], ["right", 1]]}]}


def test_profile_names_the_module_of_each_launch():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Sequential(nn.Conv2d(4, 4, 3))).eval()
    x = torch.randn(1, 3, 8, 8)
    launches = load_executable(model, x).profile([x.numpy()])
    assert list(dict.fromkeys(module for module, _ in launches if module)) == ["0", "1.0"]
    assert all(seconds >= 0 for _, seconds in launches)
