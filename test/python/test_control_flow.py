"""Scripted branches and loops that depend on a tensor's values."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.families import assert_equal
from support.ir import result_claims
from support.running import Everywhere, assert_same_bits, interpret


def nested(x):
    if x[0, 0] > 0:
        y = x + 1 if x[0, 1] > 0 else x * 2
    elif x[0, 1] > 0 and not x[0, 2] > 0:
        y = x.flip(1)
    else:
        y = torch.zeros_like(x)
    return y - 3


def early_returns(x):
    if x[0, 0] > 0 or bool((x[0] < 0).all()):
        return x, x.relu()
    x = x * 2
    if x[0, 1].item() > 0:
        return x + 1, x
    return -x, x


def numbers_and_flags(x):
    flipped = bool(x[0, 0] > 0)
    gain = 2.0 if flipped else 0.5
    count = 0
    if x[0, 1] > 0:
        count += 3
        flipped = not flipped
    y = x * gain + count
    return -y if flipped else y


def containers(x):
    if x[0, 0] > 0:
        pair, named = [x, x + 1], {"out": x * 2}
    else:
        pair, named = [x - 1, x], {"out": x * 4}
    return pair[0] * pair[1] + named["out"]


def writes_in_branches(x):
    base = x * 2
    row = base[1]
    if x[0, 0] > 0:
        base[:, 1:3].add_(1)
        if x[0, 1] > 0:
            row.zero_()
    else:
        base.mul_(4)
    return base, row + 1


def write_after_early_return(x):
    base = x * 2
    if x[0, 0] > 0:
        return base
    base.add_(1)
    return base


def side_not_taken_is_not_finite(x):
    y = x[0, :1].relu()
    if y > 0:
        return x / y
    return x


def loop_with_break(x):
    total = torch.zeros_like(x[1])
    for step in range(3):
        if x[0, step] > 0:
            break
        total = total * 2 + x[1]
    return total


def loop_with_continue_and_writes(x):
    total = x * 2
    for step in range(3):
        if x[0, step] > 0:
            continue
        total[step] += 1
    return total


def return_from_a_loop(x):
    for step in range(3):
        if x[0, step] > 0:
            return x + step
    return -x


def nested_loops(x):
    total = x * 2
    for outer in range(2):
        for inner in range(outer, 3):
            if x[0, inner] > 0:
                break
            total += 1
        if total[1, 0] > 2:
            break
    return total


def inputs_for_every_path():
    """Tensors whose first three elements have every combination of signs."""
    for signs in torch.cartesian_prod(*[torch.tensor([1.0, -1.0])] * 3):
        x = torch.randn(3, 5)
        x[0, :3] = x[0, :3].abs() * signs
        yield x


@pytest.mark.parametrize(
    "function",
    [
        nested,
        early_returns,
        numbers_and_flags,
        containers,
        writes_in_branches,
        write_after_early_return,
        side_not_taken_is_not_finite,
        loop_with_break,
        loop_with_continue_and_writes,
        return_from_a_loop,
        nested_loops,
    ],
)
def test_every_path(function):
    inputs = list(inputs_for_every_path())
    fast = Everywhere(torch.jit.script(function), inputs[:1], targets=["cpu"])
    for x in inputs:
        assert_same_bits(fast(x), function(x))


def test_cond():
    class Model(nn.Module):
        def forward(self, x):
            return torch.cond(x[0, 0] > 0, lambda x: x.relu() + 1, lambda x: x * x, (x,))

    x = torch.rand(3, 5) + 0.1
    fast = Everywhere(torch.export.export(Model(), (x,)), (x,), targets=["cpu"])
    assert_same_bits((fast(x), fast(-x)), (x + 1, x * x))


def halve_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


def count_the_steps(x):
    steps = 0
    while x[0, 0] > 0:
        x = x - 3
        x[:, 1:].mul_(-1)
        steps += 1
    return x + steps


def swap_while_going(x):
    a, b = x.abs() + 1, torch.ones_like(x)
    while b.max() < x.abs().max():
        a, b = a + b, a
    return a, b


def while_with_break_and_branch(x):
    while True:
        if x.abs().max() < 2:
            break
        x = x / 4 if x[0, 0] > 8 else x / 2
    return x


def nested_whiles(x):
    rounds = torch.zeros(1)
    while x.abs().max() > 1:
        y = x
        while y.abs().max() > 4:
            y, rounds = y / 4, rounds + 1
        x = x / 2
    return x, rounds


def while_in_a_branch(x):
    # Where the branch is not taken, this loop would never end.
    if x[0, 0] > 0:
        while x[0, 0] < 100:
            x = x * 2
    return x


def quantized_recurrence(x):
    state = torch.fake_quantize_per_tensor_affine(x, 0.25, 128, 0, 255)
    while state.abs().max() > 1:
        state = torch.fake_quantize_per_tensor_affine(state * 0.5 + 0.0625, 0.25, 128, 0, 255)
    return state


@pytest.mark.parametrize(
    "function",
    [
        halve_until_small,
        count_the_steps,
        swap_while_going,
        while_with_break_and_branch,
        nested_whiles,
        while_in_a_branch,
        quantized_recurrence,
    ],
)
def test_loop_runs_as_often_as_its_input_needs(function):
    x = torch.rand(3, 5) + 0.5
    fast = Everywhere(torch.jit.script(function), (x,), targets=["cpu:generic", "cpu"])
    for gain in (40, -0.5, 1.9, 0.5, -7):
        assert_equal(fast(gain * x), function(gain * x))


def amplify(x, gain):
    if gain < 0:
        x, gain = -x, -gain
    while gain > 1:
        x, gain = x * 2, gain / 2
    return x


def test_branch_and_loop_around_a_dynamic_batch():
    x, names = torch.randn(3, 5), [("batch", None), None]
    example = (x, torch.ones(1))
    fast = Everywhere(torch.jit.script(amplify), example, names=names, dynamic={"batch": 8})
    for size, gain in [(3, -8), (1, 4), (0, 2), (2, 1)]:
        assert_same_bits(fast(x[:size], gain * torch.ones(1)), x[:size] * gain)


class Experts(nn.Module):
    """Two integer layers whose accumulators have different steps. The input picks one."""

    def __init__(self, second_step, result_step):
        super().__init__()
        self.weights = torch.randint(-128, 128, (2, 7, 9)) / 64
        self.second_step, self.result_step = second_step, result_step

    def forward(self, x):
        x = torch.fake_quantize_per_tensor_affine(x, 1 / 16, 128, 0, 255)
        if x[0, 0] > 0:
            weight = torch.fake_quantize_per_tensor_affine(self.weights[0], 1 / 64, 0, -128, 127)
            y = F.linear(x, weight).relu()
        else:
            weight = torch.fake_quantize_per_tensor_affine(
                self.weights[1], self.second_step, 0, -8, 7
            )
            y = F.linear(x, weight)
        if self.result_step > 0:
            y = torch.fake_quantize_per_tensor_affine(y, self.result_step, 100, 0, 255)
        return y


def both_signs():
    x = torch.randn(4, 9)
    x[0, 0] = 1
    return x, -x


def test_sides_with_different_steps_meet_in_a_quantizer():
    # Sums are whole 1024ths, and so never near a tie of this step: PyTorch's result is right.
    model = Experts(3 / 64, 129 / 1024).eval()
    inputs = both_signs()
    fast = Everywhere(torch.jit.script(model), inputs[:1], strict=True)
    for x in inputs:
        assert_equal(fast(x), model(x))


def test_sides_with_one_step_keep_it():
    model, inputs = Experts(1 / 64, 0.0).eval(), both_signs()
    fast = qt.compile(torch.jit.script(model), inputs[:1], strict=True)
    (claim,) = result_claims(fast)
    assert claim.eps == 1 / 1024
    for x in inputs:
        assert_equal(fast(x), model(x))
        claim.check(model(x), "the result")


def test_sides_with_different_steps_and_no_quantizer_lose_eps():
    model, inputs = Experts(3 / 128, 0.0).eval(), both_signs()
    with pytest.warns(qt.CompileWarning, match=r"test_control_flow\.py:\d+: warning: eps is lost"):
        fast = qt.compile(torch.jit.script(model), inputs[:1])
    for x in inputs:
        assert_equal(fast(x), model(x))


def sides_differ_in_shape(x):
    if x.sum() > 0:
        return x[:2]
    return x


def sides_differ_in_dtype(x):
    if x.sum() > 0:
        return x > 0
    return x


def sides_differ_in_length(x):
    parts = [x]
    if x.sum() > 0:
        parts.append(x)
    return torch.cat(parts)


def condition_has_many_elements(x):
    if x > 0:
        return x
    return -x


def size_depends_on_a_branch(x):
    rows = 1 if x.sum() > 0 else 2
    return x[:rows]


def count_depends_on_values(x):
    for _ in range(int(x[0, 0])):
        x = x + 1
    return x


def loop_writes_to_an_outer_view(x):
    total = x * 2
    corner = total[:, :2]
    while total[0, 0] > 0:
        corner.sub_(3)
    return total


def loop_grows_its_tensor(x):
    while x.abs().sum() < 100:
        x = torch.cat([x, x])
    return x


def loop_grows_a_list(x):
    parts = [x]
    while x.abs().max() > 1:
        x = x / 2
        parts.append(x)
    return torch.stack(parts).sum(0)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (sides_differ_in_shape, "shape"),
        (sides_differ_in_dtype, "type"),
        (sides_differ_in_length, "list"),
        (condition_has_many_elements, "element"),
        (size_depends_on_a_branch, "(value|run time|constant)"),
        (count_depends_on_values, "while loop"),
        (loop_writes_to_an_outer_view, "out-of-place"),
        (loop_grows_its_tensor, "shape"),
        (loop_grows_a_list, "(list|loop)"),
    ],
)
def test_what_no_fixed_program_can_do_is_refused(function, cause):
    with pytest.raises(qt.CompileError, match=rf"test_control_flow\.py:\d+: error: .*{cause}"):
        interpret(torch.jit.script(function), torch.randn(3, 5))


def write_to_either(x):
    first, second = x * 2, x * 4
    chosen = first if x[0, 0] > 0 else second
    chosen.add_(1)
    return first, second


def write_to_a_side_after_joining(x):
    first = x * 2
    chosen = first if x[0, 0] > 0 else x * 4
    first.add_(1)
    return chosen


def write_to_a_chosen_constant(x):
    first = torch.zeros(3, 5)
    chosen = first if x[0, 0] > 0 else torch.ones(3, 5)
    chosen.add_(x)
    return first


def write_to_what_the_last_round_shared(x):
    counter, shared, total = x * 0, x * 2, x * 0
    while counter.sum() < 40:
        counter += 1
        total = total + shared
        shared = counter
    return total


def write_to_a_channels_last_copy(x):
    image = x.view(1, 3, 1, 5) * 2
    return image + image.contiguous(memory_format=torch.channels_last).relu_()


def write_by_out(x):
    result = torch.zeros_like(x)
    torch.abs(x, out=result)
    return result


@pytest.mark.parametrize(
    "function",
    [
        write_to_either,
        write_to_a_side_after_joining,
        write_to_a_chosen_constant,
        write_to_what_the_last_round_shared,
        write_to_a_channels_last_copy,
        write_by_out,
    ],
)
def test_write_that_is_hard_to_follow_is_right_or_refused(function):
    inputs = list(inputs_for_every_path())
    try:
        fast = qt.compile(torch.jit.script(function), inputs[:1])
    except qt.CompileError as error:
        assert "test_control_flow.py" in str(error)
    else:
        for x in inputs:
            assert_same_bits(fast(x), function(x))


def test_loop_writes_to_a_tensor_of_its_own():
    def function(x):
        while x.sum() < 10:
            step = torch.zeros(3)
            step[0] = x.sum()
            x = x + step
        return x

    x = torch.tensor([0.5, 0.25, 0.25])
    assert_equal(Everywhere(torch.jit.script(function), (x,))(x), function(x))
