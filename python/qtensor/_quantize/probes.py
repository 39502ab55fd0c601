"""Defines the error of a model's results, as random vectors to propagate backwards.

The product of a probe and a change of the result is a random number. Its expected square is the
squared relative error, averaged over the results and the small parts that they have.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .._parts import find_small_parts

# From this length on, the last axis is taken to hold logits or features.
_LEAST_CENTERED = 8
# Looking for small parts sorts the values.
_MOST_SEARCHED = 2**21


def _norm(tensors: Sequence[Tensor]) -> float:
    return math.hypot(*(float(torch.linalg.vector_norm(x, dtype=torch.float64)) for x in tensors))


def _mean(x: Tensor) -> Tensor:
    is_centered = x.dim() > 0 and x.shape[-1] >= _LEAST_CENTERED
    return x.mean(-1, keepdim=True) if is_centered else torch.zeros(())


def _find_parts(x: Tensor) -> Iterator[Tensor]:
    """Yields a mask for each small part, divided by the norm of that part."""
    if x.numel() > _MOST_SEARCHED:
        return
    values = x.double().numpy()
    for part in find_small_parts(values):
        mask, positions = torch.zeros(x.shape), torch.from_numpy(part.positions)
        (mask.view(-1) if part.axis is None else mask).index_fill_(part.axis or 0, positions, 1)
        yield mask / (part.measure(values) * float(mask.sum().sqrt()))


def make_probes(results: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Takes each result on each of a few batches, and returns their probes in that order."""
    generator = torch.Generator().manual_seed(0)

    def draw(x: Tensor) -> Tensor:
        return torch.empty(x.shape).bernoulli_(generator=generator).mul_(2).sub_(1)

    probes, measures = [], 0.0
    for batches in results:
        values = [x.detach().float().nan_to_num(0, 0, 0) for x in batches]
        size = _norm(values) or math.inf
        # An offset that all the logits of a row share would hide their errors.
        spread = _norm([x - _mean(x) for x in values]) or size
        measures += size < math.inf
        for x in values:
            signs = draw(x)
            probe = (signs - _mean(signs)) / spread + _mean(signs) / size
            for part in _find_parts(x):
                probe += draw(x) * part / math.sqrt(len(values))
                measures += 1 / len(values)
            probes.append(probe)
    return [probe / math.sqrt(measures or 1) for probe in probes]
