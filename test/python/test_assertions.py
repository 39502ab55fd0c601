"""Assertions in scripted and exported models are checked, and writes to inputs are refused."""

import pytest
import torch

import qtensor as qt
from support.dim_programs import Function
from support.lines import marked_line
from support.running import assert_same_bits, batched, capture

GOOD, BAD = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, -2.0, 3.0])


def export(function, x, route):
    program = torch.export.export(Function(function), (x.clone(),))
    return program.run_decompositions() if route == "decomposed" else program


def asserts(x):
    assert bool(x.min() > 0), "a number is negative"  # here
    return x * 2


def raises(x):
    if bool(x.sum() > 0):
        if bool(x.min() < 0):
            raise ValueError(f"a number is negative: {float(x.min())}")  # here
        y = x * 2
    else:
        y = x - 1
    return y


@pytest.mark.parametrize("model", [asserts, raises])
def test_scripted_assertion(model):
    fast = qt.compile(torch.jit.script(model), (BAD,))
    with pytest.raises(ValueError, match=marked_line(model) + ".*a number is negative"):
        fast(BAD)
    assert_same_bits(fast(GOOD), model(GOOD))


def test_raise_on_the_side_that_is_not_taken_is_silent():
    assert_same_bits(qt.compile(torch.jit.script(raises), (GOOD,))(-GOOD), raises(-GOOD))


def limits_the_batch(x):
    assert x.size(0) != 2, "pairs are not taken"  # here
    return x * 2


@pytest.mark.parametrize("route", ["live", "scripted"])
def test_assertion_on_a_dynamic_size(route):
    fast = qt.compile(capture(limits_the_batch, route), (GOOD,), **batched(GOOD))
    with pytest.raises(ValueError, match=marked_line(limits_the_batch)):
        fast(GOOD[:2])
    assert_same_bits(fast(GOOD[:1]), GOOD[:1] * 2)


def asserts_in_the_graph(x):
    torch._assert_async(x.min() > 0, "a number is negative")
    return x * 2


def checks_a_number(x):
    torch._check((x < 0).sum().item() == 0)
    return x * 2


def asserts_on_one_side(x):
    return torch.cond(x.sum() > 0, asserts_in_the_graph, torch.neg, (x,))


@pytest.mark.parametrize("route", ["exported", "decomposed"])
@pytest.mark.parametrize("model", [asserts_in_the_graph, checks_a_number, asserts_on_one_side])
def test_exported_assertion(model, route):
    fast = qt.compile(export(model, GOOD, route))
    with pytest.raises(ValueError, match="an assertion fails"):
        fast(BAD)
    assert_same_bits(fast(GOOD), GOOD * 2)
    if model is asserts_on_one_side:
        assert_same_bits(fast(-GOOD), GOOD)


def adds(x):
    return x.add_(1) * 2  # here


def assigns_to_a_view(x):
    x.view(-1)[1:] = 0  # here
    return x * 2


def changes_the_shape(x):
    return x.unsqueeze_(0) * 2  # here


@pytest.mark.parametrize("route", ["live", "traced", "scripted"])
@pytest.mark.parametrize("model", [adds, assigns_to_a_view, changes_the_shape])
def test_write_to_an_input_is_refused(model, route):
    x = GOOD.clone()
    source = capture(model, route, x.clone())
    with pytest.raises(
        qt.CompileError, match=marked_line(model)[:-2] + r"[:\d]* error: .* an input"
    ):
        qt.compile(source, (x,))
    assert_same_bits(x, GOOD)


@pytest.mark.parametrize("route", ["exported", "decomposed"])
@pytest.mark.parametrize("model", [adds, assigns_to_a_view])
def test_write_to_an_input_of_a_program_is_refused(model, route):
    with pytest.raises(qt.CompileError, match="writes to an input"):
        qt.compile(export(model, GOOD, route))


def test_write_to_a_converted_input_is_fine():
    x = torch.tensor([3, 200], dtype=torch.uint8)
    assert_same_bits(qt.compile(lambda x: x.float().div_(4), (x,))(x), x / 4)
