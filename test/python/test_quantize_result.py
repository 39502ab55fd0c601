"""The result of `qt.quantize` is saved, copied and loaded as any module is."""

import copy
import io
import json
import pickle
import zlib

import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import assert_same_bits

DYNAMIC = {"names": [("batch", None, "h", "w")], "dynamic": {"batch": 4, "h": 16, "w": 16}}


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 4, 2, stride=2), nn.Linear(4, 2)

    def forward(self, x, gain=1.0):
        features = self.stem(x).relu()
        # This is exported as a graph of its own.
        with torch.autocast("cpu", enabled=False):
            pooled = features.mean((2, 3)) * gain
        return {"scores": self.head(pooled) if x.size(2) % 3 else -self.head(pooled)}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Network().eval()


@pytest.fixture(scope="module")
def int8(model):
    return qt.quantize(model, [torch.randn(8, 3, 8, 8)], activations="static")


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def run(int8, x):
    scores = qt.compile(int8, (x,), target="reference")(x)["scores"]
    torch.testing.assert_close(scores, int8(x)["scores"], rtol=0, atol=0.02 * scores.abs().max())
    return scores


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda own: saved(own, weights_only=False),
        lambda own: pickle.loads(pickle.dumps(copy.deepcopy(own))),
        copy.deepcopy,
        copy.copy,
    ],
    ids=["save", "pickle", "deepcopy", "copy"],
)
def test_duplicate_is_the_same_model(int8, duplicate):
    twin, x = duplicate(int8).eval(), torch.randn(3, 3, 10, 6)
    assert not twin.training
    assert str(twin.summary) == str(int8.summary)
    assert_same_bits(twin(x)["scores"], int8(x)["scores"])
    fast = qt.compile(twin, (x[:1],), target="reference", strict=True, **DYNAMIC)
    assert_same_bits(fast(x)["scores"], run(int8, x))
    assert {"stem", "head"} <= {row.module for row in fast.report().rows}
    with pytest.raises(ValueError, match="h % 3 != 0"):
        fast(x[:, :, :9])
    with pytest.raises(AssertionError, match="Guard failed"):
        twin(x[:, :, :9])
    with pytest.raises(qt.CompileError, match="for size 3 alone; quantize it on a first batch"):
        qt.compile(twin, (x[:, :2],))


def test_state_dict_holds_the_steps(int8):
    twin, x = copy.deepcopy(int8), torch.randn(4, 3, 8, 8)
    state = copy.deepcopy(twin.state_dict())
    # 255 steps cover a normal sample.
    assert 5 < 255 * state["stem_input_scale"] < 10
    assert 100 < state["stem_input_zero_point"] < 156
    state["stem_input_scale"] *= 1e6
    twin.load_state_dict(state)
    assert_same_bits(run(twin, x), run(int8, x * 0))
    assert not run(int8, x).equal(run(int8, x * 0))


@pytest.mark.parametrize("options", [{"activations": "static"}, {"keep_float": "stem"}], ids=str)
def test_state_of_another_calibration_takes_effect(model, int8, options):
    x = torch.randn(5, 3, 10, 10) * 30
    other, twin = qt.quantize(model, [x], **options), nn.Sequential(copy.deepcopy(int8))
    assert not twin(x)["scores"].allclose(other(x)["scores"], rtol=0.1)
    twin.load_state_dict(saved(nn.Sequential(other).state_dict(), weights_only=True))
    assert_same_bits(twin(x)["scores"], other(x)["scores"])
    assert_same_bits(run(saved(twin[0], weights_only=False), x), run(other, x))


def test_state_of_another_model_is_refused(int8):
    other = qt.quantize(nn.Linear(3, 2), [torch.randn(4, 3)])
    with pytest.raises(RuntimeError, match="it is of another model"):
        other.load_state_dict(int8.state_dict())


@pytest.mark.parametrize("function", ["builtins:print", "torch:ops.aten.from_file.default"])
def test_state_dict_brings_no_code(int8, function):
    state = int8.state_dict()
    origin, records = json.loads(zlib.decompress(state["structure"].numpy()))
    records[-2][:2] = "call_function", function
    changed = bytearray(zlib.compress(json.dumps([origin, records]).encode()))
    state["structure"] = torch.frombuffer(changed, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="which quantizing never adds"):
        copy.deepcopy(int8).load_state_dict(state)


def test_result_inside_a_live_model(int8):
    x = torch.randn(2, 3, 8, 8)
    fast = qt.compile(nn.Sequential(nn.ReLU(), int8), (x,), target="reference", **DYNAMIC)
    assert_same_bits(fast(x[:1, :, :4])["scores"], run(int8, x[:1, :, :4].relu()))
