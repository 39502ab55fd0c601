"""Tiny encoders as transformers and timm write them, and batches for them."""

import torch
from torch import nn

VOCABULARY, PADDING = 50, 1
TEXT_BOUNDS, IMAGE_BOUNDS = {"batch": 8, "length": 40}, {"batch": 8}

# No size is a multiple of a vector or of a tile.
_WIDTH, _HEADS, _HIDDEN = 36, 3, 52
_LAYER = {
    "hidden_size": _WIDTH,
    "num_attention_heads": _HEADS,
    "intermediate_size": _HIDDEN,
    "num_hidden_layers": 1,
}
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": PADDING, "max_position_embeddings": 48}
_NO_SPECIAL_TOKENS = {f"{token}_token_id": None for token in ("bos", "cls", "eos", "sep")}
_PATCHES = {"image_size": 12, "patch_size": 4}

# The options of each class's configuration.
_TEXT = {
    "BertModel": _LAYER | _TOKENS,
    "DistilBertForSequenceClassification": _TOKENS
    | {"dim": _WIDTH, "n_heads": _HEADS, "hidden_dim": _HIDDEN, "n_layers": 1, "num_labels": 30},
    "RobertaModel": _LAYER | _TOKENS,
    "AlbertModel": _LAYER | _TOKENS | {"embedding_size": 20, "num_hidden_layers": 2},
    "ElectraModel": _LAYER | _TOKENS | {"embedding_size": 20},
    "MPNetModel": _LAYER | _TOKENS,
    "ModernBertModel": _LAYER
    | _TOKENS
    | _NO_SPECIAL_TOKENS
    | {"num_hidden_layers": 2, "local_attention": 8},
}
_VISION = {
    "ViTForImageClassification": _LAYER | _PATCHES | {"num_labels": 30},
    "DeiTModel": _LAYER | _PATCHES,
    "Dinov2Model": _LAYER | _PATCHES | {"use_swiglu_ffn": True},
}
_CLASSES = {name.partition("For")[0].removesuffix("Model"): name for name in _TEXT | _VISION}


class Tiny:
    """`family` is "timm", or the start of a class's name. `attention` is "sdpa" or "eager"."""

    def __init__(self, family, attention):
        self.reads_text = _CLASSES.get(family) in _TEXT
        self.bounds = TEXT_BOUNDS if self.reads_text else IMAGE_BOUNDS
        self._image_keyword = "x" if family == "timm" else "pixel_values"
        self.model = _from_timm(attention) if family == "timm" else _build(family, attention)
        self.model.eval().requires_grad_(False)
        # As initialized, biases are zero and attention is uniform, which would hide mistakes.
        for name, weight in self.model.named_parameters():
            is_gain = weight.dim() == 1 and not name.endswith("bias")
            weight.normal_(float(is_gain), 0.2)

    def batch(self, rows, length):
        """Keyword arguments. The first row of tokens is full, and the others are padded."""
        if not self.reads_text:
            return {self._image_keyword: torch.randn(rows, 3, *[_PATCHES["image_size"]] * 2)}
        lengths = torch.randint(1, length + 1, (rows, 1))
        lengths[0] = length
        mask = torch.arange(length) < lengths
        ids = torch.randint(PADDING + 1, VOCABULARY, (rows, length))
        return {"input_ids": ids.where(mask, PADDING), "attention_mask": mask.long()}


class ByPosition(nn.Module):
    """Takes the tensors of a batch in order, and returns a tuple, as `Everywhere` needs."""

    def __init__(self, model, keywords):
        super().__init__()
        self.model, self.keywords = model, list(keywords)

    def forward(self, *inputs):
        return tensors_of(self.model(**dict(zip(self.keywords, inputs, strict=True))))


def tensors_of(result):
    return tuple(result.values()) if isinstance(result, dict) else (result,)


def _build(family, attention):
    import transformers

    kind = getattr(transformers, _CLASSES[family])
    options = (_TEXT | _VISION)[kind.__name__]
    return kind(kind.config_class(attn_implementation=attention, **options))


def _from_timm(attention):
    from timm.models.vision_transformer import VisionTransformer

    model = VisionTransformer(
        img_size=_PATCHES["image_size"],
        patch_size=_PATCHES["patch_size"],
        num_classes=30,
        embed_dim=_WIDTH,
        depth=1,
        num_heads=_HEADS,
        qk_norm=True,
        norm_layer="rmsnorm",
        act_layer="silu",
    )
    model.blocks[0].attn.fused_attn = attention == "sdpa"
    return model
