"""A compiled encoder stands in for its model, in calls, pipelines and sentence-transformers."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from transformers import pipeline

import qtensor as qt
from support.encoders import (
    ERROR,
    LAYER,
    PATCHES,
    POSITIONS,
    TEXT,
    make_image_processor,
    make_images,
    make_model,
    make_texts,
    make_tokenizer,
)
from support.generators import relative_error
from support.running import assert_same_bits

TEXTS = make_texts(7, seed=1)
TOKENIZER = make_tokenizer()


def tokenize(*texts, **options):
    return TOKENIZER(*texts, padding=True, return_tensors="pt", **options)


def run_both(task, model, fast, inputs, parts, **options):
    return [pipeline(task, model=own, **parts)(list(inputs), **options) for own in (fast, model)]


def assert_same_scores(actual, expected):
    """Each has a list of labels with scores for every input."""
    for ours, theirs in zip(actual, expected, strict=True):
        scores = {own["label"]: own["score"] for own in theirs}
        assert {own["label"]: own["score"] for own in ours} == pytest.approx(scores, abs=0.02)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def model():
    return make_model("BertForTokenClassification", num_labels=5, **TEXT)


@pytest.fixture(scope="module")
def fast(model):
    batch = tokenize(make_texts(8), return_special_tokens_mask=True)
    batch["labels"] = torch.zeros_like(batch["input_ids"])
    return qt.transformers.compile(model, [batch], max_batch=3)


def test_a_call_takes_any_number_of_rows_and_skips_the_padding(model, fast):
    batch = tokenize(TEXTS, TEXTS[::-1], return_special_tokens_mask=True)
    actual, expected, is_real = fast(**batch), model(**batch), batch["attention_mask"].bool()
    assert isinstance(fast, type(model)) and type(actual) is type(expected)
    assert (fast.max_batch, fast.max_length) == (3, POSITIONS)
    assert relative_error(actual.logits[is_real], expected.logits[is_real]) < ERROR
    assert not actual.logits[~is_real].any()
    alone = fast(**tokenize(TEXTS[4:5], TEXTS[2:3]), return_dict=False)
    assert_same_bits(alone, (actual.logits[4][is_real[4]][None],))


def test_inputs_that_are_left_out_have_the_models_defaults(model, fast):
    for length in (1, POSITIONS):
        ids = torch.randint(5, 50, (2, length), dtype=torch.int32)
        assert relative_error(fast(ids).logits, model(ids).logits) < ERROR


def test_a_bad_call_is_named(fast):
    ids = torch.ones(2, 4, dtype=torch.int64)
    for keywords, error, message in [
        ({"input_ids": None}, TypeError, "needs input_ids"),
        ({"input_ids": ids.tolist()}, TypeError, "must be a torch tensor, but is a list"),
        ({"input_ids": ids[0]}, ValueError, r"shape \(batch, length\), but has \(4,\)"),
        ({"input_ids": ids / 2}, ValueError, "whole numbers"),
        ({"input_ids": ids.repeat(1, 11)}, ValueError, "size 44, but its bound is 40"),
        ({"attention_mask": ids.repeat(2, 1)}, ValueError, "same number of rows"),
        ({"position_ids": ids}, ValueError, "does not support position_ids"),
        ({"labels": ids}, ValueError, "does not support labels"),
        ({"output_hidden_states": True}, ValueError, "set it in the model's config"),
    ]:
        with pytest.raises(error, match=message):
            fast(**{"input_ids": ids} | keywords)


def test_a_saved_tagger_runs_in_a_pipeline(model, fast, tmp_path):
    fast.save_pretrained(tmp_path)
    loaded, batch = qt.transformers.load(tmp_path, threads=1), tokenize(TEXTS)
    for twin in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same_bits(twin(**batch).logits, fast(**batch).logits)
    parts = {"tokenizer": TOKENIZER}
    both = run_both("token-classification", model, loaded, TEXTS, parts, batch_size=4)
    actual, expected = ([word["score"] for text in own for word in text] for own in both)
    assert len(actual) > 50 and actual == pytest.approx(expected, abs=0.02)

    layout = tmp_path / "qtensor.json"
    fields = json.loads(layout.read_text())
    for change in ({"inputs": []}, {"inputs": [{}]}, {"bounds": {"batch": 2}}, {"result_class": 1}):
        layout.write_text(json.dumps(fields | change))
        with pytest.raises(qt.LoadError, match=r"is damaged|cannot be imported"):
            qt.transformers.load(tmp_path)


def test_a_classifier_needs_no_data_and_has_its_own_longest_text():
    # Its positions start after the id of the padding.
    model = make_model("RobertaForSequenceClassification", num_labels=3, pad_token_id=0, **TEXT)
    fast = qt.transformers.compile(model)
    assert fast.max_length == POSITIONS - 1
    parts, options = {"tokenizer": TOKENIZER, "top_k": None}, {"batch_size": 3}
    texts = [*TEXTS, "w1 " * (POSITIONS - 3)]
    options["return_token_type_ids"] = False
    assert_same_scores(*run_both("text-classification", model, fast, texts, parts, **options))


def test_features_ignore_the_token_types_that_the_model_ignores():
    settings = {"vocab_size": 50, "dim": 32, "n_heads": 2, "hidden_dim": 48, "n_layers": 1}
    model = make_model("DistilBertModel", output_hidden_states=True, **settings)
    fast = qt.transformers.compile(model, max_batch=2, max_length=30)
    both = run_both("feature-extraction", model, fast, TEXTS, {"tokenizer": TOKENIZER})
    for actual, expected in zip(*both, strict=True):
        assert relative_error(torch.tensor(actual), torch.tensor(expected)) < ERROR
    ids = torch.randint(5, 50, (5, 6))
    for pair in zip(fast(ids).hidden_states, model(ids).hidden_states, strict=True):
        assert relative_error(*pair) < ERROR
    assert fast(ids, output_hidden_states=False).hidden_states is None


def test_scores_of_positions_keep_their_padding():
    model, batch = make_model("BertForQuestionAnswering", **TEXT), tokenize(TEXTS)
    fast = qt.transformers.compile(model)
    assert relative_error(fast(**batch).start_logits, model(**batch).start_logits) < ERROR


def test_a_model_that_reads_its_padding_runs_it():
    model = make_model("ConvBertModel", embedding_size=32, conv_kernel_size=3, **TEXT)
    fast, batch = qt.transformers.compile(model, [tokenize(make_texts(8))]), tokenize(TEXTS)
    assert relative_error(fast(**batch)[0], model(**batch)[0]) < ERROR


def test_an_image_classifier_runs_in_a_pipeline():
    model = make_model("ViTForImageClassification", num_labels=4, **PATCHES)
    processor = make_image_processor()
    with pytest.raises(ValueError, match=r"pass batches, which show .* pixel_values"):
        qt.transformers.compile(model)
    fast = qt.transformers.compile(model, [processor(make_images(8), return_tensors="pt")])
    images, parts = make_images(3, seed=1), {"image_processor": processor}
    assert_same_scores(*run_both("image-classification", model, fast, images, parts))


def test_images_that_differ_in_calibration_may_have_any_size():
    settings = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1], "layer_type": "basic"}
    model = make_model("ResNetModel", **settings)
    fast = qt.transformers.compile(model, [torch.randn(4, 3, 32, n) for n in (32, 40)])
    x = torch.randn(1, 3, 57, 29)
    assert fast.max_length == 80
    assert relative_error(fast(x).last_hidden_state, model(x).last_hidden_state) < ERROR


def test_a_model_of_sounds_takes_any_length_and_padding():
    convolutions = {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [20, 9]}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    settings = LAYER | convolutions | positions | {"feat_extract_norm": "layer", "num_labels": 4}
    model = make_model("Wav2Vec2ForSequenceClassification", **settings)
    fast = qt.transformers.compile(model, [torch.randn(1, n) for n in (400, 700)], max_length=4000)
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    sounds = [torch.randn(n).numpy() for n in (300, 2000, 950)]
    parts = {"feature_extractor": extractor}
    assert_same_scores(*run_both("audio-classification", model, fast, sounds, parts, batch_size=2))


def test_a_guard_on_strides_does_not_rule_out_a_single_row():
    convolutions = {"conv_dim": [16], "conv_stride": [5], "conv_kernel": [20]}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    model = make_model("WavLMModel", **LAYER, **convolutions, **positions)
    fast = qt.transformers.compile(model, [torch.randn(2, 200)], max_length=400, target="reference")
    x = torch.randn(1, 130)
    assert relative_error(fast(x)[0], model(x)[0]) < ERROR


def test_bad_models_and_data_are_named(model):
    batch, mixer = tokenize(TEXTS), make_model("BertModel", **TEXT)
    mixer.embeddings.register_forward_hook(lambda _, __, x: x - x.mean(0))
    for arguments, options, error, message in [
        ([model, batch], {}, TypeError, r"pass \[batch\]"),
        ([model, []], {}, ValueError, "batches is empty"),
        ([model, [TOKENIZER(TEXTS)]], {}, TypeError, "return_tensors='pt'"),
        ([model, [batch]], {"max_length": 5}, ValueError, "but the most is 5"),
        ([model, [batch["input_ids"] + 50]], {}, ValueError, "the model fails on input_ids"),
        ([mixer], {}, qt.CompileError, "depends on the other rows"),
    ]:
        with pytest.raises(error, match=message):
            qt.transformers.compile(*arguments, **options)


@pytest.mark.parametrize("name", ["BigBirdModel", "BigBirdForMaskedLM"])
def test_a_model_that_rebuilds_itself_for_short_inputs_is_refused(name):
    model = make_model(name, block_size=4, num_random_blocks=1, sep_token_id=3, **TEXT)
    with pytest.raises(qt.CompileError, match="from a BigBirdBlockSparseAttention into"):
        qt.transformers.compile(model)
    ids = torch.arange(POSITIONS)[None]
    model(ids[:, :4])
    assert relative_error(qt.transformers.compile(model)(ids)[0], model(ids)[0]) < ERROR


@pytest.fixture
def save(tmp_path):
    def write(model):
        model.save_pretrained(tmp_path / "float")
        TOKENIZER.save_pretrained(tmp_path / "float")
        return str(tmp_path / "float")

    return write


def test_a_sentence_transformer_keeps_its_prompts_and_modules(save, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    model = SentenceTransformer(save(make_model("BertModel", **TEXT)), prompts={"query": "w7 w8 "})
    model.extend([Dense(32, 12), Normalize()])
    fast, texts = qt.transformers.compile(model, make_texts(12)), [*TEXTS, "w2 w3 " * POSITIONS]
    actual = fast.encode_query(texts)
    assert (actual * model.encode_query(texts)).sum(1).min() > 0.9995
    assert model[0].model.pooler.dense.weight.numel(), "the model must keep its weights"
    with pytest.raises(TypeError, match="compiled already"):
        qt.transformers.compile(fast)

    # What is loaded can be saved again.
    for name in ("first", "second"):
        fast.save_pretrained(str(tmp_path / name), create_model_card=False)
        fast = qt.transformers.load(tmp_path / name)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fast)).encode_query(texts), actual)
    (shutil.copytree(tmp_path / "first", tmp_path / "third") / "modules.json").write_text("[]")
    with pytest.raises(qt.LoadError, match="damaged"):
        qt.transformers.load(tmp_path / "third")


def test_a_cross_encoder_scores_pairs_up_to_max_length(save):
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(save(make_model("BertForSequenceClassification", num_labels=1, **TEXT)))
    with pytest.raises(TypeError, match="example 0 must be a pair"):
        qt.transformers.compile(model, TEXTS)
    pairs = list(zip(TEXTS, make_texts(7), strict=True))
    fast = qt.transformers.compile(model, pairs[:4], max_length=16)
    assert (fast.max_seq_length, model.max_seq_length) == (16, POSITIONS)
    model.max_seq_length = 16
    assert fast.predict(pairs) == pytest.approx(model.predict(pairs), abs=0.005)
