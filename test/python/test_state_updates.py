"""However a state's next value is made, it is that of the pure function, on every device."""

import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor._entries import Entry, compile_entries
from support import cuda
from support.guarded import load_guarded
from support.running import assert_same_bits

ROWS = torch.tensor([2, 0])


def assign(a, index, value):
    a = a.clone()
    a[index] = value
    return a


def scatter(x, a):
    return a.index_copy(0, ROWS + (x[0, 0] > 0), x)


def read_new_and_old(x, a, b):
    updated = scatter(x, a)
    return updated @ a, updated, b


def read_old_in_an_epilogue(x, a, b):
    product, updated = b @ a, scatter(x, a)
    return product + updated, updated, b


def read_old_view_later(x, a, b):
    view, updated = a.T[1:], assign(a, slice(1, 3), x)
    return view + updated[1:], updated, b


def read_between_updates(x, a, b):
    first = scatter(x, a)
    second = assign(first, slice(0, 2), -x)
    return first * second, second, b


def keep_a_stale_part(x, a, b):
    updated = scatter(x, a)
    return x, torch.cat([a[:3], updated[3:]]), b


def reduce_rows_then_replace(x, a, b):
    centred = b - b.amax(1, keepdim=True)
    return a.sum(1) + centred.sum(1), centred, a + 1


# Each takes an input and two states, and gives a result and the states' next values.
STATIC = {
    "swap": lambda x, a, b: (a + 1, b, a),
    "transposed swap": lambda x, a, b: (a, a.T, a),
    "shifted window": lambda x, a, b: (a, torch.cat([a[2:], x]), torch.cat([x, b])[:4]),
    "one value for all": lambda x, a, b: (a + b,) * 3,
    "scatter": lambda x, a, b: (a.sum(0), scatter(x, a), scatter(x, b.T).T),
    "scatter from itself": lambda x, a, b: (x, scatter(a[1:3], a), scatter(x, scatter(-x, b))),
    "old value to the other": lambda x, a, b: (x, scatter(x, a), a),
    "slices": lambda x, a, b: (a * 2, assign(a, slice(1, 3), x), assign(b, (1, slice(1, 3)), 7)),
    "overlapping slices": lambda x, a, b: (x, assign(a, slice(1, 3), a[:2]), b),
    "slice from old values": lambda x, a, b: (a.flip(0) + 1, assign(a, 0, a[1] + a[0]), b),
    "running sum": lambda x, a, b: (b, a.cumsum(0), a.cumsum(1)),
    **{
        step.__name__: step
        for step in (
            read_new_and_old,
            read_old_in_an_epilogue,
            read_old_view_later,
            read_between_updates,
            keep_a_stale_part,
            reduce_rows_then_replace,
        )
    },
}


def attend(x, a, b):
    keys, values = torch.cat([a, x]), torch.cat([b, -x])
    return (x @ keys.T) @ values, keys, values


GROWING = {
    "attention": attend,
    "old and new as results": lambda x, a, b: (torch.cat([a, x, b]), *[torch.cat([a, x])] * 2),
    "prepend, and append twice": lambda x, a, b: (
        a.sum(0),
        torch.cat([x, a]),
        torch.cat([torch.cat([b, x[:1]]), x[1:]]),
    ),
    "crossed appends": lambda x, a, b: (x, torch.cat([b, x]), torch.cat([a, -x])),
}


def draw(*shape):
    """Small whole numbers, on which any order of arithmetic gives the same bits."""
    return torch.randint(-3, 4, shape).float()


def load_everywhere(entries, folder, **options):
    """Returns the model for a CPU, between guard pages too, and for the software GPU."""
    fast = compile_entries(entries, threads=2, **options)
    fast.save(folder / "cpu.qtm")
    models = [cuda.record(fast), load_guarded(folder / "cpu.qtm", threads=2)]
    (folder / "model.mlir").write_text(fast.mlir("integer"))
    for target in cuda.choose_targets():
        cuda.load_software_gpu()
        models.append(qt.compile(folder / "model.mlir", target=target))
    return models


def check_steps(steps, states, names, folder, **options):
    """Compiles each step as an entry, and runs it from the same first `states`."""
    examples = (draw(2, 4), draw(4, 4), draw(4, 4))
    entries = [
        Entry(f"step{index}", step, examples, names, ("a", "b"), ("a", "b"))
        for index, step in enumerate(steps.values())
    ]
    for fast in load_everywhere(entries, folder, **options):
        for entry, name in zip(entries, steps, strict=True):
            fast.reset()
            a, b = states
            for x in draw(3, 2, 4):
                expected, a, b = entry.model(x, a, b)
                actual = getattr(fast, entry.name)(x), *fast.state_dict("a", "b").values()
                for got, wanted in zip(actual, (expected, a, b), strict=True):
                    assert torch.equal(torch.as_tensor(got), wanted), f"{name} on {fast.target}"


def test_static_states(tmp_path):
    a, b = draw(2, 4, 4)
    check_steps(STATIC, (a, b), None, tmp_path, initial={"a": a, "b": b})


def test_growing_states(tmp_path):
    names = [(None, None), ("past", None), ("past", None)]
    check_steps(GROWING, torch.empty(2, 0, 4), names, tmp_path, dynamic={"past": 6})


def test_failed_calls(tmp_path):
    table = draw(3, 4)

    def append(ids, seen, count):
        return ids, torch.cat([seen, table[ids]]), count + 1

    def check_then_scatter(ids, count):
        return ids, count.index_copy(0, ids, ids.float())

    def scatter_then_check(ids, count):
        count = count.index_copy(0, ids % 2, ids.float())
        return table[count.long()], count

    good, bad = torch.tensor([1, 0]), torch.tensor([1, 3])
    count, names = torch.zeros(2), [(None,), ("past", None), (None,)]
    entries = [
        Entry("append", append, (good, draw(3, 4), count), names, *[("seen", "count")] * 2),
        Entry("early", check_then_scatter, (good, count), None, ["count"], ["count"]),
        Entry("late", scatter_then_check, (good, count), None, ["count"], ["count"]),
    ]
    for fast in load_everywhere(entries, tmp_path, dynamic={"past": 8}):
        fast(good)
        for entry in fast.append, fast.early:
            with pytest.raises(ValueError, match="index"):
                entry(bad)
        fast(good.flip(0))
        assert fast.state_dict()["seen"].tolist() == table[[1, 0, 0, 1]].tolist()
        assert fast.state_dict()["count"].tolist() == [2, 2]
        with pytest.raises(ValueError, match="index"):
            fast.late(bad)
        with pytest.raises(ValueError, match="must be reset"):
            fast(good)
        fast.reset()
        fast(good)
        twin = fast.copy()
        twin.select("past", [1, 1, 0])
        assert twin.state_dict()["seen"].tolist() == table[[0, 0, 1]].tolist()


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16])
def test_a_cache_of_codes_is_never_copied(dtype):
    def step(x, codes):
        codes = torch.cat([codes, x.round().clamp(-100, 100).to(dtype)])
        return x @ codes.float().T, codes

    names, examples = [("length", None), ("past", None)], (draw(2, 4), draw(3, 4).to(dtype))
    entry = Entry("step", step, examples, names, ["codes"], ["codes"])
    fast = compile_entries([entry], dynamic={"length": 4, "past": 200})
    assert "overwrites" not in fast.mlir("target")
    # The cache passes several of the sizes that the arena is planned for.
    seen = torch.empty(0, 4, dtype=dtype)
    for x in draw(50, 4, 4):
        expected, seen = step(x, seen)
        assert torch.equal(fast(x), expected)


@pytest.mark.parametrize("target", ["cpu", "cpu:generic", "cuda:sm_80"])
def test_entries_share_packed_weights(target, tmp_path):
    layer = qt.quantize(nn.Linear(256, 512, bias=False).eval(), [torch.randn(64, 256)])
    many = Entry("many", layer, (torch.randn(60, 256),))
    one = Entry("one", layer, (torch.randn(1, 256),))
    compile_entries([many, one], target=target).save(tmp_path / "model.qtm")
    assert (tmp_path / "model.qtm").stat().st_size < 1.8 * 256 * 512
    if target == "cpu":
        x = torch.randn(60, 256)
        fast = qt.load(tmp_path / "model.qtm")
        assert_same_bits(fast.one(x[:1]), fast(x)[:1])


def test_report_covers_every_entry():
    first, second = (nn.Sequential(nn.Linear(4, size)) for size in (3, 5))
    examples = (torch.randn(2, 4),)
    fast = compile_entries([Entry("a", first, examples), Entry("b", second, examples)])
    rows = {row.module: row.multiplies for row in fast.report().rows}
    assert rows == {"0": 24, "b: 0": 40}
