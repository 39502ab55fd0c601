"""The decoding loop of `generate` for its commonest case, one row with no padding.

It gives the library's tokens with a fraction of its Python. That counts for more than it seems,
since each token's weights push the interpreter out of the CPU's caches.
"""

import math
from array import array
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import EosTokenCriteria, MaxLengthCriteria, StoppingCriteriaList

from ._context import Context, Floats


class _Stop:
    """Works out the two usual criteria in plain Python."""

    def __init__(self, criteria: StoppingCriteriaList) -> None:
        self._length, self._tokens, self._others = math.inf, set[int](), StoppingCriteriaList()
        for own in criteria:
            if type(own) is MaxLengthCriteria:
                self._length = min(self._length, own.max_length)
            elif type(own) is EosTokenCriteria:
                self._tokens.update(own.eos_token_id.flatten().tolist())
            else:
                self._others.append(own)

    def is_due(self, ids: array[int]) -> bool:
        if self._others and self._others(_to_row(ids), None):
            return True
        return len(ids) >= self._length or ids[-1] in self._tokens


def _to_row(ids: array[int]) -> Tensor:
    return torch.from_numpy(np.array(ids, np.int64, ndmin=2))


def continue_row(
    context: Context,
    prompt: Tensor,
    logits: Floats,
    processors: Any,
    criteria: StoppingCriteriaList,
    is_sampling: bool,
    streamer: Any,
) -> Tensor:
    """`context` holds `prompt`, and `logits` are those of its last token, of shape (1, tokens)."""
    ids, stop = array("q", prompt[0].tolist()), _Stop(criteria)
    append = context.make_appender()
    while True:
        if processors:
            logits = processors(_to_row(ids), torch.from_numpy(logits)).numpy()
        if is_sampling:
            ids.append(int(torch.multinomial(torch.from_numpy(logits).softmax(-1), 1)))
        else:
            ids.append(int(logits.argmax()))
        is_last = stop.is_due(ids)
        if streamer is not None:
            streamer.put(torch.from_numpy(np.array(ids[-1:], np.int64)))
        if is_last:
            break
        logits = append(ids[-1])
    if streamer is not None:
        streamer.end()
    return _to_row(ids)
