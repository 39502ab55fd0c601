"""`unbind`, `stack_or_none` and `get_stack_strides`, run by PyTorch: eagerly and captured."""

import random
import warnings

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import qtensor as qt


def assert_is_view(tensors, dim):
    stack = qt.stack_or_none(tensors, dim)
    assert torch.equal(stack, torch.stack(tensors, dim))
    assert stack.data_ptr() == tensors[0].data_ptr()
    assert stack.stride() == qt.get_stack_strides(tensors, dim)


def assert_is_none(tensors, dim=0):
    assert qt.get_stack_strides(tensors, dim) is None
    assert qt.stack_or_none(tensors, dim) is None


@pytest.mark.parametrize("subset", [slice(None), slice(1, 3), slice(None, None, 2), slice(1, 2)])
def test_pieces_stack_along_any_axis(subset):
    x = torch.randn(4, 5, 6, 8).permute(2, 0, 3, 1)[1:, :, ::2]
    for axis in range(-4, 4):
        for dim in range(-4, 4):
            assert_is_view(qt.unbind(x, axis)[subset], dim)


def test_strides():
    x = torch.randn(3, 4, 5)
    assert qt.get_stack_strides(x.unbind(1), 1) == x.stride()
    assert qt.get_stack_strides(x.unbind(1)[::3], -1) == (20, 1, 15)
    for dim in range(-4, 4):
        assert qt.get_stack_strides([x], dim) == x.unsqueeze(dim).stride()


def test_other_views():
    x = torch.randn(4, 6)
    assert_is_view(x.chunk(3, 1), 0)
    assert_is_view(x[0].unbind(), -1)
    # The stride of an axis of size 1 does not matter.
    assert_is_view([x[:1], x.flatten()[6:12].as_strided((1, 6), (99, 1))], 1)
    # Each piece overlaps itself, but no other.
    assert_is_view(x.unfold(1, 3, 1).unbind(), 0)
    assert_is_view(x[:, None].expand(4, 2, 6).unbind(), 2)
    assert_is_view(torch.quantize_per_tensor(x, 0.1, 3, torch.qint8).unbind(), 0)


def test_tensors_that_need_a_copy():
    x = torch.randn(4, 4)
    rows, pairs = x.unbind(), torch.view_as_complex(x.view(4, 2, 2))
    by_row = torch.quantize_per_channel(x, torch.rand(4) + 1, torch.zeros(4).int(), 0, torch.qint8)
    cases = {
        "no tensors": [],
        "reversed": rows[::-1],
        "uneven": [rows[0], rows[1], rows[3]],
        "repeated": [rows[1], rows[1]],
        "overlapping": [x[:2], x[1:3]],
        "first and last overlap": [x.flatten()[k : k + 3 : 2] for k in range(3)],
        "two storages": [rows[0], x.clone()[1]],
        "two shapes": [rows[0], rows[1][:3]],
        "two ranks": [rows[0], x[1:2]],
        "two strides": [x[0, :2], x[1, ::2]],
        "two dtypes": [rows[0], rows[1].view(torch.int32)],
        "two devices": [rows[0], x.to("meta")[1]],
        "one conjugated": [pairs[0], pairs[1].conj()],
        "two scales": by_row.unbind(),
        "a scale per channel": [by_row],
        "sparse": [x.to_sparse()],
    }
    assert [name for name, case in cases.items() if qt.stack_or_none(case, 0) is not None] == []


def test_it_is_a_view_exactly_when_no_element_is_shared():
    draw = random.Random(0)
    memory = torch.arange(200)
    for _ in range(500):
        rank, step = draw.randint(0, 3), draw.randint(0, 12)
        shape, strides = ([draw.randint(*span) for _ in range(rank)] for span in ((1, 3), (0, 9)))
        tensors = [memory.as_strided(shape, strides, k * step) for k in range(draw.randint(2, 4))]
        apart = sum(len(x.unique()) for x in tensors) == len(torch.stack(tensors).unique())
        (assert_is_view if apart else assert_is_none)(tensors, draw.randint(-rank - 1, rank))


def test_empty_tensors_need_not_be_related():
    assert qt.stack_or_none([torch.empty(3, 0), torch.empty(0, 3).t()], 1).shape == (3, 2, 0)
    assert_is_none([torch.empty(3, 0), torch.empty(2, 0)])
    assert qt.unbind(torch.empty(0, 2, requires_grad=True), 0) == ()


def test_storages_are_told_apart_without_their_addresses():
    x, y = (torch.empty(3, 4, device="meta") for _ in range(2))
    assert qt.stack_or_none(x.unbind(1), 0).stride() == (1, 4)
    assert_is_none([x[0], y[1]])


def test_writes_go_both_ways():
    x = torch.zeros(3, 4)
    stack = qt.stack_or_none(x.unbind(1)[::2], 0)
    stack[1] = 1
    x[0] += 2
    assert x.tolist() == [[2, 2, 3, 2], [0, 0, 1, 0], [0, 0, 1, 0]]
    assert stack.tolist() == [[2, 0, 0], [3, 1, 1]]


@pytest.mark.parametrize("function", [qt.stack_or_none, qt.get_stack_strides])
def test_bad_arguments(function):
    x = torch.randn(2, 3)
    for dim in (2, -3):
        with pytest.raises(IndexError, match=f"from -2 to 1 .* but is {dim}"):
            function(x.unbind(), dim)
    with pytest.raises(TypeError, match="float"):
        function(x.unbind(), 0.0)
    with pytest.raises(TypeError, match="ndarray"):
        function([x[0], x[1].numpy()], 0)
    with pytest.raises(TypeError, match="sequence of tensors, but got a Tensor"):
        function(x, 0)


def restack(x):
    """Leaves two pieces unused."""
    return qt.stack_or_none(qt.unbind(x.sin(), 1)[::2], -1).square()


@pytest.mark.parametrize(
    "function",
    [
        restack,
        lambda x: qt.stack_or_none(qt.unbind(x, -1), 0).sin(),
        lambda x: qt.stack_or_none([x], -2).sin(),
        lambda x: torch.stack(qt.unbind(x, 1)[::-1]).sin(),
        lambda x: sum(qt.unbind(x, 1)).sin(),
    ],
    ids=["subset", "all", "one", "reversed", "shared_gradient"],
)
def test_first_and_second_derivatives(function):
    x = torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    assert gradcheck(function, x, check_batched_grad=True)
    assert gradgradcheck(function, x)


def test_unbind_under_function_transforms():
    def total(x):
        return sum(piece.sin().sum() for piece in qt.unbind(x, -1))

    x = torch.randn(3, 4)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(total))(x), x.cos())
    torch.testing.assert_close(torch.func.hessian(total)(x[0]), -x[0].sin().diag())


@pytest.mark.parametrize("stack", [torch.stack, qt.stack_or_none])
def test_backward_pass_does_not_copy(stack):
    x, incoming = torch.randn(3, 4, 5, requires_grad=True), torch.randn(3, 5, 4)
    (gradient,) = torch.autograd.grad(stack(qt.unbind(x, 1), 2), x, incoming)
    assert torch.equal(gradient, incoming.transpose(1, 2))
    assert gradient.data_ptr() == incoming.data_ptr()


def test_gradients_that_overlap_accumulate():
    x = torch.randn(3, 4, requires_grad=True)
    for _ in range(2):
        (sum(qt.unbind(x, 0)) * torch.arange(4.0) + x[0]).sum().backward()
    assert x.grad.tolist() == [[2, 4, 6, 8], [0, 2, 4, 6], [0, 2, 4, 6]]


def test_each_leaf_gets_its_own_gradient():
    frozen, *weights = torch.randn(3, 4).unbind()
    weights = [torch.nn.Parameter(weight) for weight in weights]
    incoming = torch.randn(4, 3)
    qt.stack_or_none([frozen, *weights], 1).backward(incoming)
    assert torch.equal(torch.stack([weight.grad for weight in weights], 1), incoming[:, 1:])


class Restack(torch.nn.Module):
    def forward(self, x):
        assert qt.stack_or_none(qt.unbind(x, 1)[::-1], 0) is None
        return restack(x)


def trace(model, x):
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        return torch.jit.trace(model, x)


def export(model, x):
    open_axes = {0: torch.export.Dim("rows"), 2: torch.export.Dim("columns")}
    return torch.export.export(model, (x,), dynamic_shapes=[open_axes])


CAPTURES = {
    "traced": trace,
    "exported": lambda model, x: export(model, x).module(),
    "strict": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "decomposed": lambda model, x: export(model, x).run_decompositions().module(),
}


@pytest.mark.parametrize("route", CAPTURES)
def test_captured_graph_runs_in_pytorch(route):
    captured = CAPTURES[route](Restack(), torch.randn(2, 4, 3))
    assert ("stack_view" in captured.code) == (route != "decomposed")
    # TorchScript optimizes a graph once it has run twice.
    for _ in range(3):
        x = torch.randn((2, 4, 3) if route == "strict" else (5, 4, 6), requires_grad=True)
        results = captured(x), x.sin()[:, ::2].movedim(1, -1).square()
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_captured_graph_copies_inputs_that_are_not_stacked():
    a, b = torch.randn(2, 3)
    traced = torch.jit.trace(lambda *inputs: qt.stack_or_none(inputs, 0), (a, b), check_trace=False)
    assert traced(a, b).data_ptr() == a.data_ptr()
    assert torch.equal(traced(b, a), torch.stack([b, a]))


def test_trace_keeps_a_write_to_the_stack():
    def model(x):
        y = x * 2
        qt.stack_or_none(y.unbind(1)[::2], 0).neg_()
        return y

    x = torch.randn(3, 4)
    traced = trace(model, x)
    for _ in range(3):
        assert torch.equal(traced(x), model(x))
