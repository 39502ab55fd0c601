"""What `report` says of a compiled model."""

import re
from collections import OrderedDict
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor._report import time_modules
from support.grids import Grid
from support.models import Classifier, quantized
from support.running import batched

ACTIVATIONS, WEIGHTS = Grid(0.25, 0, 0, 15), Grid(0.125, 0, -8, 7)


class QuantizedLinear(nn.Linear):
    def forward(self, x):
        weight = WEIGHTS.quantize(self.weight, "qat")
        y = nn.functional.linear(ACTIVATIONS.quantize(x, "qat"), weight)
        return Grid(0.5, 0, 0, 63).quantize(y, "qat")


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.exact, self.plain = QuantizedLinear(8, 6, bias=False), nn.Linear(6, 3)
        nn.init.uniform_(self.exact.weight, -2, 2)

    def forward(self, x):
        return self.plain(self.exact(x))


X = torch.ones(4, 8)


@pytest.fixture(scope="module")
def fast():
    torch.manual_seed(0)
    return qt.compile(Mixed().eval(), (X,))


def test_rows_tell_integer_layers_from_float_ones(fast):
    report = fast.report()
    assert isinstance(report, qt.Report)
    exact, plain = (row for row in report.rows if row.has_weights)
    assert (exact.module, exact.is_integer, exact.reason) == ("exact", True, "")
    assert "0.5" in exact.eps
    assert exact.bits.startswith("4 x 4 ")
    assert (plain.module, plain.is_integer) == ("plain", False)
    assert "weight" in plain.reason
    assert all(row.seconds is None for row in report.rows)


def test_table_has_a_line_for_each_row(fast):
    report = fast.report()
    assert str(report) == repr(report)
    for row in report.rows:
        cells = (row.module, row.precision)
        assert any(all(cell in line for cell in cells) for line in str(report).splitlines())
        assert row.reason in str(report)


def test_totals(fast):
    report = fast.report()
    exact, plain = (row for row in report.rows if row.has_weights)
    assert (exact.multiplies, exact.integer_multiplies) == (4 * 8 * 6, 4 * 8 * 6)
    assert (plain.multiplies, plain.integer_multiplies) == (4 * 6 * 3, 0)
    assert (report.multiplies, report.integer_share) == (264, 192 / 264)
    # The quantizers have a few constants too.
    assert 0 <= exact.weight_bytes - 8 * 6 < 16 and 0 <= plain.weight_bytes - 4 * (6 * 3 + 3) < 16
    assert re.search(rf"^total +{report.weight_bytes} B +264$", str(report), re.MULTILINE)
    assert "1 of 2 modules with weights, and 72.7% of the multiplies" in str(report)


def test_multiplies_follow_the_dynamic_sizes():
    x = torch.zeros(3, 4, 9)
    options = {"names": [("batch", "channels", "time")], "dynamic": {"batch": 50}}
    fast = qt.compile(nn.Conv1d(4, 6, 3, groups=2), (x,), **options)
    for report, rows in [(fast.report(), 50), (fast.report(x), 3)]:
        assert report.multiplies == rows * 6 * 7 * 2 * 3
        assert ("at its bound" in str(report)) == (rows == 50)


def test_shared_weights_count_once():
    first, second = nn.Linear(64, 64, bias=False), nn.Linear(64, 64, bias=False)
    second.weight = first.weight
    fast = qt.compile(nn.Sequential(first, second), (torch.zeros(1, 64),), target="reference")
    assert fast.report().weight_bytes == 4 * 64 * 64


class Lookup(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.table, self.steps = (30 * torch.randn(9, 8)).to(dtype), torch.rand(9, 1)

    def forward(self, ids):
        return F.embedding(ids, self.table).float() * F.embedding(ids, self.steps)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.int8, ("i8 table", True, "")),
        (torch.float32, ("f32 table", False, "its table is not quantized")),
    ],
)
def test_an_embedding_is_judged_by_its_table(dtype, expected):
    (row,) = qt.compile(Lookup(dtype), (torch.arange(5),), target="reference").report().rows
    assert (row.precision, row.is_integer, row.reason) == expected


def _deep_report(name_of):
    """Of 60 layers with long names, one is in float, and is the smallest."""
    layers = [QuantizedLinear(8, 8, bias=False) for _ in range(59)] + [nn.Linear(8, 1)]
    blocks = nn.Sequential(OrderedDict((name_of(n), layer) for n, layer in enumerate(layers)))
    model = nn.Sequential(OrderedDict({"ü" * 90: blocks}))
    report = qt.compile(model, (X,), target="reference").report()
    assert sum(row.has_weights for row in report.rows) == 60
    assert max(map(len, str(report).splitlines())) <= 100
    return str(report)


def test_blocks_that_repeat_share_a_line():
    table = _deep_report(str)
    assert re.search(r"ü\.\* \(59\) .* 15\.1 k", table) and re.search(r"ü\.59 .*\[1\]", table)
    assert len(table.splitlines()) < 10


def test_long_table_keeps_the_layers_in_float():
    table = _deep_report("layer{}".format)
    assert re.search(r"layer59 .*\[1\]", table) and "37 other modules" in table
    assert len(table.splitlines()) <= 30


def test_inputs_add_times(fast):
    timed = fast.report(X)
    assert [row.module for row in timed.rows] == [row.module for row in fast.report().rows]
    assert all(row.seconds > 0 for row in timed.rows if row.has_weights)
    assert str(timed) != str(fast.report())
    with pytest.raises(TypeError, match="float32"):
        fast.report(X.double())


def test_inputs_add_limits(fast):
    assert all(row.limit_seconds is None for row in fast.report().rows)
    timed = fast.report(X)
    assert all(row.limit_seconds > 0 for row in timed.rows if row.has_weights)
    assert "limit" in str(timed).splitlines()[0].split()


def test_compute_limits_are_in_proportion_to_the_products():
    model = nn.Sequential(nn.Linear(8, 24), nn.Linear(24, 40)).eval()
    fast = qt.compile(model, (torch.zeros(2, 8),), **batched(torch.zeros(2, 8)))
    with pytest.raises(ValueError, match="run the model first"):
        fast.limits()
    fast(torch.zeros(3, 8))
    compute = {module: seconds for module, seconds, _ in fast.limits() if seconds}
    assert compute["1"] / compute["0"] == pytest.approx(40 / 8)
    fast(torch.zeros(0, 8))
    assert not any(seconds for _, seconds, _ in fast.limits())


def test_time_of_a_module_is_the_sum_of_its_best_launches():
    cold, warm = [("a", 9.0), ("b", 2.0), ("a", 8.0)], [("a", 1.0), ("b", 3.0), ("a", 4.0)]
    runs = iter([cold])
    assert time_modules(lambda: next(runs, warm)) == {"a": 5.0, "b": 2.0}


@pytest.mark.parametrize("state", ["qat", "converted"])
def test_every_layer_of_a_quantized_network_is_named(state):
    model, x = quantized(Classifier, state)
    rows = qt.compile(model, (x,), target="reference").report().rows
    layers = {row.module: row.is_integer for row in rows if row.has_weights}
    assert layers == {"stem.0": True, "body.0": True, "head.1": True}


def test_interpreter_has_the_same_rows_but_no_times(fast):
    torch.manual_seed(0)
    interpreter = qt.compile(Mixed().eval(), (X,), target="reference")
    assert interpreter.report().rows == [
        replace(row, instructions="") for row in fast.report().rows
    ]
    with pytest.raises(ValueError, match="cannot be timed"):
        interpreter.report(X)


def test_loaded_model_has_no_report(fast, tmp_path):
    fast.save(tmp_path / "model.qtm")
    with pytest.raises(ValueError, match="holds no report"):
        qt.load(tmp_path / "model.qtm").report()


def _quantize_by_token(x):
    step = x.abs().amax(-1, keepdim=True).clamp(min=1e-5) / 127
    return (x / step).round().clamp(-127, 127) * step


class Layer(nn.Module):
    def __init__(self, quantize_input, make_weight, after=lambda y: y):
        super().__init__()
        self.quantize_input, self.make_weight, self.after = quantize_input, make_weight, after
        self.weight = nn.Parameter(torch.randn(8, 8))

    def forward(self, x):
        return self.after(F.linear(self.quantize_input(x), self.make_weight(self.weight)))


def _static(x):
    return WEIGHTS.quantize(x, "qat")


def _round_groups(weight):
    groups = weight.view(8, 2, 4)
    steps = groups.abs().amax(2, keepdim=True) / 7
    return ((groups / steps).round() * steps).view(8, 8)


def _quantize_by_block(x):
    return _quantize_by_token(x.view(4, 2, 4)).view(4, 8)


def _product_types(fast):
    """The element type of each matmul in the integer IR, in program order."""
    text = fast.mlir("integer", weights=False)
    return re.findall(r"qtensor\.contract .* -> !qtensor\.tensor<\[.*?\], (\w+)", text)


def test_run_time_quantizers_make_no_layer_float():
    # Each step moves past the ReLU, and so ends up in another module than its matmul.
    layers = [Layer(_quantize_by_token, _static) for _ in range(2)]
    fast = qt.compile(nn.Sequential(layers[0], nn.ReLU(), layers[1]), (X,), target="reference")
    assert _product_types(fast) == ["i32", "i32"]
    rows = fast.report().rows
    assert [row.module for row in rows if row.has_weights] == ["0", "2"]
    assert all(row.is_integer and not row.reason and not row.float_ops for row in rows)


def test_an_input_with_a_step_for_each_block_makes_no_layer_float():
    layer, x = Layer(_quantize_by_block, _static), torch.randn(4, 8)
    fast = qt.compile(layer, (x,), target="reference")
    (row,) = fast.report().rows
    assert row.has_weights and row.is_integer
    torch.testing.assert_close(fast(x), layer(x).detach())


def test_float_work_beside_a_run_time_quantizer_is_reported():
    layer = Layer(_quantize_by_token, _static, after=lambda y: y / y.T[:1, :1])
    (row,) = qt.compile(layer, (X,), target="reference").report().rows
    assert row.float_ops == "div"
    assert row.is_integer and not row.reason


@pytest.mark.parametrize(
    ("quantize_input", "make_weight", "reason"),
    [
        (_static, _round_groups, "its weights have no single step"),
        (_quantize_by_token, _round_groups, "its weights have no single step"),
        (_static, lambda w: _static(w) + w / 100, "its weights have no single step"),
        (torch.tanh, _static, "its input is not quantized"),
    ],
)
def test_quantized_weights_in_float_are_announced(quantize_input, make_weight, reason):
    layer = Layer(quantize_input, make_weight, after=torch.sigmoid)
    x = torch.randn(4, 8)
    with pytest.warns(qt.CompileWarning, match=reason):
        fast = qt.compile(layer, (x,), target="reference")
    assert _product_types(fast) == ["f32"]
    (row,) = fast.report().rows
    assert row.has_weights and not row.is_integer and row.reason.startswith(reason)
    torch.testing.assert_close(fast(x), layer(x).detach())


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("reference", ""),
        ("cpu:generic", "pmaddwd"),
        ("cpu:neon", "sdot"),
        ("cuda:sm_80", "mma.sync"),
    ],
)
def test_rows_name_the_instructions_of_the_target(target, instruction):
    rows = qt.compile(Mixed().eval(), (X,), target=target).report().rows
    found = {row.module: (row.instructions, row.slow_reason) for row in rows if row.has_weights}
    assert found == {"exact": (instruction, ""), "plain": ("", "")}


def test_contraction_without_an_instruction_says_why():
    class Gram(nn.Module):
        def forward(self, x):
            codes = ACTIVATIONS.quantize(x, "qat")
            return codes.T @ codes

    model = nn.Sequential(OrderedDict(gram=Gram()))
    report = qt.compile(model, (X,), target="cuda:sm_80", **batched(X, bound=4)).report()
    (row,) = (row for row in report.rows if row.multiplies)
    reason = "it has too few adjacent terms for the tensor cores"
    assert (row.module, row.instructions, row.slow_reason) == ("gram", "", reason)
    assert f"[1] On no matrix instruction because {reason}." in report.table
