"""A stack or a cat of pieces of one tensor compiles to a view, and all others stay right."""

import random
import re

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, check_each, draw_source, together
from support.grids import Grid
from support.ir import result_claims
from support.running import Everywhere, batched, interpret

SHAPE = (3, 6, 4, 8)


def cat_of(pieces, dim, *chosen):
    return torch.cat([pieces[index] for index in chosen], dim)


def stack_of(pieces, dim, *chosen):
    return torch.stack([pieces[index] for index in chosen], dim)


VIEWS = {
    "same_axis": lambda x: torch.stack(x.unbind(1), 1),
    "earlier_axis": lambda x: torch.stack(x.unbind(2), 0),
    "later_axis": lambda x: torch.stack(x.unbind(0), 2),
    "negative_axes": lambda x: torch.stack(x.unbind(-3), -2),
    "to_last_axis": lambda x: torch.stack(x.unbind(1), -1),
    "from_last_axis": lambda x: torch.stack(x.unbind(-1), 1),
    "run": lambda x: torch.stack(x.unbind(1)[1:4], 1),
    "every_other": lambda x: torch.stack(x.unbind(1)[1::2], 0),
    "one_piece": lambda x: torch.stack(x.unbind(2)[3:], 1),
    "selects": lambda x: torch.stack([x[:, 0], x[:, -3]], 2),
    "twice": lambda x: torch.stack(torch.stack(x.unbind(1)[::2], 0).unbind(2)[1:], 1),
    "stack_or_none": lambda x: qt.stack_or_none(qt.unbind(x, 1)[::3], -2),
    "stack_of_chunks": lambda x: torch.stack(x.chunk(3, 1), 0),
    "chunks": lambda x: torch.cat(x.chunk(3, 1), 1),
    "uneven_split": lambda x: torch.cat(x.split([1, 4, 3], -1), 3),
    "run_of_splits": lambda x: torch.cat(x.split([1, 2, 2, 1], 1)[1:3], -3),
    "spaced_splits": lambda x: torch.cat(x.split(1, 1)[::2], 1),
}

COPIES = {
    "reversed": lambda x: torch.stack(x.unbind(1)[::-1], 1),
    "repeated": lambda x: stack_of(x.unbind(1), 0, 2, 2, 2),
    "partly_repeated": lambda x: stack_of(x.unbind(2), -1, 0, 1, 1, 2),
    "uneven": lambda x: stack_of(x.unbind(1), 1, 0, 1, 3),
    "rotated": lambda x: stack_of(x.unbind(0), 0, 1, 2, 0),
    "two_sources": lambda x: torch.stack([x[:, 0], x.relu()[:, 1]], 1),
    "two_axes": lambda x: torch.stack([x[:, :4][:, 0], x[:, :4][:, :, 1]], 1),
    "one_transposed": lambda x: torch.stack([x[0, :4], x[1, :4].transpose(0, 1)]),
    "reversed_chunks": lambda x: torch.cat(x.chunk(3, 1)[::-1], 1),
    "repeated_chunk": lambda x: cat_of(x.chunk(2, 3), 3, 0, 0),
    "spaced_chunks": lambda x: cat_of(x.chunk(3, 1), 1, 0, 2),
    "chunks_on_other_axis": lambda x: torch.cat(x.chunk(2, 1), -1),
    "overlapping_slices": lambda x: torch.cat([x[:, :3], x[:, 2:]], 1),
    "interleaved_slices": lambda x: torch.cat([x[:, ::2], x[:, 1::2]], 1),
    "chunks_of_two_sources": lambda x: torch.cat([x[:, :3], x.relu()[:, 3:]], 1),
}

KINDS = ("float", "per_tensor", "per_channel")


def source_of(kind, shape=SHAPE):
    """A quantizer, which for floats does nothing, and an input on its grid."""
    if kind == "float":
        return (lambda x: x), torch.randn(shape)
    grid, codes = draw_source(shape, kind == "per_channel")
    return (lambda x: grid.quantize(x, "qat")), grid.values(codes)


def has_concat(fast):
    return "qtensor.concat" in fast.mlir("checked", weights=False)


def costs(model, *inputs):
    """The number of kernels that `model` launches, and the bytes of its buffers in the arena."""
    text = qt.compile(model, inputs).mlir("target", weights=False)
    return text.count("qtexec.launch"), sum(map(int, re.findall(r"qtexec\.alloc <(\d+)>", text)))


@pytest.mark.parametrize("kind", KINDS)
def test_views_fold(kind):
    quantize, x = source_of(kind)
    fast = Everywhere(lambda x: together(VIEWS)(quantize(x)), (x,), ["cpu"], strict=True)
    check_each(assert_equal, VIEWS, fast(x), together(VIEWS)(x))
    assert not has_concat(fast.interpreter)


@pytest.mark.filterwarnings("ignore::qtensor.CompileWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_other_stacks_stay_right(kind):
    quantize, x = source_of(kind)
    fast = Everywhere(lambda x: together(COPIES)(quantize(x)), (x,), ["cpu"])
    check_each(assert_equal, COPIES, fast(x), together(COPIES)(x))


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
def test_steps_follow_their_axis(per_channel):
    grid, codes = draw_source(SHAPE, per_channel)
    views = dict(VIEWS)
    if per_channel:
        # This spreads the channels over two axes, and no eps can say that.
        del views["stack_of_chunks"]
    fast = qt.compile(
        lambda x: together(views)(grid.quantize(x, "qat")), grid.values(codes), target="reference"
    )

    def check(claim, steps):
        assert claim is not None
        torch.testing.assert_close(claim.eps.expand_as(steps), steps, rtol=1e-7, atol=0)

    steps = torch.ones(SHAPE, dtype=torch.float64) * grid.parameters(len(SHAPE))[0]
    check_each(check, views, result_claims(fast), together(views)(steps))


@pytest.mark.parametrize(
    ("chosen", "is_input"), [((0, 1), False), ((0, 1, 2, 3), True), ((3, 2, 1, 0), False)]
)
def test_only_all_pieces_in_order_are_the_input(chosen, is_input):
    x = torch.randn(3, 4)
    fast = Everywhere(lambda x: stack_of(x.unbind(1), 1, *chosen), (x,), ["cpu"])
    assert_equal(fast(x), x[:, chosen])
    assert ("return %arg0" in fast.interpreter.mlir("checked")) == is_input


def test_elementwise_consumer_reads_through_strides():
    def model(x):
        return [y.sigmoid() for y in together(VIEWS)(x)]

    launches, arena = costs(model, torch.randn(SHAPE))
    assert launches <= len(VIEWS)
    assert arena == 0


@pytest.mark.parametrize("kind", ["float", "per_tensor"])
@pytest.mark.parametrize("name", ["earlier_axis", "every_other", "run_of_splits"])
def test_matmul_consumer_reads_through_strides(name, kind):
    quantize, x = source_of(kind)
    weight, steps = torch.randn(16, SHAPE[-1]), Grid(0.02, 0, -128, 127)

    def layer(x):
        return F.linear(x, weight if kind == "float" else steps.quantize(weight, "qat"))

    def stacked(x):
        return layer(VIEWS[name](quantize(x)))

    launches, arena = costs(stacked, x)
    plain_launches, plain_arena = costs(lambda x: layer(quantize(x)), x)
    assert launches <= plain_launches
    assert arena <= plain_arena
    torch.testing.assert_close(qt.compile(stacked, x)(x), stacked(x))


def test_dynamic_batch():
    views = {
        name: VIEWS[name] for name in ("earlier_axis", "every_other", "stack_or_none", "chunks")
    }
    x = torch.randn(SHAPE)
    fast = Everywhere(together(views), (x,), ["cpu"], **batched(x))
    assert not has_concat(fast.interpreter)
    for x in (torch.randn(size, *SHAPE[1:]) for size in (1, 7)):
        check_each(assert_equal, views, fast(x), together(views)(x))


class Packed(torch.nn.Module):
    """Stacks pieces of its input, and pieces of its weight."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(3, 5, SHAPE[-1]))

    def forward(self, x):
        weight = qt.stack_or_none(qt.unbind(self.weight, 0)[::2], 0)
        return F.linear(VIEWS["stack_or_none"](x), weight.flatten(0, 1))


@pytest.mark.parametrize("suffix", [".pt", ".pt2"])
def test_saved_capture(suffix, tmp_path):
    model, x, path = Packed(), torch.randn(SHAPE), tmp_path / f"model{suffix}"
    if suffix == ".pt":
        torch.jit.trace(model, x).save(path)
    else:
        torch.export.save(torch.export.export(model, (x,)), path)
    fast = qt.compile(path, x, target="reference")
    torch.testing.assert_close(fast(x), model(x))
    assert not has_concat(fast)


def test_folded_stack_is_still_a_copy_to_a_writer():
    def model(x):
        source = x * 2
        before = torch.stack(source.unbind(1), 1)
        source[0] = 1
        written = torch.cat(source.chunk(2, 1), 1).neg_()
        return before, written, source

    x = torch.randn(SHAPE)
    assert_equal(interpret(model, x), model(x))


@pytest.mark.parametrize("written", ["stack", "source"])
def test_write_that_a_view_would_share_is_refused(written):
    def model(x):
        source = x * 2
        stack = qt.stack_or_none(source.unbind(1), 0)
        (stack if written == "stack" else source).neg_()
        return source if written == "stack" else stack

    with pytest.raises(qt.CompileError, match=r"test_stack_folding\.py:\d+: error"):
        interpret(model, torch.randn(SHAPE))


def draw_restack(draw, shape):
    """A function that cuts a tensor up and joins some pieces, and whether it must be a view."""
    rank = len(shape)
    axis, dim = draw.randrange(-rank, rank), draw.randrange(-rank, rank)
    size, is_cat = shape[axis], draw.random() < 0.4
    cuts = [0, *sorted(draw.sample(range(1, size), draw.randrange(size))), size]
    lengths = torch.tensor(cuts).diff().tolist()
    count = len(lengths) if is_cat else size
    if is_view := draw.random() < 0.7:
        step = 1 if is_cat else draw.randint(1, 3)
        chosen = range(draw.randrange((count + 1) // 2), count, step)[: draw.randint(2, 8)]
    else:
        chosen = draw.choices(range(count), k=draw.randint(2, 4))
    if is_cat:
        return (lambda x: cat_of(x.split(lengths, axis), axis, *chosen)), is_view
    return (lambda x: stack_of(x.unbind(axis), dim, *chosen)), is_view


@pytest.mark.filterwarnings("ignore::qtensor.CompileWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_random_stacks_of_stacks(kind):
    draw = random.Random(kind)
    quantize, x = source_of(kind, (4, 7, 5))
    views, copies = {}, {}
    for index in range(40):
        inner, inner_is_view = draw_restack(draw, x.shape)
        outer, outer_is_view = draw_restack(draw, inner(x).shape)
        family = views if inner_is_view and outer_is_view else copies
        family[index] = lambda x, inner=inner, outer=outer: outer(inner(x))

    for ops in (views, copies):
        fast = Everywhere(lambda x, ops=ops: together(ops)(quantize(x)), (x,), ["cpu"])
        check_each(assert_equal, ops, fast(x), together(ops)(x))
        assert has_concat(fast.interpreter) == (ops is copies)
