"""A live model with dynamic axes is right at every size, or is refused on the line at fault."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import qtensor as qt
from support.lines import marked_line
from support.running import assert_same_bits

NAMES = ("batch", "length", None)


def compile_open(model, batch=2, length=5, bound=300):
    options = {"names": [NAMES], "dynamic": {"batch": 8, "length": bound}}
    return qt.compile(model, torch.randn(batch, length, 4), target="reference", **options)


def at_fault(function, axis):
    """The pattern of an error about `axis`, on the line of `function` that is marked."""
    return marked_line(function) + rf"error: .* dynamic ax[ie]s .*'{axis}'"


def check_sizes(fast, model, sizes=((1, 1), (1, 7), (3, 1), (4, 4), (8, 130))):
    for batch, length in sizes:
        x = torch.randint(-8, 8, (batch, length, 4)).float()
        assert_same_bits(fast(x), model(x), f"the result for {batch} x {length}")


def takes_int(x):
    length = int(x.shape[1])  # here
    y = x.relu()
    return y / length


def takes_root(x):
    return x / math.sqrt(x.size(1))  # here


def loops(x):
    for _ in range(x.size(1)):  # here
        x = x + 1
    return x


def iterates(x):
    return sum(column for column in x.transpose(0, 1))  # here


def makes_table(x):
    return x + torch.tensor(list(range(x.size(1))))[:, None]  # here


def counts_chunks(x):
    chunks = int(x.size(1) // 128)  # here
    return x + chunks


def skips_one(x):
    if x.size(1) > 1:  # here
        x = x.relu()
    return x


def skips_empty(x):
    if x.size(1) == 0:  # here
        return x.new_ones(1)
    return x


def treats_long_apart(x):
    return -x if x.size(1) > 200 else x  # here


def singles_one_out(x):
    return -x if x.size(1) == 77 else x  # here


def singles_an_int_out(x):
    return -x if int(x.size(1)) == 77 else x  # here


def singles_a_product_out(x):
    return -x if x.numel() > 9000 else x  # here


def nests_conditions(x):
    if x.size(0) == 1:
        x = -x if x.size(1) > 100 else x  # here
    return x


def looks_after_a_stride(x):
    pooled = F.max_pool1d(x.transpose(1, 2), 1, stride=64)
    return -pooled if pooled.size(2) > 3 else pooled  # here


def looks_at_the_tail(x):
    return -x if x[:, 128:].size(1) else x  # here


def changes_the_structure(x):
    return [x] if x.size(1) > 1 else (x,)  # here


BAKERS = [
    takes_int,
    takes_root,
    loops,
    iterates,
    makes_table,
    counts_chunks,
    skips_one,
    skips_empty,
    treats_long_apart,
    singles_one_out,
    singles_an_int_out,
    singles_a_product_out,
    nests_conditions,
    looks_after_a_stride,
    looks_at_the_tail,
    changes_the_structure,
]


@pytest.mark.parametrize("model", BAKERS)
def test_baked_size_is_an_error_on_its_line(model):
    with pytest.raises(qt.CompileError, match=at_fault(model, "length")):
        compile_open(model)


def takes_len(x):
    return x.view(len(x), -1) * len(x[0])


def test_len_is_followed():
    check_sizes(compile_open(takes_len), takes_len)
    assert "len" not in globals()


def takes_the_batch(x):
    return x.view(int(x.size(0)), -1)  # here


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 5), (4, 4), (8, 300), (0, 3)])
@pytest.mark.parametrize(("model", "axis"), [(takes_int, "length"), (skips_one, "length")])
def test_any_example_will_do(model, axis, batch, length):
    with pytest.raises(qt.CompileError, match=at_fault(model, axis)):
        compile_open(model, batch, length)


@pytest.mark.parametrize("size", [1, 4])
def test_error_names_the_right_one_of_two_equal_axes(size):
    with pytest.raises(qt.CompileError, match=at_fault(takes_the_batch, "batch")) as refusal:
        compile_open(takes_the_batch, size, size)
    assert "length" not in str(refusal.value)


def compares_axes(x):
    return -x if x.size(0) == x.size(1) else x  # here


@pytest.mark.parametrize("length", [4, 7])
def test_branch_on_two_axes(length):
    with pytest.raises(qt.CompileError, match=at_fault(compares_axes, r"\w+")):
        compile_open(compares_axes, 4, length)


def test_bound_of_one():
    with pytest.raises(qt.CompileError, match=at_fault(takes_int, "length")):
        compile_open(takes_int, length=1, bound=1)


def test_threshold_past_the_bound_does_no_harm():
    check_sizes(compile_open(treats_long_apart, bound=200), treats_long_apart)


def only_checks(x):
    assert len(x) <= 8
    if x.size(1) > 300 or x.size(2) != 4:
        raise ValueError("the input is too large")
    is_causal = x.size(1) > 1 and False
    return (x if is_causal else -x).view(x.size(0), x.size(1), int(x.size(2)) // 2, 2)


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (3, 3)])
def test_sizes_that_change_nothing_pass_in_silence(batch, length):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fast = compile_open(only_checks, batch, length)
    assert not [own for own in caught if own.category is torch.jit.TracerWarning]
    check_sizes(fast, only_checks)


SPECIAL = {77: -1}


def looks_a_size_up(x):
    return x * SPECIAL.get(int(x.size(1)), 1)  # here


def test_number_is_tried_at_every_size():
    with pytest.raises(qt.CompileError, match=at_fault(looks_a_size_up, "length")):
        compile_open(looks_a_size_up)
    check_sizes(compile_open(looks_a_size_up, bound=76), looks_a_size_up, [(1, 1), (2, 76)])


def test_number_with_too_many_sizes_to_try_is_refused():
    def model(x):
        assert int(x.size(1)) >= 0  # here
        return x

    with pytest.raises(qt.CompileError, match=at_fault(model, "length")):
        compile_open(model, bound=2**20)


def rejects_a_number(x):
    assert int(x.size(0)) != 5  # here
    return -x


def rejects_a_pair(x):
    if x.size(0) == 5 and x.size(1) == 9:  # here
        raise ValueError("this pair is not taken")
    return -x


@pytest.mark.parametrize("model", [rejects_a_number, rejects_a_pair])
def test_size_that_the_model_rejects_fails_at_the_call(model):
    fast = compile_open(model)
    with pytest.raises(ValueError, match=marked_line(model)):
        fast(torch.ones(5, 9, 4))
    check_sizes(fast, model)


class Caches(nn.Module):
    """Right in PyTorch at every size, and traced alike twice if the two runs share a cache."""

    def __init__(self):
        super().__init__()
        self.gain, self.cache = nn.Parameter(torch.ones(4)), {}

    def forward(self, x):
        factor = self.cache.setdefault("factor", int(x.size(1)))  # here
        return x * self.gain * factor


def test_each_capture_starts_from_a_fresh_copy():
    model = Caches()
    with pytest.raises(qt.CompileError, match=at_fault(Caches.forward, "length")):
        compile_open(model)
    assert not model.cache


def test_model_that_takes_only_some_sizes():
    def model(x):
        if x.size(1) % 16:
            raise ValueError("the length must be a multiple of 16")
        return -x if x.size(1) > 100 else x  # here

    with pytest.raises(qt.CompileError, match=at_fault(model, "length")):
        compile_open(model, length=16)
    check_sizes(compile_open(model, length=16, bound=100), model, [(1, 96)])


def test_model_that_takes_one_size():
    def model(x):
        assert x.size(1) == 5, "five frames are needed"
        return x

    words = r"test_recapture\.py:\d+: .*'length' is dynamic.*only for length = 5: five frames"
    with pytest.raises(qt.CompileError, match=words):
        compile_open(model)


def test_broadcast_that_only_the_example_allows():
    with pytest.raises(qt.CompileError, match=r"test_recapture\.py:\d+"):
        compile_open(lambda x: x + x.transpose(0, 1), 4, 4)


def test_export_takes_over_where_it_keeps_the_size():
    def model(x):
        y = torch.zeros_like(x)
        # PyTorch traces the broadcast of an assignment with the example's sizes.
        y[:] = x.amax(2, keepdim=True)
        return y

    check_sizes(compile_open(model), model)


def test_export_is_checked_at_size_one():
    # The tracer refuses a function that uses parameters.
    gain = nn.Parameter(torch.full((4,), 2.0))
    with pytest.raises(qt.CompileError, match=r"axis 'length' is at least 2.*length = 1"):
        compile_open(lambda x: skips_one(x * gain))


def test_export_does_not_hide_a_far_branch():
    def model(x):
        return -x if x.size(1) == 3000 else x  # here

    with pytest.raises(qt.CompileError, match=at_fault(model, "length")):
        compile_open(model, bound=4096)


def attends(x):
    is_causal = bool(x.size(1) > 1)
    return F.scaled_dot_product_attention(x, x, x, is_causal=is_causal)


def test_causal_flag_matters_only_for_several_tokens():
    for fast in (compile_open(attends), compile_open(attends, length=1)):
        for x in (torch.randn(2, 1, 4), torch.randn(2, 6, 4)):
            torch.testing.assert_close(fast(x), attends(x))


def test_shortcut_for_one_row_that_changes_nothing():
    def model(x):
        return x if x.size(0) == 1 else x.flatten(0, 1).view(x.shape)

    check_sizes(compile_open(model), model)


def test_shortcut_for_one_row_that_depends_on_the_data():
    def model(x):
        if x.size(0) == 1:  # here
            return -x if x.max() > 1000 else x
        return x

    with pytest.raises(qt.CompileError, match=at_fault(model, "batch")):
        compile_open(model)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_example_with_no_padding_keeps_the_mask(attention):
    # Outside of a trace, transformers drops a mask that is all ones.
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 9}
    config = transformers.BertConfig(
        num_hidden_layers=1, initializer_range=0.5, attn_implementation=attention, **sizes
    )
    model = transformers.BertModel(config).eval().requires_grad_(False)
    example = dict.fromkeys(["input_ids", "attention_mask"], torch.ones(1, 1, dtype=torch.int64))
    fast = qt.compile(
        model,
        example,
        target="reference",
        names=dict.fromkeys(example, ("batch", "length")),
        dynamic={"batch": 4, "length": 512},
    )
    ids, mask = torch.randint(9, (3, 6)), (torch.arange(6) < torch.tensor([[6], [4], [1]])).long()
    torch.testing.assert_close(fast(ids, mask).to_tuple(), model(ids, mask).to_tuple())
