"""A write through a view reaches every tensor that shares its memory, and no other."""

import random

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, check_each, run_with_dynamic_batch
from support.grids import Grid
from support.ir import result_claims
from support.running import assert_same_bits, interpret, run_everywhere, trace


def write_view_read_base(x):
    base = x * 2
    base.view(-1).relu_()
    return base


def write_base_read_view(x):
    base = x * 2
    view = base.transpose(0, 1)
    base += 1
    return view


def write_slice_of_slice(x):
    base = x * 2
    base[:, 1:][:, :2].add_(1)
    return base


def write_chunk_read_overlap(x):
    base = x * 2
    overlap = base[:, 1:3]
    base.chunk(2, 1)[0].mul_(4)
    return overlap + 1


def assign_to_slice(x):
    base = x * 2
    base[1:3] = x[:2]
    return base


def write_through_contiguous(x):
    base = x * 2
    base.contiguous().relu_()
    return base


def write_through_dropout(x):
    base = x * 2
    F.dropout(base, training=False).relu_()
    return base


def write_reshape_that_aliases(x):
    base = x * 2
    base.reshape(-1).relu_()
    return base


def write_reshape_that_copies(x):
    base = x * 2
    base.transpose(0, 1).reshape(-1).relu_()
    return base


def write_contiguous_that_copies(x):
    base = x * 2
    base.transpose(0, 1).contiguous().relu_()
    return base


def write_list_element(x):
    parts = [x * 2, x * 4]
    first = parts[0]
    first.relu_()
    return torch.cat(parts)


def write_with_steps(x):
    base = x * 2
    base[1::2, ::3] = x[:2, :2]
    base[::2][:, 1::2] *= 4
    return base


def write_transposed_slice(x):
    base = x * 2
    base.t()[1:3, 2:].copy_(x[:2, :3])
    return base


def write_slice_of_flattened(x):
    base = x * 2
    base.view(-1)[3:17:3].zero_()
    base.view(2, 5, 2)[1, 1:4].neg_()
    return base


def write_each_piece(x):
    base = x * 2
    for index, piece in enumerate(base.split([1, 2, 2])):
        piece.add_(index)
    base.unbind(1)[2].fill_(7.0)
    return base


def write_one_element(x):
    base = x * 2
    base[-1, 2] = x[0, 0]
    base[0][1] = 0.5
    return base


def write_broadcast_source(x):
    base = x * 2
    base[:, 1:3] = x[0, :2]
    return base


def write_into_zeros(x):
    base = torch.zeros(6, 7)
    base[1:, 2:6] = x
    base[:5, :4] += x
    return base


def write_into_a_view_of_a_constant(x):
    base = torch.arange(40.0).reshape(8, 5)
    earlier = base[3:]
    base.t()[:, 1:5].mul_(x)
    return earlier


def write_into_empty(x):
    base = torch.empty_like(x)
    base[:, :1] = x[:, 3:]
    base[:, 1:] = x[:, :3]
    return base


def write_converts_the_dtype(x):
    base = x * 2
    base[0] = x[1] > 0
    return base


def write_with_a_mask(x):
    base = x * 2
    base[1:].masked_fill_(x[:4] > 0, 3.0)
    base[base < -1] = -1.0
    return base


def write_by_index(x):
    base = x * 2
    base[:, torch.tensor([3, 0])] = x[:, :2]
    return base


def write_leaves_copies_alone(x):
    base = x * 2
    copies = [base.clone(), base.flip(0), base[:, torch.tensor([0, 1, 2, 3])], base.repeat(1, 1)]
    base.relu_()
    return torch.cat(copies)


def write_seen_through_expand(x):
    base = x * 2
    wide = base[:, 1:2].detach().expand(5, 3)
    base[2:].add_(1)
    return wide + 0


def write_swaps_rows(x):
    base = x * 2
    first, saved = base[0], base[0].clone()
    base[0] = base[3]
    base[3] = saved
    return base + first


def write_running_sum(x):
    base = x * 2
    for row in range(1, base.size(0)):
        base[row] += base[row - 1]
    return base


WRITES = {name: value for name, value in globals().items() if name.startswith("write_")}


def test_writes_on_every_target():
    def model(x):
        return tuple(function(x) for function in WRITES.values())

    x = torch.randn(5, 4)
    check_each(assert_same_bits, WRITES, run_everywhere(model, x), model(x))


@pytest.mark.parametrize("name", WRITES)
def test_traced_and_scripted(name):
    function, x = WRITES[name], torch.randn(5, 4)
    for captured in (trace(function, x), torch.jit.script(function)):
        assert_same_bits(interpret(captured, x), function(x))


def draw_view(rng, tensor):
    """A function that takes a view of `tensor`, through up to three steps."""
    steps = []
    for _ in range(rng.randint(0, 3)):
        axis = rng.randrange(tensor.dim())
        size = tensor.shape[axis]
        cut = (slice(None),) * axis + (slice(rng.randrange(size) // 2, None, rng.randint(1, 3)),)
        choices = [("__getitem__", cut), ("transpose", axis, -1), ("unsqueeze", axis)]
        if tensor.dim() > 1:
            choices.append(("select", axis, rng.randrange(size)))
        # Whether this one is a view or a copy depends on the strides.
        choices.append(("reshape", -1, size))
        method, *arguments = rng.choice(choices)
        steps.append((method, arguments))
        tensor = getattr(tensor, method)(*arguments)

    def view(x):
        for method, arguments in steps:
            x = getattr(x, method)(*arguments)
        return x

    return view


@pytest.mark.parametrize("seed", range(12))
def test_random_views(seed):
    rng, x = random.Random(seed), torch.randn(4, 3, 6)
    makers = [draw_view(rng, x) for _ in range(5)]

    def model(x):
        base = x * 2
        views = [make(base) for make in makers]
        for amount, view in enumerate(views[:3]):
            view.mul_(-2).add_(amount)
        return base, *views

    run = interpret if seed % 4 else run_everywhere
    assert_same_bits(run(trace(model, x), x), model(x))


def test_write_with_a_dynamic_batch():
    def model(x):
        base = x.new_zeros(x.size(0), 6, 5)
        base[:, 1:4] = x
        base.flatten(1)[:, ::4] += 1
        return (base,)

    x = torch.randn(3, 3, 5)
    assert_same_bits(run_with_dynamic_batch(model, x), model(x))


def test_temporal_shift_keeps_its_eps():
    source, steps = Grid(1 / 16, 100), Grid(1 / 64, 0, -128, 127)
    weight = steps.values(steps.random_codes(3, 6, 1))

    def model(x):
        x = source.quantize(x, "qat")
        shifted = torch.zeros_like(x)
        shifted[:, :2, :-1] = x[:, :2, 1:]
        shifted[:, 2:4, 1:] = x[:, 2:4, :-1]
        shifted[:, 4:] = x[:, 4:]
        return shifted, F.conv1d(shifted, steps.quantize(weight, "qat"))

    x = source.values(source.random_codes(2, 6, 9))
    assert_equal(run_everywhere(model, x, strict=True), model(x))
    assert result_claims(qt.compile(model, (x,), target="reference"))[0].eps == source.scale


def overlapping_write(x):
    wide = (x * 2)[:, :1].expand(5, 4)
    wide.add_(x)
    return wide


def test_write_to_elements_that_share_memory_is_refused():
    # Scripted, because PyTorch refuses to run it too.
    with pytest.raises(qt.CompileError, match=r"test_writes\.py:\d+: error: "):
        interpret(torch.jit.script(overlapping_write), torch.randn(5, 4))


def test_a_write_to_complex_zeros():
    def model(x):
        spectrum = torch.zeros(2, 3, dtype=torch.cfloat)
        spectrum[:, :2] = torch.view_as_complex(x)
        return torch.view_as_real(spectrum)

    x = torch.randn(2, 2, 2)
    assert interpret(model, x).equal(model(x))
