"""`qt.quantize`: from a float model and some data to one that compiles."""

import copy
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.float_networks import (
    Encoder,
    Residual,
    images,
    relative_error,
    tokens,
    with_statistics,
)

ops = torch.ops.quantized_decomposed


def integer_layers(fast):
    return {row.module for row in fast.report().rows if row.has_weights and row.is_integer}


def static_quantizers(int8):
    return int8.graph.find_nodes(op="call_function", target=ops.quantize_per_tensor.tensor)


def test_convolutional_network():
    model = Residual().train()
    before = copy.deepcopy(model.state_dict())
    # One row at a time, from a generator, and as NumPy arrays.
    int8 = qt.quantize(model, (images(1).numpy() for _ in range(16)))
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    # One in front of each layer, and one in front of the pool.
    assert [node.args[3:5] for node in static_quantizers(int8)] == [(0, 255)] * 7
    fast = qt.compile(
        int8,
        (images(2, 10),),
        names=[("batch", "c", "h", "w")],
        dynamic={"batch": 8},
        strict=True,
        requantize="integer",
    )
    assert integer_layers(fast) == set(Residual.LAYERS)
    for x in (images(1, 10), images(7, 10)):
        assert relative_error(fast(x), model.eval()(x)) < 0.02
        assert relative_error(fast(x), int8(x)) < 0.005


def test_transformer():
    model, batches, batch = Encoder(), [tokens(4, 9), tokens(3, 5)], tokens(5, 20)
    int8 = qt.quantize(model, batches)
    fast = qt.compile(
        int8,
        batches[0],
        names=[("batch", "length")] * 2,
        dynamic={"batch": 8, "length": 32},
        strict=True,
    )
    assert integer_layers(fast) == set(Encoder.LAYERS)
    for own in (batch, tokens(1, 1)):
        assert relative_error(fast(**own)["hidden"], model(**own)["hidden"]) < 0.01

    static = qt.quantize(model, batches, activations="static")
    assert relative_error(static(**batch)["hidden"], model(**batch)["hidden"]) > 0.05


class Calls(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.matrix = nn.Parameter(torch.randn(8, 5))
        with_statistics(self)

    def forward(self, x):
        return self.function(self, x, *self.layers)


def conv(**options):
    return nn.Conv2d(3, 3, 3, padding=1, **options)


def write_through_a_view(_, x, first, second):
    y = first(x)
    early = second(y)
    y[:, 0].mul_(3)
    return early, second(y)


def result_read_twice(_, x, layer, norm):
    y = layer(x)
    return norm(y), y.sigmoid()


# Each with the number of its modules that multiply by weights.
STRUCTURES = {
    "write_through_a_view": lambda: (Calls(write_through_a_view, conv(), conv()), 2),
    "result_read_twice": lambda: (Calls(result_read_twice, conv(), nn.BatchNorm2d(3)), 1),
    "compares_in_place": lambda: (Calls(lambda _, x, f: f(x) - x.exp().gt_(0), conv()), 1),
    "weights_shared_by_norms": lambda: (
        Calls(lambda _, x, f, a, b: (a(f(x)), b(f(-x))), conv(), *map(nn.BatchNorm2d, (3, 3))),
        1,
    ),
    "norm_without_weights": lambda: (
        nn.Sequential(conv(), nn.BatchNorm2d(3, affine=False), nn.ReLU(inplace=True)).eval(),
        1,
    ),
    "transposed_in_groups": lambda: (
        with_statistics(nn.Sequential(nn.ConvTranspose2d(3, 6, 2, 2, groups=3), nn.BatchNorm2d(6))),
        1,
    ),
    "returns_a_sum": lambda: (Calls(lambda _, x, f, g: F.relu(f(x) + g(x)), conv(), conv()), 2),
    "matmul": lambda: (Calls(lambda model, x: x @ model.matrix), 1),
    "attention_module": lambda: (
        Calls(lambda _, x, f: f(x[:, 0]), nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)),
        3,
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_structures(name):
    (model, count), x = STRUCTURES[name](), images(8)
    fast = qt.compile(qt.quantize(model, [x]), (x,), target="reference", strict=True)
    with torch.no_grad():
        results = [torch.utils._pytree.tree_leaves(own(x)) for own in (fast, model)]
    assert max(map(relative_error, *results)) < 0.03
    assert len({row.module for row in fast.report().rows if "i8 -> i32" in row.precision}) == count


def test_model_that_takes_only_one_row():
    model = Calls(lambda _, x, f: f(x) if len(x) == 1 else -f(x), nn.Linear(8, 4))
    x = torch.randn(1, 8)
    int8 = qt.quantize(model, [x])
    assert relative_error(int8(x), model(x)) < 0.02
    with pytest.raises(qt.CompileError, match="exported for size 1"):
        qt.compile(int8, (torch.randn(2, 8),))


def test_model_that_takes_only_the_rows_of_its_batch():
    model, x = (
        Calls(lambda _, x, f: f(x) if len(x) > 2 else -f(x), nn.Linear(8, 4)),
        torch.randn(5, 8),
    )
    assert relative_error(qt.quantize(model, [x])(x), model(x)) < 0.02


def test_range_estimators():
    x = torch.randn(30_000, 4)
    x[0] = 40

    def ends(ranges):
        int8 = qt.quantize(nn.Linear(4, 2), x.split(5000), ranges=ranges)
        step, zero_point = float(int8.model_input_scale), int(int8.model_input_zero_point)
        return -zero_point * step, (255 - zero_point) * step

    def squared_error(low, high):
        step = (high - low) / 255
        return ((x.clamp(low, high) / step).round() * step - x).square().sum()

    assert ends("minmax") == pytest.approx((float(x.min()), 40), abs=0.1)
    assert ends("auto")[0] <= ends("minmax")[0] and ends("auto")[1] >= ends("minmax")[1]
    assert ends("percentile") == pytest.approx(np.percentile(x, [0.01, 99.99]), abs=0.1)
    assert squared_error(*ends("mse")) < squared_error(x.min(), 40)


@pytest.mark.parametrize("bits", [8, 4])
def test_each_channel_of_the_weights_has_its_own_step(bits):
    model = nn.Linear(16, 3, bias=False).requires_grad_(False)
    model.weight *= torch.tensor([[1e-2], [1], [1e2]])
    int8 = qt.quantize(model, [torch.eye(16)], weight_bits=bits)
    errors = (int8(torch.eye(16)) - model.weight.T).square().mean(0).sqrt()
    steps = model.weight.abs().amax(1) / (2 ** (bits - 1) - 1)
    assert ((0.1 * steps < errors) & (errors < 0.5 * steps)).all()


def test_keep_float():
    model, x = Residual(), images()
    int8 = qt.quantize(model, [x], keep_float=["first", "*.conv2"])
    fast = qt.compile(int8, (x,), target="reference")
    assert integer_layers(fast) == {"stem", "second.conv1", "head"}
    assert relative_error(fast(x), model(x)) < 0.02


@pytest.mark.parametrize("arrange", [lambda w: w, lambda w: w.T], ids=["plain", "transposed"])
def test_keep_float_holds_for_weights_that_are_read_elsewhere(arrange):
    model = Calls(lambda _, x, f, g: f(x) @ arrange(g.weight), nn.Linear(8, 8), nn.Linear(8, 8))
    *_, (name, _) = model.named_modules()
    int8 = qt.quantize(model, [torch.randn(4, 8)], keep_float=name)
    assert [layer.is_integer for layer in int8.summary.layers] == [True, False]


def holding(value):
    x = torch.ones(2, 4)
    x[1, 2] = value
    return x


GOOD = torch.ones(2, 4)


@pytest.mark.parametrize(
    ("batches", "error", "message"),
    [
        ([], ValueError, "there is no calibration data"),
        (iter(()), ValueError, "there is no calibration data"),
        ([GOOD[:0]], ValueError, r"input 0 of calibration batch 0 is empty: its shape is \(0, 4\)"),
        ([{"input": holding(torch.inf)}], ValueError, "input 'input' of .* holds an infinity"),
        ([GOOD, holding(torch.nan)], ValueError, "batch 1 is not finite: it holds NaN"),
        ([GOOD, holding(3e38)], ValueError, "batch 1, the input .* of module 1 are not finite"),
        ([GOOD, torch.ones(2, 5)], ValueError, r"batch 1 does not fit .* input.size\(\)\[1\] == 4"),
        ([GOOD, GOOD.double()], TypeError, "batch 1 has .*float64.* batch 0 has .*float32"),
        (GOOD, TypeError, r"for a single one, pass \[batch\]"),
        ([{"a": GOOD, "b": GOOD}], TypeError, "batch 0 does not suit the model"),
        (["some text"], TypeError, "batch 0 holds no torch tensor"),
        ([GOOD.double()], ValueError, "the model fails on calibration batch 0"),
    ],
)
def test_bad_data(batches, error, message):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    model[0].weight.data.fill_(2)
    with pytest.raises(error, match=message):
        qt.quantize(model, batches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": "entropy"}, "ranges must be one of .*'percentile'"),
        ({"activations": "dynamic"}, "activations must be one of"),
        ({"weight_bits": 16}, "weight_bits must be one of"),
        ({"keep_float": "layer.0"}, "no such module; did you mean 'layers.0'"),
        ({"keep_float": "layers"}, "no float convolution or linear layer outside keep_float"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        qt.quantize(Calls(lambda _, x, f: f(x), nn.Linear(4, 2)), [GOOD], **options)


def test_bad_models():
    with pytest.raises(TypeError, match=r"takes an nn\.Module, but got a function"):
        qt.quantize(lambda x: x, [GOOD])
    with pytest.raises(TypeError, match=r"'weight' is torch\.float64"):
        qt.quantize(nn.Linear(4, 2).double(), [GOOD])
    with pytest.raises(qt.CompileError, match="PyTorch cannot export the model"):
        qt.quantize(Calls(lambda _, x, f: f(x) if x.sum() > 0 else x, nn.Linear(4, 2)), [GOOD])
    with pytest.raises(TypeError, match="before it is exported"):
        qt.quantize(qt.quantize(nn.Linear(4, 2), [GOOD]), [GOOD])


def assign_to_data(_, x, first, second):
    y = first(x)
    y.data = y.data.tanh()
    return second(y)


def write_through_data(_, x, first, second):
    y = first(x)
    y.data.clamp_(-0.1, 0.1)
    return second(y)


def keep_for_inspection(model, x, first, second):
    model.hidden = first(x)
    return second(model.hidden)


@pytest.mark.filterwarnings("ignore:The tensor attribute self.hidden was assigned")
@pytest.mark.parametrize("function", [assign_to_data, write_through_data, keep_for_inspection])
def test_what_the_exporter_could_drop(function):
    model, x = Calls(function, nn.Linear(8, 8), nn.Linear(8, 4)), torch.randn(16, 8)
    fast = qt.compile(qt.quantize(model, [x]), (x,), target="reference")
    assert relative_error(fast(x.flip(0)), model(x.flip(0))) < 0.02


def remember_the_input(model, x, layer):
    previous, model.previous = getattr(model, "previous", x), x
    return layer(x + previous)


def count_calls(model, x, layer):
    model.calls = getattr(model, "calls", 0) + 1
    return layer(x) * (model.calls < 100)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (remember_the_input, "changes its own state .* 'previous'"),
        (count_calls, "changes its own state .* 'calls'"),
        (lambda _, x, f: f(x) + random.uniform(1, 1e6), r"py:\d+: .* does not agree"),
        (lambda _, x, f: f(x if torch.compiler.is_exporting() else x.round()), "on other values"),
    ],
    ids=["attribute", "counter", "python_number", "other_path"],
)
def test_unfaithful_export_is_refused(function, message):
    random.seed(0)
    with pytest.raises(qt.CompileError, match=message):
        qt.quantize(Calls(function, nn.Linear(4, 2)), [GOOD])


def test_assertion_is_kept():
    def function(_, x, layer):
        torch._assert_async((x > 0).all())
        return layer(x)

    fast = qt.compile(qt.quantize(Calls(function, nn.Linear(4, 2)), [GOOD]), (GOOD,))
    assert fast(GOOD).shape == (2, 2)
    with pytest.raises(ValueError, match="an assertion has failed"):
        fast(-GOOD)


def test_threads_take_turns():
    def work(model, x):
        # Long enough to overlap with the other thread's export.
        fast = qt.compile(qt.quantize(model, [x] * 50), (x,), target="reference")
        return qt.compare(model, fast, x).output_error

    models = [nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 4)) for _ in range(4)]
    with ThreadPoolExecutor(2) as pool:
        assert max(pool.map(work, models, torch.randn(4, 16, 8))) < 0.02


@pytest.mark.parametrize("progress", [True, False])
def test_progress_bar(progress, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    qt.quantize(nn.Linear(4, 2), [GOOD] * 3, progress=progress)
    shown = capsys.readouterr()
    assert not shown.out
    if progress:
        assert "Calibrating" in shown.err and "Quantized 1 of 1 layers" in shown.err
    else:
        assert not shown.err
