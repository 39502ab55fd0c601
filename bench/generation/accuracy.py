"""How far each quantized model's predictions are from those of the float model."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from bench.case import Cache
from bench.generation import LANGUAGE_MODEL, gguf_files, ours, text
from bench.generation.contest import announce
from bench.generation.llama import Llama
from bench.generation.options import Options
from bench.generation.tables import format_megabytes, print_table


@dataclass(frozen=True)
class Score:
    """Means over the predicted tokens."""

    cross_entropy: float
    divergence: float
    """KL(float || quantized), in nats."""
    agreement: float
    """The share of tokens for which both models' first choice is the same."""


def score_row(logits: Tensor, expected: Tensor, ids: Tensor) -> Score:
    """Compares the predictions of every token of `ids` but the first."""
    own, reference = logits[:-1].log_softmax(-1), expected[:-1].log_softmax(-1)
    return Score(
        torch.nn.functional.nll_loss(own, ids[1:]).item(),
        (reference.exp() * (reference - own)).sum(-1).mean().item(),
        (own.argmax(-1) == reference.argmax(-1)).float().mean().item(),
    )


def report(options: Options) -> None:
    variants: list[tuple[Llama | ours.Ours, Path, int]] = []
    for bits in options.bits:
        if options.peers:
            file = gguf_files.pretrained(bits)
            variants.append((Llama(file), file, file.stat().st_size))
        for calibrated in (False, True) if options.own else ():
            compiled = ours.compile_language_model(bits, calibrated)
            variants.append((compiled, compiled.folder, compiled.file_bytes))
    base = _average(_keep_scores("float", None))
    rows = [["PyTorch float", "", f"{math.exp(base.cross_entropy):.3f}", "", "", ""]]
    for variant, path, size in variants:
        score = _average(_keep_scores(f"{path.parent.name}-{path.name}", variant))
        rows.append(
            [
                variant.title,
                format_megabytes(size),
                f"{math.exp(score.cross_entropy):.3f}",
                f"{math.expm1(score.cross_entropy - base.cross_entropy):+.2%}",
                f"{score.divergence:.4f}",
                f"{score.agreement:.1%}",
            ]
        )
    count = text.load_rows().held_out[:, 1:].numel()
    header = ["", "File, MB", "Perplexity", "Over float's", "KL divergence", "Same first choice"]
    print_table(f"{LANGUAGE_MODEL} on {count:,} held-out tokens", header, rows)


def _keep_scores(name: str, variant: Llama | ours.Ours | None) -> list[Score]:
    """The score of each row, from an earlier run if one has left it. None is the float model."""

    def write(path: Path) -> None:
        announce(f"scoring {variant.title if variant else name}")
        model = variant and variant.start(torch.get_num_threads())
        scores = []
        for ids, expected in zip(text.load_rows().held_out, _predict_in_float(), strict=True):
            logits = torch.from_numpy(model.compute_logits(ids.tolist())) if model else expected
            scores.append(asdict(score_row(logits, expected, ids)))
        path.write_text(json.dumps(scores))

    file = _open_cache().get(f"{name}.json", write)
    return [Score(**row) for row in json.loads(file.read_text())]


def _predict_in_float() -> Iterable[Tensor]:
    """Each row's logits. They take 100 MB for a row, so what is kept is the input of the head."""
    model = _load_float()
    file = _open_cache().get("hidden.pt", partial(_write_hidden_states, model))
    return map(model.lm_head, torch.load(file))


def _write_hidden_states(model: Any, path: Path) -> None:
    rows = text.load_rows().held_out.split(1)
    torch.save([model.model(row, use_cache=False).last_hidden_state[0] for row in rows], path)


def _average(scores: Sequence[Score]) -> Score:
    columns = zip(*(asdict(score).values() for score in scores), strict=True)
    return Score(*(sum(column) / len(scores) for column in columns))


@cache
def _load_float() -> Any:
    return AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)


def _open_cache() -> Cache:
    return Cache("perplexity", [text.load_rows().held_out], [Path(__file__)], LANGUAGE_MODEL)
