"""A custom autograd.Function keeps the gradient of a tensor with names or dims, or is refused."""

import inspect

import pytest
import torch

import qtensor as qt
from qtensor import dims
from support.dim_programs import Function
from support.running import interpret


class Apply(torch.autograd.Function):
    """Runs any function forward, and doubles the gradient."""

    @staticmethod
    def forward(ctx, x, function, other=None):
        return function(x)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient, None, None


def with_dims(x):
    i, j, k = dims()
    return x[i, j], x[k, j], j


def with_names(x):
    return qt.NamedTensor(x, ("i", "j")), qt.NamedTensor(x, ("k", "j")), "j"


@pytest.mark.parametrize("label", [with_dims, with_names])
def test_labelled_arguments_are_refused(label):
    x = torch.randn(2, 3, requires_grad=True)
    a, b, axis = label(x)
    untouched = [(a, lambda own: own), (a.detach(), lambda own: own, x)]
    for args in (
        # Only an `apply` in Python shows the arguments that `forward` never reads.
        *(untouched if inspect.ismethod(Apply.apply) else []),
        (a, lambda own: own.round()),
        (a, lambda own: own * b),
        (x, lambda own: label(own.round())[0]),
        (a * b, lambda own: own.sum(axis)),
        ([a], lambda own: own[0].round()),
        (a.detach(), lambda own: own.round(), x),
    ):
        with pytest.raises(RuntimeError, match=r"Apply\.apply would lose the gradient"):
            Apply.apply(*args)


@pytest.mark.parametrize("label", [with_dims, with_names])
def test_they_pass_where_there_is_no_gradient_to_lose(label):
    weight = torch.nn.Parameter(torch.randn(2, 3))
    expected = weight.detach().round().sum(1)

    def rounded(x):
        a, _, axis = label(x)
        y = Apply.apply(a, lambda own: own.round()).sum(axis)
        return y.values if label is with_names else y.order(*y.dims)

    assert rounded(weight.detach()).equal(expected)
    with torch.inference_mode():
        assert rounded(weight).equal(expected)
    model = Function(lambda x: x + rounded(model.weight))
    model.weight = weight
    assert interpret(model, torch.zeros(2)).equal(expected)


def test_plain_arguments_keep_the_gradient():
    x = torch.randn(2, 3, requires_grad=True)
    i, j = dims()
    for result in (
        Apply.apply(x[i, j].order(i, j), torch.round)[i, j].sum((i, j)),
        Apply.apply(x, lambda own: own[i].round().order(i), i).sum(),
        qt.NamedTensor(x, ("i", "j")).op(lambda own: Apply.apply(own, torch.round)).sum().values,
    ):
        assert torch.autograd.grad(result, x)[0].equal(torch.full((2, 3), 2.0))
