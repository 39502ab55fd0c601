"""The models of the zoo, each as its library loads it, with its data and its task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bench.recipes import Batch
from bench.zoo import data, tasks
from bench.zoo.data import Split

_TEXT_BOUNDS = {"batch": 16, "length": 512}


@dataclass(frozen=True)
class Case:
    model: nn.Module
    batches: Split[Batch]
    # Picks from a result what the task reads, as [rows, features] without padding.
    read: Callable[[Any, Batch], Tensor]
    task: tasks.Task
    dynamic: Mapping[str, int]
    # The axes of the inputs that are neither tokens nor images.
    axes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_transformer: bool = True

    @property
    def names(self) -> list[tuple[str, ...]]:
        by_rank = {2: ("batch", "length"), 4: ("batch", "channel", "height", "width")}
        batch = self.batches.tests[0]
        return [self.axes.get(key) or by_rank[x.dim()] for key, x in batch.items()]


def _load(kind: str, checkpoint: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(checkpoint)


def _tokenize(checkpoint: str, texts: Split[list[str]]) -> Split[Batch]:
    tokenizer = _load("AutoTokenizer", checkpoint)
    tokenizer.pad_token, tokenizer.padding_side = (
        tokenizer.pad_token or tokenizer.eos_token,
        "right",
    )
    return texts.map(partial(tokenizer, padding=True, return_tensors="pt"))


def _real(tokens: Tensor, batch: Batch) -> Tensor:
    return tokens[batch["attention_mask"].bool()]


def _logits(result: Any, _: Batch) -> Tensor:
    logits: Tensor = result["logits"].flatten(0, -2)
    return logits


def _language_model(checkpoint: str) -> Case:
    batches = _tokenize(checkpoint, data.passages().batch(2))

    def has_next(batch: Batch) -> Tensor:
        return batch["attention_mask"][:, 1:].bool()

    return Case(
        _load("AutoModelForCausalLM", checkpoint),
        batches,
        lambda result, batch: result["logits"][:, :-1][has_next(batch)],
        tasks.next_tokens(torch.cat([x["input_ids"][:, 1:][has_next(x)] for x in batches.tests])),
        _TEXT_BOUNDS,
    )


def _translator(checkpoint: str) -> Case:
    """The decoder reads the float model's own translations."""
    model = _load("AutoModelForSeq2SeqLM", checkpoint)
    prompts = data.sentences().map("translate English to German: {}".format)

    def add_translations(batch: Batch) -> Batch:
        return {**batch, "decoder_input_ids": model.generate(**batch, max_new_tokens=48)}

    def has_next(batch: Batch) -> Tensor:
        is_real: Tensor = batch["decoder_input_ids"][:, 1:] != model.config.pad_token_id
        return is_real

    batches = _tokenize(checkpoint, prompts.batch(4)).map(add_translations)
    targets = torch.cat([x["decoder_input_ids"][:, 1:][has_next(x)] for x in batches.tests])
    return Case(
        model,
        batches,
        lambda result, batch: result["logits"][:, :-1][has_next(batch)],
        tasks.next_tokens(targets),
        {**_TEXT_BOUNDS, "written": 512},
        {"decoder_input_ids": ("batch", "written")},
    )


def _embedder(checkpoint: str) -> Case:
    def average(result: Any, batch: Batch) -> Tensor:
        mask = batch["attention_mask"][..., None]
        embeddings: Tensor = (result["last_hidden_state"] * mask).sum(1) / mask.sum(1)
        return embeddings

    batches = _tokenize(checkpoint, data.sentences().batch(4))
    return Case(_load("AutoModel", checkpoint), batches, average, tasks.least_cosine, _TEXT_BOUNDS)


def _text_classifier(checkpoint: str) -> Case:
    model = _load("AutoModelForSequenceClassification", checkpoint)
    batches = _tokenize(checkpoint, data.sentences().batch(4))
    return Case(model, batches, _logits, tasks.same_choice("labels"), _TEXT_BOUNDS)


def _tagger(checkpoint: str) -> Case:
    return Case(
        _load("AutoModelForTokenClassification", checkpoint),
        _tokenize(checkpoint, data.passages().batch(2)),
        lambda result, batch: _real(result["logits"], batch),
        tasks.same_choice("tags"),
        _TEXT_BOUNDS,
    )


def _pair(checkpoint: str, pairs: Split[list[tuple[str, str]]]) -> Split[Batch]:
    tokenizer = _load("AutoTokenizer", checkpoint)
    options = {"padding": "max_length", "max_length": 96, "return_tensors": "pt"}
    return pairs.map(lambda own: tokenizer(*map(list, zip(*own, strict=True)), **options))


def _reranker(checkpoint: str) -> Case:
    """Four passages are ranked for a few words from each of them."""

    def ask(group: list[str]) -> list[tuple[str, str]]:
        return [(" ".join(source.split()[20:24]), own) for source in group for own in group]

    return Case(
        _load("AutoModelForSequenceClassification", checkpoint),
        _pair(checkpoint, data.passages().batch(4).map(ask)),
        lambda result, _: result["logits"].view(-1, 4),
        tasks.same_choice("best passages"),
        _TEXT_BOUNDS,
    )


def _reader(checkpoint: str) -> Case:
    def read(result: Any, batch: Batch) -> Tensor:
        ends = torch.stack([result["start_logits"], result["end_logits"]])
        # Far below any real logit, but the same in every model.
        return ends.masked_fill(~batch["attention_mask"].bool(), -10).flatten(0, 1)

    pairs = data.passages().map(lambda passage: ("How long does it take?", passage))
    model = _load("AutoModelForQuestionAnswering", checkpoint)
    task = tasks.same_choice("ends of answers")
    return Case(model, _pair(checkpoint, pairs.batch(2)), read, task, _TEXT_BOUNDS)


def _wav2vec2(checkpoint: str) -> Case:
    processor, texts = _load("AutoProcessor", checkpoint), data.sentences()
    texts = Split(texts.calibration[:4], texts.tests)
    hear = partial(processor, sampling_rate=data.SAMPLE_RATE, return_tensors="pt")
    return Case(
        _load("AutoModelForCTC", checkpoint),
        texts.map(data.speak).map(hear),
        _logits,
        tasks.word_errors(texts.tests, processor.decode),
        {"length": 20 * data.SAMPLE_RATE},
    )


def _whisper(checkpoint: str) -> Case:
    """The decoder reads the true text."""
    processor, texts = _load("AutoProcessor", checkpoint), data.passages()
    processor.tokenizer.set_prefix_tokens("english", "transcribe")

    def hear(text: str) -> Batch:
        audio = processor(data.speak(text), sampling_rate=data.SAMPLE_RATE, return_tensors="pt")
        tokens = processor.tokenizer(f" {text}", return_tensors="pt")["input_ids"]
        return {"input_features": audio["input_features"], "decoder_input_ids": tokens}

    batches = Split(texts.calibration[:2], texts.tests[:6]).map(hear)
    prefix = len(processor.tokenizer.prefix_tokens)
    return Case(
        _load("AutoModelForSpeechSeq2Seq", checkpoint),
        batches,
        lambda result, _: result["logits"][0, prefix - 1 : -1],
        tasks.next_tokens(torch.cat([x["decoder_input_ids"][0, prefix:] for x in batches.tests])),
        {"length": 448},
        {"input_features": ("batch", "band", "frame")},
    )


def _timm_classifier(checkpoint: str) -> Case:
    import timm
    from timm.data.transforms_factory import create_transform

    model = timm.create_model(f"hf-hub:{checkpoint}", pretrained=True).eval()
    configuration: Any = model.pretrained_cfg
    prepare = create_transform(224, mean=configuration["mean"], std=configuration["std"])
    return Case(
        model,
        data.photos(16, 64).map(prepare).batch(8).map(lambda own: {"x": torch.stack(own)}),
        lambda result, _: result,
        tasks.same_choice("classes"),
        {"batch": 16},
        is_transformer=False,
    )


def _vision(
    kind: str, read: Callable[[Any, Batch], Tensor], task: tasks.Task, side: int, checkpoint: str
) -> Case:
    processor = _load("AutoImageProcessor", checkpoint)
    prepare = partial(processor, do_resize=False, return_tensors="pt")
    batches = data.photos(8, 16, side).batch(2).map(prepare)
    axes = {"pixel_mask": ("batch", "height", "width")}
    return Case(_load(kind, checkpoint), batches, read, task, {"batch": 16}, axes)


_vit = partial(
    _vision, "AutoModelForImageClassification", _logits, tasks.same_choice("classes"), 224
)
_dino = partial(_vision, "AutoModel", lambda y, _: y["pooler_output"], tasks.least_cosine, 224)
_detr = partial(_vision, "AutoModelForObjectDetection", _logits, tasks.same_choice("labels"), 384)

MODELS: dict[str, tuple[Callable[[str], Case], str]] = {
    "distilgpt2": (_language_model, "distilbert/distilgpt2"),
    "gpt2": (_language_model, "openai-community/gpt2"),
    "smollm2": (_language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5": (_translator, "google-t5/t5-small"),
    "flan-t5": (_translator, "google/flan-t5-small"),
    "whisper": (_whisper, "openai/whisper-tiny"),
    "wav2vec2": (_wav2vec2, "facebook/wav2vec2-base-960h"),
    "minilm": (_embedder, "sentence-transformers/all-MiniLM-L6-v2"),
    "mpnet": (_embedder, "sentence-transformers/all-mpnet-base-v2"),
    "reranker": (_reranker, "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "sst2": (_text_classifier, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
    "squad": (_reader, "distilbert/distilbert-base-cased-distilled-squad"),
    "bert-ner": (_tagger, "dslim/bert-base-NER"),
    "resnet18": (_timm_classifier, "timm/resnet18.a1_in1k"),
    "resnet50": (_timm_classifier, "timm/resnet50.a1_in1k"),
    "mobilenet": (_timm_classifier, "timm/mobilenetv3_large_100.ra_in1k"),
    "efficientnet": (_timm_classifier, "timm/efficientnet_b0.ra_in1k"),
    "convnext": (_timm_classifier, "timm/convnext_tiny.fb_in1k"),
    "vit": (_vit, "google/vit-base-patch16-224"),
    "dinov2": (_dino, "facebook/dinov2-small"),
    "detr": (_detr, "facebook/detr-resnet-50"),
}


def load(name: str) -> Case:
    make, checkpoint = MODELS[name]
    return make(checkpoint)
