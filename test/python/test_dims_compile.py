"""Code with dims compiles, by every route, to what the positional code computes."""

import inspect
import re

import pytest
import torch
from torch.testing import assert_close

import qtensor as qt
from qtensor import dims
from support.dim_programs import CONSTRUCTS, Function, attention, scatter
from support.ir import result_claims
from support.running import Everywhere, batched, interpret, run_everywhere, run_tool, trace

CLOSE = {"atol": 1e-5, "rtol": 1e-5}


def quantize(x, scale=1 / 32):
    return torch.fake_quantize_per_tensor_affine(x, scale, 0, -128, 127)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("case", CONSTRUCTS, ids=lambda case: case.__name__)
def test_constructs(case):
    example, x = torch.randn(2, 4, 6).unbind()
    model = Function(lambda x: case(x)[0])
    expected = case(x)[1]
    assert_close(Everywhere(model, (example,), targets=["cpu"])(x), expected, **CLOSE)
    assert_close(interpret(torch.export.export(model, (example,)), x), expected, **CLOSE)


def test_dims_appear_in_the_imported_ir_alone():
    def upper(x):
        row, column = dims()
        return (x[row, column] * (row <= column)).order(row, column)

    fast = qt.compile(upper, (torch.zeros(2, 3),), target="reference")
    for op in ('dim "row"', 'dim "column"', "bind", "order", "index"):
        assert f"qtensor.{op} " in fast.mlir("imported")
        assert f"qtensor.{op} " not in fast.mlir("checked")


@pytest.mark.parametrize("transposed", [False, True])
def test_quantized_multiply_then_sum_is_an_integer_contraction(transposed):
    weight, scales = torch.randn(5, 16), 2.0 ** -torch.arange(3, 8)
    zeros = torch.zeros(5, dtype=torch.int32)

    def layer(x):
        batch, feature, out = dims()
        if transposed:
            w = weight.T[feature, out]
            w = torch.fake_quantize_per_channel_affine(w, scales, zeros, out, -128, 127)
        else:
            w = torch.fake_quantize_per_channel_affine(weight, scales, zeros, 0, -128, 127)
            w = w[out, feature]
        y = (quantize(x[batch, feature]) * w).sum(feature)
        return y.order(out, batch) if transposed else y.order(batch, out)

    x = torch.randn(3, 16)
    w = torch.fake_quantize_per_channel_affine(weight, scales, zeros, 0, -128, 127)
    expected, eps = quantize(x) @ w.T, scales[None].double() / 32
    if transposed:
        expected, eps = expected.T, eps.T
    compiled = Everywhere(layer, (x,), strict=True)
    assert compiled(x).equal(expected)
    assert result_claims(compiled.interpreter)[0].eps.equal(eps)
    integer = compiled.interpreter.mlir("integer")
    (contraction,) = re.findall(r"qtensor\.contract .*", integer)
    assert "f32" not in contraction
    assert not re.search(r"\[(\w+: )?\d+, (\w+: )?\d+, (\w+: )?\d+\], [iuf]", integer)


def test_files_and_dynamic_axes(tmp_path):
    example, x = torch.randn(3, 5, 8), torch.randn(7, 5, 8)
    trace(Function(attention), torch.randn(2, 4, 6)).save(tmp_path / "model.pt")
    shapes = (({0: torch.export.Dim.AUTO},),)
    exported = torch.export.export(Function(attention), (example,), dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "model.pt2")
    heads = x.view(7, 5, 2, 4).transpose(1, 2)
    expected = ((heads @ heads.mT / 2).softmax(-1) @ heads).transpose(1, 2).flatten(2)
    for model in (attention, tmp_path / "model.pt", tmp_path / "model.pt2"):
        fast = qt.compile(model, (example,), **batched(example))
        assert_close(fast(x), expected, **CLOSE)
        assert_close(fast(x[:1]), expected[:1], **CLOSE)


def test_a_dim_with_a_dynamic_size_flattens():
    def flatten(x):
        batch, feature, twice = dims(sizes=[None, None, 2])
        centred = x[batch, feature] - x[batch, feature].amax(feature)
        return centred.expand(twice).order((batch, twice), feature)

    example, x = torch.randn(1, 3), torch.randn(5, 3)
    fast = qt.compile(flatten, (example,), **batched(example))
    assert_close(fast(x), (x - x.amax(1, True)).repeat_interleave(2, 0))


def test_gather_at_indices_from_an_input():
    table = torch.randn(256, 3)

    def embed(ids):
        token, feature = dims()
        return table[ids[token].long(), feature].order(token, feature)

    ids = torch.tensor([255, 0, 7], dtype=torch.uint8)
    assert run_everywhere(embed, ids).equal(table[ids.long()])


def test_an_index_made_of_dims_may_count_from_the_end():
    def shift(x, by):
        i = dims(sizes=[5])
        return x[i - by].order(i)

    x = torch.randn(5)
    for model in (Function(lambda x: shift(x, 2)), Function(lambda x: shift(x, 5))):
        assert run_everywhere(model, x).equal(model(x))
        assert interpret(torch.export.export(model, (x,)), x).equal(model(x))
    with pytest.raises(ValueError, match="out of range for an axis of size 5"):
        interpret(torch.export.export(Function(lambda x: shift(x, 6)), (x,)), x)


def test_writing_the_diagonal_of_a_tensor_that_does_not_read_its_dim():
    def add_identity(x):
        i = dims()
        row = torch.zeros_like(x[i])
        row[i] = 1
        return row.order(i) + x

    x = torch.randn(3, 3)
    assert trace(add_identity, x)(x).equal(x + torch.eye(3))
    assert interpret(add_identity, x).equal(x + torch.eye(3))


def test_an_index_from_an_input_is_checked():
    def look_up(ids):
        token = dims()
        return torch.arange(4.0)[ids[token]].order(token)

    ids = torch.tensor([3, -4, -1], dtype=torch.int32)
    assert interpret(look_up, ids).equal(look_up(ids))
    with pytest.raises(ValueError, match=r"'ids'.*out of range"):
        qt.compile(look_up, (ids,), target="reference")(ids + 1)


def test_assignment_by_index():
    x = torch.randn(4, 6)
    torch.testing.assert_close(interpret(scatter, x), scatter(x), rtol=0, atol=0)


def add_rows(x, y):
    row = dims()
    left = x[row]
    right = y[row]
    return (left + right).order(row)


def test_a_clash_has_the_python_line():
    with pytest.raises(qt.CompileError) as refusal:
        qt.compile(add_rows, (torch.zeros(3), torch.zeros(4)))
    line = line_of(add_rows, "y[row]")
    assert re.search(rf"test_dims_compile\.py:{line}\b.*'row' has size 3", str(refusal.value))


def test_the_tools_find_a_clash_in_a_saved_trace(tmp_path):
    model, imported = tmp_path / "model.pt", tmp_path / "model.mlir"
    trace(Function(add_rows), torch.zeros(3), torch.zeros(3)).save(model)
    inputs = ("--input", "3xf32", "--input", "4xf32")
    run_tool("qt-translate", "--import-torchscript", model, *inputs, "-o", imported)
    errors = run_tool("qt-opt", imported, "--qtensor-resolve-dims", status=1).stderr
    line = line_of(add_rows, "y[row]")
    assert re.search(rf"test_dims_compile\.py:{line}:\d+: error: .*\brow\b", errors), errors
