"""A Llama of random 4-bit weights in torchao's form, which is never held in float."""

from typing import Any

import torch
from torch import nn
from torchao.quantization import IntxUnpackedToInt8Tensor
from transformers import LlamaConfig, LlamaForCausalLM

_GROUP_SIZE = 32


def describe_billion() -> LlamaConfig:
    """The sizes of Llama-3.2-1B."""
    return LlamaConfig(
        vocab_size=128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )


def build(config: LlamaConfig) -> Any:
    """What `Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))` leaves of a model.

    The table is the head's weight.
    """
    torch.manual_seed(0)
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    for module in model.modules():
        if isinstance(module, nn.Linear):
            module.weight = nn.Parameter(_draw_weight(*module.weight.shape), requires_grad=False)
        elif isinstance(module, type(model.model.norm)):
            module.weight = nn.Parameter(torch.ones(module.weight.shape), requires_grad=False)
    model.model.embed_tokens.weight = model.lm_head.weight
    model.model.rotary_emb = type(model.model.rotary_emb)(config)
    return model.eval()


def _draw_weight(rows: int, columns: int) -> Any:
    groups = rows, columns // _GROUP_SIZE
    # Llama's checkpoints are bfloat16, and torchao's steps have their model's dtype.
    steps = torch.empty(groups).uniform_(0.002, 0.008).bfloat16().float()
    return IntxUnpackedToInt8Tensor(
        torch.randint(-8, 8, (rows, columns), dtype=torch.int8),
        steps,
        torch.zeros(groups, dtype=torch.int8),
        target_dtype=torch.int4,  # type: ignore[attr-defined]
        block_size=(1, _GROUP_SIZE),
        dtype=torch.float32,
        activation_quantization="int8_asym_per_token",
    )
