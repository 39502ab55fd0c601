"""Matmuls of two activations, whose factors are laid out and paired at run time."""

import pytest
import torch

from support.running import Everywhere, assert_same_bits, batched, run_everywhere
from support.sizes import Shapes

# Rows, terms and columns: odd and even sums, and sizes on both sides of a vector and of a tile.
SHAPES = [(1, 5, 17), (2, 1, 9), (3, 2, 8), (5, 3, 33), (7, 9, 7), (19, 37, 3), (13, 16, 67)]


def quantize(x, zero_point=0, low=-128, high=127):
    return torch.fake_quantize_per_tensor_affine(x, 1 / 32, zero_point, low, high)


def on_grid(*shape):
    """Values that reach both ends of each range here, and whose sums of products are exact."""
    return torch.randint(-260, 261, shape) / 32


KINDS = {
    "float": (lambda x: x, lambda x: x),
    "signed": (quantize, quantize),
    "zero points": (lambda x: quantize(x, 201, 0, 255), lambda x: quantize(x, -77)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_odd_shapes(kind):
    left, right = KINDS[kind]

    def model(*factors):
        return [left(a) @ right(b) for a, b in zip(factors[::2], factors[1::2], strict=True)]

    inputs = [on_grid(*shape) for m, k, n in SHAPES for shape in ((m, k), (k, n))]
    torch.testing.assert_close(run_everywhere(model, *inputs), model(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("kind", ["float", "zero points"])
def test_views_with_a_dynamic_batch(kind):
    left, right = KINDS[kind]

    def model(x, y):
        a, b = left(x), right(y)
        return (
            a @ b.mT,
            (a.mT @ b[:, :9]).mT,
            a @ a.mT,
            a[:, 1::2, 1:] @ b[:, :, :-1].mT,
            a.flatten(0, 1) @ b.flatten(0, 1).T,
            torch.einsum("bqhf,bkhf->bqhk", a.unflatten(2, (3, 5)), b.unflatten(2, (3, 5))),
            torch.einsum("bqhf,bkhf->bkq", a.unflatten(2, (3, 5)), b.unflatten(2, (3, 5))),
        )

    examples = on_grid(2, 9, 15), on_grid(2, 17, 15)
    fast = Everywhere(model, examples, **batched(*examples, bound=5))
    for batch in (1, 2, 5):
        inputs = on_grid(batch, 9, 15), on_grid(batch, 17, 15)
        torch.testing.assert_close(fast(*inputs), model(*inputs), rtol=0, atol=0)


def test_integer_inputs_at_the_ends_of_their_ranges():
    def model(signed, unsigned, words):
        a, b, c = signed.long(), unsigned.long(), words.long()
        return a @ a.T, a @ b.T, b @ b.T, (b - 255) @ (a + 128).T, c @ a.T, c @ c.T

    def ends(dtype, rows):
        limits = torch.iinfo(dtype)
        x = torch.randint(limits.min, limits.max + 1, (rows, 7), dtype=dtype)
        x[0], x[1] = limits.min, limits.max
        return x

    inputs = ends(torch.int8, 9), ends(torch.uint8, 17), ends(torch.int16, 11)
    assert_same_bits(run_everywhere(model, *inputs), model(*inputs))


def test_epilogue_with_a_step_for_each_row():
    steps, zeros = 2.0 ** -torch.arange(1, 6), torch.zeros(5, dtype=torch.int32)

    def model(x, y):
        a = torch.fake_quantize_per_channel_affine(x, steps, zeros, 0, -128, 127)
        scores = (a @ quantize(y, 9).T).relu()
        return torch.fake_quantize_per_tensor_affine(scores, 2.0, 3, 0, 255).T

    inputs = on_grid(5, 11), on_grid(21, 11)
    assert run_everywhere(model, *inputs, strict=True).equal(model(*inputs))


@pytest.mark.parametrize("kind", ["signed", "zero points"])
def test_a_dynamic_number_of_terms(kind):
    left, right = KINDS[kind]

    def model(a, b, c):
        return left(a) @ right(b), left(a) @ right(c).T

    shapes = Shapes(("m", "k"), ("k", 37), ("m", "k"), m=20, k=70)
    fast = shapes.compile(model, tuple(on_grid(*shape) for shape in shapes.at(m=3, k=5)))
    for m, k in (1, 1), (9, 2), (20, 33), (17, 70), (3, 0), (0, 7):
        inputs = [on_grid(*shape) for shape in shapes.at(m=m, k=k)]
        torch.testing.assert_close(fast(*inputs), model(*inputs), rtol=0, atol=0)
