"""BERT-base and ViT-B/16 as transformers writes them, with seeded weights."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

_CLASSES = 1000


class _Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(attn_implementation="sdpa")
        self.model = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class _ViT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.ViTConfig(attn_implementation="sdpa", num_labels=_CLASSES)
        self.model = transformers.ViTForImageClassification(config)

    def forward(self, pixel_values: Tensor) -> Any:
        return self.model(pixel_values=pixel_values).logits


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    return {"bert_base": _Bert, "vit_base": _ViT}[name]().eval().requires_grad_(False)
