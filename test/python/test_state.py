"""What counts as state: tensors are kept, other kinds are refused, and mere changes are neither."""

import functools
import types
from collections import deque

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import qtensor as qt
from support.lines import marked_line
from support.running import assert_same_bits, trace

CALLS = 0


class Memory:
    __slots__ = ("last",)


class Stateful(nn.Module):
    """Has state of every kind, and runs a function on itself."""

    shared = 0

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.tensor([-2.0, 0.5, 3.0]))
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("position", torch.tensor([0]))
        self.plain, self.last, self.count, self.peak = torch.zeros(3), None, 0, 0.0
        self.past, self.table, self.queue = [], {}, deque([torch.zeros(3)] * 8, maxlen=8)
        self.array, self.pair = np.zeros(3, np.float32), (torch.zeros(3), torch.zeros(3))
        self.memory, self.space = Memory(), types.SimpleNamespace(sum=torch.zeros(3))
        self.memory.last, self.ticks = torch.zeros(3), iter(range(100))

    def forward(self, x):
        return self.function(self, x)


def interpreted(model, example, **options):
    return qt.compile(model, (example,), target="reference", **options)


def rebinds_a_buffer(self, x):
    self.total = self.total + x
    return self.total * 1


def adds_to_a_buffer(self, x):
    self.total += x
    return x + self.total


def adds_through_data(self, x):
    self.total.data.add_(x)
    return x + self.total


def adds_to_an_attribute(self, x):
    self.plain.add_(x)
    return self.plain * 1


def decays_a_weight(self, x):
    self.weight.data.mul_(0.5)
    return x * self.weight


def replaces_the_data(self, x):
    self.total.data = self.total + x
    return x + self.total


def keeps_the_first(self, x):
    if self.last is None:
        self.last = x.clone()
    return x - self.last  # here


def keeps_the_peak(self, x):
    self.peak = max(self.peak, x.max().item() + 1)  # here
    return x + self.peak


def warms_up(self, x):
    self.count += 1
    return x if self.count < 1000 else -x  # here


def grows_a_list(self, x):
    self.past.append(x)
    return torch.stack(self.past).sum(0)  # here


def fills_a_dict(self, x):
    y = x + self.table.get("x", 0)  # here
    self.table["x"] = x
    return y


def delays(self, x):
    self.queue.append(x)
    return self.queue[0] * 1


def rebinds_a_tuple(self, x):
    self.pair = (self.pair[1], x)
    return self.pair[0] * 1


def counts_in_an_array(self, x):
    self.array += 1
    return x + float(self.array[0] // 100)  # here


def uses_slots(self, x):
    y = x + self.memory.last
    self.memory.last = x
    return y


def uses_a_namespace(self, x):
    self.space.sum = self.space.sum + x
    return self.space.sum


def counts_with_an_iterator(self, x):
    return x if next(self.ticks) < 90 else -x  # here


def counts_in_the_class(self, x):
    Stateful.shared += 1
    return x if Stateful.shared < 1000 else -x  # here


def counts_in_a_global(self, x):
    global CALLS
    CALLS += 1
    return x if CALLS < 1000 else -x  # here


def counts_in_a_tensor(self, x):
    self.plain = self.plain + 1
    self.total = torch.where(self.plain > 5, 1.0, self.total)
    return x + self.total


def marks_its_first_call(self, x):
    y = x + self.total
    self.total.fill_(1)
    return y


def rebuilds_a_deque(self, x):
    self.queue = deque([x, *self.queue], maxlen=9)
    self.queue.pop()
    return self.queue[2] + 1


def also_keeps_a_record(self, x):
    self.count += 1
    self.plain, self.last = x[:2] * 2, x + 1
    self.weight.data.clamp_(-1, 1)
    self.total += x * self.weight
    return self.total


def writes_to_a_ring(self, x):
    self.total[self.position] = x.amax()
    self.position = (self.position + 1) % 3
    return self.total * 1


def counts_beside_a_tensor(self, x):
    self.count += 1
    self.total += x
    return self.total * (self.count < 1000)  # here


KEPT = [
    rebinds_a_buffer,
    adds_to_a_buffer,
    adds_through_data,
    adds_to_an_attribute,
    decays_a_weight,
    replaces_the_data,
    delays,
    rebinds_a_tuple,
    uses_slots,
    uses_a_namespace,
    counts_in_a_tensor,
    marks_its_first_call,
    rebuilds_a_deque,
    also_keeps_a_record,
    writes_to_a_ring,
]
REFUSED = [
    keeps_the_first,
    keeps_the_peak,
    warms_up,
    grows_a_list,
    fills_a_dict,
    counts_in_an_array,
    counts_beside_a_tensor,
    counts_with_an_iterator,
    counts_in_the_class,
    counts_in_a_global,
]


# Zeros leave most state as it was.
EXAMPLES = [torch.zeros(3), torch.tensor([1.0, -2.0, 4.0])]


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize("function", KEPT)
def test_tensors_are_kept_between_calls(function, example):
    model, untouched = Stateful(function), Stateful(function)
    fast = interpreted(model, example)
    for x in torch.randn(10, 3):
        expected = untouched(x).detach()
        assert_same_bits([fast(x), model(x).detach()], [expected, expected])


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize("function", REFUSED)
def test_other_state_is_refused_on_its_line(function, example):
    with pytest.raises(qt.CompileError, match=marked_line(function) + ".*its own state"):
        interpreted(Stateful(function), example)
    assert Stateful.shared == CALLS == 0


def shares_its_memory(self, x):
    self.total += x
    y = self.plain + self.total
    self.plain = self.total
    return y


def counts_in_its_tuple(self, x):
    total, count = self.pair[0] + x, self.pair[1] if isinstance(self.pair[1], int) else 0
    self.pair = (total, count + 1)
    return total * (count < 1000)


def changes_its_dtype(self, x):
    self.plain = (self.plain + x).int()
    return self.plain * 1


def indexes_by_its_state(self, x):
    self.total += 1
    return x * [1, 2, 3, 4, 5, 6][int(self.total[0])]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (shares_its_memory, "'total', which shares its memory with 'plain'"),
        (counts_in_its_tuple, "its own state"),
        (changes_its_dtype, "'plain' starts as torch.float32, and must not become torch.int32"),
        (indexes_by_its_state, "only for its first state"),
    ],
)
def test_tensors_that_cannot_be_kept(function, message):
    with pytest.raises(qt.CompileError, match=message):
        interpreted(Stateful(function), torch.zeros(3))


def test_one_state_in_two_places():
    model = Stateful(lambda self, x: self.table["sum"].add_(x) + self.total)
    model.table["sum"] = model.total
    fast = interpreted(model, torch.ones(3))
    assert list(fast.state_dict()) == ["total"]
    for x in torch.randn(3, 3):
        assert_same_bits(fast(x), model(x))


def test_state_that_is_also_read_another_way_is_refused():
    class Hides(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.zeros(3)
            self.read = functools.partial(torch.mul, self.total)

        def forward(self, x):
            self.total += x
            return self.read(x)

    with pytest.raises(qt.CompileError, match="two places"):
        interpreted(Hides(), torch.zeros(3))


def test_statistics_of_training_are_no_state():
    model = nn.Sequential(Stateful(adds_to_a_buffer), nn.BatchNorm1d(3))
    model[0].total = torch.zeros(2, 3)
    with pytest.raises(qt.CompileError, match=r"call eval\(\)"):
        interpreted(model, torch.randn(2, 3))


def test_state_of_a_function_is_refused_and_put_back():
    hidden, total = torch.zeros(3), torch.zeros(3)

    def rebinds(x):
        nonlocal hidden
        hidden = hidden + x  # here
        return hidden

    def writes(x):
        return total.add_(x) * 1  # here

    for model in (rebinds, writes):
        with pytest.raises(qt.CompileError, match=marked_line(model)):
            interpreted(model, torch.ones(3))
    assert not hidden.any() and not total.any()


def first_call_differs(self, x):
    self.last, is_first = True, self.last is None
    return x * 2 if is_first else x


def passes_on(self, x):
    oldest = self.table.get(0, torch.zeros(3))
    for age in range(8):
        self.table[age] = self.table.get(age + 1, oldest)
    self.table[8] = x
    return oldest + 1


def averages_items(self, x):
    self.peak = 0.9 * self.peak + 0.1 * x.mean().item()
    return x - self.peak


@pytest.mark.parametrize(
    "function",
    [first_call_differs, passes_on, averages_items],
)
def test_state_that_has_no_line_is_refused(function):
    with pytest.raises(qt.CompileError, match=r"state"):
        interpreted(Stateful(function), torch.zeros(3))


def keeps_a_record(self, x):
    self.count += 1
    self.last = x * 2
    self.past.append(self.last)
    self.table["peak"] = x.max().item()
    return self.last + 1


def keeps_statistics(self, x):
    self.peak = self.peak + x.abs().mean()
    self.past.append(x)
    self.past = self.past[-3:]
    self.table["shape"] = x.shape
    return x * 2


def refills_a_list(self, x):
    self.past.clear()
    self.past.extend([x * 2, x + 1])
    return torch.cat(self.past)


def normalizes_its_weight(self, x):
    self.weight.data = self.weight.data / self.weight.data.norm()
    return (x * self.weight).round()


def fills_a_cache(self, x):
    if "ramp" not in self.table:
        self.table["ramp"] = torch.arange(3.0)
    return x * self.table["ramp"]


def clips_through_data(self, x):
    self.weight.data.clamp_(-1, 1)
    return x * self.weight


def clips_in_place(self, x):
    with torch.no_grad():
        self.weight.clamp_(-1, 1)
    return x * self.weight


def binarizes(self, x):
    if not hasattr(self.weight, "latent"):
        self.weight.latent = self.weight.data.clone()
    self.weight.data = self.weight.latent.sign()
    return x * self.weight


def initializes_itself(self, x):
    if self.total[0] == 0:
        self.total.fill_(3)
    return x * self.total


HARMLESS = [
    keeps_a_record,
    keeps_statistics,
    refills_a_list,
    normalizes_its_weight,
    fills_a_cache,
    clips_through_data,
    clips_in_place,
    binarizes,
    initializes_itself,
]


@pytest.mark.parametrize("function", HARMLESS)
def test_changes_that_no_result_depends_on(function):
    model = Stateful(function)
    fast = interpreted(model, torch.ones(3))
    assert model.weight.tolist() == [-2, 0.5, 3] and not model.past and not model.table
    for x in torch.randn(3, 3):
        assert_same_bits(fast(x), model(x).detach())


@pytest.mark.parametrize("has_run", [False, True])
def test_hooks_and_lambdas_that_refer_to_their_model(has_run):
    class Extractor(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.features = nn.ReLU(), {}
            self.layer.register_forward_hook(lambda _, __, y: self.features.update(last=y))
            self.read = lambda: self.features["last"] * 2

        def forward(self, x):
            return self.layer(x - 1) + self.features["last"] + self.read()

    model, x = Extractor(), torch.tensor([0.0, 2.0, 5.0])
    if has_run:
        model(torch.ones(3))
    before = dict(model.features)
    fast = interpreted(model, torch.ones(3))
    assert list(map(id, model.features.values())) == list(map(id, before.values()))
    assert fast(x).tolist() == [0, 4, 16]


def test_a_function_leaves_no_tensor_of_the_tracer_behind():
    cache = {}

    def model(x):
        if cache.get("length") != x.size(0):
            cache.update(length=x.size(0), ramp=torch.arange(x.size(0)))
        return x * cache["ramp"]

    fast = interpreted(model, torch.ones(3), names=[("n",)], dynamic={"n": 8})
    assert not cache
    assert fast(torch.ones(5)).tolist() == [0, 1, 2, 3, 4]


def test_pruned_weights_are_no_state():
    model, x = prune.l1_unstructured(nn.Linear(3, 4), "weight", 0.5), torch.randn(3)
    torch.testing.assert_close(interpreted(model, torch.ones(3))(x), model(x))


def test_size_that_is_kept_from_the_first_call_is_refused():
    def function(self, x):
        return x * self.table.setdefault("length", x.size(0))

    with pytest.raises(qt.CompileError, match=r"does not agree.*'table'"):
        interpreted(Stateful(function), torch.ones(6), names=[("n",)], dynamic={"n": 8})


class Appends(nn.Module):
    def __init__(self):
        super().__init__()
        self.past = [torch.zeros(3)]

    def forward(self, x):
        self.past.append(x)
        return torch.stack(self.past).sum(0)


class WritesToAList(Appends):
    def forward(self, x):
        return self.past[0].add_(x) * 1


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.jit.script(Appends()),
        lambda x: torch.jit.script(WritesToAList()),
        lambda x: trace(Stateful(adds_to_an_attribute), x),
        lambda x: trace(lambda x: torch.tensor([1.0, 2.0, 3.0]).add_(x) * 1, x),
    ],
)
def test_state_in_torchscript_is_refused(make):
    x = torch.ones(3)
    model = make(x)
    assert not torch.equal(model(x), model(x))
    with pytest.raises(qt.CompileError, match="its own state"):
        interpreted(model, x)


def test_write_to_the_callers_container_is_refused_unless_returned():
    def stores(cache):
        cache["keys"] = cache["keys"] + 1
        return cache["keys"] * 2

    def returns(batch):
        batch["twice"] = batch["keys"] * 2
        return batch

    example = {"keys": torch.ones(3)}
    with pytest.raises(qt.CompileError, match="a list or a dict of its caller's"):
        interpreted(stores, example)
    assert_same_bits(interpreted(returns, example)(example), returns(dict(example)))
