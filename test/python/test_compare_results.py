"""`qt.compare`: the verdict on each result."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import qtensor as qt
from support.float_networks import relative_error


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def judge(expected, actual, wrap=lambda x: x, **options):
    """Compares a model that gives `expected` with a compiled one that gives `actual`."""
    x = torch.stack([expected, actual])
    fast = qt.compile(lambda x: wrap(x[1]), (x,), target="reference")
    return qt.compare(Function(lambda x: wrap(x[0])), fast, x, **options)


def as_logits(x):
    return {"logits": x}


def test_offset_of_logits_hides_no_error():
    signal, noise = 2 * torch.randn(3, 20, 50), torch.randn(3, 20, 50)
    expected = signal + torch.empty(3, 20, 1).uniform_(-150, -50)
    actual = expected + noise
    assert relative_error(actual, expected) < 0.02
    comparison = judge(expected, actual, as_logits)

    (result,) = comparison.results
    same = int((actual.argmax(-1) == expected.argmax(-1)).sum())
    divergence = F.kl_div(actual.log_softmax(-1), expected.softmax(-1), reduction="sum") / 60
    assert (result.name, result.choices) == ("result['logits']", 60)
    assert result.top1_agreement == pytest.approx(same / 60)
    assert result.kl_divergence == pytest.approx(float(divergence), rel=1e-4)
    assert comparison.output_error == pytest.approx(0.5, abs=0.03)
    assert not comparison.agrees
    assert "DIFFERS" in comparison.verdict and f"{same} of 60" in comparison.verdict


def test_harmless_changes_of_logits_agree():
    expected = torch.randn(40, 10)
    expected[:, 1] = 5
    expected[:, 0], expected[:, 9] = 5.01, -torch.inf
    actual = expected + 7
    actual[:, 1] += 0.02
    (result,) = judge(expected, actual, as_logits).results
    assert result.top1_agreement == 0 and result.error < 0.01 and result.agrees


def test_nan_never_agrees():
    x = torch.randn(20, 4)
    fast = qt.compile(torch.log, (x,), target="reference")
    for logits in (True, False):
        comparison = qt.compare(Function(torch.abs), fast, x, logits=logits)
        assert not comparison.agrees and comparison.output_error == torch.inf


@pytest.mark.parametrize(
    ("gain", "offset", "logits", "are_logits"),
    [
        (10, 0, None, True),
        (0.5, 100, None, True),
        (0.5, 0, None, False),
        (1000, 0, None, False),
        (0.5, 0, True, True),
        (10, 0, False, False),
    ],
)
def test_logits_without_a_name(gain, offset, logits, are_logits):
    model, x = nn.Linear(8, 5).requires_grad_(False), gain * torch.randn(6, 8)
    model.bias += offset
    comparison = qt.compare(model, qt.compile(model, (x,), target="reference"), x, logits=logits)
    assert comparison.results[0].top1_agreement == (1 if are_logits else None)


def test_probabilities_and_labels():
    expected = 3 * torch.randn(40, 6)
    actual = torch.cat([expected[:30], expected[30:].roll(1, 1)])
    comparison = judge(expected, actual, lambda x: (x.softmax(1), x.log_softmax(1), x.argmax(1)))
    assert [(x.name, x.top1_agreement, x.agrees) for x in comparison.results] == [
        (f"result[{index}]", 0.75, False) for index in range(3)
    ]


def test_one_lost_channel_among_many():
    expected = torch.randn(32, 400)
    actual = expected + 0.08 * torch.randn(32, 400)
    assert judge(expected, actual).agrees
    actual[:, 123] = 0
    comparison = judge(expected, actual)
    (result,) = comparison.results
    assert result.error < 0.1 and result.worst_channel == 123 and not result.agrees
    assert "channel 123" in comparison.verdict


class Masked(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, **masks):
        return self.layer(x)


class Clipping(nn.Linear):
    def forward(self, x):
        return super().forward(torch.fake_quantize_per_tensor_affine(x, 0.04, 0, -128, 127))


@pytest.mark.parametrize(
    ("name", "encode", "is_padding"),
    [
        ("attention_mask", torch.Tensor.long, True),
        ("key_padding_mask", torch.logical_not, True),
        ("mask", lambda real: real.float().log(), True),
        ("special_tokens_mask", torch.Tensor.long, False),
    ],
)
def test_padding_does_not_count(name, encode, is_padding):
    is_real = torch.arange(6) < torch.tensor([[6], [2], [4]])
    x, masks = torch.randn(3, 6, 8).masked_fill(~is_real[..., None], 50), {name: encode(is_real)}
    model, clipping = Masked(nn.Linear(8, 6)), Masked(Clipping(8, 6))
    clipping.load_state_dict(model.state_dict())
    fast = qt.compile(clipping, (x,), example_keywords=masks, target="reference")
    comparison = qt.compare(model, fast, (x,), keywords=masks, logits=False)

    (row,) = comparison.layers
    assert comparison.has_padding == comparison.agrees == is_padding
    assert (row.clipped == 0 and max(row.own, row.accumulated) < 0.02) == is_padding
    counted = is_real if is_padding else torch.ones_like(is_real)
    error = relative_error(clipping(x).detach()[counted], model(x).detach()[counted])
    assert comparison.output_error == pytest.approx(error, rel=1e-3)


def test_language_model_as_it_was_loaded():
    config = transformers.GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config).to(torch.bfloat16).eval()
    mask = (torch.arange(8) >= torch.tensor([[0], [3]])).long()
    batch = {"input_ids": torch.randint(32, (2, 8)), "attention_mask": mask}
    comparison = qt.compare(model, qt.compile(model, batch, target="reference"), batch)
    (result,) = comparison.results
    assert (result.name, result.choices, result.top1_agreement) == ("result.logits", 13, 1)
    assert comparison.agrees and max(row.accumulated for row in comparison.layers) < 1e-4
    assert comparison.report.integer_share == 0
