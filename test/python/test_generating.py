"""A compiled decoder stands in for its model. `test_generating_models.py` has other families."""

import copy
import json
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from transformers import DynamicCache, MaxTimeCriteria

import qtensor as qt
from examples import chat
from qtensor.transformers._processors import QuickProcessors
from support import cuda
from support.generators import (
    VOCABULARY,
    generate_alike,
    make_decoder,
    make_prompts,
    relative_error,
)
from support.running import assert_same_bits, run_tool

ROOT = Path(__file__).resolve().parents[2]
MAX_BATCH, MAX_LENGTH = 6, 150


@pytest.fixture(scope="module")
def model():
    return make_decoder("llama", num_hidden_layers=2)


@pytest.fixture(scope="module")
def fast(model):
    before = copy.deepcopy(model.state_dict())
    compiled = qt.transformers.compile(
        model, max_batch=MAX_BATCH, max_length=MAX_LENGTH, strict=True, threads=1
    )
    assert_same_bits(model.state_dict(), before)
    return compiled


@pytest.fixture(scope="module")
def tokenizer():
    words = {f"w{number}": number for number in range(VOCABULARY)}
    own = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w3"))
    own.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = "{% for message in messages %}w1 {{ message.content }} {% endfor %}w1"
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, pad_token="w0", eos_token="w2", chat_template=template
    )


@pytest.fixture(scope="module")
def folder(fast, tokenizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("llama")
    fast.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


def run_in_pieces(fast, ids, sizes):
    cache = DynamicCache()
    return torch.cat([fast(piece, cache=cache).logits for piece in ids.split(sizes, 1)], 1)


def test_importing_qtensor_leaves_transformers_out():
    run_tool(sys.executable, "-c", "import qtensor, sys; assert 'transformers' not in sys.modules")


def test_a_call_gives_the_models_logits_and_loss(model, fast):
    batch = make_prompts(140, 131)
    is_real = batch["attention_mask"].bool()
    labels = batch["input_ids"].masked_fill(~is_real.roll(1, 1), -100)
    actual, expected = fast(**batch, labels=labels), model(**batch, labels=labels)
    assert type(actual) is type(expected)
    assert list(actual) == list(expected)
    assert relative_error(actual.logits[is_real], expected.logits[is_real]) < 0.05
    assert actual.loss.item() == pytest.approx(expected.loss.item(), rel=0.005)
    own, theirs = actual.cache.layers[0], expected.cache.layers[0]
    assert relative_error(own.keys, theirs.keys) < 0.02
    assert relative_error(own.values, theirs.values) < 0.02
    (logits,) = fast(*batch.values(), use_cache=False, return_dict=False)
    assert_same_bits(logits, actual.logits)


def test_only_the_kept_logits_are_given(fast):
    ids = make_prompts(140, 140)["input_ids"]
    whole = fast(ids).logits
    for wanted in (
        1,
        20,
        500,
        [7, 2],
        torch.tensor([139, 3, -1]),
        torch.tensor([[1, 130], [9, 1]]),
        ids < 9,
    ):
        expected = transformers.modeling_utils.slice_logits_to_keep(whole, wanted)
        assert_same_bits(fast(ids, logits_to_keep=wanted).logits, expected)


def test_packed_sequences_are_refused_only_where_the_model_would_split_them(model, fast):
    batch = {"input_ids": make_prompts(8)["input_ids"], "position_ids": torch.arange(8)[None] % 4}
    with pytest.raises(ValueError, match="does not support packed sequences"):
        fast(**batch, use_cache=False)
    packed = model(**batch, use_cache=False).logits.detach()
    for keywords in (
        {},
        {"use_cache": False, "attention_mask": torch.ones(1, 8)},
        {"use_cache": False, "cache": DynamicCache()},
        {"use_cache": False, "position_ids": torch.arange(3, 11)[None]},
    ):
        actual, expected = (own(**batch | copy.deepcopy(keywords)) for own in (fast, model))
        assert list(actual) == list(expected)
        assert relative_error(actual.logits, expected.logits) < 0.05
        assert relative_error(actual.logits, packed) > 0.2


def test_every_cutting_of_a_prompt_gives_the_same_bits(fast):
    ids = make_prompts(MAX_LENGTH)["input_ids"]
    whole = fast(ids).logits
    for sizes in (1, 7, [2, 131, 16, 1]):
        assert_same_bits(run_in_pieces(fast, ids, sizes), whole)


def test_a_row_has_the_same_bits_alone_and_in_a_padded_batch(fast):
    lengths = (137, 1, 100, 36, 5)
    batch = make_prompts(*lengths)
    options = {"max_new_tokens": 4, "eos_token_id": None}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    together = torch.stack(fast.generate(**batch, **options).logits, 1)
    for ids, length, logits in zip(batch["input_ids"], lengths, together, strict=True):
        assert_same_bits(torch.cat(fast.generate(ids[None, -length:], **options).logits), logits)


@pytest.mark.parametrize("target", ["reference", "the plainest CPU", "cuda"])
def test_every_target_gives_the_same_bits(fast, target, tmp_path):
    source = tmp_path / "integer.mlir"
    source.write_text(fast.compiled.mlir("integer"))
    batch = make_prompts(37, 30)
    targets = [target]
    if target == "cuda":
        cuda.load_software_gpu()
        targets = cuda.choose_targets()
    elif target != "reference":
        targets = qt.available_targets()[:1]
    for name in targets:
        other = copy.copy(fast)
        other.compiled = qt.compile(source, target=name, threads=2)
        if name == "reference":
            other.compiled = cuda.record(other.compiled)
        cache, expected = DynamicCache(), fast(**batch).logits
        for piece in (slice(0, 33), slice(33, 34), slice(34, 37)):
            logits = other(
                batch["input_ids"][:, piece], batch["attention_mask"], cache=cache
            ).logits
            assert_same_bits(logits, expected[:, piece], name)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eos_token_id": [*range(2, 40)], "min_new_tokens": 3},
        {"suppress_tokens": [*range(50, 200)], "begin_suppress_tokens": [*range(30)]},
        {"do_sample": True, "top_k": 9, "top_p": 0.8, "num_return_sequences": 2},
        {"num_beams": 3, "repetition_penalty": 1.5},
    ],
    ids=lambda options: next(iter(options), "greedy"),
)
def test_generate_is_that_of_the_library(model, fast, options):
    for batch in (make_prompts(6), make_prompts(4, 9)):
        expected = generate_alike(fast, model, **batch, max_new_tokens=8, **options)
        # With no scores to return, a single row takes a loop of its own.
        torch.manual_seed(1)
        assert_same_bits(fast.generate(**batch, max_new_tokens=8, **options), expected)


@pytest.mark.parametrize(("rows", "top_k"), [(1, 7), (2, 50)])
def test_top_p_has_the_librarys_bits_after_top_k(rows, top_k):
    """Each `top_p` is on the border of a token, where the last bit of a sum decides."""
    for logits in torch.randn(10, rows, 1003):
        scores = transformers.TopKLogitsWarper(top_k)(None, logits)
        for border in scores[0].sort().values.softmax(0).cumsum(0)[-top_k:-1].tolist():
            warper = transformers.TopPLogitsWarper(1 - border)
            assert torch.equal(QuickProcessors([warper])(None, scores), warper(None, scores))


def test_prefill_chunk_size_changes_no_token(fast):
    ids = make_prompts(9)["input_ids"]
    expected = fast.generate(ids, max_new_tokens=4)
    for keywords in ({}, {"use_cache": False}, {"cache": fast(ids[:, :3]).cache}):
        actual = fast.generate(ids, max_new_tokens=4, prefill_chunk_size=2, **keywords)
        assert torch.equal(actual, expected)


def test_hooks_see_every_step(fast):
    ids, seen = make_prompts(3)["input_ids"], []
    for register in (
        fast.register_forward_hook,
        fast.register_forward_pre_hook,
        torch.nn.modules.module.register_module_forward_hook,
        torch.nn.modules.module.register_module_forward_pre_hook,
    ):
        seen.clear()
        with register(lambda module, *_: seen.append(module)):
            fast.generate(ids, max_new_tokens=4, eos_token_id=None)
        assert seen == [fast] * 4


def test_assistants_change_no_token(model, fast):
    ids = make_prompts(5)["input_ids"].repeat(1, 3)
    expected = fast.generate(ids, max_new_tokens=12)
    assert torch.equal(fast.generate(ids, max_new_tokens=12, prompt_lookup_num_tokens=3), expected)
    assert torch.equal(
        fast.generate(ids, max_new_tokens=12, assistant_model=copy.copy(fast)), expected
    )
    assert torch.equal(fast.generate(ids, max_new_tokens=12, assistant_model=model), expected)
    assert torch.equal(
        model.generate(ids, max_new_tokens=12, assistant_model=fast),
        model.generate(ids, max_new_tokens=12),
    )


def test_a_chat_goes_on_from_a_returned_cache_or_a_copy(fast):
    first = fast.generate(**make_prompts(5), max_new_tokens=4, return_dict_in_generate=True)
    for cache in (copy.deepcopy(first.cache), first.cache):
        ids = torch.cat([first.sequences, make_prompts(3)["input_ids"]], 1)
        with pytest.warns(FutureWarning, match="past_key_values"):
            actual = fast.generate(ids, past_key_values=cache, max_new_tokens=4)
        assert torch.equal(actual, fast.generate(ids, max_new_tokens=4))
        assert cache.get_seq_length() == actual.shape[1] - 1


def test_a_cache_is_cropped_repeated_and_reset(fast):
    ids = make_prompts(9, 9)["input_ids"]
    whole = fast(ids)
    cache = whole.cache
    cache.crop(-4)
    cache.batch_repeat_interleave(2)
    cache.batch_select_indices(torch.tensor([3, 0, 2]))
    rows = [1, 0, 1]
    assert_same_bits(fast(ids[rows, 5:], past_key_values=cache).logits, whole.logits[rows, 5:])
    cache.reset()
    assert_same_bits(fast(ids, cache=cache).logits, whole.logits)


def test_a_failed_call_leaves_the_cache_usable(fast):
    ids = make_prompts(MAX_LENGTH + 1)["input_ids"]
    cache = fast(ids[:, :5]).cache
    with pytest.raises(ValueError, match=r"needs 151 positions, but .* max_length=150"):
        fast(ids[:, 5:], cache=cache)
    with pytest.raises(ValueError, match="needs 151 positions"):
        fast.generate(ids[:, :148], cache=cache, max_new_tokens=9, min_new_tokens=9)
    # The bad id is in the second chunk.
    with pytest.raises(ValueError, match="out of range"):
        fast(ids[:, 5:140].index_fill(1, torch.tensor(-1), VOCABULARY), cache=cache)
    with pytest.raises(ValueError, match=r"2 rows, .* but the cache has 1"):
        fast(ids[[0, 0], 5:6], cache=cache)
    # These fail once all of their tokens have run.
    with pytest.raises(IndexError, match="out of bounds"):
        fast(ids[:, 5:9], cache=cache, labels=ids[:, 5:9] + VOCABULARY)

    def interrupt(so_far, scores):
        if so_far.shape[1] == 11:
            raise KeyboardInterrupt
        return scores

    with pytest.raises(KeyboardInterrupt):
        fast.generate(ids[:, :9], cache=cache, max_new_tokens=9, logits_processor=[interrupt])
    assert cache.get_seq_length() == 5
    assert_same_bits(fast(ids[:, 5:9], cache=cache).logits, fast(ids[:, :9]).logits[:, 5:])


def test_bad_calls_are_named(model, fast):
    ids = make_prompts(4)["input_ids"]
    for keywords, message in [
        ({"input_ids": ids.repeat(7, 1)}, "7 rows, .* max_batch=6"),
        ({"input_ids": ids[0]}, r"input_ids must be integers of shape \(batch, length\)"),
        ({"attention_mask": ids[:, :3]}, r"mask must have the shape \(1, 4\)"),
        ({"position_ids": ids[:, :3]}, r"positions must have the shape \(1, 4\)"),
        ({"inputs_embeds": torch.ones(1, 4, 64)}, "does not support inputs_embeds"),
        ({"output_hidden_states": True}, "does not support output_hidden_states"),
        ({"cache": model(ids).cache}, "filled by another model"),
    ]:
        with pytest.raises(ValueError, match=message):
            fast(**({"input_ids": ids} | keywords))
    started = fast(ids[:, :2]).cache
    for keywords, message in [
        ({"cache": fast(ids).cache}, "prompt must be longer than the cache"),
        ({"cache": started, "use_cache": False}, "a cache needs use_cache=True"),
        ({"cache": started, "prompt_lookup_num_tokens": 2}, "needs an empty cache"),
        ({"inputs_embeds": torch.ones(1, 4, 64)}, "does not support inputs_embeds"),
        ({"cache_implementation": "paged"}, "does not support continuous batching"),
    ]:
        with pytest.raises(ValueError, match=message):
            fast.generate(ids, max_new_tokens=1, **keywords)
    with pytest.raises(TypeError, match="compiled already"):
        qt.transformers.compile(fast)
    with pytest.raises(ValueError, match="belongs to a compiled model"):
        model(ids, cache=fast(ids).cache)
    with pytest.raises(RuntimeError, match="call the whole model"):
        fast.model(ids)


def test_it_is_loaded_pickled_and_shared_by_threads(model, fast, folder):
    batch = make_prompts(70, 9)
    loaded = qt.transformers.load(folder, threads=2)
    assert isinstance(loaded, type(model))
    assert (loaded.device, loaded.max_length) == (model.device, MAX_LENGTH)
    assert loaded.config.num_key_value_heads == 2
    for other in (loaded, pickle.loads(pickle.dumps(fast))):
        assert_same_bits(other(**batch).logits, fast(**batch).logits)
    expected = fast.generate(**batch, max_new_tokens=20)
    with ThreadPoolExecutor(3) as pool:
        for ids in pool.map(lambda _: loaded.generate(**batch, max_new_tokens=20), range(3)):
            assert torch.equal(ids, expected)
    with pytest.raises(FileNotFoundError, match=r"has no qtensor\.json"):
        qt.transformers.load(folder.parent)


def test_a_damaged_folder_is_named(folder, tmp_path):
    layout = shutil.copytree(folder, tmp_path / "copy") / "qtensor.json"
    fields = json.loads(layout.read_text())
    for text, message in [
        ("{", "is damaged"),
        ("[]", "is damaged"),
        ("{}", "is damaged"),
        (json.dumps(fields | {"novelty": 1}), "another version .* 'novelty'"),
        (json.dumps(fields | {"max_length": "9"}), "max_length cannot be '9'"),
        (json.dumps(fields | {"chunk": 0}), "must be positive"),
        (json.dumps(fields | {"class": "transformers:Missing"}), "cannot be imported"),
        (json.dumps(fields | {"class": "builtins:dict"}), "is no model of transformers"),
    ]:
        layout.write_text(text)
        with pytest.raises(qt.LoadError, match=message):
            qt.transformers.load(layout.parent)
    layout.write_text(json.dumps(fields))
    qt.compile(ROOT / "examples/layer.mlir").save(layout.with_name("model.qtm"))
    with pytest.raises(qt.LoadError, match=r"model\.qtm is not from"):
        qt.transformers.load(layout.parent)
    layout.with_name("config.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"has no config\.json"):
        qt.transformers.load(layout.parent)


def test_generate_gives_pytorch_its_threads_back(fast):
    seen = []

    def look(ids, scores):
        seen.append(torch.get_num_threads())
        return scores

    torch.set_num_threads(2)
    try:
        fast.generate(**make_prompts(3), max_new_tokens=1, logits_processor=[look])
        assert (seen, torch.get_num_threads()) == ([1], 2)
    finally:
        torch.set_num_threads(1)


def test_a_pipeline_takes_it(fast, tokenizer):
    ids = fast.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=6)[0]
    pipeline = transformers.pipeline("text-generation", model=fast, tokenizer=tokenizer)
    (result,) = pipeline("w5 w6 w7", max_new_tokens=6, do_sample=False, return_full_text=False)
    assert result["generated_text"].strip() == tokenizer.decode(ids[3:])


def test_stopping_criteria(fast):
    batch = make_prompts(3)
    stopped = fast.generate(**batch, max_new_tokens=6, stopping_criteria=[MaxTimeCriteria(0)])
    assert torch.equal(stopped, fast.generate(**batch, max_new_tokens=1))


def test_the_chat_example_streams_each_answer(fast, tokenizer, folder, monkeypatch, capsys):
    questions = iter(["w5 w6", "w7", "w8 " * MAX_LENGTH, "", "w5 w6"])

    def read(_prompt):
        for question in questions:
            return question
        raise EOFError

    monkeypatch.setattr("builtins.input", read)
    monkeypatch.setattr(sys, "argv", ["chat.py", "--folder", str(folder), "--tokens", "5"])
    chat.main()
    first, _, second, _, too_long, again, *_ = capsys.readouterr().out.splitlines()
    for prompt, answer in (("w1 w5 w6 w1", first), (f"w1 w5 w6 w1 {first} w1 w7 w1", second)):
        ids = fast.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=5)
        assert answer == tokenizer.decode(ids[0, -5:], skip_special_tokens=True)
    assert "too long" in too_long
    assert again == first


@pytest.mark.unsanitized
def test_the_c_example_generates_the_same_ids(fast, folder, tmp_path):
    library = Path(shutil.which("qt-run")).parents[1] / "lib/libqtensor_runtime.so"
    program, source = tmp_path / "generate", ROOT / "examples/c/generate.c"
    flags = f"-I{ROOT}/include", f"-Wl,-rpath,{library.parent}", "-Wall", "-Werror"
    run_tool("clang", source, library, *flags, "-o", program)
    ids = make_prompts(140)["input_ids"]
    printed = run_tool(program, folder / "model.qtm", 11, *ids[0].tolist()).stdout
    expected = fast.generate(ids, max_new_tokens=11, eos_token_id=None)
    assert list(map(int, printed.split())) == expected[0, 140:].tolist()
