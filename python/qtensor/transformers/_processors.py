"""Runs the commonest logits processors of `transformers` in far less time, with the same results.

The library searches the whole vocabulary for each token that it bars, and sorts all of it for
`top_p`. Either can take longer than the model.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.generation import logits_process as stock

# If barred tokens are left out in multiples of this, each other keeps its lane in a softmax's sum,
# and so the probabilities keep their bits.
_LANES = 256


def _bar(scores: Tensor, tokens: Tensor, is_due: bool = True) -> Tensor:
    if not is_due:
        return scores
    barred, ids = scores.numpy(force=True).copy(), tokens.numpy(force=True).astype(np.int64)
    barred[..., ids[(ids >= 0) & (ids < barred.shape[-1])]] = -math.inf
    return torch.from_numpy(barred)


def _on_candidates(processor: Any, ids: Tensor, scores: Tensor) -> Tensor:
    """Shows `processor` only the tokens that some row has not barred, as `top_k` bars most."""
    columns = torch.from_numpy(np.flatnonzero((scores.numpy(force=True) != -math.inf).any(0)))
    barred = scores.shape[1] - len(columns)
    if processor.filter_value != -math.inf or barred < 2 * _LANES:
        filtered: Tensor = processor(ids, scores)
        return filtered
    padding = _LANES + barred % _LANES
    candidates = functional.pad(scores[:, columns], (padding, 0), value=-math.inf)
    return scores.index_copy(1, columns, processor(ids, candidates)[:, padding:])


# Each reads its processor at every call, since Whisper changes those between two segments.
_SHORTCUTS: dict[type, Callable[[Any, Tensor, Tensor], Tensor]] = {
    stock.MinLengthLogitsProcessor: lambda own, ids, scores: _bar(
        scores, own.eos_token_id, ids.shape[-1] < own.min_length
    ),
    stock.MinNewTokensLengthLogitsProcessor: lambda own, ids, scores: _bar(
        scores, own.eos_token_id, ids.shape[-1] - own.prompt_length_to_skip < own.min_new_tokens
    ),
    stock.SuppressTokensAtBeginLogitsProcessor: lambda own, ids, scores: _bar(
        scores, own.begin_suppress_tokens, ids.shape[-1] == own.begin_index
    ),
    stock.SuppressTokensLogitsProcessor: lambda own, _, scores: _bar(scores, own.suppress_tokens),
    stock.TopPLogitsWarper: _on_candidates,
}


@functools.lru_cache(256)
def _takes_only_scores(call: Callable[..., Tensor]) -> bool:
    """The library reads this from each processor's signature again for each token."""
    return list(inspect.signature(call).parameters)[1:] == ["input_ids", "scores"]


class QuickProcessors(stock.LogitsProcessorList):
    def __call__(self, input_ids: Tensor, scores: Tensor, **kwargs: Any) -> Tensor:
        for processor in self:
            if shortcut := _SHORTCUTS.get(kind := type(processor)):
                scores = shortcut(processor, input_ids, scores)
            elif _takes_only_scores(kind.__call__):
                scores = processor(input_ids, scores)
            else:
                scores = stock.LogitsProcessorList([processor])(input_ids, scores, **kwargs)
        return scores
