"""Instances of a compiled model, and entry points that are given as pure functions."""

import copy
import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import qtensor as qt
from qtensor._entries import Entry, compile_entries
from support.running import assert_same_bits

CACHE = ("batch", "past")


def append(x, cache, calls):
    cache = torch.cat([cache, x], 1)
    return cache.sum(1) + calls, cache, calls + 1


def peek(cache):
    return cache * 2, cache + 1


ENTRIES = [
    Entry(
        "append",
        append,
        (torch.ones(2, 3), torch.ones(2, 5), torch.tensor(0.0)),
        [("batch", "length"), CACHE, ()],
        reads=("cache", "calls"),
        writes=("cache", "calls"),
    ),
    Entry("peek", peek, (torch.ones(2, 5),), [CACHE], reads=("cache",)),
]
BOUNDS = {"batch": 3, "length": 4, "past": 6}
X = torch.tensor([[1.0, 2.0], [3.0, 4.0]])


def compile_log(target, **options):
    initial = {"calls": torch.tensor(100.0)}
    return compile_entries(iter(ENTRIES), dynamic=BOUNDS, initial=initial, target=target, **options)


compiled = functools.cache(compile_log)


@pytest.fixture(params=["cpu", "reference"])
def instance(request):
    """Has been called once."""
    instance = compiled(request.param).instance()
    assert instance.sizes == {"batch": 0, "past": 0}
    assert instance(X).tolist() == [103, 107]
    return instance


def test_entries_share_the_state(instance):
    assert instance.append(X[:, :1].numpy()).tolist() == [105, 111]
    doubled, _ = instance.peek()
    assert doubled.tolist() == [[2, 4, 2], [6, 8, 6]]
    assert instance.sizes == {"batch": 2, "past": 3}
    assert instance.state_dict("calls") == {"calls": 102}
    with pytest.raises(AttributeError, match="'poke'"):
        instance.poke()


@pytest.mark.parametrize("duplicate", [qt.Instance.copy, copy.copy, copy.deepcopy])
def test_copies_go_their_own_ways(instance, duplicate):
    twin = duplicate(instance)
    instance.reset()
    assert instance(X[:1]).tolist() == [103]
    assert twin(X).tolist() == [107, 115]


def test_truncate_and_select(instance):
    instance.select("batch", torch.tensor([1, 1, 0]))
    instance.truncate("past", np.int64(1))
    assert instance.state_dict()["cache"].tolist() == [[3], [3], [1]]
    assert instance(torch.ones(3, 1)).tolist() == [105, 105, 103]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda own: own(torch.ones(2, 4)) is own(torch.ones(2, 1)),
        lambda own: own(torch.ones(3, 1)),
        lambda own: own.truncate("past", 7),
        lambda own: own.truncate("past", -1),
        lambda own: own.truncate("time", 0),
        lambda own: own.select("batch", [2]),
        lambda own: own.select("batch", [-1]),
        lambda own: own.select("batch", [0] * 4),
        lambda own: own.select("time", [0]),
        lambda own: own.state_dict("cash"),
    ],
)
def test_errors_leave_the_state_usable(instance, misuse):
    with pytest.raises(ValueError, match=r"past|batch|time|cash|at least 0|ind"):
        misuse(instance)
    instance.truncate("past", 2)
    assert instance.state_dict()["cache"].tolist() == X.tolist()


def test_the_model_is_its_default_instance(tmp_path):
    fast = copy.deepcopy(compiled("cpu"))
    first = fast(X)
    fast.save(tmp_path / "log.qtm")
    for fresh in (compiled("cpu").copy(), fast.instance(), qt.load(tmp_path / "log.qtm")):
        assert_same_bits(fresh(X), first)
    assert fast.profile(X) and fast.peek.profile() and fast.report(X).rows
    assert fast.sizes["past"] == 2
    assert_same_bits(copy.deepcopy(fast)(X), fast(X))


def test_pickles_keep_the_state():
    for original in (compiled("cpu").copy(), compiled("cpu").instance()):
        assert pickle.loads(pickle.dumps(original))(X[:1]).tolist() == [103]
        original(X)
        assert_same_bits(pickle.loads(pickle.dumps(original))(X), original(X))


def test_state_dict_moves_between_targets(instance):
    for target in ("cpu", "reference"):
        other = compiled(target).instance()
        other.load_state_dict(instance.state_dict())
        assert other(X).tolist() == [107, 115]
        for bad in ({"calls": X}, instance.state_dict() | {"cache": torch.ones(2, 7)}):
            with pytest.raises(ValueError, match="cache"):
                other.load_state_dict(bad)
        assert other.state_dict("calls") == {"calls": 102}


def test_compile_cache_tells_initial_states_apart(tmp_path):
    for start in (1.0, 2.0, 1.0):
        initial = {"calls": np.array(start, np.float32)}
        fast = compile_entries(ENTRIES[:1], dynamic=BOUNDS, initial=initial, cache=tmp_path)
        assert fast(X[:1]) == 3 + start
    assert len(list(tmp_path.iterdir())) == 2


def test_threads_lose_no_call(instance):
    """Calls of one instance take turns or fail, and those of two never meet."""
    empty, others = torch.ones(2, 0), [instance.copy() for _ in range(3)]

    def call(own):
        count = 0
        for _ in range(200):
            own(empty)
            try:
                instance(empty)
            except ValueError:
                continue
            count += 1
        return count

    with ThreadPoolExecutor(3) as pool:
        total = sum(pool.map(call, others))
    assert [own.state_dict()["calls"] for own in (instance, *others)] == [101 + total, *[301] * 3]
