"""`qt.quantize` on tensors whose parts differ in range, and at extreme scales."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.float_networks import Detector, images, relative_error


def compile_strictly(int8, x, **options):
    return qt.compile(int8, (x,), strict=True, **options)


def join(boxes, scores):
    return torch.cat([boxes, scores], 1)


def joined_and_read_by_a_layer(model, boxes, scores):
    joined = join(boxes, scores)
    return joined, model.after(joined)


def joined_pooled_and_read_by_a_layer(model, boxes, scores):
    joined = join(boxes, scores)
    return F.avg_pool2d(joined, 2), model.after(joined)


def written_into_one_tensor(_, boxes, scores):
    joined = boxes.new_zeros(len(boxes), 8, *boxes.shape[2:])
    joined[:, :4], joined[:, 4:] = boxes, scores
    return joined


HEADS = {
    "channels": lambda _, *parts: join(*parts),
    "width": lambda _, *parts: torch.cat(parts, 3),
    "stacked": lambda _, *parts: torch.stack(parts, -1),
    "anchors_last": lambda _, *parts: join(*parts).flatten(2).transpose(1, 2),
    "pooled": lambda _, *parts: join(*parts).mean((2, 3)),
    "summed": lambda _, b, s: F.pad(b, (0, 0, 0, 0, 0, 4)) + F.pad(s, (0, 0, 0, 0, 4, 0)),
    "written": written_into_one_tensor,
    "read_by_a_layer": joined_and_read_by_a_layer,
    "pooled_and_read_by_a_layer": joined_pooled_and_read_by_a_layer,
}


@pytest.mark.parametrize("head", HEADS)
def test_scores_survive_beside_boxes(head):
    model, x = Detector(HEADS[head]), images()
    fast = compile_strictly(qt.quantize(model, [x, images()]), x, target="reference")
    actual, expected = (torch.utils._pytree.tree_leaves(own(x))[0] for own in (fast, model))
    # No value is near zero, so each one can be held to a relative error.
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0)


def test_scores_survive_until_a_decision():
    def head(model, boxes, scores):
        joined = join(boxes, scores)
        return joined.relu()[:, 4:] > 0.5, model.after(joined)

    model, x = Detector(head), images()
    fast = compile_strictly(qt.quantize(model, [x]), x, target="reference")
    assert (fast(x)[0] != model(x)[0]).float().mean() < 0.02


class Branches(nn.Module):
    """Without a bias, each branch has an eps of its own."""

    def __init__(self, join):
        super().__init__()
        self.left, self.right = (nn.Conv2d(3, 4, 3, bias=False) for _ in range(2))
        self.join = join
        self.requires_grad_(False)

    def forward(self, x):
        return self.join(self.left(x), self.right(x))


@pytest.mark.parametrize("join", [torch.add, torch.clamp_min, join])
def test_a_result_that_joins_layers_is_not_rounded(join):
    model, x = Branches(join), images()
    fast = compile_strictly(qt.quantize(model, [x]), x, requantize="integer")
    assert len(fast(x).unique()) > 256
    assert relative_error(fast(x), model(x)) < 0.01


@pytest.mark.parametrize(
    ("make_layer", "shape", "activations"),
    [
        (lambda: nn.Linear(4, 6), (64, 4), "static"),
        (lambda: nn.Linear(4, 6), (64, 4), "per_token"),
        (lambda: nn.Conv1d(4, 6, 3, groups=2), (8, 4, 9), "static"),
        (lambda: nn.ConvTranspose1d(4, 6, 3), (8, 4, 9), "static"),
    ],
    ids=["linear", "per_token", "grouped", "transposed"],
)
def test_a_layer_keeps_small_channels_that_have_large_weights(make_layer, shape, activations):
    model, units = make_layer().requires_grad_(False), torch.tensor([1e4, 1, 1e-2, 50])
    x = torch.randn(shape) * units.view(-1, *[1] * (len(shape) - 2))
    if isinstance(model, nn.Conv1d):
        model.weight /= units.view(2, 2, 1).repeat_interleave(3, 0)
    else:
        model.weight /= units if isinstance(model, nn.Linear) else units.view(4, 1, 1)
    fast = compile_strictly(qt.quantize(model, [x], activations=activations), x)
    assert relative_error(fast(x), model(x)) < 0.03
    (row,) = qt.compare(model, fast, x).layers
    assert max(row.own, row.accumulated) < 0.03


@pytest.mark.parametrize(
    "options",
    [{}, {"ranges": "percentile"}, {"ranges": "mse"}, {"activations": "per_token"}],
    ids=["minmax", "percentile", "mse", "per_token"],
)
@pytest.mark.parametrize(("size", "gain"), [(1e-20, 1), (1e20, 1), (1e6, 1e-12)])
def test_any_scale(size, gain, options):
    model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU(), nn.Linear(8, 4, bias=False))
    model.requires_grad_(False)[0].weight *= gain
    x = torch.randn(64, 8) * size
    fast = compile_strictly(qt.quantize(model, x.split(32), **options), x, target="reference")
    assert relative_error(fast(x).double(), model(x).double()) < 0.03


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 2), nn.Linear(4, 2)

    def forward(self, x, extra):
        return self.left(x), self.right(extra)


def test_zeros_show_no_range():
    model, x, zeros = TwoInputs().requires_grad_(False), torch.randn(8, 4), torch.zeros(8, 4)
    with pytest.raises(ValueError, match="the calibration data is all zeros"):
        qt.quantize(model, [(zeros, zeros)] * 2)
    with pytest.raises(ValueError, match="'extra' reaches module right as all zeros"):
        qt.quantize(model, [(x, zeros)] * 2)
    int8 = qt.quantize(model, [(zeros, zeros), (x, x)])
    assert max(map(relative_error, int8(x, x), model(x, x))) < 0.02


def test_a_layer_may_give_only_zeros():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)).requires_grad_(False)
    model[0].bias.fill_(-100)
    x = torch.randn(8, 4)
    torch.testing.assert_close(compile_strictly(qt.quantize(model, [x]), x)(x), model(x))
