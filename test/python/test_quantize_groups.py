"""`qt.quantize` with steps for groups of weights and blocks of inputs, and without data."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor._batch import Batch
from qtensor._progress import Stages
from qtensor._quantize import _tracing, quantize_exported
from qtensor._quantize.covariance import Covariance
from qtensor._quantize.export import export
from qtensor._quantize.grids import Codes
from qtensor._quantize.group_feedback import Feedback, round_groups_with_feedback
from qtensor._quantize.groups import round_groups
from qtensor._quantize.options import Options
from support.float_networks import relative_error

NIBBLES = Codes(-8, 7)


class Tied(nn.Module):
    """A language model whose states have few directions, as those of a trained one do."""

    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(96, 64), nn.LayerNorm(64)
        self.up, self.down = nn.Linear(64, 96), nn.Linear(96, 64, bias=False)
        self.eval().requires_grad_(False)
        self.table.weight.copy_(torch.randn(96, 6) @ torch.randn(6, 64) + self.table.weight / 4)

    def forward(self, ids):
        x = self.table(ids)
        return F.linear(self.norm(x + self.down(F.gelu(self.up(x)))), self.table.weight)


def expand(codes, steps):
    return codes * steps.repeat_interleave(codes.shape[1] // steps.shape[1], 1)


def round_by_peak(weights):
    """The plain way: the largest weight of each 32 becomes -8."""
    groups = weights.reshape(-1, 32)
    steps = groups.gather(1, groups.abs().argmax(1, keepdim=True)) / -8
    return ((groups / steps).round().clamp(-8, 7) * steps).view(weights.shape)


def stored(model, role):
    state = model.state_dict()
    return {name.removesuffix(role): state[name] for name in sorted(state) if name.endswith(role)}


def having(summary, remedy):
    return {own.module for own in summary.layers if remedy in own.remedies}


def quantize_without_data(model, x, bits):
    example = Batch((x,), {})
    with torch.no_grad():
        with _tracing():
            exported = export(model, example)
        options = Options("per_block", "auto", bits, None, ())
        return exported, quantize_exported(exported, example, None, options, Stages())


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_searched_steps_beat_those_of_the_peak(scale):
    weights = torch.randn(64, 128)
    weights[0] = 0
    codes, steps = round_groups(weights * scale, 32, NIBBLES)
    assert steps.equal(steps.bfloat16().float()) and steps.all()
    assert not codes[0].any() and (codes.min(), codes.max()) == (-8, 7)
    errors = (expand(codes, steps) / scale - weights)[1:]
    assert errors.norm() < 0.96 * (round_by_peak(weights[1:]) - weights[1:]).norm()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_covariance_of_batches_is_that_of_all_their_rows(scale):
    # Rows of one length count the same.
    rows = F.normalize(torch.randn(90, 16) + 100 + 3 * torch.arange(90)[:, None] * torch.rand(16))
    covariance, factors = Covariance(16, 8), torch.rand(16) + 1
    for batch in (rows * scale).split([1, 60, 29]):
        covariance.add(batch)
    x = rows.double() * factors
    for is_centered, expected in ((True, x.T.cov(correction=0)), (False, x.T @ x / 90)):
        (actual,) = covariance.estimate(factors, is_centered)
        assert relative_error(actual / scale**2, expected) < 1e-4


def test_huge_token_counts_as_one():
    rows = torch.randn(500, 8)
    rows[0, 0], rows[1] = 1e4, 0
    covariance = Covariance(8, 8)
    covariance.add(rows)
    assert covariance.estimate(None, False)[0].diagonal().max() < 1.2


@pytest.mark.parametrize("width", [96, 2080], ids=["whole", "cut_in_pieces"])
def test_errors_of_groups_cancel_on_unseen_inputs(width):
    weights = torch.randn(8, width)
    seen, unseen = torch.randn(2, 300, 3) @ torch.randn(3, width)
    covariance = Covariance(width, 32)
    covariance.add(seen)
    pieces = [Feedback.of(x, covariance.count, 32) for x in covariance.estimate(None, False)]
    fed_back = expand(*round_groups_with_feedback(weights, pieces, NIBBLES))
    errors = [(unseen @ (own - weights).T).norm() for own in (fed_back, round_by_peak(weights))]
    assert errors[0] < 0.4 * errors[1]


def test_language_model_in_nibbles():
    model, (seen, unseen) = Tied(), torch.randint(96, (2, 8, 40))
    int4, expected = qt.quantize(model, [seen], weight_bits=4), model(unseen)
    codes, steps = stored(int4, "_weight_codes"), stored(int4, "_weight_scale")
    assert {k: x.shape for k, x in steps.items()} == {
        "table": (96, 2),
        "up": (96, 2),
        "down": (64, 3),
    }
    assert all((x.min(), x.max()) == (-8, 7) for x in codes.values())
    assert all(x.equal(x.bfloat16().float()) for x in steps.values())

    error = relative_error(int4(unseen), expected)
    assert 0.5 * error < int4.summary.error < 2 * error
    for weights in (model.table.weight, model.up.weight, model.down.weight):
        weights.copy_(round_by_peak(weights))
    assert error < 0.7 * relative_error(model(unseen), expected)

    assert pickle.loads(pickle.dumps(int4))(unseen).equal(int4(unseen))
    int8 = qt.quantize(model, [seen])
    int8.load_state_dict(int4.state_dict())
    assert int8(unseen).equal(int4(unseen))


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({"weight_bits": 3}, [(40, 4), (100, 1), (64,)]),
        ({"group_size": 16}, [(40, 8), (100, 5), (64,)]),
    ],
    ids=["default", "given"],
)
def test_row_gets_the_nearest_group_that_divides_it(options, shapes):
    model = nn.Sequential(nn.Linear(128, 40), nn.Linear(40, 100), nn.Linear(100, 64))
    quantized = qt.quantize(model, [torch.randn(64, 128)], **options)
    assert [x.shape for x in stored(quantized, "_weight_scale").values()] == shapes


@pytest.mark.parametrize("size", [0, -32, 12, 32.0])
def test_bad_group_size(size):
    with pytest.raises(ValueError, match="group_size must be a positive multiple of 8"):
        qt.quantize(nn.Linear(32, 4), [torch.randn(4, 32)], weight_bits=4, group_size=size)


def test_small_layer_that_loses_much_gets_bytes():
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64), nn.Linear(64, 8))
    int4 = qt.quantize(model, [torch.randn(256, 64)], weight_bits=4)
    assert having(int4.summary, "8-bit weights") == {"3"}
    assert [int(x.abs().max()) for x in stored(int4, "_weight_codes").values()] == [8, 8, 127]


def test_outlier_spoils_only_its_block():
    model, seen, unseen = nn.Linear(128, 16).requires_grad_(False), *torch.randn(2, 4, 16, 128)
    model.weight[:, 0], unseen[..., 0] = 0, 100
    by_token, by_block = (
        relative_error(qt.quantize(model, [seen], activations=own)(unseen), model(unseen))
        for own in ("per_token", "per_block")
    )
    assert by_block < 0.6 * by_token


@pytest.mark.parametrize(("bits", "limit"), [(8, 0.02), (4, 0.05)])
def test_without_data_huge_channel_is_equalized_and_tied_head_has_bytes(bits, limit):
    model, unseen = Tied(), torch.randint(96, (3, 20))
    model.norm.bias[5] = 300
    model.table.weight[:, 5] /= 300
    quantized, summary = quantize_without_data(model, torch.randint(96, (2, 4)), bits)
    assert having(summary, "equalized") == {""} and summary.error is None
    tops = {name: int(x.abs().max()) for name, x in stored(quantized, "_weight_codes").items()}
    assert tops == {"table": 127, **dict.fromkeys(("up", "down"), 127 if bits == 8 else 8)}
    assert relative_error(quantized(unseen), model(unseen)) < limit


def test_without_data_convolution_gets_a_step_for_each_window():
    model = nn.Sequential(nn.Conv1d(8, 16, 3, 2), nn.Conv1d(16, 16, 3, groups=16))
    model.requires_grad_(False)
    quantized, summary = quantize_without_data(model, torch.zeros(2, 8, 21), 4)
    assert having(summary, "step for each window") == {"0"}
    assert having(summary, "left in float") == {"1"}
    x = 1000 * torch.randn(3, 8, 30)
    assert relative_error(quantized(x), model(x)) < 0.02
