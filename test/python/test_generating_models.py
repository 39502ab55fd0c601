"""Families of decoders and encoder-decoders compile as they are, or are refused."""

import copy
import sys
import wave
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from torchao import quantization
from transformers import DynamicCache

import qtensor as qt
from examples import transcribe
from support import cuda
from support.generators import (
    VOCABULARY,
    generate_alike,
    make_decoder,
    make_prompts,
    relative_error,
)
from support.running import assert_same_bits

# Generating code takes longer than all the rest, and changes no bit.
INTERPRETED = {"target": "reference", "strict": True}
WHISPER = "openai/whisper-tiny"
LONG_ROTARY = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.5] * 8,
    "long_factor": [9.0] * 8,
    "original_max_position_embeddings": 24,
}
FAMILIES = {
    "qwen2": {},
    "qwen3": {},
    "gemma2": {
        "num_hidden_layers": 2,
        "sliding_window": 4,
        "attn_logit_softcapping": 1.0,
        "final_logit_softcapping": 2.0,
    },
    "phi": {},
    "phi3": {"rope_parameters": LONG_ROTARY, "original_max_position_embeddings": 24},
    "mistral": {"sliding_window": 4},
    # Its positions skip the padding.
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 64, "max_position_embeddings": 24},
    # It slices a table of masks by the position.
    "gpt_neo": {
        "attention_types": [[["local"], 1]],
        "window_size": 4,
        "max_position_embeddings": 24,
        "initializer_range": 0.08,
    },
    # It takes the last rows of a table of biases.
    "mpt": {"max_seq_len": 24},
}


def check_logits(fast, model, tolerance):
    """Runs a padded batch in pieces, of which one is a single token."""
    fast.compiled = cuda.record(fast.compiled)
    ids, mask = make_prompts(20, 13).values()
    cache = DynamicCache()
    pieces = [fast(x, attention_mask=mask, cache=cache).logits for x in ids.split([11, 1, 8], 1)]
    with torch.no_grad():
        expected = model(ids, attention_mask=mask).logits
    assert relative_error(torch.cat(pieces, 1)[mask.bool()], expected[mask.bool()]) < tolerance


def compile_without_drawing(*arguments, **options):
    """Checks that the caller's random numbers go on as they would have, on a GPU too."""
    before = torch.get_rng_state()
    with mock.patch("torch.cuda.manual_seed_all") as seed_gpus:
        fast = qt.transformers.compile(*arguments, **options, **INTERPRETED)
    seed_gpus.assert_not_called()
    assert torch.equal(torch.get_rng_state(), before)
    return fast


@pytest.mark.parametrize("family", FAMILIES)
def test_decoders_match_pytorch(family):
    model = make_decoder(family, **FAMILIES[family])
    fast = qt.transformers.compile(model, **INTERPRETED)
    check_logits(fast, model, 0.04)
    if family == "phi3":
        assert fast.max_length == 24
        with pytest.raises(ValueError, match="a position is not below 24"):
            fast(torch.tensor([[5]]), position_ids=torch.tensor([[24]]))


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_mixture_of_experts_has_integer_experts_and_a_float_router(family):
    """Those of gpt-oss have biases, transposed weights and a gate of their own."""
    model = make_decoder(family, num_local_experts=4, num_experts_per_tok=2)
    for name, weight in model.named_parameters():
        if name.endswith("proj_bias"):
            weight.data.normal_(0, 0.5)
    fast = qt.transformers.compile(model, [make_prompts(20, 20)], target="reference")
    rows = [row for row in fast.compiled.report().rows if row.has_weights and "matmul" in row.ops]
    assert sum(not row.is_integer for row in rows) == 1
    check_logits(fast, model, 0.04)


def test_four_bits_of_a_bfloat16_model_are_calibrated_on_its_own_text():
    model = make_decoder("gpt2").bfloat16()
    fast = compile_without_drawing(model, weight_bits=4, max_length=20)
    assert model.dtype == torch.bfloat16
    check_logits(fast, model.float(), 0.25)


def test_a_model_of_torchao_keeps_its_weights():
    model = make_decoder("llama")
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=quantization.PerGroup(32)
    )
    quantization.quantize_(model, config)
    # Rounding the weights again would give several times this error.
    check_logits(qt.transformers.compile(model, **INTERPRETED), model, 0.025)


def test_t5():
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=VOCABULARY, **sizes, decoder_start_token_id=0)
    model = transformers.T5ForConditionalGeneration(config).eval()
    batch = {name: x.flip(1) for name, x in make_prompts(11, 6).items()}
    labels = make_prompts(7, 7)["input_ids"]
    batches = [batch, batch | {"labels": labels}]
    # So it samples its answer to the batch without labels.
    model.generation_config.do_sample = True
    fast = compile_without_drawing(model, batches, max_length=40)
    fast.compiled = cuda.record(fast.compiled)
    model.generation_config.do_sample = fast.generation_config.do_sample = False

    actual, expected = fast(**batch, labels=labels), model(**batch, labels=labels)
    assert relative_error(actual.logits, expected.logits) < 0.04
    assert actual.loss.item() == pytest.approx(expected.loss.item(), rel=0.01)
    alone = fast(batch["input_ids"][1:, :6], labels=labels[1:])
    assert_same_bits(alone.logits, actual.logits[1:])
    for beams in (1, 3):
        generate_alike(fast, model, **batch, max_new_tokens=5, num_beams=beams)
    row = {name: x[1:] for name, x in batch.items()} | {"max_new_tokens": 5}
    assert torch.equal(fast.generate(**row), generate_alike(fast, model, **row))
    assert torch.equal(fast.generate(**row, assistant_model=fast), fast.generate(**row))
    with pytest.raises(ValueError, match=r"encoder's attention mask must have the shape \(2, 11"):
        fast(batch["input_ids"], batch["attention_mask"][:, :5], labels=labels)
    with pytest.raises(ValueError, match="the encoder's input needs 41 positions"):
        fast.generate(**make_prompts(41), max_new_tokens=1)


def write_sound(path, samples, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 2**14).astype("<i2").repeat(2).tobytes())


def test_whisper(tmp_path, monkeypatch, capsys):
    """It has the tokens and the settings of the real one, and so all of its `generate`."""
    sizes = {"d_model": 32, "init_std": 0.1}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 1, f"{part}_ffn_dim": 32}
    config = transformers.AutoConfig.from_pretrained(WHISPER, **sizes)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    model.generation_config = transformers.GenerationConfig.from_pretrained(WHISPER, max_length=6)
    qt.transformers.compile(model, strict=True).save_pretrained(tmp_path)
    fast = qt.transformers.load(tmp_path)
    assert fast.max_length == config.max_target_positions

    batch = {"input_features": torch.randn(2, 80, 3000)}
    ids = generate_alike(fast, model, **batch)
    with torch.no_grad():
        expected = model(**batch, decoder_input_ids=ids).logits
    assert relative_error(fast(**batch, decoder_input_ids=ids).logits, expected) < 0.04

    sound = batch["input_features"][:1]
    drafter = copy.copy(fast)
    drafter.generation_config.num_assistant_tokens = 1
    for own in (fast, model):
        assisted = own.generate(sound, assistant_model=drafter)
        assert torch.equal(assisted, own.generate(sound))

    tone = np.sin(np.arange(16000) * 2 * np.pi / 40)
    write_sound(tmp_path / "tone.wav", np.sin(np.arange(48000) * 2 * np.pi / 120), 48000)
    np.testing.assert_allclose(
        transcribe.read_sound(tmp_path / "tone.wav", 16000), tone / 2, atol=1e-3
    )
    monkeypatch.setattr(transformers.AutoModelForSpeechSeq2Seq, "from_pretrained", lambda _: model)
    monkeypatch.setattr(qt.transformers, "compile", lambda _: fast)
    monkeypatch.setattr(sys, "argv", ["transcribe.py", str(tmp_path / "tone.wav")])
    transcribe.main()
    heading, text = capsys.readouterr().out.splitlines()
    assert "1.0 s of sound" in heading
    assert text


@pytest.mark.parametrize(
    ("family", "settings", "options", "message"),
    [
        ("mamba", {}, {}, "keeps a recurrent state"),
        ("lfm2", {"layer_types": ["conv"]}, {}, "layer 0 keeps its state in a"),
        ("jetmoe", {}, {}, "mlp.input_linear is a mixture of experts"),
        ("bert", {}, {}, "depend on later tokens"),
        ("roberta", {"is_decoder": True}, {}, "token by token, the model's logits differ"),
        ("phi3", FAMILIES["phi3"], {"max_length": 25}, "frequencies change past 24 positions"),
    ],
    ids=lambda own: own if isinstance(own, str) and " " not in own else "",
)
def test_what_cannot_be_cached_is_refused(family, settings, options, message):
    with pytest.raises(qt.CompileError, match=message):
        qt.transformers.compile(make_decoder(family, **settings), **options)


def test_bad_arguments_are_named():
    model, batch = make_decoder("llama"), make_prompts(4)
    for arguments, options, error, message in [
        ([model.lm_head], {}, TypeError, "must be one of transformers, .* but is a Linear"),
        ([model, batch], {}, TypeError, r"pass \[batch\]"),
        ([model, []], {}, ValueError, "batches is empty"),
        ([model, ["text"]], {}, TypeError, "calibration batch 0 must be"),
        ([model], {"max_batch": 0}, ValueError, "max_batch must be a positive integer"),
        ([model], {"max_length": True}, ValueError, "max_length must be a positive integer"),
        ([model, []], {"thread": 1}, TypeError, "unexpected keyword argument 'thread'"),
        ([model], {"weight_bits": 9}, ValueError, "weight_bits must be"),
        ([model], {"dynamic": {}}, TypeError, "dynamic does not apply"),
    ]:
        with pytest.raises(error, match=message):
            qt.transformers.compile(*arguments, **options)
