"""Sizes that are chosen at run time: batches, the checks at a call, and memory."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.grids import STATES
from support.models import Attention, Branches, Classifier, Shuffle, quantized, settle_batch_norms
from support.running import Everywhere, assert_same_bits, batched, interpret
from support.sizes import Shapes, every_model

BOUND = 8


def check_every_size(model, example, **options):
    """Each row of each batch equals what a model compiled for exactly one row gives for it."""
    rows = torch.randn(BOUND, *example.shape[1:])
    single = qt.compile(model, (rows[:1],), target="reference", **options)
    expected = torch.cat([single(row[None]) for row in rows])
    fast = Everywhere(model, (example,), **batched(example, bound=BOUND), **options)
    # Sizes go both up and down, since the arena follows them.
    for size in (3, BOUND, 0, 1, 7, 2):
        assert_same_bits(fast(rows[:size]), expected[:size], f"the batch of {size}")


@pytest.mark.parametrize("state", STATES)
def test_classifier(state):
    check_every_size(*quantized(Classifier, state), strict=True)


@pytest.mark.parametrize("block", [Branches, Shuffle, Attention])
def test_block(block):
    check_every_size(*quantized(block, "reference", "qnnpack"), strict=True)


def test_scripted_model():
    model, x = quantized(Classifier, "converted")
    check_every_size(torch.jit.script(model), x, strict=True)


def test_float_model():
    x = torch.randn(Classifier.shape)
    check_every_size(settle_batch_norms(Classifier(), x), x)


class Flattening(nn.Module):
    def __init__(self, flatten):
        super().__init__()
        self.flatten, self.conv, self.linear = flatten, nn.Conv2d(3, 5, 3), nn.Linear(60, 4)

    def forward(self, x):
        return self.linear(self.flatten(self.conv(x)))


FLATTENINGS = {
    "size": lambda x: x.view(x.size(0), -1),
    "inferred": lambda x: x.view(-1, 60),
    "shape": lambda x: x.reshape(x.shape[0], x.shape[1] * x.shape[2] * x.shape[3]),
    "flatten": lambda x: torch.flatten(x, 1),
}


@pytest.mark.parametrize("name", FLATTENINGS)
def test_flattening_keeps_the_batch_symbolic(name):
    # An example of size 1 must not be mistaken for an axis that broadcasts or can be dropped.
    check_every_size(Flattening(FLATTENINGS[name]).eval(), torch.randn(1, 3, 6, 5))


def test_batch_may_move_to_another_axis():
    def model(x):
        return F.relu(x.transpose(0, 1)) * 2

    example = torch.randn(2, 5)
    fast = Everywhere(model, (example,), **batched(example, bound=BOUND))
    for size in (0, 1, 5, BOUND):
        x = torch.randn(size, 5)
        assert_same_bits(fast(x), model(x))


def test_inputs_share_the_batch():
    def model(a, b, offset):
        return a + b + offset

    a, b, offset = torch.randn(5, 3), torch.randn(5, 3), torch.randn(3)
    names = [("batch", "c"), ("batch", "c"), ("c",)]
    fast = Everywhere(model, (a[:2], b[:2], offset), names=names, dynamic={"batch": BOUND})
    assert_same_bits(fast(a, b, offset), model(a, b, offset))
    for one in every_model(fast):
        with pytest.raises(ValueError, match="batch"):
            one(a, b[:1], offset)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_only_the_batch_varies_and_only_up_to_its_bound(target):
    names = [("batch", "features")]
    fast = qt.compile(
        lambda x: x * 2, (torch.randn(2, 3),), target=target, names=names, dynamic={"batch": BOUND}
    )
    with pytest.raises(ValueError, match="batch"):
        fast(torch.randn(BOUND + 1, 3))
    with pytest.raises(ValueError, match="features"):
        fast(torch.randn(2, 4))


def test_a_name_alone_does_not_make_an_axis_dynamic():
    fast = qt.compile(lambda x: x * 2, (torch.randn(2, 3),), names=[("batch", None)])
    with pytest.raises(ValueError, match="batch"):
        fast(torch.randn(1, 3))


TWO_ROWS = torch.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "model",
    [lambda x: x.view(2, 3), lambda x: x + TWO_ROWS],
    ids=["view", "constant"],
)
def test_model_that_needs_the_example_size_is_refused(model):
    x = torch.randn(2, 3)
    with pytest.raises(qt.CompileError, match=r"test_dynamic\.py:\d+"):
        interpret(model, x, **batched(x))


def test_dynamic_axis_must_be_named():
    with pytest.raises((ValueError, qt.CompileError), match="rows"):
        interpret(lambda x: x * 2, torch.randn(2, 3), names=[("batch", None)], dynamic={"rows": 4})


def test_errors_name_the_axis_and_leave_the_model_usable():
    def model(x, mask):
        return (x * mask[..., None])[:, 1:].relu()

    shapes = Shapes(("batch", "length", 3), ("batch", "length"), batch=4, length=20)
    fast = shapes.compile(model, shapes.draw(batch=2, length=5), targets=["cpu"])
    x, mask = shapes.draw(batch=4, length=20)
    for inputs, message in [
        ((x, mask[:, :19]), "length"),
        ((x[:, :1], mask), "length"),
        ((x[:0], mask), "batch"),
        (shapes.draw(batch=1, length=21), "length.*20"),
        (shapes.draw(batch=5, length=2), "batch.*4"),
    ]:
        for one in every_model(fast):
            with pytest.raises(ValueError, match=message):
                one(*inputs)
    assert_same_bits(fast(x, mask), model(x, mask))


RUN_IN_LITTLE_MEMORY = """
import resource, sys, numpy, qtensor
fast = qtensor.load(sys.argv[1], threads=2)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**28, -1))
assert (fast(numpy.ones((2, 64, 4), "float32")) == 1).all()
"""


def test_memory_follows_the_sizes_and_not_the_bounds(tmp_path, monkeypatch):
    def model(x):
        weights = (x @ x.mT).softmax(-1)
        return weights.mT @ (weights @ x)

    # At the bounds, one row of the batch has 16 GiB of weights.
    shapes = Shapes(("batch", "length", 4), batch=64, length=2**16)
    examples = shapes.draw(batch=2, length=5)
    monkeypatch.setenv("SOFTGPU_MEMORY", str(2**30))
    shapes.compile(model, examples, targets=[])(*examples)
    qt.compile(model, examples, **shapes.options).save(tmp_path / "model.qtm")
    subprocess.run([sys.executable, "-c", RUN_IN_LITTLE_MEMORY, tmp_path / "model.qtm"], check=True)
