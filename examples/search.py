"""Semantic search with a pretrained MiniLM, compiled once for every batch size and length.

Run it with `./dev run --front-ends python examples/search.py "a question"`.
"""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import qtensor as qt

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BOUNDS = {"batch": 32, "length": 256}

PASSAGES = (
    "Knead the dough for ten minutes, then leave it somewhere warm until it has doubled in size.",
    "The ferry to the islands sails twice a day in summer.",
    "Octopuses have three hearts and blue blood.",
    "If the chain of a bicycle slips under load, it is probably worn and should be replaced.",
    "A fixed-rate mortgage keeps the monthly payment the same, whatever happens to interest rates.",
    "The Moon's gravity pulls on the oceans, which is why the sea rises and falls twice a day.",
    "Basil hates cold nights, so keep it indoors until the last frost has passed.",
    "A hash table finds a key in constant time, on average.",
    "Drink water and rest in a dark room when a migraine starts.",
    "The violin has four strings, tuned in fifths.",
)
QUESTIONS = (
    "How do I make bread?",
    "What causes the tides?",
    "My head hurts",
    "Which data structure gives fast lookups?",
)


class Embedder(nn.Module):
    """The mean of the tokens that are not padding, scaled to length 1."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return nn.functional.normalize((tokens * attention_mask.unsqueeze(-1)).sum(1), dim=-1)


def load() -> tuple[Callable[[Sequence[str]], Any], nn.Module]:
    """A function that makes a padded batch of texts, and the quantized model."""
    # These two log that they cannot load GPU kernels, which they do not need here.
    for logger in ("torchao", "torch.utils._pytree"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = Embedder(AutoModel.from_pretrained(MODEL, add_pooling_layer=False)).eval()
    # A step for each token needs no calibration, and keeps a text independent of its batch.
    quantize_(model, Int8DynamicActivationInt8WeightConfig())

    def tokenize(texts: Sequence[str]) -> Any:
        return tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=BOUNDS["length"],
            return_token_type_ids=False,
            return_tensors="pt",
        )

    return tokenize, model


def read_passages(path: Path) -> list[str]:
    try:
        passages = [line.strip() for line in path.read_text().splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}")
    return passages or sys.exit(f"{path} has no text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="*", default=QUESTIONS, help="default: a few samples")
    parser.add_argument("--passages", type=Path, metavar="FILE", help="search this file's lines")
    options = parser.parse_args()
    passages = read_passages(options.passages) if options.passages else PASSAGES
    try:
        tokenize, model = load()
    except ImportError as error:
        sys.exit(f"{error}. Run this with ./dev run --front-ends.")
    except OSError as error:
        sys.exit(f"Cannot download {MODEL}: {error}")

    start = time.perf_counter()
    names = [("batch", "length")] * 2
    fast = qt.compile(model, tokenize(PASSAGES[:2]), names=names, dynamic=BOUNDS, strict=True)
    print(f"Compiled for {fast.target} in {time.perf_counter() - start:.1f} s")

    def embed(texts: Sequence[str]) -> Tensor:
        size = BOUNDS["batch"]
        batches = (tokenize(texts[first : first + size]) for first in range(0, len(texts), size))
        return torch.cat([fast(**batch) for batch in batches])

    start = time.perf_counter()
    index = embed(passages)
    print(f"Embedded {len(passages)} passages in {1e3 * (time.perf_counter() - start):.0f} ms")

    best = (embed(options.question) @ index.T).topk(min(2, len(passages)))
    for question, scores, rows in zip(options.question, *best, strict=True):
        print(f"\n{question}")
        for score, row in zip(scores, rows, strict=True):
            print(f"  {score:.2f}  {passages[row]}")


if __name__ == "__main__":
    main()
