"""Every qt.array function gives NumPy's dtype, shape, values and errors, on every backend."""

import operator
import warnings
from functools import partial

import numpy as np
import pytest
import safetensors.numpy

import qtensor.array as qa
from support import backends
from support.array_cases import CREATION, FUNCTIONS, TENSOR
from support.array_samples import CUBE, SHAPED, TYPED
from support.backends import libraries_on_path, read, wrap  # noqa: F401

pytestmark = [pytest.mark.parametrize("backend", backends.ALL), pytest.mark.filterwarnings("error")]

# An AxisError is both a ValueError and an IndexError, and a LinAlgError is a ValueError.
ERRORS = (np.linalg.LinAlgError, ValueError, IndexError, TypeError, OverflowError)
# How far results may be from NumPy's where the order of rounding is free, in units of eps.
ROUNDING = 16


def map_arrays(function, value):
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_arrays(function, item) for item in value)
    return value


def assert_conforms(actual, expected, backend, exact=True):
    if isinstance(expected, list | tuple):
        assert type(actual) is type(expected)
        for own, wanted in zip(actual, expected, strict=True):
            assert_conforms(own, wanted, backend, exact)
    elif not isinstance(expected, np.ndarray | np.generic):
        assert (type(actual), actual) == (type(expected), expected)
    else:
        assert isinstance(actual, qa.Tensor)
        assert qa.backend(actual) == backend
        values, expected = read(actual), np.asarray(expected)
        assert (values.dtype, values.shape) == (expected.dtype, expected.shape)
        if exact or expected.dtype.kind != "f":
            assert np.array_equal(values, expected, equal_nan=True), f"{values} != {expected}"
        else:
            tolerance = ROUNDING * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(values, expected, tolerance, tolerance)


def track_arrays(convert, call):
    """Returns the call with its arrays converted, and a list of those."""
    arrays = []
    return map_arrays(lambda array: arrays.append(convert(array)) or arrays[-1], call), arrays


def check_call(backend, case, ours, call):
    (arguments, keywords), originals = track_arrays(np.copy, call)
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = case.reference(*arguments, **keywords)
    except ERRORS as error:
        expected = next(kind for kind in ERRORS if isinstance(error, kind))
    # The standard has no float16.
    if backend == "strict" and "float16" in repr(map_arrays(np.result_type, (call, expected))):
        return

    (arguments, keywords), tensors = track_arrays(partial(wrap, backend), call)
    if isinstance(expected, type):
        with pytest.raises(expected):
            ours(*arguments, **keywords)
    else:
        assert_conforms(ours(*arguments, **keywords), expected, backend, case.exact)
        # The arguments have changed only where NumPy's have.
        assert_conforms(tensors, originals, backend, case.exact)


def check(backend, case, ours):
    for call in case.calls:
        try:
            check_call(backend, case, ours, call)
        except BaseException as error:
            error.add_note(f"arguments and keywords: {call}")
            raise


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(backend, name):
    check(backend, FUNCTIONS[name], FUNCTIONS[name].ours or operator.attrgetter(name)(qa))


@pytest.mark.parametrize("name", TENSOR)
def test_tensor(backend, name):
    check(backend, TENSOR[name], TENSOR[name].ours)


@pytest.mark.parametrize("name", CREATION)
def test_creation(backend, name):
    check(backend, CREATION[name], partial(getattr(qa, name), backend=backend))


@pytest.mark.parametrize("source", backends.ALL)
def test_conversions(backend, source):
    for array in (*SHAPED, *(x for x in TYPED if x.dtype != "float16")):
        tensor, like = wrap(source, array), wrap(backend, CUBE)
        assert_conforms(qa.as_numpy_tensor(tensor), array, "numpy")
        assert_conforms(tensor.as_numpy_tensor(), array, "numpy")
        assert_conforms(qa.as_tensor_like(like, tensor), array, backend)
        assert_conforms(qa.as_tensor_like(like, tensor.data), array, backend)
        assert_conforms(qa.tensor(tensor, backend=backend, device="cpu"), array, backend)
    assert_conforms(qa.as_tensor_like(like, [[1, 2.5]]), np.array([[1, 2.5]]), backend)


def test_from_numpy_takes_any_layout(backend):
    read_only = np.broadcast_to(CUBE[0], CUBE.shape)
    unaligned = np.frombuffer(b"." + CUBE.tobytes(), CUBE.dtype, offset=1)
    field = np.rec.fromarrays([CUBE, CUBE > 0])["f0"]
    for array in (*SHAPED, CUBE.T, CUBE[::-1, :, ::-2], read_only, unaligned, field[..., :1]):
        assert_conforms(qa.from_numpy(array, backend=backend) + 0, array, backend)


@pytest.mark.parametrize("reader", backends.ALL)
def test_safetensors(backend, reader, tmp_path):
    path = tmp_path / "tensors.safetensors"
    arrays = {f"{x.dtype}{x.shape}": x for x in (*SHAPED, *TYPED) if x.dtype != "float16"}
    tensors = {key: wrap(backend, array) for key, array in arrays.items()}
    # These share memory, and one is strided.
    tensors["cube"] = wrap(backend, CUBE)
    tensors["transposed"] = qa.transpose(tensors["cube"])
    arrays |= {"cube": CUBE, "transposed": CUBE.T}

    qa.io.save_file(tensors, path)
    written, loaded = safetensors.numpy.load_file(path), qa.io.load_file(path, backend=reader)
    assert written.keys() == loaded.keys() == arrays.keys()
    for key, array in arrays.items():
        np.testing.assert_array_equal(written[key], array, strict=True)
        assert_conforms(loaded[key], array, reader)
