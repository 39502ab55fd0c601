"""Tiny seeded models of `transformers` that generate, and what holds a compiled one to them."""

import copy
import inspect

import torch
import transformers

VOCABULARY = 96
# Weights this large make attention sharp, so that a wrong mask or position shows.
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 160,
    "initializer_range": 0.12,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def make_decoder(kind, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(_SIZES | settings))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def make_prompts(*lengths):
    """Returns a batch with left padding."""
    mask = (torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(3, VOCABULARY, mask.shape) * mask, "attention_mask": mask}


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.detach().norm())


def with_logits_of(fast, model):
    """Returns `model`, with the library's whole `generate`, but on uncached logits of `fast`."""

    def forward(*arguments, **keywords):
        return fast(*arguments, **(keywords | {"use_cache": False}))

    twin = copy.deepcopy(model)
    forward.__signature__ = inspect.signature(model.forward)
    twin.forward, twin.generation_config.use_cache = forward, False
    if model.config.is_encoder_decoder:
        twin.get_encoder().forward = fast.get_encoder().forward
    return twin


def generate_alike(fast, model, **keywords):
    """Checks that `fast` generates as the library does with no cache, and returns the tokens."""
    results = []
    for own in (fast, with_logits_of(fast, model)):
        torch.manual_seed(1)
        results.append(own.generate(**keywords, return_dict_in_generate=True, output_scores=True))
    actual, expected = results
    assert torch.equal(actual.sequences, expected.sequences)
    assert torch.equal(torch.stack(actual.scores), torch.stack(expected.scores))
    return actual.sequences
