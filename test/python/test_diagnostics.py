"""A lost eps is explained: both steps, where each came from, and what to do about it."""

import inspect
import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.families import assert_equal
from support.running import capture, interpret


class Unsigned(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x):
        return torch.fake_quantize_per_tensor_affine(x, self.step, 128, 0, 255)


class Halved(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.quantize = Unsigned(2 * step)

    def forward(self, x):
        y = self.quantize(x)
        y = y * 0.5
        return y.relu().flip(1)


class Sum(nn.Module):
    def forward(self, a, b):
        return a + b


class Difference(nn.Module):
    def forward(self, a, b):
        return a - b


class Cat(nn.Module):
    def forward(self, a, b):
        return torch.cat([a, a, b], 1)


class Stack(nn.Module):
    def forward(self, a, b):
        return torch.stack([a, b], 1)


class Where(nn.Module):
    def forward(self, a, b):
        return torch.where(a > 0, a, b)


class Maximum(nn.Module):
    def forward(self, a, b):
        return torch.maximum(a, b)


JOINS = (Sum, Difference, Cat, Stack, Where, Maximum)


class Block(nn.Module):
    def __init__(self, join, left=0.375, right=0.625):
        super().__init__()
        self.left, self.right, self.join = Unsigned(left), Halved(right), join()

    def forward(self, x):
        return self.join(self.left(x), self.right(x))


class Blocks(nn.Module):
    def __init__(self, *blocks):
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x):
        return [block(x) for block in self.blocks]


def place(cls, text):
    lines, first = inspect.getsourcelines(cls)
    line = first + next(index for index, source in enumerate(lines) if text in source)
    return rf"test_diagnostics\.py:{line}"


def explanation(severity, join, block):
    """The pattern of one whole diagnostic, for a `Block` at the module path `block`."""
    return (
        rf"{place(join, 'return')}: {severity}: eps is lost.*0\.375.*0\.625.*quantize.*"
        rf"\(in module {block}\.join\)\n"
        rf".*{place(Unsigned, 'return')}: note: .*0\.375.*\(in module {block}\.left\)\n"
        rf".*{place(Halved, '0.5')}: note: .*0\.625.*\(in module {block}\.right\)"
    )


def warnings_of(model, x):
    """The compiler's warnings, after checking that the result is right in spite of them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = interpret(model, x)
    assert_equal(actual, model(x))
    return [str(entry.message) for entry in caught if entry.category is qt.CompileWarning]


@pytest.fixture
def x():
    return 9 * torch.randn(3, 8)


@pytest.mark.parametrize("route", ["live", "traced", "scripted"])
def test_every_conflict_is_explained_in_one_run(route, x):
    model = capture(Blocks(*map(Block, JOINS)).eval(), route, x)
    messages = warnings_of(model, x)
    with pytest.raises(qt.CompileError) as refusal:
        interpret(model, x, strict=True)

    assert len(messages) == str(refusal.value).count("error:") == len(JOINS)
    for index, join in enumerate(JOINS):
        assert re.search(explanation("warning", join, f"blocks.{index}"), messages[index])
        assert re.search(explanation("error", join, f"blocks.{index}"), str(refusal.value))


def test_doing_what_the_message_says_silences_it(x):
    # No sum of these steps is at a tie of the last.
    quantized = [nn.Sequential(Block(join), nn.ReLU(), Unsigned(0.875)) for join in JOINS]
    one_scale = [Block(join, 0.375, 0.375) for join in JOINS]
    assert not warnings_of(Blocks(*quantized, *one_scale).eval(), x)


def test_whole_multiples_of_a_step_add_silently_but_do_not_join(x):
    (message,) = warnings_of(Blocks(*(Block(j, 0.25, 0.75) for j in (Sum, Difference, Cat))), x)
    assert "(in module blocks.2.join)" in message


def test_a_loss_is_reported_once_and_not_by_everything_after_it(x):
    class Chain(nn.Module):
        def __init__(self):
            super().__init__()
            self.block, self.other = Block(Sum), Unsigned(0.875)

        def forward(self, x):
            return torch.cat([self.block(x) + self.other(x), self.other(x)])

    (message,) = warnings_of(Chain().eval(), x)
    assert "(in module block.join)" in message


class Projection(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.quantize = torch.randn(4, 8), Unsigned(0.0625)

    def forward(self, x):
        return F.linear(x, self.quantize(self.weight))


class Ratio(nn.Module):
    def forward(self, a, b):
        return a / (b + 1)


def test_layer_left_in_float_points_to_where_eps_was_lost(x):
    model = nn.Sequential(Block(Ratio), nn.ReLU(), Projection()).eval()
    pattern = (
        rf"{place(Projection, 'F.linear')}: (warning|error): .*left in float.*\(in module 2\)\n"
        rf".*{place(Ratio, 'return')}: note: .*\(in module 0\.join\)"
    )
    with pytest.warns(qt.CompileWarning, match=pattern):
        interpret(model, x)
    with pytest.raises(qt.CompileError, match=pattern):
        interpret(model, x, strict=True)


class Unsupported(nn.Module):
    def forward(self, a, b):
        return torch.erfinv(a) + b


def test_unsupported_ops_and_conflicts_come_in_one_run(x):
    with pytest.raises(qt.CompileError) as refusal:
        interpret(Blocks(Block(Unsupported), Block(Sum)).eval(), x, strict=True)
    message = str(refusal.value)
    assert re.search(
        rf"{place(Unsupported, 'return')}: error: unsupported op 'aten::erfinv'", message
    )
    assert re.search(explanation("error", Sum, "blocks.1"), message)
    assert message.count("error:") == 2
