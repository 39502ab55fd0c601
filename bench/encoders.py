"""Pretrained encoders from transformers, with real sentences, photos and speech to run them on."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bench import SOURCE, BenchError, networks, recipes
from bench.recipes import Batch

SENTENCES = tuple((SOURCE / "sentences.txt").read_text().splitlines())
IMAGE_SIZE = 224
_SENTENCES_IN_CLIP = 4


class _Text(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class _Vision(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> Any:
        return self.model(pixel_values=pixel_values)[0]


class _Speech(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.get_submodule("encoder")

    def forward(self, input_features: Tensor) -> Any:
        return self.model(input_features=input_features)[0]


_WRAPPERS = {"text": _Text, "photos": _Vision, "speech": _Speech}


@dataclass(frozen=True)
class Encoder:
    checkpoint: str
    architecture: str
    """Its class in transformers."""
    reads: Literal["text", "photos", "speech"] = "text"

    @property
    def reads_text(self) -> bool:
        return self.reads == "text"

    @cached_property
    def config(self) -> Any:
        return self._download("AutoConfig")

    def load(self, attention: str = "sdpa") -> nn.Module:
        """The float model. It takes tensors by position too, and returns only its first result."""
        options: dict[str, Any] = {"attn_implementation": attention}
        if self.architecture == "BertModel":
            options["add_pooling_layer"] = False
        model = self._download(self.architecture, **options)
        return _WRAPPERS[self.reads](model).eval().requires_grad_(False)

    def padded(self, size: int = 8) -> tuple[list[Batch], list[Batch]]:
        """Batches to calibrate, and others to check. Sentences are padded to their longest."""
        return self._split(size, lambda texts, _: self._tokenize(texts, padding=True))

    def ragged(self, size: int) -> tuple[list[Batch], list[Batch]]:
        """The same, but all as long as the longest sentence to check, for engines of one shape."""
        length = max(batch["input_ids"].shape[1] for batch in self.padded(size)[1])
        options = {"padding": "max_length", "truncation": True, "max_length": length}
        return self._split(size, lambda texts, _: self._tokenize(texts, **options))

    def filled(self, size: int, length: int) -> tuple[list[Batch], list[Batch]]:
        """As `padded`, but a row runs on through later sentences until it has `length` tokens."""

        def fill(firsts: list[str], pool: list[str]) -> Batch:
            texts = [
                " ".join(itertools.islice(itertools.cycle(pool), start, start + length))
                for start in map(pool.index, firsts)
            ]
            return self._tokenize(texts, truncation=True, max_length=length)

        return self._split(size, fill)

    def _split(
        self, size: int, tokenize: Callable[[list[str], list[str]], Batch]
    ) -> tuple[list[Batch], list[Batch]]:
        def sentences(pool: list[str]) -> list[Batch]:
            rows = networks.batch_rows(len(pool), size)
            return [tokenize([pool[row] for row in batch], pool) for batch in rows]

        def photos() -> list[Batch]:
            # ViT takes pixels from -1 to 1.
            crops = networks.random_crops(IMAGE_SIZE, (0.5,) * 3, (0.5,) * 3)
            return [{"pixel_values": crops[rows]} for rows in networks.batch_rows(len(crops), size)]

        def speech(pool: list[str]) -> list[Batch]:
            clips = self._hear([" ".join(x) for x in itertools.batched(pool, _SENTENCES_IN_CLIP)])
            rows = networks.batch_rows(len(clips), size)
            return [{"input_features": clips[batch]} for batch in rows]

        if self.reads != "photos":
            read, half = sentences if self.reads_text else speech, len(SENTENCES) // 2
            return read(list(SENTENCES[:half])), read(list(SENTENCES[half:]))
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return photos(), photos()

    def _hear(self, texts: list[str]) -> Tensor:
        from bench.zoo.data import SAMPLE_RATE, speak  # That module imports this one.

        extract = self._download("AutoFeatureExtractor")
        features = extract([*map(speak, texts)], sampling_rate=SAMPLE_RATE, return_tensors="pt")
        spectrograms: Tensor = features["input_features"]
        return spectrograms

    def _tokenize(self, texts: list[str], **options: Any) -> Batch:
        tokens = self._tokenizer(texts, return_tensors="pt", **options)
        return {key: tokens[key] for key in ("input_ids", "attention_mask")}

    @cached_property
    def _tokenizer(self) -> Any:
        return self._download("AutoTokenizer")

    def _download(self, kind: str, **options: Any) -> Any:
        recipes.activate()
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            return getattr(transformers, kind).from_pretrained(self.checkpoint, **options)
        except OSError as error:
            raise BenchError(f"cannot download {self.checkpoint}: {error}") from error


def relative_error(
    model: Callable[..., Tensor], batches: Sequence[Batch], expected: Sequence[Tensor]
) -> float:
    """The relative L2 error of `model` over all the batches, without that of any padding."""
    errors, values = [], []
    for batch, exact in zip(batches, expected, strict=True):
        has_tokens = "attention_mask" in batch and exact.dim() == 3
        kept = batch["attention_mask"].bool() if has_tokens else slice(None)
        errors.append((model(**batch) - exact)[kept])
        values.append(exact[kept])
    return float(torch.cat(errors).norm() / torch.cat(values).norm())


ENCODERS = {
    "minilm": Encoder("sentence-transformers/all-MiniLM-L6-v2", "BertModel"),
    "distilbert": Encoder(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "DistilBertForSequenceClassification",
    ),
    "bert_base": Encoder("google-bert/bert-base-uncased", "BertModel"),
    "vit_base": Encoder("google/vit-base-patch16-224", "ViTForImageClassification", "photos"),
    "whisper_tiny": Encoder("openai/whisper-tiny", "WhisperModel", "speech"),
}
