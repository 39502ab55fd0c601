"""Inputs and results that nest, and dtypes other than float32."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor._interface.arrays import to_numpy
from support.running import Everywhere, assert_same_bits, interpret, trace


class Nested(nn.Module):
    def forward(
        self,
        pair: tuple[torch.Tensor, torch.Tensor],
        named: dict[str, torch.Tensor],
        rest: list[torch.Tensor],
    ):
        return pair[0] - pair[1], (named["left"] - named["right"] * 2, rest[1] - rest[0])


def nested_inputs():
    a, b, c, d, e, f = torch.randn(6, 2, 3)
    return (a, b), {"left": c, "right": d}, [e, f]


CAPTURES = {
    "module": lambda model, inputs: model,
    "function": lambda model, inputs: lambda *inputs: model(*inputs),
    "traced": lambda model, inputs: trace(model, *inputs),
    "scripted": lambda model, inputs: torch.jit.script(model),
    "exported": torch.export.export,
}


@pytest.mark.parametrize("route", CAPTURES)
def test_nested_inputs(route, tmp_path):
    model, example = Nested(), nested_inputs()
    fast = qt.compile(CAPTURES[route](model, example), example)
    fast.save(tmp_path / "model.qtm")

    pair, named, rest = nested_inputs()
    reordered = dict(reversed(named.items()))
    for compiled in (fast, qt.load(tmp_path / "model.qtm")):
        assert_same_bits(compiled(pair, reordered, rest), model(pair, named, rest))


@pytest.fixture(scope="module", params=["reference", "cpu"])
def nested(request):
    return qt.compile(Nested(), nested_inputs(), target=request.param)


X = torch.ones(2, 3)
PAIR, NAMED = (X, X), {"left": X, "right": X}


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ((PAIR, NAMED), "takes 3 inputs, but 2 were given"),
        ((X, NAMED, PAIR), "input 0 must be a tuple, but is of type Tensor"),
        (((X, X, X), NAMED, PAIR), "input 0 must have 2 elements, but has 3"),
        ((PAIR, PAIR, PAIR), "input 1 must be a dict, but is of type tuple"),
        ((PAIR, {"left": X, "rite": X}, PAIR), r"keys \['left', 'right'\], but has .*'rite'"),
        ((PAIR, NAMED, [X, PAIR]), r"input 2\[1\] must be a torch tensor"),
        ((PAIR, NAMED | {"right": X.int()}, PAIR), r"input 1\['right'\] .* float32, but has int32"),
    ],
)
def test_wrong_structure_says_what_differs(nested, inputs, words):
    with pytest.raises(TypeError, match=words):
        nested(*inputs)


def test_unknown_keyword(nested):
    with pytest.raises(TypeError, match="mask"):
        nested(PAIR, NAMED, PAIR, mask=X)


def test_names_go_with_the_leaves():
    def model(inputs):
        return inputs["rows"] * inputs["gain"][0]

    example = {"gain": [torch.randn(3)], "rows": torch.randn(2, 3)}
    names = [("channel",), ("batch", "channel")]
    fast = qt.compile(model, example, names=names, dynamic={"batch": 8})
    longer = example | {"rows": torch.randn(7, 3)}
    assert_same_bits(fast(longer), model(longer))
    with pytest.raises(ValueError, match="each of 2 input tensors"):
        qt.compile(model, example, names=names[:1])


def test_named_tuple_reaches_the_model_as_one():
    stereo = namedtuple("Stereo", ["left", "right"])(*torch.randn(2, 5))
    assert_same_bits(interpret(lambda s: s.left - s.right, stereo), stereo.left - stereo.right)


def test_same_example_twice_is_two_inputs():
    x, y = torch.randn(2, 5)
    fast = qt.compile(lambda pair: pair[0] - pair[1], ((x, x),), target="reference")
    assert_same_bits(fast((x, y)), x - y)


def test_plain_arguments_are_compiled_in_and_checked(tmp_path):
    def model(x, factor, mask, mode):
        return {"y": (x * factor).relu() if mode == "relu" else x, "mask": mask}

    x = torch.randn(5)
    qt.compile(model, (x, 2.5, None, "relu")).save(tmp_path / "model.qtm")
    fast = qt.load(tmp_path / "model.qtm")
    result = fast(x, 2.5, None, "relu")
    assert_same_bits(result["y"], (x * 2.5).relu())
    assert result["mask"] is None
    with pytest.raises(TypeError, match=r"input 1 was compiled in as 2\.5, but is 3\.0"):
        fast(x, 3.0, None, "relu")
    with pytest.raises(TypeError, match="input 2 was compiled in as None, but is of type Tensor"):
        fast(x, 2.5, x, "relu")


def test_examples_that_cannot_be_inputs():
    with pytest.raises(TypeError, match="no torch tensor"):
        qt.compile(torch.relu, (1, 3, 224, 224))
    with pytest.raises(TypeError, match=r"input 0\[1\] .* bool, but has float64"):
        qt.compile(torch.relu, ([X, X.double()],))
    with pytest.raises(TypeError, match="TorchScript model can hold only tensors"):
        qt.compile(trace(torch.add, X, X), (X, 1))


@pytest.mark.parametrize("result", [None, 3])
def test_result_that_is_no_tensor(result):
    with pytest.raises(qt.CompileError, match=f"must return tensors, but returns {result}"):
        qt.compile(lambda x: result, (X,))


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_integer_inputs_and_results(target):
    def model(frames):
        reals = [frame.float() * 0.5 for frame in frames]
        return reals, [frame.flip(0) for frame in frames], reals[0] > 60, reals[1].argmax(1)

    frames = []
    for dtype in (torch.uint8, torch.int8, torch.int16, torch.int32):
        low, high = max(torch.iinfo(dtype).min, -(2**24)), min(torch.iinfo(dtype).max, 2**24)
        frames.append(torch.linspace(low, high, 12).flip(0).view(3, 4).to(dtype))
    fast = qt.compile(model, (frames,), target=target)
    assert_same_bits(fast(frames), model(frames))

    _, flipped, mask, index = fast([frame.numpy() for frame in frames])
    assert [y.dtype.name for y in flipped] == ["uint8", "int8", "int16", "int32"]
    assert (mask.dtype, index.dtype) == (np.bool_, np.int64)
    with pytest.raises(TypeError, match=r"input 0\[0\] must have dtype uint8, but has float32"):
        fast([frames[0].float(), *frames[1:]])


class Masks(nn.Module):
    def forward(self, ids, keep):
        return ids.masked_fill(~keep, -1), keep & (ids > 0)


@pytest.mark.parametrize("route", ["module", "scripted", "exported"])
def test_int64_and_bool_inputs(route):
    model, inputs = Masks(), (torch.randint(-(2**31), 2**31, (3, 4)), torch.randn(3, 4) > 0)
    fast = Everywhere(CAPTURES[route](model, inputs), inputs, targets=["cpu"])
    assert_same_bits(fast(*inputs), model(*inputs))
    ids, kept = fast.interpreter(*(x.numpy() for x in inputs))
    assert_same_bits((torch.from_numpy(ids), torch.from_numpy(kept)), model(*inputs))
    with pytest.raises(TypeError, match="input 1 must have dtype bool, but has int64"):
        fast(inputs[0], inputs[1].long())


def test_dense_frame_is_not_copied():
    frame = torch.zeros(2, 5, 7, 3, dtype=torch.uint8)[1]
    camera_buffer = np.frombuffer(bytes(106), np.uint8, offset=1).reshape(5, 7, 3)
    assert to_numpy(frame, "uint8", "frame").ctypes.data == frame.data_ptr()
    assert to_numpy(camera_buffer, "uint8", "frame").ctypes.data == camera_buffer.ctypes.data
