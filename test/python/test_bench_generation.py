"""The bookkeeping and the seeded model of bench/generation. No test depends on a time."""

import pytest
import torch
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from transformers import LlamaConfig

from bench import BenchError, timing
from bench.generation import contest, seeded
from bench.generation.contest import Request
from support.scripted_generator import Scripted

REQUESTS = [Request("prefill", [1], 1), Request("decode", [1], 3, decode_only=True)]


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(contest.Worker, "call", lambda _, __, function, *given: function(*given))
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)


def test_an_engine_gets_its_fastest_settings_for_each_request(in_this_process):
    variants = [Scripted("peer", "a", 2, 9), Scripted("peer", "b", 8, 3), Scripted("we", "c", 5, 4)]
    results = contest.hold(variants, REQUESTS, threads=1, rounds=2)
    found = {
        title: [(s.variant.settings, s.seconds) for s in own] for title, own in results.items()
    }
    assert found == {"peer": [("a", 2), ("b", 3)], "we": [("c", 5), ("c", 4)]}


def test_an_engine_that_stops_early_is_not_timed(in_this_process):
    with pytest.raises(BenchError, match="peer generated 2 tokens, and not 3"):
        contest.hold([Scripted("peer", "a", 1, 1, most_tokens=2)], REQUESTS, threads=1, rounds=1)


@torch.no_grad()
def test_the_seeded_llama_has_torchaos_form():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
    model = seeded.build(LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes))
    layer = torch.nn.Linear(64, 50, bias=False)
    quantize_(layer, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))

    own, theirs = model.lm_head.weight, layer.weight
    assert type(own) is type(theirs)
    for name in theirs.tensor_attribute_names:
        assert getattr(own, name) == getattr(theirs, name)
    for name in theirs.tensor_data_names:
        a, b = getattr(own, name), getattr(theirs, name)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
    assert model.get_input_embeddings().weight is own
    assert model(torch.tensor([[1, 2, 3]])).logits.isfinite().all()
