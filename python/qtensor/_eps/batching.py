"""Carries eps into and out of the loops over bound dims. vmap would drop the class of a tensor."""

from collections.abc import Sequence

import numpy as np
import torch
from torch._C import _functorch as functorch

from .carrier import Carrier, as_plain
from .steps import Steps, compact, with_rank


def _spread(x: object) -> Steps | None:
    if not isinstance(x, Carrier):
        return None
    x._report_pending_loss()
    if (steps := x._get_steps()) is None:
        return None
    return with_rank(compact(steps), x.ndim)


def varies_along_first(x: object, count: int) -> bool:
    """Whether `x` has an eps that varies along one of its first axes, which takes real loops."""
    steps = _spread(x)
    return steps is not None and max(steps.shape[:count], default=1) > 1


def add_batch_dim(x: torch.Tensor, axis: int, level: int) -> torch.Tensor:
    inner = functorch._add_batch_dim(x, axis, level)
    if not isinstance(x, Carrier):
        return inner
    steps = _spread(x)
    return x._adopt(inner, None if steps is None else compact(steps.squeeze(axis)))


def remove_batch_dim(x: torch.Tensor, level: int, size: int) -> torch.Tensor:
    outer = functorch._remove_batch_dim(x, level, size, 0)
    if not isinstance(x, Carrier):
        return outer
    x._report_pending_loss()
    return x._adopt(outer, x._get_steps())


def stack_rounds(results: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stacks the results of a loop, each of which keeps its own eps."""
    with as_plain():
        stacked = torch.stack(list(results))
    if not isinstance(first := results[0], Carrier):
        return stacked
    steps = [own for own in map(_spread, results) if own is not None]
    if len(steps) < len(results):
        return first._adopt(stacked, None)
    return first._adopt(stacked, compact(np.stack(np.broadcast_arrays(*steps))))
