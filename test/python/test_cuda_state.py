"""State on the software GPU: it stays there, and a growing cache changes little of a graph."""

import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor._entries import Entry, compile_entries
from support import cuda
from support.gpu_arrays import counting
from support.running import assert_same_bits

WIDTH = 8
CACHE = ("batch", "position", None)


def draw(*shape):
    """Small whole numbers, on which any order of arithmetic gives the same bits."""
    return torch.randint(-2, 3, shape).float()


@pytest.fixture(scope="module")
def models():
    """A step of a decoder, for a GPU and for the interpreter."""
    cuda.load_software_gpu()
    weights = draw(6, WIDTH, WIDTH)

    def step(x, cache):
        for layer in weights[:3]:
            x = nn.functional.linear(x, layer).clamp(-2, 2)
        cache = torch.cat([cache, x], 1)
        x = (x @ cache.mT) @ cache
        for layer in weights[3:]:
            x = nn.functional.linear(x.clamp(-2, 2), layer)
        return x, cache

    examples, names = (draw(2, 1, WIDTH), draw(2, 3, WIDTH)), [("batch", None, None), CACHE]
    entry = Entry("step", step, examples, names, ("cache",), ("cache",))
    bounds = {"batch": 4, "position": 256}
    return [compile_entries([entry], target=own, dynamic=bounds) for own in ("cuda", "reference")]


def step_both(instances, batch):
    x = draw(batch, 1, WIDTH)
    assert_same_bits(*(instance(x) for instance in instances))


def test_decoding_updates_only_the_nodes_that_read_the_length(models):
    instances = [model.instance() for model in models]
    for _ in range(12):
        step_both(instances, 2)
    grown = counting(
        "cuGraphInstantiateWithFlags",
        "cuMemAlloc_v2",
        "cuGraphExecKernelNodeSetParams_v2",
        "kernels run",
        "bytes from host",
        "bytes to host",
    )
    for _ in range(10):
        step_both(instances, 2)
    graphs, allocations, updates, kernels, *copied = grown()
    assert (graphs, allocations) == (0, 0)
    # The append and the two products with the cache read it.
    assert updates == 10 * 3 < kernels / 2
    assert copied == [10 * 2 * WIDTH * 4] * 2


def test_copying_selecting_and_resetting_stay_on_the_device(models):
    instances = [model.instance() for model in models]
    for _ in range(5):
        step_both(instances, 3)
    grown = counting("bytes from host", "bytes to host")
    copies = [instance.copy() for instance in instances]
    for instance, copy in zip(instances, copies, strict=True):
        copy.select("batch", [2, 0, 0, 1])
        copy.select("position", [4, 0, 1, 1])
        copy.truncate("position", 3)
        instance.reset()
    assert grown() == [0, 0]
    assert_same_bits(*(torch.from_numpy(copy.state_dict()["cache"]) for copy in copies))
    step_both(copies, 4)
    step_both(instances, 1)


def test_fixed_state_starts_from_zeros():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3, 5))

        def forward(self, x):
            return self.total.add_(x).clone()

    cuda.load_software_gpu()
    x = draw(3, 5)
    fast = qt.compile(Total(), (x,), target="cuda")
    for _ in range(2):
        assert_same_bits([fast(x), fast(x)], [x + 0, 2 * x + 0])
        fast.reset()
