"""What it means, for each kind of model, to give the same answers as in float."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_LEAST_SAME_TOKENS, _MOST_PERPLEXITY_CHANGE, _MOST_MORE_WORD_ERRORS = 0.9, 0.05, 0.1


class Verdict(NamedTuple):
    text: str
    passes: bool = True


# Takes the compiled and the float model's results on each batch, as [rows, features].
Task = Callable[[Sequence[Tensor], Sequence[Tensor]], Verdict]


def _count_same(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> tuple[int, int]:
    same = torch.cat([a.argmax(-1) == b.argmax(-1) for a, b in zip(actual, expected, strict=True)])
    return int(same.sum()), len(same)


def same_choice(noun: str) -> Task:
    def judge(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Verdict:
        same, count = _count_same(actual, expected)
        return Verdict(f"{same} of {count} {noun}")

    return judge


def least_cosine(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Verdict:
    cosines = torch.cosine_similarity(torch.cat([*actual]), torch.cat([*expected]))
    return Verdict(f"Cosine at least {cosines.min():.4f}")


def next_tokens(targets: Tensor) -> Task:
    """`targets` has the true next token of each row."""

    def judge(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Verdict:
        same, count = _count_same(actual, expected)
        after, before = (
            float(torch.nn.functional.cross_entropy(torch.cat([*logits]), targets).exp())
            for logits in (actual, expected)
        )
        return Verdict(
            f"{same / count:.1%} of {count} next tokens; perplexity {after / before - 1:+.1%}",
            same >= _LEAST_SAME_TOKENS * count
            and abs(after / before - 1) <= _MOST_PERPLEXITY_CHANGE,
        )

    return judge


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def _edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    costs = list(range(len(second) + 1))
    for row, word in enumerate(first, 1):
        above, costs = costs, [row]
        for column, other in enumerate(second):
            costs.append(min(above[column] + (word != other), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


def word_errors(texts: Sequence[str], decode: Callable[[Tensor], str]) -> Task:
    """Each batch is one spoken text. `decode` takes the likeliest symbol of each frame."""

    def count(results: Sequence[Tensor]) -> int:
        heard = (decode(logits.argmax(-1)) for logits in results)
        return sum(map(_edit_distance, map(_words, heard), map(_words, texts)))

    def judge(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Verdict:
        after, before, words = count(actual), count(expected), len(_words(" ".join(texts)))
        text = f"{after} errors in {words} words; float has {before}"
        return Verdict(text, after <= (1 + _MOST_MORE_WORD_ERRORS) * before)

    return judge
