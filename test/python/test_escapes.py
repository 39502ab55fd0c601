"""What a trace cannot follow is compiled properly, checked at each call, or refused on its line."""

import copy
import ctypes
import math
import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import dlpack

import qtensor as qt
from support.lines import marked_line
from support.running import Everywhere, assert_same_bits
from support.sizes import every_model

EXAMPLE = torch.tensor([1.0, 4.0, 2.5])
# It takes the same branches as the example, and the next takes others.
ALIKE = torch.tensor([0.5, 9.0, 3.25])
UNLIKE = torch.tensor([-0.25, -30.0, -2.0])


def interpreted(model, example=EXAMPLE, **options):
    return qt.compile(model, (example,), target="reference", **options)


def rounds_through_data(x):
    return x + (x.floor() - x).data


def writes_through_data(x):
    y = x * 2
    y.data[1:].clamp_(max=3)
    return y


def replaces_data(x):
    y = x * 2
    y.data = y.data.sign()
    return y + x


def fills_through_data(x):
    y = torch.zeros(4)
    y.data[:3] = x
    return y


class Floor(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.numel() == 3 and x.abs().max() < 1000
        return x.data.floor()


def adds_to_literals(x):
    first, second = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, 2.0, 3.0])
    before = first * x
    first += x
    second[1:] *= x[1:]
    return before + first - second


def adds_to_an_array(x):
    return torch.from_numpy(np.ones(3, np.float32)).add_(x) + torch.FloatTensor([1, 2, 3]).mul_(x)


def counts_in_place(x):
    count = limit = x.size(0)
    count += 5
    count /= 2
    return x * limit + count


def scales_by_item(x):
    largest = total = x.abs().max().item()
    total += 1
    return x * largest + total


def widens_an_item(x):
    return x + (x.abs().clamp(max=100).to(torch.uint8).max().item() + 250)


def formats(x):
    assert f"{x.mean().item():.2f} {x.sum():.1f} {x} {round(x.max().item(), 1)}"
    return -x


FOLLOWED = [
    rounds_through_data,
    writes_through_data,
    replaces_data,
    fills_through_data,
    lambda x: Floor.apply(x) * 2,
    adds_to_literals,
    adds_to_an_array,
    counts_in_place,
    scales_by_item,
    widens_an_item,
    formats,
    lambda x: copy.deepcopy(x * 2) + 1,
    lambda x: x.abs().byte().max() * x.abs().byte().max().item(),
    lambda x: x * {3: 0.5}.get(x.size(0), 1),
    lambda x: torch.distributions.Categorical(logits=x).mode,
    lambda x: nn.Parameter(x * 2, requires_grad=False) + torch.Tensor(x) + torch.tensor(x),
    lambda x: x.clamp(min=x.max().item() / 2),
    lambda x: x * math.sqrt(x.size(0) + 1) * len(x),
    lambda x: x * torch.ones(2).numpy().sum().item() * float(torch.zeros_like(x).sum() + 2),
]


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("model", FOLLOWED)
def test_right_for_every_input(model):
    fast = interpreted(model)
    for x in (EXAMPLE, ALIKE, UNLIKE, EXAMPLE):
        assert_same_bits(fast(x), model(x))


def branches(x):
    return x * 2 if x.sum() > 0 else x + 1  # here


def branches_on_a_float(x):
    return x * 2 if x.relu().sum() else x + 1  # here


def branches_on_is_nonzero(x):
    return x * 2 if x.relu().sum().is_nonzero() else x + 1  # here


def branches_on_an_item(x):
    return x * 2 if x.mean().item() * 2 > 1 else x + 1  # here


def branches_on_equal(x):
    return x * 2 if torch.equal(x, x.abs()) else x + 1  # here


def branches_on_allclose(x):
    return x * 2 if torch.allclose(x, x.relu(), atol=0.1) else x + 1  # here


def branches_on_contains(x):
    return x * 2 if -1 in x.sign() else x + 1  # here


def branches_on_a_set(x):
    return x * 2 if x.argmax().item() in {0, 2} else x + 1  # here


def branches_on_a_written_view(x):
    flags = torch.zeros(2)
    flags[0] = x.sum()
    return x * 2 if flags.sum() > 0 else x + 1  # here


def picks_from_a_list(x):
    return x * [2, 3, 5][x.argmax()]  # here


def picks_by_name(x):
    return x * {"at0": 2, "at1": 3, "at2": 5}[f"at{x.argmax()}"]  # here


def indexes_by_a_list(x):
    return x[None][:, [x.argmax()]]  # here


def builds_from_a_list(x):
    return x + torch.LongTensor([x.argmax()])  # here


def slices_by_an_item(x):
    return x[: x.argmax().item() + 1] * 2  # here


def takes_an_int(x):
    return x * int(x.sign().sum() / 2)  # here


def takes_a_list(x):
    return x * sum((x > 0).tolist())  # here


def takes_the_larger(x):
    return max(x[0], x[1]) * x  # here


def loops(x):
    while x.max() > 0.25 * x.max().abs() + 2.5 * x.min():  # here
        x = x + x.max()
    return x + 1


def asserts(x):
    assert (x > 0).all(), "logarithms need positive numbers"  # here
    return x + 1


def asserts_in_the_graph(x):
    torch._assert_async(x.min() > 0, "logarithms need positive numbers")  # here
    return x + 1


def calls_a_function_that_asserts(x):
    torch._assert(x.min() > 0, "logarithms need positive numbers")  # here
    return x + 1


CHECKED = [
    branches,
    branches_on_a_float,
    branches_on_is_nonzero,
    branches_on_an_item,
    branches_on_equal,
    branches_on_allclose,
    branches_on_contains,
    branches_on_a_set,
    branches_on_a_written_view,
    picks_from_a_list,
    picks_by_name,
    indexes_by_a_list,
    builds_from_a_list,
    takes_an_int,
    takes_a_list,
    takes_the_larger,
    loops,
    asserts,
    asserts_in_the_graph,
    calls_a_function_that_asserts,
]


@pytest.mark.parametrize("dynamic", [None, {"n": 16}])
@pytest.mark.parametrize("model", CHECKED)
def test_other_side_fails_on_its_line(model, dynamic):
    if dynamic and model is takes_a_list:
        with pytest.raises(qt.CompileError, match=marked_line(model)):
            interpreted(model, names=[("n",)], dynamic=dynamic)
        return
    fast = interpreted(model, names=[("n",)], dynamic=dynamic)
    with pytest.raises(ValueError, match=marked_line(model)):
        fast(UNLIKE)
    assert_same_bits(fast(ALIKE), model(ALIKE))


def test_an_item_that_an_op_must_know_is_checked():
    fast = interpreted(slices_by_an_item)
    assert_same_bits(fast(ALIKE), slices_by_an_item(ALIKE))
    with pytest.raises(ValueError, match=marked_line(slices_by_an_item)):
        fast(UNLIKE)


def test_an_item_is_not_divided_by_zero():
    fast = interpreted(lambda x: x * (1 / x.relu().sum().item()))
    with pytest.raises(ValueError, match="divides a number by zero"):
        fast(UNLIKE)


def test_a_model_with_its_own_call_is_watched_whole():
    class Model(nn.ReLU):
        def __call__(self, x):
            return super().__call__(x / 255 if x.min() < -20 else x)  # here

    fast = interpreted(Model())
    assert_same_bits(fast(ALIKE), ALIKE)
    with pytest.raises(ValueError, match=marked_line(Model.__call__)):
        fast(UNLIKE)


def test_a_branch_that_hides_from_the_tracer_is_refused():
    def model(x):
        return x / 255 if not torch.jit.is_tracing() and x.max() > 20 else x + 1

    with pytest.raises(qt.CompileError, match="256 times the example"):
        interpreted(model)


def test_a_dynamic_size_that_is_looked_up_is_tried_at_the_keys():
    def model(x):
        return x * 2 if x.size(0) in {16, 32} else x + 1

    with pytest.raises(qt.CompileError, match="for n = 16"):
        interpreted(model, names=[("n",)], dynamic={"n": 64})
    fast = interpreted(model, names=[("n",)], dynamic={"n": 15})
    assert_same_bits(fast(torch.ones(15)), torch.full((15,), 2.0))


def test_hooks_that_torchscript_would_drop_are_refused(tmp_path):
    def double(module, inputs: tuple[torch.Tensor], result: torch.Tensor):
        return result * 2

    model = nn.ReLU()
    model.register_forward_hook(double)
    torch.jit.script(model).save(tmp_path / "model.pt")
    traced = torch.jit.trace(nn.ReLU(), EXAMPLE)
    traced.register_forward_hook(double)
    for source in (traced, tmp_path / "model.pt"):
        with pytest.raises(qt.CompileError, match="hooks"):
            interpreted(source)


def test_checks_run_on_every_target_and_from_a_file():
    compiled = Everywhere(branches, (EXAMPLE,))
    assert_same_bits(compiled(ALIKE), branches(ALIKE))
    for fast in every_model(compiled):
        with pytest.raises(ValueError, match=marked_line(branches) + "this condition was True"):
            fast(UNLIKE)


def test_conditions_on_weights_and_static_sizes_leave_no_check():
    class Model(nn.Linear):
        def forward(self, x):
            assert len(x) == 3 and x.shape == (3,) and self.weight.abs().max() < 10
            return super().forward(x) * float(self.bias[0])

    assert "fail_if" not in interpreted(Model(3, 2)).mlir("imported")


def takes_a_float(x):
    return x / float(x.max())  # here


def takes_floats(x):
    return x * math.prod(sorted(x.tolist())[1:])  # here


def passes_a_float(x):
    return F.layer_norm(x, (3,), eps=x.max())  # here


def builds_a_tensor(x):
    return torch.tensor([x.min(), x.max()])  # here


def passes_an_item(x):
    return x * math.exp(x.max().item())  # here


def uses_numpy(x):
    return torch.from_numpy(np.sort(x.numpy()))  # here


def converts_to_numpy(x):
    return x * float(np.asarray(x + 1).max())  # here


def uses_dlpack(x):
    return torch.from_dlpack(x * 2) + x  # here


def uses_a_capsule(x):
    return dlpack.from_dlpack(dlpack.to_dlpack(x * 2)) + x  # here


def copies(x):
    return copy.copy(x * 2) + x  # here


def applies(x):
    return (x * 2).apply_(math.erf)  # here


def replaces_the_input(x):
    x.data = x * 2  # here
    return x + 1


REFUSED = [
    takes_a_float,
    takes_floats,
    passes_a_float,
    builds_a_tensor,
    passes_an_item,
    uses_numpy,
    converts_to_numpy,
    uses_dlpack,
    uses_a_capsule,
    copies,
    applies,
    replaces_the_input,
]


@pytest.mark.parametrize("model", REFUSED)
def test_refused_on_its_line(model):
    with pytest.raises(qt.CompileError, match=marked_line(model) + "error: "):
        interpreted(model)


def test_size_that_depends_on_the_data_is_refused():
    def model(x):
        found = x[x > 2]  # here
        return x if len(found) else -x

    with pytest.raises(qt.CompileError, match=marked_line(model)):
        interpreted(model)


def test_compiled_model_inside_another_is_refused():
    inner = interpreted(torch.neg)

    def model(x):
        return inner(x * 2) + x  # here

    with pytest.raises(qt.CompileError, match=marked_line(model) + ".*compiled model"):
        interpreted(model)


def reads_with_ctypes(x):  # here
    return x * ctypes.c_float.from_address(x.data_ptr()).value


def parses_text(x):  # here
    return x + float(f"{x.sum():.3f}")


def is_random(x):  # here
    return x * random.random()


def notices_the_tracer(x):  # here
    return x * (1.001 if torch.jit.is_tracing() or torch.compiler.is_exporting() else 1)


@pytest.mark.parametrize("model", [reads_with_ctypes, parses_text, is_random, notices_the_tracer])
def test_graph_is_held_against_the_model(model):
    with pytest.raises(qt.CompileError, match=marked_line(model) + ".*does not agree"):
        interpreted(model)


def test_rounding_that_differs_under_the_tracer_is_no_fault():
    weight = torch.randn(64, 64)

    def model(x):
        y = x * (1 / 7) if torch.jit.is_tracing() else x / 7
        return ((y * 2**14).round() - (y * 2**13).round() * 2) @ weight

    x = torch.randn(256, 64) * 70
    traced = torch.jit.trace(model, x, check_trace=False)
    assert not torch.allclose(traced(x), model(x), atol=0.1)
    torch.testing.assert_close(interpreted(model, x)(x), traced(x), atol=1e-4, rtol=0)


def test_threads_may_compile_at_once():
    def work(index):
        model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
        for _ in range(4):
            fast = interpreted(model, EXAMPLE[None], names=[("n", None)], dynamic={"n": 8})
            errors[index] += (fast(ALIKE[None]) - model(ALIKE[None])).abs().max().item()
            rounds[index] += 1

    errors, rounds = [0.0] * 4, [0] * 4
    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert rounds == [4] * 4 and max(errors) < 1e-5
    assert torch.jit._trace._trace_module_map is None
