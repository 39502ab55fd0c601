"""A model that does not compile as a whole has its encoders compiled, and the rest in PyTorch."""

import pickle

import pytest
import torch
from transformers import pipeline

import qtensor as qt
from support.encoders import (
    ERROR,
    PATCHES,
    TEXT,
    make_image_processor,
    make_images,
    make_model,
    make_texts,
    make_tokenizer,
)
from support.generators import relative_error
from support.running import assert_same_bits

TOKENIZER, PROCESSOR = make_tokenizer(), make_image_processor()
TOKENIZER.model_input_names = ["input_ids", "attention_mask"]
TOKENS = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}


def tokenize(texts):
    return dict(TOKENIZER(texts, padding=True, return_tensors="pt"))


def make_batch(texts, images, seed):
    pixels = PROCESSOR(make_images(images, seed), return_tensors="pt")
    return tokenize(make_texts(texts, seed)) | dict(pixels)


@pytest.fixture(scope="module")
def model():
    towers = {"text_config": TEXT | TOKENS, "vision_config": PATCHES}
    return make_model("CLIPModel", projection_dim=16, **towers)


@pytest.fixture(scope="module")
def fast(model):
    return qt.transformers.compile(model, iter([make_batch(8, 6, seed=0)]))


def test_texts_are_scored_against_images(model, fast):
    batch = make_batch(3, 2, seed=1)
    actual = fast(**batch)
    with torch.no_grad():
        expected = model(**batch)
    assert isinstance(fast, type(model)) and actual.logits_per_image.shape == (2, 3)
    assert repr(fast) == "<CLIPModel with compiled text_model, vision_model>"
    assert all(weight.requires_grad and weight.numel() for weight in model.parameters())
    for name in ("text_embeds", "image_embeds"):
        assert relative_error(actual[name], expected[name]) < ERROR

    task, parts = "zero-shot-image-classification", {"tokenizer": TOKENIZER}
    ours, theirs = (
        pipeline(task, model=own, image_processor=PROCESSOR, **parts)(
            make_images(1)[0], candidate_labels=["w1", "w2 w3"]
        )
        for own in (fast, model)
    )
    scores = {own["label"]: own["score"] for own in theirs}
    assert {own["label"]: own["score"] for own in ours} == pytest.approx(scores, abs=0.02)


def test_it_is_saved_and_pickled(fast, tmp_path):
    batch = make_batch(3, 2, seed=1)
    fast.save_pretrained(tmp_path)
    for twin in (qt.transformers.load(tmp_path), pickle.loads(pickle.dumps(fast))):
        assert_same_bits(twin(**batch).logits_per_text, fast(**batch).logits_per_text)
    (tmp_path / "rest.safetensors").write_bytes(b"damaged")
    with pytest.raises(qt.LoadError, match=r"rest\.safetensors is damaged"):
        qt.transformers.load(tmp_path)


def test_refusals(model):
    with pytest.raises(ValueError, match="pass batches with all of its inputs"):
        qt.transformers.compile(model)
    with pytest.raises(qt.CompileError, match="depends on the other rows"):
        qt.transformers.compile(model, [make_batch(2, 2, seed=0)], strict=True)


def test_a_head_may_take_its_sizes_from_the_data():
    sizes = {"d_model": 32, "vocab_size": 50, "max_position_embeddings": 40}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32}
    model = make_model("BartForSequenceClassification", **sizes, **TOKENS)
    fast, batch = qt.transformers.compile(model, target="reference"), tokenize(make_texts(5))
    assert relative_error(fast(**batch).logits, model(**batch).logits.detach()) < ERROR
