"""Seeded chains of views, joins and layers, which make the back end place tensors in odd ways.

Inputs and weights are small whole numbers, so every sum is exact, and PyTorch's float result is
the one right answer.
"""

import random

import pytest
import torch
import torch.nn.functional as F

from support.running import Everywhere, assert_same_bits

BATCH = 5


def quantize(x, zero_point=128):
    return torch.fake_quantize_per_tensor_affine(x, 1.0, zero_point, 0, 255)


def weights(*shape):
    values = torch.randint(-2, 3, shape).float()
    return lambda: torch.fake_quantize_per_tensor_affine(values, 1.0, 0, -128, 127)


def draw_step(rng, shape, batch_axis):
    """Returns a function of a 4-D tensor of `shape`, and where it leaves the batch axis."""
    axis = rng.choice([a for a in range(4) if a != batch_axis])
    kind = rng.choice(["permute", "slice", "cat", "reshape", "linear", "conv", "pool", "residual"])
    if kind == "permute":
        order = rng.sample(range(4), 4)
        return lambda x: x.permute(order), order.index(batch_axis)
    if kind == "slice":
        index = (slice(None),) * axis + (slice(rng.randrange(shape[axis]) // 2, None, 2),)
        return lambda x: x[index], batch_axis
    if kind == "cat":
        return lambda x: torch.cat([x, quantize(x.relu(), 3), x], axis), batch_axis
    if kind == "reshape" and batch_axis < 2:
        return lambda x: x.flatten(2).unflatten(2, (shape[3], shape[2])), batch_axis
    if kind == "linear" and batch_axis < 3:
        matrix = weights(rng.choice([1, 6, 19]), shape[3])
        return lambda x: quantize(F.linear(x, matrix())), batch_axis
    if kind == "conv" and batch_axis != 1:
        taps = [1 if a == batch_axis else rng.choice([1, 3]) for a in (2, 3)]
        groups = rng.choice([1, shape[1]])
        filters = weights(groups * rng.choice([1, 2, 9]), shape[1] // groups, *taps)
        padding = [size // 2 for size in taps]
        return lambda x: quantize(F.conv2d(x, filters(), None, 1, padding, 1, groups)), batch_axis
    if kind == "pool" and batch_axis < 2:
        return lambda x: F.max_pool2d(x, 3, 2, 1), batch_axis
    return lambda x: quantize(x - x.amax(axis, keepdim=True).relu()), batch_axis


@pytest.mark.parametrize("seed", range(16))
def test_chain(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = (BATCH, rng.choice([1, 3, 8]), rng.choice([1, 4, 7]), rng.choice([2, 6]))
    example = torch.randint(-4, 5, shape).float()
    steps, value, batch_axis = [], example, 0
    while len(steps) < 7 and value.numel() < 20_000:
        step, batch_axis = draw_step(rng, value.shape, batch_axis)
        steps.append(step)
        value = step(value)
    tap = rng.randrange(len(steps))

    def model(x):
        values = [quantize(x)]
        for step in steps:
            values.append(step(values[-1]))
        return values[-1], values[tap]

    dynamic = {"names": [("batch", None, None, None)], "dynamic": {"batch": BATCH}}
    fast = Everywhere(model, (example,), **(dynamic if seed % 4 else {}))
    for x in [example, example[:2]] if seed % 4 else [example]:
        # Adding zero turns -0, which integer code never gives, into 0.
        assert_same_bits(fast(x), tuple(y.contiguous() + 0.0 for y in model(x)))
