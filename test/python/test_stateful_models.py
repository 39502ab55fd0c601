"""Networks that keep state, and those with several methods, against PyTorch call after call."""

import copy
import pickle

import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import Everywhere, assert_same_bits
from support.stateful import (
    GROWING,
    GrowingCache,
    Recurrent,
    StaticCache,
    StreamingConvolution,
    check_calls,
    streaming_network,
)

LENGTH = {"names": {"x": (None, "length", None)}, "dynamic": {"length": 8}}


def chunks(batch, channels, lengths=(3, 1, 1, 5)):
    return [torch.randn(batch, length, channels) for length in lengths]


def check_everywhere(model, inputs, **options):
    check_calls(Everywhere(model, (inputs[0],), **options), model, inputs)


def test_streaming_convolutions_go_on_from_the_models_state():
    model, inputs = streaming_network(), [x.mT for x in chunks(1, 4)]
    with torch.no_grad():
        model(torch.randn(1, 4, 6))
    before = copy.deepcopy(model.state_dict())
    check_everywhere(model, inputs, names=[(None, None, "length")], dynamic={"length": 8})
    assert_same_bits(dict(model.state_dict()), dict(before))


def test_recurrent_state_takes_its_batch_from_the_first_call():
    names = {"x": ("batch", "length", None), "hidden.*": (None, "batch", None)}
    model = Recurrent(batch=2)
    fast = qt.compile(
        model, (torch.randn(2, 3, 4),), names=names, dynamic={"batch": 4, "length": 8}
    )
    check_calls(fast, model, chunks(2, 4))
    fast.reset()
    model.hidden = (torch.zeros(1, 3, 8), torch.zeros(1, 3, 8))
    check_calls(fast, model, chunks(3, 4))
    with pytest.raises(ValueError, match="batch"):
        fast(torch.randn(2, 3, 4))


def test_cache_that_grows():
    check_everywhere(GrowingCache(batch=2), chunks(2, 8), **GROWING)


def test_cache_that_starts_with_no_shape():
    model = GrowingCache()
    model.cache = torch.empty(0)
    model.forward = lambda x: setattr(model, "cache", torch.cat([model.cache, x], 1)) or model.cache
    inputs = chunks(1, 8)
    fast = qt.compile(model, (inputs[0],), target="reference", **GROWING)
    assert_same_bits([fast(x) for x in inputs][-1], torch.cat(inputs, 1))


def test_cache_of_a_fixed_size():
    check_everywhere(StaticCache(), chunks(1, 8), **LENGTH)


def test_example_that_fills_the_cache():
    model, inputs = StaticCache(room=4), chunks(1, 8, (3, 1))
    check_calls(qt.compile(model, (inputs[0],), target="reference", **LENGTH), model, inputs)


@pytest.mark.parametrize("form", ["functional", "module", "file"])
def test_exported_program_that_mutates_buffers(form, tmp_path):
    model, inputs = StaticCache(), chunks(1, 8)
    length = torch.export.Dim("length", max=8)
    source = torch.export.export(model, (inputs[0],), dynamic_shapes=({1: length},))
    if form == "functional":
        source = source.run_decompositions({})
    elif form == "module":
        source = source.module()
    elif form == "file":
        torch.export.save(source, source := tmp_path / "model.pt2")
    check_calls(qt.compile(source, target="reference", **LENGTH), model, inputs)
    assert model.filled == 0


def test_keywords_results_and_module_paths_are_the_models():
    class Named(StreamingConvolution):
        def forward(self, x, *, gain):
            return {"y": super().forward(x * gain), "nothing": None}

    model, call = Named(4, 4), {"x": torch.randn(1, 4, 3), "gain": torch.tensor(2.0)}
    fast = qt.compile(model, call, target="reference")
    with torch.no_grad():
        for _ in range(2):
            torch.testing.assert_close(fast(call["x"], gain=call["gain"]), model(**call))
    assert "convolution" in [row.module for row in fast.report().rows]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {},
            qt.CompileError,
            r"'cache' goes from the shape \(1, 0, 8\) to \(1, 3, 8\).* "
            r"names={'cache': \(None, 'past', None\)}, dynamic={'past': 1024}",
        ),
        ({"names": {"cache": (None, "n", None)}}, qt.CompileError, "dynamic={'n': 1024}"),
        ({"names": {"cache": ("past",)}}, ValueError, "'cache' has 3 axes"),
        ({"names": {"cash": ("past",)}}, ValueError, "'cash', but .* are x, cache"),
        (
            GROWING | {"dynamic": GROWING["dynamic"] | {"time": 4}},
            qt.CompileError,
            "'time' is dynamic, but no input",
        ),
        (GROWING | {"padding": "x"}, ValueError, "no state"),
    ],
)
def test_options_that_do_not_suit_a_cache(options, error, message):
    with pytest.raises(error, match=message):
        qt.compile(GrowingCache(), (torch.randn(1, 3, 8),), **options)


@pytest.mark.parametrize(("make", "message"), [(torch.ones, "as zeros"), (torch.zeros, "empty")])
def test_cache_that_grows_must_start_empty(make, message):
    model = GrowingCache()
    model.cache = make(1, 2, 8)
    with pytest.raises(qt.CompileError, match=f"'cache' .*must start {message}"):
        qt.compile(model, (torch.randn(1, 3, 8),), **GROWING)


class Translator(nn.Module):
    """Both methods use `embed`, and `forward` fails unless `encode` has run."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(128, 128)
        self.memory, self.steps = torch.zeros(0, 128), torch.tensor(0)

    def encode(self, x):
        self.memory, self.steps = self.embed(x), torch.tensor(0)

    def forward(self, x):
        self.steps = self.steps + 1
        return self.embed(x) * self.memory.amax(0) + self.steps

    def score(self, x):
        return self.embed(x).sum()


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_methods_share_state_and_weights(target, tmp_path):
    model, x = Translator(), torch.randn(128)
    fast = qt.compile(
        model,
        (x,),
        methods={"encode": (torch.randn(3, 128),), "score": {"x": x}},
        names={"encode.x": ("source", None), "memory": ("source", None)},
        dynamic={"source": 8},
        target=target,
    )
    if target == "cpu":
        fast.save(tmp_path / "model.qtm")
        assert (tmp_path / "model.qtm").stat().st_size < 2 * model.embed.weight.nbytes
        fast = qt.load(tmp_path / "model.qtm")
    assert fast.entries == ["forward", "encode", "score"]
    for compiled, length in ((fast, 5), (fast, 2), (fast.instance(), 8)):
        source = torch.randn(length, 128)
        assert compiled.encode(source) is model.encode(source) is None
        for x in torch.randn(2, 128):
            torch.testing.assert_close(compiled(x), model(x))
            torch.testing.assert_close(compiled.score(x=x), model.score(x))


def test_methods_of_a_model_with_no_forward_and_no_state():
    class Pair(nn.Module):
        def twice(self, x):
            return x * 2

        def split(self, x):
            return x.chunk(2)

    x = torch.randn(4)
    fast = qt.compile(Pair(), methods={"twice": (x,), "split": x})
    assert_same_bits([fast(x), fast.twice(x), *fast.split(x)], [x * 2, x * 2, *x.chunk(2)])
    assert fast.state_dict() == {}


class LeavesPython(nn.Module):
    def __init__(self):
        super().__init__()
        self.is_negated, self.memory = False, None

    def forward(self, x):
        x = x if self.memory is None else x + self.memory
        return -x if self.is_negated else x * 2

    def negate(self, x):
        self.is_negated = True
        return x + 1

    def remember(self, x):
        self.memory = x * 2
        return x + 1


@pytest.mark.parametrize(("method", "name"), [("negate", "is_negated"), ("remember", "memory")])
def test_what_one_method_leaves_for_another_must_be_a_tensor(method, name):
    x = torch.zeros(3)
    with pytest.raises(qt.CompileError, match=f"'{name}'.* only the tensors"):
        qt.compile(LeavesPython(), (x,), methods={method: (x,)})


@pytest.mark.parametrize(
    ("model", "methods", "error", "message"),
    [
        (Translator, ["encode"], TypeError, "must map names"),
        (Translator, {"decode": ()}, ValueError, "no such method"),
        (Translator, {"forward": ()}, ValueError, "example_inputs is for that"),
        (Translator, {"reset": ()}, ValueError, "its own use for the name 'reset'"),
        (lambda: torch.relu, {"encode": ()}, TypeError, "for an nn.Module"),
    ],
)
def test_bad_methods(model, methods, error, message):
    with pytest.raises(error, match=message):
        qt.compile(model(), (torch.ones(128),), methods=methods)


def relative_error(actual, expected):
    return float((torch.cat(actual, 1) - (exact := torch.cat(expected, 1))).norm() / exact.norm())


@pytest.mark.parametrize(
    ("make", "shape", "options"),
    [
        (streaming_network, (1, 4, 3), {"strict": True}),
        (lambda: GrowingCache(2), (2, 3, 8), GROWING),
    ],
    ids=["streaming", "growing"],
)
def test_quantized_model_keeps_the_state(make, shape, options):
    model, inputs = make(), torch.randn(4, *shape)
    int8 = pickle.loads(pickle.dumps(qt.quantize(model, torch.randn(16, *shape).unbind())))
    fast = qt.compile(int8, (inputs[0],), **options)
    assert all(row.is_integer for row in fast.report().rows if row.has_weights)
    with torch.no_grad():
        expected, quantized = list(map(model, inputs)), list(map(int8, inputs))
        assert relative_error(quantized, expected) < 0.03
        assert relative_error(list(map(fast, inputs)), quantized) < 0.01
        int8.reset()
        assert_same_bits(int8(inputs[0]), quantized[0])


def test_calibration_goes_through_the_state():
    class Integrator(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.total = nn.Linear(8, 8), torch.zeros(2, 8)

        def forward(self, x):
            self.total += x
            return self.layer(self.total)

    # The layer's input ends up far above that of any one call from the start.
    model, inputs = Integrator(), torch.rand(24, 2, 8).unbind()
    int8 = qt.quantize(model, inputs, activations="static")
    with torch.no_grad():
        assert relative_error(list(map(int8, inputs)), list(map(model, inputs))) < 0.02


def test_calibration_starts_again_when_a_cache_is_full():
    model, inputs = StaticCache(), torch.randn(10, 1, 3, 8).unbind()
    int8 = qt.quantize(model, inputs)
    with torch.no_grad():
        assert relative_error(list(map(int8, inputs[:4])), list(map(model, inputs[:4]))) < 0.03
