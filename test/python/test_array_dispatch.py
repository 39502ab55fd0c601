"""qt.array's guards and registry, and what NumPy cannot be the reference for."""

import copy
import pickle
import sys
from importlib import import_module

import numpy as np
import pytest
import torch

import qtensor.array as qa
from qtensor.array import TensorDataType, _registry
from support import backends
from support.array_cases import CREATION, FUNCTIONS
from support.backends import BUILT_IN, libraries_on_path, native, read, wrap  # noqa: F401
from support.running import run_tool

X = np.array([[1, -2, 3], [0.5, 0, 12]], "float32")

each_backend = pytest.mark.parametrize("backend", BUILT_IN)


def test_conformance_suite_has_every_function():
    public = {name for name in qa.__all__ if name.islower()}
    public |= {f"linalg.{name}" for name in qa.linalg.__all__ if name.islower()}
    own_tests = {"as_numpy_tensor", "as_tensor_like", "backend", "from_numpy", "io"}
    not_numeric = {"dict_guard", "list_guard", "tensor_guard", "register_backend", "linalg"}
    assert public - {*FUNCTIONS, *CREATION} == own_tests | not_numeric


def test_libraries_are_imported_on_first_use():
    program = """
import sys, qtensor as qt
x = qt.array.tensor([1, 2, 6], backend="numpy")
assert qt.array.mean(x).item() == 3
print(*{"array_api_compat", "safetensors", "tensorflow", "torch"} & set(sys.modules))
"""
    assert run_tool(sys.executable, "-c", program).stdout.strip() == ""


@each_backend
def test_wrapping_neither_copies_nor_nests(backend):
    data = native(backend, X)
    tensor = qa.Tensor(qa.Tensor(data))
    assert tensor.data is data
    assert tensor.backend is qa.TensorBackend[backend]


@each_backend
def test_copies_are_independent(backend):
    tensor = wrap(backend, X)
    copies = [tensor.clone(), copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor))]
    copies += [tensor.astype(tensor.dtype), qa.tensor(tensor, backend=backend)]
    tensor += 1
    for own in copies:
        np.testing.assert_array_equal(read(own), X)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_writes_reach_shared_memory(backend):
    array = X.copy()
    tensor = qa.from_numpy(array, backend=backend)
    tensor[np.int64(0)][::-1] = tensor[0]
    tensor[1, 1:] = tensor[1, :2]
    tensor *= 2
    assert array.tolist() == [[6, -4, 2], [1, 1, 0]]


def test_writes_reach_a_tensorflow_variable():
    variable = import_module("tensorflow").Variable(X)
    tensor = qa.Tensor(variable)
    before, row = tensor.clone(), tensor[0]
    tensor[0] = 7
    tensor -= qa.min(tensor) + 1
    assert tensor.data is variable
    assert variable.numpy().tolist() == [[6, 6, 6], [-0.5, -1, 11]]
    assert (before.tolist(), row.tolist()) == (X.tolist(), [6, 6, 6])
    variable.assign(X)
    row[0] = 9
    assert variable.numpy().tolist() == [[9, -2, 3], X[1].tolist()]


VIEWS = {
    "row": lambda xp, x: x[1],
    "slices": lambda xp, x: x[:, 1:][None, ..., ::2],
    "reversed": lambda xp, x: x[::-1][0][::-1],
    "transposed": lambda xp, x: xp.transpose(x)[2],
    "reshaped": lambda xp, x: x.reshape((3, 2))[1:],
    "iterated": lambda xp, x: next(iter(x)),
    "bytes": lambda xp, x: x.view("uint8")[1, 2:3],
    "rewrapped": lambda xp, x: qa.Tensor(x) if xp is qa else x,
    "a copy by a list": lambda xp, x: x[[1, 0]],
    "a copy by a reshape": lambda xp, x: x[::-1].reshape((6,)),
    "an element": lambda xp, x: xp.atleast_1d(x[0, 0]),
}


@pytest.mark.parametrize("backend", backends.ALL)
@pytest.mark.parametrize("name", VIEWS)
def test_views_share_writes_as_in_numpy(backend, name):
    def history(xp, x):
        view = VIEWS[name](xp, x)
        view[0] = 5
        yield x.tolist(), view.tolist()
        x *= 2
        x[1, 2] = 7
        yield x.tolist(), view.tolist()
        view += 1
        x[0] += 1
        yield x.tolist(), view.tolist()

    assert list(history(qa, wrap(backend, X))) == list(history(np, X.copy()))


def test_a_reversed_view_sees_a_write_by_another_library():
    tensor = qa.Tensor(torch.arange(3.0))
    view = tensor[::-1]
    tensor.data.numpy()[2] = 9
    assert view.tolist() == [9, 1, 0]
    view.data = np.ones(2)
    assert (view.backend, view.tolist(), tensor.tolist()) == ("numpy", [1, 1], [0, 1, 9])


@each_backend
def test_functions_take_plain_arrays(backend, tmp_path):
    data, whole = native(backend, X), native(backend, X.astype("int8"))
    assert qa.allclose(data, data) and qa.backend(qa.sum(a=data)) == backend
    assert qa.maximum(1, data).tolist() == np.maximum(1, X).tolist()
    assert qa.ceil(whole).dtype == qa.astype(data, "int8").dtype
    assert qa.all(qa.less(whole, 300))
    assert qa.stack([data, qa.Tensor(data)]).tolist() == [X.tolist()] * 2
    assert qa.as_tensor_like(data, [1]).backend == backend
    qa.io.save_file({"x": data}, tmp_path / "x")
    assert qa.io.load_file(tmp_path / "x", backend=backend)["x"].tolist() == X.tolist()


def test_gradients_flow():
    def loss(x):
        x = qa.Tensor(x)
        return (qa.median(x[:, ::-1]) + qa.linalg.norm(x) + qa.quantile(x, 0.9)).data

    expected = X / np.linalg.norm(X) + [[0.5, 0, 0.5], [0.5, 0, 0.5]]
    np.testing.assert_allclose(torch.func.jacrev(loss)(torch.tensor(X)), expected, 1e-6)
    tf = import_module("tensorflow")
    with tf.GradientTape() as tape:
        value = loss(variable := tf.Variable(X))
    np.testing.assert_allclose(tf.convert_to_tensor(tape.gradient(value, variable)), expected, 1e-6)


@pytest.mark.parametrize("backend", ["torch", "tf"])
@pytest.mark.parametrize("name", ["bfloat16", "f8e4m3", "f8e5m2"])
def test_floats_that_numpy_lacks(backend, name, tmp_path):
    dtype = TensorDataType[name]
    x = qa.tensor(X, backend=backend, dtype=dtype)
    info = torch.finfo(getattr(torch, dtype.value))
    assert qa.finfo(x) == qa.TypeInfo(info.eps, info.max, info.min)
    assert x.view(TensorDataType.uint8).shape == (2, 3 * info.bits // 8)
    assert x.view(TensorDataType.uint8).view(dtype).tolist() == X.tolist()

    def results(xp, x):
        moved = [x[:, ::-1], x[1], xp.transpose(x), xp.stack([x, x]), xp.diag(x[0])]
        computed = [2 * x, x.max(), xp.where(x > 0, x, 0), xp.median(x), xp.sort(x)]
        x = xp.ones_like(x)
        x[:, [1]] = x[0, 1:] = 3
        return [*moved, *computed, x]

    for result, wanted in zip(results(qa, x), results(np, X), strict=True):
        assert result.dtype == dtype
        np.testing.assert_array_equal(result.as_numpy_tensor().data, wanted, strict=True)
    for other, common in {"int8": dtype, "float16": "float32", "float64": "float64"}.items():
        assert (x + x.astype(other)).dtype == common

    qa.io.save_file({"x": x}, path := tmp_path / "x.safetensors")
    for reader in ("torch", "tf"):
        loaded = qa.io.load_file(path, backend=reader)["x"]
        assert (loaded.dtype, loaded.tolist()) == (dtype, X.tolist())
    with pytest.raises(ValueError, match=f"the numpy backend has no dtype {name}"):
        qa.io.load_file(path, backend="numpy")
    with pytest.raises(ValueError, match=f"the numpy backend has no dtype {name}"):
        qa.zeros(2, backend="numpy", dtype=dtype)


@pytest.mark.parametrize("backend", ["torch", "tf"])
def test_upper_half_of_uint64_is_refused(backend):
    with pytest.raises(OverflowError, match=f"the {backend} backend cannot compute with a uint64"):
        wrap(backend, np.array([1, 2**63], "uint64")).max()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qa.sum("1"), r"sum\(\) takes an array or a qt.array.Tensor, .* of type str"),
        (lambda: qa.sum(a=[qa.Tensor(X)]), r"sum\(\) takes an array .* list"),
        (lambda: qa.maximum({}, 1), r"maximum\(\) takes an array .* dict"),
        (lambda: qa.as_tensor_like(None, 1), r"as_tensor_like\(\) takes an array"),
        (lambda: qa.stack(qa.Tensor(X)), r"stack\(\) takes a sequence .* Tensor$"),
        (lambda: qa.stack([qa.Tensor(X), None]), r"stack\(\) takes a sequence .* NoneType"),
        (lambda: qa.io.save_file({"x": "1"}, ""), r"save_file\(\) takes a dict .* str"),
        (lambda: qa.tensor_guard(lambda a: a)(X), "takes a qt.array.Tensor, .* ndarray"),
        (lambda: qa.from_numpy([1], backend="numpy"), "takes a NumPy array, .* list"),
        (lambda: qa.Tensor([1]), "data of type list belongs to none of the backends numpy, torch"),
        (lambda: qa.Tensor(X) + "1", "data of type str belongs to none"),
    ],
)
def test_unknown_types(call, message):
    with pytest.raises(qa.UnsupportedTypeError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: a + b,
        lambda a, b: a @ b.data,
        lambda a, b: qa.where(a, 1, y=b),
        lambda a, b: qa.concatenate([a, a, b]),
        lambda a, b: qa.io.save_file({"a": a, "b": b}, ""),
        lambda a, b: a.__setitem__(..., b),
    ],
)
@pytest.mark.parametrize(
    ("first", "second"), [("numpy", "torch"), ("torch", "tf"), ("tf", "numpy")]
)
def test_mixed_backends(call, first, second):
    with pytest.raises(TypeError, match=f"got tensors of different backends, {first} and {second}"):
        call(wrap(first, X), wrap(second, X))


@each_backend
def test_native_array_as_an_operand(backend):
    tensor, data = wrap(backend, X), native(backend, 2 * X)
    assert (tensor - data).tolist() == (-X).tolist()
    assert qa.subtract(data, tensor).tolist() == X.tolist()


@each_backend
def test_bad_arguments(backend, tmp_path):
    with pytest.raises(TypeError, match="does not support the dtype complex128"):
        qa.tensor([1j], backend=backend)
    with pytest.raises(TypeError, match="does not support the dtype int4"):
        wrap(backend, X).astype("int4")
    with pytest.raises(ValueError, match="driver must be one of"):
        qa.linalg.lstsq(wrap(backend, X), [1, 2], driver="qr")
    with pytest.raises(FileNotFoundError, match="absent"):
        qa.io.load_file(tmp_path / "absent", backend=backend)
    (tmp_path / "text").write_text("These are no tensors.")
    with pytest.raises(ValueError, match="text is not a safetensors file"):
        qa.io.load_file(tmp_path / "text", backend=backend)
    with pytest.raises(OSError, match=r"cannot write .*absent"):
        qa.io.save_file({"x": wrap(backend, X)}, tmp_path / "absent" / "x")


@pytest.mark.parametrize("backend", ["numpy", "tf"])
def test_no_gpu(backend):
    with pytest.raises(ValueError, match=f"the {backend} backend has no GPU device"):
        qa.zeros(2, backend=backend, device=qa.TensorDeviceType.GPU)


def test_no_tensors(tmp_path):
    with pytest.raises(ValueError, match=r"save_file\(\) needs at least one tensor"):
        qa.io.save_file({}, tmp_path / "x")


def test_guard_on_a_function_of_the_user():
    @qa.list_guard
    def total(tensors, start):
        return sum(tensors, start)

    assert total([qa.Tensor(X)] * 2, qa.Tensor(X)).tolist() == (3 * X).tolist()
    with pytest.raises(TypeError, match=r"total\(\) got tensors of different backends"):
        total([qa.Tensor(X)], wrap("torch", X))


def test_registry(monkeypatch):
    def load():
        raise ModuleNotFoundError("No module named 'absent'")

    monkeypatch.setattr(_registry, "_entries", dict(_registry._entries))
    qa.register_backend("absent", load, module="absent")
    with pytest.raises(qa.UnsupportedTypeError, match=", ".join([*backends.ALL, "absent"])):
        qa.Tensor(object())
    with pytest.raises(ModuleNotFoundError, match="absent"):
        qa.zeros(2, backend="absent")
    with pytest.raises(ValueError, match="there is no backend 'jax'; there are numpy, torch, tf"):
        qa.zeros(2, backend="jax")
    with pytest.raises(ValueError, match="a backend named 'torch' is registered already"):
        qa.register_backend(qa.TensorBackend.torch, load, module="torch")
