"""A compiled model takes the arrays of every backend, in any layout, and answers in kind."""

import gc
from collections import OrderedDict
from importlib import import_module

import numpy as np
import pytest
import torch

import qtensor as qt
import qtensor.array as qa
from qtensor._interface.arrays import converter_like, to_numpy
from support.backends import BUILT_IN, libraries_on_path, native  # noqa: F401

IMAGE = np.random.default_rng(0).integers(-9, 9, (2, 3, 4, 5)).astype("float32")
GAINS = np.arange(5, dtype="int32")
EXPECTED = [IMAGE * GAINS.astype("float32"), IMAGE > 0, np.asarray(IMAGE.sum())]

each_backend = pytest.mark.parametrize("backend", BUILT_IN)


def model(image, gains):
    return image * gains, image > 0, image.sum()


@pytest.fixture(scope="module", params=["cpu", "reference"])
def fast(request):
    names = [("batch", None, None, None), None]
    options = {"target": request.param, "threads": 1, "names": names, "dynamic": {"batch": 4}}
    return qt.compile(model, (IMAGE, GAINS), **options)


def assert_right(outputs, like, expected=EXPECTED):
    for output, wanted in zip(outputs, expected, strict=True):
        assert type(output) is type(like)
        # The comparison runs one of the library's kernels on the output's memory.
        np.testing.assert_array_equal(np.asarray(output == output), True)
        np.testing.assert_array_equal(np.asarray(output), wanted, strict=True)


def address(array):
    return np.from_dlpack(array).ctypes.data


@each_backend
@pytest.mark.parametrize("other", BUILT_IN)
def test_answer_is_of_the_first_kind(fast, backend, other):
    image = native(backend, IMAGE)
    assert_right(fast(image, native(other, GAINS)), image)


@each_backend
def test_wrapped_arrays(fast, backend):
    image = qa.Tensor(native(backend, IMAGE))
    outputs = fast(image, qa.Tensor(GAINS))
    assert_right([output.data for output in outputs], image.data)
    assert all(isinstance(output, qa.Tensor) for output in outputs)


@each_backend
@pytest.mark.parametrize("batch", [0, 1])
def test_small_batches(fast, backend, batch):
    part = IMAGE[:batch]
    expected = [EXPECTED[0][:batch], EXPECTED[1][:batch], np.asarray(part.sum())]
    assert_right(fast(image := native(backend, part), GAINS), image, expected)


def unaligned_bytes():
    return bytearray(b"." + IMAGE.tobytes())


LAYOUTS = {
    "Fortran order": lambda: np.asfortranarray(IMAGE),
    "strided array": lambda: np.repeat(IMAGE, 2, -1)[..., ::2],
    "reversed": lambda: IMAGE[::-1].copy()[::-1],
    "read-only": lambda: np.frombuffer(IMAGE.tobytes(), "float32").reshape(IMAGE.shape),
    "big-endian": lambda: IMAGE.astype(">f4"),
    "unaligned array": lambda: np.ndarray(IMAGE.shape, "float32", unaligned_bytes(), 1),
    "channels last": lambda: torch.tensor(IMAGE).to(memory_format=torch.channels_last),
    "strided tensor": lambda: torch.tensor(IMAGE).repeat_interleave(2, -1)[..., ::2],
    "offset": lambda: torch.tensor(np.stack([-IMAGE, IMAGE]))[1],
    "lazily negated": lambda: torch._neg_view(torch.tensor(-IMAGE)),
    "with a gradient": lambda: torch.tensor(IMAGE, requires_grad=True) * 1,
    "unaligned tensor": lambda: torch.frombuffer(
        unaligned_bytes(), dtype=torch.float32, offset=1
    ).reshape(IMAGE.shape),
    "TensorFlow slice": lambda: native("tf", np.stack([-IMAGE, IMAGE]))[1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(fast, layout):
    image = LAYOUTS[layout]()
    assert_right(fast(image, GAINS), image)


def test_broadcast_inputs(fast):
    expected = fast(IMAGE, np.full(5, 3, "int32"))
    for gains in (np.broadcast_to(np.int32(3), 5), torch.tensor(3, dtype=torch.int32).expand(5)):
        assert_right(fast(IMAGE, gains), IMAGE, expected)


def test_subclasses_give_plain_tensors(fast):
    tf = import_module("tensorflow")
    assert_right(fast(torch.nn.Parameter(torch.tensor(IMAGE)), GAINS), torch.zeros(()))
    assert_right(fast(tf.Variable(IMAGE), GAINS), tf.zeros(()))


@each_backend
def test_nothing_is_copied(backend):
    image = native(backend, IMAGE)
    for given in (image, qa.Tensor(image)):
        assert address(to_numpy(given, "float32", "image")) == address(image)
    # This is as aligned as an output.
    output = torch.tensor(IMAGE).numpy()
    assert address(converter_like(image)(output)) == address(output)


@each_backend
def test_outputs_own_their_memory(fast, backend):
    image = native(backend, IMAGE)
    outputs = fast(image, GAINS)
    gc.collect()
    for _ in range(3):
        fast(native(backend, -IMAGE), GAINS)
    assert_right(outputs, image)


def test_outputs_are_aligned_for_tensorflow(fast):
    outputs = [output for _ in range(8) for output in fast(IMAGE, GAINS)]
    assert {address(output) % 64 for output in outputs} == {0}


def test_examples_of_any_backend():
    tf = import_module("tensorflow")
    for examples in [(tf.constant(IMAGE), tf.Variable(GAINS)), (qa.Tensor(IMAGE), GAINS)]:
        assert_right(qt.compile(model, examples, target="reference")(IMAGE, GAINS), IMAGE)


@each_backend
def test_wrong_dtype_or_shape(fast, backend):
    with pytest.raises(TypeError, match="input 0 must have dtype float32, but has float64"):
        fast(native(backend, IMAGE.astype("float64")), GAINS)
    with pytest.raises(ValueError, match="input 1"):
        fast(IMAGE, native(backend, GAINS[:4]))


def test_values_without_dense_memory(fast):
    with pytest.raises(
        TypeError, match=r"input 1 must be .* TensorFlow tensor, but is of type list"
    ):
        fast(IMAGE, GAINS.tolist())
    with pytest.raises(
        ValueError, match="input 0 must be in host memory, but is on the device meta"
    ):
        fast(torch.tensor(IMAGE, device="meta"), GAINS)
    with pytest.raises(ValueError, match="input 0 must be a dense tensor"):
        fast(torch.tensor(IMAGE).to_sparse(), GAINS)


def test_inside_a_tf_function(fast):
    tf = import_module("tensorflow")
    function, image = tf.function(autograph=False), tf.constant(IMAGE)
    with pytest.raises(ValueError, match=r"input 0 is symbolic; .* tf\.py_function"):
        function(lambda x: fast(x, GAINS))(image)
    dtypes = [tf.float32, tf.bool, tf.float32]
    assert_right(function(lambda x: tf.py_function(fast, [x, GAINS], dtypes))(image), image)


def test_every_form_of_call_finds_the_same_tensors():
    def mix(pair, named, flip):
        return (pair[0] - pair[1] * named["a"] + 2 * named["b"][0]) * (-1 if flip else 1)

    w, x, y, z = (np.float32([value]) for value in (2, 3, 5, 7))
    examples = {"pair": (w, x), "named": {"a": y, "b": [z]}, "flip": True}
    fast = qt.compile(mix, examples, target="reference")
    # The second round meets what the first has left remembered.
    for _ in range(2):
        assert fast(**examples) == fast(*examples.values()) == -1
        assert fast(flip=True, named={"b": (z,), "a": y}, pair=[w, x]) == -1
        assert fast((w, x), OrderedDict(b=[z], a=y), flip=True) == -1
        with pytest.raises(TypeError, match=r"input 1 must have the keys \['a', 'b'\]"):
            fast((w, x), {"a": y, "c": [z]}, True)
        with pytest.raises(TypeError, match=r"input 1\['b'\] must have 1 elements, but has 2"):
            fast((w, x), {"a": y, "b": [z, z]}, True)
        with pytest.raises(TypeError, match="input 2 was compiled in as True, but is 1"):
            fast((w, x), examples["named"], 1)
