"""Random programs of named tensors, eager and compiled, against positional PyTorch.

The positional side keeps every tensor with all of the axes in SIZES, in that order, and with size 1
for those that it lacks. So it needs no alignment, and shares no logic with the named side.
"""

import operator
import random
from dataclasses import dataclass

import pytest
import torch

import qtensor as qt
from qtensor import named
from support.named_cases import assert_matches, shuffled

SIZES = {"a": 2, "b": 3, "m": 6, "c": 2, "d": 3, "u": 1}
AXIS = {name: axis for axis, name in enumerate(SIZES)}
INPUTS = ("ab", "bcd", "mcu", "d", "am")
STEPS = 8
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@dataclass
class Value:
    full: torch.Tensor
    names: set[str]

    def pick(self, rng):
        return rng.choice(sorted(self.names))

    def expected(self):
        names = [name for name in SIZES if name in self.names]
        return self.full.reshape([SIZES[name] for name in names]), names


def some(rng, names):
    return rng.sample(sorted(names), rng.randint(1, min(2, len(names))))


# A step gives its positional result, the names of that, and its named form, or None if it cannot.
def binary(rng, x, y):
    function = rng.choice([operator.add, operator.sub, operator.mul])
    return function(x.full, y.full), x.names | y.names, function


def choose(rng, x, y):
    return x.full.maximum(y.full.tanh()), x.names | y.names, lambda x, y: x.maximum(y.tanh())


def contract(rng, x, y):
    over = some(rng, x.names | y.names)
    form = rng.choice([lambda x, y: x.dot(over, y) / 2, lambda x, y: (x * y / 2).sum(over)])
    full = (x.full * y.full).sum([AXIS[name] for name in over], keepdim=True) / 2
    return full, (x.names | y.names) - set(over), form


def reduce(rng, x, y):
    over, method = some(rng, x.names), rng.choice(["sum", "mean", "logsumexp"])
    full = getattr(x.full, method)([AXIS[name] for name in over], keepdim=True)
    return full, x.names - set(over), lambda x, y: getattr(x, method)(over)


def scan(rng, x, y):
    name, method = x.pick(rng), rng.choice(["softmax", "cumsum", "flip"])
    return getattr(x.full, method)(AXIS[name]), x.names, lambda x, y: getattr(x, method)(name)


def transpose(rng, x, y):
    last = some(rng, x.names)
    return x.full, x.names, lambda x, y: x.transpose(*last)


def rename(rng, x, y):
    old, new = rng.choice(["ac", "ca", "bd", "db"])
    if old in x.names and new not in x.names:
        full = x.full.transpose(AXIS[old], AXIS[new])
        return full, x.names ^ {old, new}, lambda x, y: x.rename(old, new)


def regroup(rng, x, y):
    rest = x.full.shape[3:]
    if x.names & set("abm") == {"m"}:
        full = x.full.reshape(3, 2, 1, *rest).transpose(0, 1)
        return full, x.names ^ set("abm"), lambda x, y: x.split("m", ("b", "a"), a=2)
    if x.names & set("abm") == {"a", "b"}:
        full = x.full.reshape(1, 1, 6, *rest)
        return full, x.names ^ set("abm"), lambda x, y: x.merge(("a", "b"), "m")


def index(rng, x, y):
    name = x.pick(rng)
    at = rng.randrange(SIZES[name])
    return x.full.narrow(AXIS[name], at, 1), x.names - {name}, lambda x, y: x[{name: at}]


def stack(rng, x, y):
    if "c" not in x.names:
        full = torch.cat([x.full, x.full.sin()], AXIS["c"])
        return full, x.names | {"c"}, lambda x, y: named.stack([x, shuffled(x.sin(), 0)], "c")


def assign(rng, x, y):
    name = x.pick(rng)
    if not y.names <= x.names - {name}:
        return None
    full = x.full.clone()
    full.narrow(AXIS[name], 0, 1).copy_(y.full)

    def form(x, y):
        x = x.clone()
        x[{name: 0}] = y
        return x

    return full, x.names, form


KINDS = [binary, choose, contract, reduce, scan, transpose, rename, regroup, index, stack, assign]


def random_program(seed, tensors):
    """Returns a function of the named inputs, and what each of its results should be."""
    rng, steps = random.Random(seed), []
    values = [
        Value(x.view([SIZES[n] if n in names else 1 for n in SIZES]), set(names))
        for x, names in zip(tensors, INPUTS, strict=True)
    ]
    while len(steps) < STEPS:
        left, right = rng.choice([-1, rng.randrange(len(values))]), rng.randrange(len(values))
        if values[left].names and (step := rng.choice(KINDS)(rng, values[left], values[right])):
            full, names, form = step
            values.append(Value(full, names))
            steps.append((form, left, right))

    def program(inputs):
        results = list(inputs)
        for form, left, right in steps:
            results.append(form(results[left], results[right]))
        return results[len(inputs) :]

    return program, [value.expected() for value in values[len(INPUTS) :]]


def make_inputs():
    return [torch.randn([SIZES[name] for name in names], requires_grad=True) for names in INPUTS]


def with_names(tensors, seed):
    pairs = zip(tensors, INPUTS, strict=True)
    return [shuffled(qt.NamedTensor(x, tuple(names)), f"{seed}{names}") for x, names in pairs]


def check(results, expected, seed):
    for step, (result, (values, names)) in enumerate(zip(results, expected, strict=True)):
        assert_matches(result, values, names, ordered=False, where=f"{seed=}, {step=}", **CLOSE)


def test_eager_values_and_gradients():
    tensors = make_inputs()
    for seed in range(200):
        program, expected = random_program(seed, tensors)
        results = program(with_names(tensors, seed))
        check(results, expected, seed)
        totals = sum(x.sin().sum() for x in results).values, sum(x.sin().sum() for x, _ in expected)
        actual, wanted = (torch.autograd.grad(t, tensors, materialize_grads=True) for t in totals)
        torch.testing.assert_close(actual, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("target", "seeds"),
    [("reference", range(40)), ("cpu", range(40, 46))],
    ids=["reference", "cpu"],
)
def test_compiled(target, seeds):
    tensors = make_inputs()
    programs, expected = zip(*(random_program(seed, tensors) for seed in seeds), strict=True)
    fast = qt.compile(
        lambda inputs: [program(inputs) for program in programs],
        (with_names(tensors, 0),),
        target=target,
    )
    for results, wanted, seed in zip(fast(with_names(tensors, 1)), expected, seeds, strict=True):
        check(results, wanted, seed)
