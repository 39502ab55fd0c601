"""Named tensors under capture: traces, exported programs and qt.compile."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor import named
from support.ir import result_claims
from support.named_cases import FAMILIES, assert_matches, make_inputs, run, shuffled, with_names
from support.running import interpret, run_everywhere, trace

pytestmark = pytest.mark.filterwarnings("error::torch.jit.TracerWarning")


class Cases(nn.Module):
    """Runs a family of cases, on inputs whose axes are shuffled."""

    def __init__(self, family):
        super().__init__()
        self.family = family

    def forward(self, inputs):
        return {key: run(case[0], inputs) for key, case in FAMILIES[self.family].items()}

    def check(self, results, inputs):
        for key, (_, positional, names) in FAMILIES[self.family].items():
            for actual, expected in zip(results[key], run(positional, inputs), strict=True):
                assert_matches(actual, expected, names, ordered=False, where=key)


# Exporting is slow, and the elementwise cases have no marker that the others lack.
@pytest.mark.parametrize(
    ("family", "route"),
    [(family, "live") for family in FAMILIES]
    + [(family, "exported") for family in FAMILIES if family != "elementwise"],
)
def test_every_method_compiles(family, route):
    cases, example, inputs = Cases(family), with_names(make_inputs(), 1), make_inputs()
    model = cases
    if route == "exported":
        model = torch.export.export(cases, (example,))
        cases.check(model.module()(with_names(inputs, 1)), inputs)
    cases.check(qt.compile(model, (example,), target="reference")(with_names(inputs, 2)), inputs)


@pytest.mark.parametrize("family", FAMILIES)
def test_pytorch_replays_a_trace_of_every_method(family):
    def model(inputs):
        results = Cases(family)(with_names(inputs, 1))
        return tuple(x.values for case in results.values() for x in case)

    traced, inputs = trace(model, make_inputs()), make_inputs()
    # TorchScript optimizes a graph after it has run.
    for _ in range(3):
        torch.testing.assert_close(traced(inputs), model(inputs))


def attention(x):
    """Self-attention in two heads, on [batch, seq, feature]."""
    query = x.split("feature", ("head", "depth"), head=2)
    key = query.rename("seq", "key")
    weights = (query * key / query.size("depth") ** 0.5).sum("depth").softmax("key")
    return weights.dot("key", key).merge(("head", "depth"), "feature")


def positional_attention(x):
    heads = x.unflatten(2, (2, -1)).transpose(1, 2)
    weights = (heads @ heads.mT / heads.size(3) ** 0.5).softmax(3)
    return (weights @ heads).transpose(1, 2).flatten(2)


AXES = ("batch", "seq", "feature")


class Attention(nn.Module):
    """Names its input itself, so that it can be traced."""

    def forward(self, x):
        return attention(qt.NamedTensor(x, AXES)).transpose(*AXES).values


def sample(batch=2):
    return named.randn(batch, 3, 8, names=AXES)


def test_names_arrive_in_the_ir():
    x = sample()
    fast = qt.compile(attention, x, target="reference")
    imported = fast.mlir("imported")
    assert "[batch: 2, seq: 3, feature: 8]" in imported and "qtensor.regroup" in imported
    assert imported.count("qtensor.dot") == 2
    result = run_everywhere(Attention(), x.values)
    torch.testing.assert_close(result, positional_attention(x.values))


def test_any_axis_order_and_batch_size_after_loading(tmp_path):
    qt.compile(attention, (sample(),), dynamic={"batch": 8}).save(tmp_path / "model.qtm")
    fast = qt.load(tmp_path / "model.qtm")
    for batch in (1, 5):
        x = sample(batch)
        for given in (x, x.transpose("batch"), x.values, x.numpy()):
            assert_matches(fast(given), positional_attention(x.values), AXES)
    with pytest.raises(ValueError, match=r"input 0 must have the axes .*'seq'.*, but has .*'time'"):
        fast(x.rename("seq", "time"))


def test_dynamic_axis_is_merged_split_and_looked_up_by():
    table, conv = named.randn(5, 4, names=("word", "c")), named.nn.Conv1d(4, 2, 2).spec("c", "t")

    def model(ids):
        x = table[{"word": ids.clamp(0, 4)}]
        rows = x.merge(("batch", "t"), "row").exp()
        return rows.split("row", ("batch", "t"), batch=x.size("batch")) + x, conv(x)

    conv.requires_grad_(False)
    example, ids = (
        named.randint(5, (batch, 3, 2), names=("batch", "t", "k"), dtype=torch.int32)
        for batch in (2, 5)
    )
    fast = qt.compile(model, (example,), dynamic={"batch": 8}, target="reference")
    for actual, expected in zip(fast(ids), model(ids), strict=True):
        assert_matches(actual, expected.values, expected.dims)


def test_tensors_with_a_quantized_dtype():
    def model(x):
        codes = x.op(lambda raw: torch.quantize_per_tensor(raw, 0.125, 128, torch.quint8))
        return codes.transpose("seq").relu().merge(("seq", "feature"), "f").op(torch.dequantize)

    x = sample()
    assert_matches(
        interpret(model, x), (x.values * 8).round().relu().flatten(1) / 8, ("batch", "f")
    )


def test_nested_inputs_and_results_keep_their_masks():
    def model(inputs, bias):
        total = inputs["x"].sum()
        return {"total": total, "plain": (total.values + bias, None)}

    x, bias = sample().mask_to("batch"), torch.randn(2)
    fast = qt.compile(model, ({"x": x}, bias), names=[None, ("batch",)], target="reference")
    result = fast({"x": x.transpose("seq")}, bias)
    assert_matches(result["total"], x.values.sum((1, 2)), ["batch"])
    assert result["total"].shape == {}
    torch.testing.assert_close(result["plain"], (x.values.sum((1, 2)) + bias, None))


def test_names_that_contradict_an_example():
    with pytest.raises(ValueError, match="input 0 has the axes"):
        qt.compile(attention, (sample(),), names=[("a", "b", "c")])


def test_trace_runs_in_pytorch_and_compiles_for_other_sizes():
    traced, x = torch.jit.trace(Attention(), sample().values), torch.randn(5, 4, 6)
    for _ in range(3):
        torch.testing.assert_close(traced(x), positional_attention(x))
    fast = qt.compile(traced, (qt.NamedTensor(x, AXES),), target="reference")
    torch.testing.assert_close(fast(shuffled(qt.NamedTensor(x, AXES), 1)), positional_attention(x))


class NamedAttention(nn.Module):
    def forward(self, x):
        return attention(x)


def test_exported_program_keeps_its_names():
    example, x = sample(), sample(5)
    shapes = torch.export.ShapesCollection()
    shapes[example.values] = {0: torch.export.Dim("batch", max=8)}
    program = torch.export.export(NamedAttention(), (example,), dynamic_shapes=shapes)
    fast = qt.compile(program, dynamic={"batch": 8}, target="reference")
    assert_matches(fast(x.transpose("batch")), positional_attention(x.values), AXES)
    with pytest.raises(TypeError, match="in this order, as when the program was exported"):
        qt.compile(program, (example.transpose("seq"),))


def test_capture_leaves_an_earlier_product_real():
    a, b = named.randn(3, names="seq"), named.randn(8, names="feature")
    product, x = a * b, sample()

    class Model(nn.Module):
        def forward(self, x):
            return x + product

    expected = x.values + a.values.outer(b.values)
    assert_matches(torch.export.export(Model(), (x,)).module()(x), expected, AXES)
    assert_matches(Model()(x), expected, AXES)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_model_that_cannot_be_traced_is_exported():
    def model(x):
        return x.op(lambda raw: torch.cond(raw.sum() > 0, torch.sin, torch.cos, (raw,))).sum("seq")

    x = sample().abs()
    assert_matches(interpret(model, x), x.values.sin().sum(1), ("batch", "feature"))


def test_saved_files_in_a_new_process(tmp_path):
    """A .qtm file with plain results needs no torch, and the others no import of qt.named."""
    x = sample()
    qt.compile(lambda x: attention(x).values, (x,)).save(tmp_path / "model.qtm")
    trace(Attention(), x.values).save(tmp_path / "model.pt")
    torch.export.save(torch.export.export(NamedAttention(), (x,)), tmp_path / "model.pt2")
    script = """
import sys, numpy as np, qtensor as qt
x = np.random.default_rng(0).random((2, 3, 8), "float32")
expected = qt.load("model.qtm")(x)
assert "torch" not in sys.modules
assert np.allclose(qt.compile("model.pt2", target="reference")(x).numpy(), expected)
assert np.allclose(qt.compile("model.pt", (x,), target="reference")(x), expected)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "contract", [lambda x, w: x.dot("c", w), lambda x, w: (w * x).sum("c")], ids=["dot", "product"]
)
def test_per_channel_eps_follows_its_axis_through_a_quantized_dot(contract):
    steps, weight = 2.0 ** -torch.arange(4, 10), torch.randn(8, 6)

    def quantize(x):
        return torch.fake_quantize_per_tensor_affine(x, 1 / 16, 128, 0, 255)

    def quantized_weight():
        zeros = torch.zeros(6, dtype=torch.int32)
        return torch.fake_quantize_per_channel_affine(weight, steps, zeros, 1, -127, 127)

    def model(x):
        y = contract(x.op(quantize), qt.NamedTensor(quantized_weight(), ("c", "out")))
        return y.rename("out", "o").transpose("n", "o", "t").values

    x = named.randn(3, 8, 5, names=("t", "c", "n"))
    fast = qt.compile(model, (x,), strict=True)
    assert torch.equal(fast(x), torch.einsum("tcn,co->not", quantize(x.values), quantized_weight()))
    assert [row.is_integer for row in fast.report().rows if row.has_weights] == [True]
    torch.testing.assert_close(result_claims(fast)[0].eps, steps.double().view(1, 6, 1) / 16)


def error_of(model, *inputs, **options):
    """The source line of the one error, and its message."""
    with pytest.raises(qt.CompileError) as refusal:
        interpret(model, *inputs, **options)
    name = re.escape(Path(__file__).name)
    ((line, message),) = re.findall(rf"{name}:(\d+)(?::\d+)?: error: (.*)", str(refusal.value))
    return Path(__file__).read_text().splitlines()[int(line) - 1].strip(), message


class Mistaken(nn.Module):
    def forward(self, x):
        return x + x.narrow("seq", 0, 1)


def test_name_error_has_the_line_and_the_module():
    line, message = error_of(nn.Sequential(nn.Identity(), Mistaken()), sample())
    assert line == 'return x + x.narrow("seq", 0, 1)'
    assert message == (
        "'seq' has sizes 3 and 1, in [batch: 2, seq: 3, feature: 8] and "
        "[batch: 2, seq: 1, feature: 8] (in module 1)"
    )


def test_unsupported_method_has_its_line():
    line, message = error_of(lambda x: x.view(-1), sample())
    assert "x.view(-1)" in line and "a NamedTensor has no 'view'" in message


@pytest.mark.parametrize(
    ("model", "op"),
    [
        (lambda x: x.nonzero(), "nonzero"),
        (lambda x: x.unique(), "unique"),
        (lambda x: x.unique("seq"), "unique"),
        (lambda x: x[x > 0], "masked_select"),
    ],
)
def test_size_that_depends_on_the_data(model, op):
    line, message = error_of(model, sample())
    assert op in line and op in message and "depends on" in message


def test_a_product_divided_by_a_dynamic_size():
    def model(x):
        return (x * x.rename("seq", "key") / x.size("batch")).sum("feature")

    x = sample()
    fast = qt.compile(model, (x,), target="reference", dynamic={"batch": 4})
    for batch in (x, x[{"batch": slice(1)}]):
        torch.testing.assert_close(fast(batch).values, model(batch).values)


def test_a_traced_product_keeps_its_divisor():
    def model(x):
        count = x.size("seq")
        product = x * x.rename("seq", "key") / count
        count += 1
        return product.sum("feature")

    x = sample()
    torch.testing.assert_close(interpret(model, x).values, model(x).values)


def test_result_with_bound_dims():
    with pytest.raises(qt.CompileError, match=r"returns a tensor with the bound dims \(row\)"):
        interpret(lambda x: x[qt.Dim("row")] * 2, torch.randn(2, 3))


@pytest.mark.parametrize("model", [lambda a, b: a @ b, lambda a, b: a + b])
def test_names_of_an_ordinary_model_are_checked(model):
    inputs = torch.randn(3, 3), torch.randn(3, 3)
    line, message = error_of(model, *inputs, names=[("B", "X"), ("C", "E")])
    assert "lambda a, b" in line
    assert all(f"{name}: 3" in message for name in "BXCE"), message


def test_ordinary_networks_compile_with_every_axis_named():
    conv, norm, linear = nn.Conv2d(3, 3, 3, padding=1), nn.LayerNorm(8), nn.Linear(8, 8)
    head = nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    nn.ModuleList([conv, norm, linear, head]).requires_grad_(False)

    def model(image, x):
        gated = conv(image).relu() * image.mean((2, 3), keepdim=True) + image
        causal = (x @ x.mT).masked_fill(torch.ones(3, 3).tril() == 0, -1e9).softmax(-1) @ x
        return head(gated), x + positional_attention(linear(norm(x))) + causal

    inputs = torch.randn(2, 3, 6, 6), sample().values
    actual = interpret(model, *inputs, names=[("batch", "c", "h", "w"), AXES])
    torch.testing.assert_close(actual, model(*inputs))
