"""BERT-base as transformers writes it, with seeded weights that compress."""

from typing import Any

import torch
from torch import Tensor, nn

_ROW_SHIFT, _DISTINCT_WORDS = 64, 509


class Bert(nn.Module):
    def __init__(self, attention: str) -> None:
        import transformers  # Slow to import, and only this workload needs it.

        super().__init__()
        torch.manual_seed(0)
        config = transformers.BertConfig(attn_implementation=attention)
        self.model = transformers.BertModel(config, add_pooling_layer=False)
        self.eval().requires_grad_(False)

        # Distinct weights would not fit in a part of a bundle. These repeat, but no two tensors
        # are equal, so that each still takes its own memory and its own place in the caches.
        words = self.model.embeddings.word_embeddings.weight
        words.copy_(words[torch.arange(len(words)) % _DISTINCT_WORDS])
        first, *others = self.model.encoder.layer
        for index, layer in enumerate(others, 1):
            for own, shared in zip(layer.parameters(), first.parameters(), strict=True):
                own.copy_(shared.roll(index * _ROW_SHIFT, 0))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
