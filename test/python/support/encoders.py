"""Tiny encoders with their tokenizer, and texts and images for them."""

import random

import numpy as np
import torch
import transformers
from PIL import Image

# The relative error of int8 on these models.
ERROR = 0.03
POSITIONS = 40
WORDS = [f"w{number}" for number in range(45)]
LAYER = {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
}
TEXT = LAYER | {"vocab_size": len(WORDS) + 5, "max_position_embeddings": POSITIONS}
PATCHES = LAYER | {"image_size": 16, "patch_size": 4}


def make_model(name, **settings):
    """As initialized, biases are zero and attention is uniform, which would hide mistakes."""
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval()
    with torch.no_grad():
        for path, weight in model.named_parameters():
            weight.normal_(float(weight.dim() == 1 and not path.endswith("bias")), 0.15)
    return model


def make_tokenizer():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return transformers.BertTokenizer(vocabulary, model_max_length=POSITIONS)


def make_texts(count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=draw.randint(3, 16))) for _ in range(count)]


def make_images(count, seed=0):
    draw = np.random.default_rng(seed)
    return [Image.fromarray(draw.integers(256, size=(20, 24, 3), dtype="u1")) for _ in range(count)]


def make_image_processor():
    return transformers.ViTImageProcessor(size={"height": 16, "width": 16})
