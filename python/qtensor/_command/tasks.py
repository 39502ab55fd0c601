"""How each kind of model is given examples, and what is compared and timed."""

import copy
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from ..transformers._encoders.axes import count_positions
from ..transformers._preparing import choose_max_length
from ..transformers._sentences import is_sentence_model

_BATCH_SIZE = 8
_NEW_TOKENS = 32
_QUERY_WORDS = 6
_SCORES_OF_POSITIONS = "start_logits", "end_logits"


class Task:
    """An encoder of `transformers`, with the tokenizer or the processor of its inputs."""

    batch_size = _BATCH_SIZE

    def __init__(self, model: Any, processor: Any, prepare: Callable[[Sequence[Any]], Any]) -> None:
        self.model, self._processor, self.make_batch = model, processor, prepare

    def make_batches(self, examples: Sequence[Any]) -> list[Any]:
        return list(map(self.make_batch, itertools.batched(examples, self.batch_size)))

    def make_calibration(self, examples: Sequence[Any]) -> list[Any]:
        return self.make_batches(examples)

    def find_results(self, model: Any, batch: Any) -> dict[str, Tensor]:
        """Returns each result as rows of channels, without those of the padding."""
        mask, results = batch.get("attention_mask"), {}
        for name, x in model(**batch, return_dict=True).items():
            if not isinstance(x, Tensor) or not x.dim():
                continue
            if mask is not None and x.dim() > 2 and x.shape[:2] == mask.shape:
                x = x[mask.bool()]
            elif mask is not None and name in _SCORES_OF_POSITIONS:
                x = x[mask.bool()][:, None]
            elif x.dim() == 4:
                x = x.movedim(1, -1)
            results[name] = x.reshape(-1, x.shape[-1] if x.dim() > 1 else 1)
        return results

    def list_workloads(self, examples: Sequence[Any]) -> dict[str, Callable[[Any], object]]:
        """Returns what to time, by its description."""
        one, many = (self.make_batch(examples[:count]) for count in (1, self.batch_size))
        count = min(len(examples), self.batch_size)
        return {
            "batch of 1": lambda model: self._call(model, one),
            f"batch of {count}": lambda model: self._call(model, many),
        }

    def _call(self, model: Any, batch: Any) -> object:
        return model(**batch)

    def save(self, fast: Any, folder: Path) -> None:
        fast.save_pretrained(folder)
        self._processor.save_pretrained(folder)


class _Generating(Task):
    """Each text is a batch of its own, since a decoder's tokenizer may have no padding."""

    batch_size = 1

    def __init__(
        self, model: Any, tokenizer: Any, prepare: Callable[[Sequence[Any]], Any], new_tokens: int
    ) -> None:
        super().__init__(model, tokenizer, prepare)
        self._new_tokens = new_tokens

    def make_batches(self, examples: Sequence[Any]) -> list[Any]:
        batches = super().make_batches(examples)
        if self.model.config.is_encoder_decoder:
            # Both decoders read what the float model writes.
            for batch in batches:
                batch["decoder_input_ids"] = self._generate(self.model, batch, 1)
        return batches

    def _generate(self, model: Any, batch: Any, least: int) -> Any:
        settings = copy.deepcopy(model.generation_config)
        settings.update(do_sample=False, num_beams=1, min_length=None, max_length=None)
        settings.update(min_new_tokens=least, max_new_tokens=self._new_tokens)
        return model.generate(**batch, generation_config=settings)

    def find_results(self, model: Any, batch: Any) -> dict[str, Tensor]:
        return {"logits": model(**batch, use_cache=False).logits[0]}

    def list_workloads(self, examples: Sequence[Any]) -> dict[str, Callable[[Any], object]]:
        batch, count = self.make_batch(examples[:1]), self._new_tokens
        name = f"{count} new tokens after {batch['input_ids'].shape[1]}"
        return {name: lambda model: self._generate(model, batch, count)}


class _Sentences(Task):
    """A model of `sentence-transformers`, which takes the texts themselves."""

    def make_calibration(self, examples: Sequence[Any]) -> list[Any]:
        return list(self.make_batch(examples))

    def find_results(self, model: Any, batch: Any) -> dict[str, Tensor]:
        name = "scores" if model.model_type == "CrossEncoder" else "embeddings"
        return {name: torch.as_tensor(self._call(model, batch)).reshape(len(batch), -1)}

    def _call(self, model: Any, batch: Any) -> object:
        call = model.predict if model.model_type == "CrossEncoder" else model.encode
        return call(batch, show_progress_bar=False)

    def save(self, fast: Any, folder: Path) -> None:
        fast.save_pretrained(str(folder), create_model_card=False)


def _make_pairs(examples: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """A single text gets a query: the start of itself or, for every other one, of its neighbour."""
    return [
        own if len(own) == 2 else (" ".join(examples[i - i % 2][0].split()[:_QUERY_WORDS]), *own)
        for i, own in enumerate(examples)
    ]


def _make_text_task(model: Any, name: str, max_length: int | None) -> Task:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Without its files, the library makes one that knows only the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError(f"{name} has no tokenizer; save it there with save_pretrained")
    # Truncating and padding leave their settings in a tokenizer, and those would be saved.
    working = copy.deepcopy(tokenizer)
    limit = choose_max_length(model, max_length, None)
    limit = min(limit, count_positions(model) or limit)
    generates = isinstance(model, transformers.GenerationMixin)
    new_tokens = min(_NEW_TOKENS, limit // 2) if generates else 0
    length = min(limit - new_tokens, tokenizer.model_max_length)
    working.pad_token = working.pad_token or working.eos_token

    def tokenize(examples: Sequence[tuple[str, ...]]) -> Any:
        sides = map(list, zip(*examples, strict=True))
        options = {"return_token_type_ids": False} if generates else {"padding": True}
        return working(*sides, truncation=True, max_length=length, return_tensors="pt", **options)

    if generates:
        return _Generating(model, tokenizer, tokenize, new_tokens)
    return Task(model, tokenizer, tokenize)


def make_task(model: Any, name: str, noun: str, max_length: int | None) -> Task:
    """`noun` says what the examples are. `name` is where the model came from."""
    is_sentences = is_sentence_model(model)
    main = (model.transformers_model if is_sentences else model).main_input_name
    if main not in ("input_ids", "pixel_values"):
        raise ValueError(
            f"{name} takes {main}, but this command reads only texts and images; in Python, use "
            "qtensor.transformers.compile"
        )
    if (main == "pixel_values") != (noun == "images"):
        wanted = "a file of texts" if noun == "images" else "a folder of images"
        raise ValueError(f"{name} needs {wanted}, but the data is {noun}")
    if noun == "images":
        if is_sentences or isinstance(model, transformers.GenerationMixin):
            raise ValueError(
                f"for images, this command takes only encoders of transformers, but {name} is a "
                f"{type(model).__name__}; in Python, use qtensor.transformers.compile"
            )
        own = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        return Task(model, own, lambda images: own(list(images), return_tensors="pt"))
    if not is_sentences:
        return _make_text_task(model, name, max_length)
    # Both models then cut texts at the same length.
    model.max_seq_length = min(model.max_seq_length, max_length or model.max_seq_length)
    if model.model_type == "CrossEncoder":
        return _Sentences(model, None, _make_pairs)
    if noun == "pairs":
        raise ValueError(f"{name} embeds single texts, so give one --column")
    return _Sentences(model, None, lambda examples: [text for (text,) in examples])
