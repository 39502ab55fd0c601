"""Models that read a small part of a result, of which only that is then computed."""

import random
import re

import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import Everywhere, run_everywhere
from support.sizes import Shapes


class Classifier(nn.Module):
    def __init__(self, token):
        super().__init__()
        self.token, self.head = token, nn.Linear(32, 3)
        self.layer = nn.TransformerEncoderLayer(32, 2, 80, batch_first=True, activation="gelu")

    def forward(self, x):
        return self.head(self.layer(x)[:, self.token])


@pytest.mark.parametrize("token", [0, -1])
def test_a_classifier_computes_one_row_of_its_last_layer(token):
    shapes = Shapes(("batch", "length", 32), batch=4, length=40)
    example = shapes.draw(batch=2, length=24)
    model = qt.quantize(Classifier(token).eval(), [example])
    fast = Everywhere(model, example, **shapes.options)
    for batch, length in (1, 1), (3, 17), (2, 40):
        fast(*shapes.draw(batch=batch, length=length))
    linalg = fast.interpreter.mlir("linalg", weights=False)
    assert set(re.findall(r"tensor<\?x(\w|\?)x80x", linalg)) == {"1"}


def test_some_outputs_of_a_layer_keep_their_constant_weights():
    x = torch.randn(6, 24)
    model = qt.quantize(nn.Sequential(nn.Linear(24, 96), nn.GELU()).eval(), [x])
    narrowed = nn.Sequential(model, _Call(lambda y: y[:, 5:70:2]))
    run_everywhere(narrowed, x)
    rows = qt.compile(narrowed, (x,)).report().rows
    assert [bool(row.instructions) for row in rows if row.has_weights] == [True]


class _Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def _by_channel(x):
    scales, zero_points = torch.arange(1, 9) / 64, torch.arange(8, dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(x, scales, zero_points, 1, -100, 100)


# Each keeps the shape [8, 8, 8].
STEPS = [
    torch.tanh,
    _by_channel,
    lambda x: torch.fake_quantize_per_tensor_affine(x, 1 / 16, 3, -128, 127),
    lambda x: x * torch.arange(1, 9).view(8, 1) / 4,
    lambda x: x + x.transpose(0, 2),
    lambda x: x.permute(1, 2, 0),
    lambda x: x.flip(1),
    lambda x: x.cumsum(2),
    lambda x: x.softmax(-1),
    lambda x: x - x.amax(1, keepdim=True),
    lambda x: x @ x.relu() / 8,
    lambda x: x.reshape(8, 16, 4).transpose(1, 2).reshape(8, 8, 8),
    lambda x: torch.cat([x[:, :3], x[:, 3:] * 2], 1),
    lambda x: x.sort(0).values,
    lambda x: x.gather(2, x.argsort(2)),
    lambda x: x.scatter(1, x.argsort(1), x * 2),
    lambda x: nn.functional.max_pool1d(x, 3, 1, 1),
    lambda x: nn.functional.conv1d(x, torch.ones(8, 1, 1) / 2, groups=8),
]


@pytest.mark.parametrize("seed", range(6))
def test_random_slices_keep_their_bits(seed):
    """The interpreter computes all of each tensor."""
    draw = random.Random(seed)
    cuts = [slice(None), slice(0, 1), slice(5, 8), slice(1, 8, 2), -1]
    chains = [(draw.choices(STEPS, k=3), tuple(draw.choices(cuts, k=3))) for _ in range(6)]

    def model(*inputs):
        results = []
        for x, (steps, index) in zip(inputs, chains, strict=True):
            for step in steps:
                x = step(x)
            results.append(x[index])
        return results

    run_everywhere(model, *torch.randn(len(chains), 8, 8, 8))


def test_a_sliced_gather_still_takes_an_empty_axis():
    shapes = Shapes(("n", 4), ("n", 4), n=40)

    def model(x, positions):
        return x.gather(0, positions)[::4]

    fast = shapes.compile(model, (torch.randn(9, 4), torch.randint(9, (9, 4))))
    for n in 0, 1, 13:
        inputs = torch.randn(n, 4), torch.randint(max(n, 1), (n, 4))
        assert torch.equal(fast(*inputs), model(*inputs))
