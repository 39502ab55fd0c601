"""Keeps an even sample of a stream of vectors, in bounded memory."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# A sample has about this many elements, in a number of rows between these.
_ELEMENTS, _LEAST_ROWS, _MOST_ROWS = 2**19, 1024, 2**15
# Very long rows are fewer.
_MOST_ELEMENTS = 2**24


class Reservoir:
    """Each row gets a random key, and those with the least keys stay."""

    def __init__(self) -> None:
        self.rows = torch.empty(0)
        self._keys = torch.empty(0)
        self._generator = torch.Generator().manual_seed(0)

    def add(self, count: int, width: int, gather: Callable[[Tensor], Tensor]) -> None:
        """Offers `count` rows. `gather` returns those with the given numbers."""
        capacity = min(
            max(_ELEMENTS // width, _LEAST_ROWS), _MOST_ROWS, _MOST_ELEMENTS // width + 1
        )
        held = len(self._keys)
        keys = torch.cat([self._keys, torch.rand(count, generator=self._generator)])
        chosen = keys.topk(min(capacity, len(keys)), largest=False, sorted=False).indices
        old, new = chosen[chosen < held], chosen[chosen >= held]
        if held < capacity:
            self._keys = keys[torch.cat([old, new])]
            self.rows = torch.cat([self.rows[old], gather(new - held)])
        else:
            free = torch.ones(held, dtype=torch.bool).index_fill_(0, old, False)
            self._keys[free], self.rows[free] = keys[new], gather(new - held)

    def add_rows(self, x: Tensor) -> None:
        """Offers the vectors along the last axis."""
        *outer, width = x.shape
        self.add(math.prod(outer), width, lambda numbers: take_rows(x, numbers))

    def add_windows(self, windows: Tensor) -> None:
        """Offers each of [batch, *positions, channels, *taps], in the order of a row of weights."""
        outer, inner = windows.shape[: windows.dim() // 2], windows.shape[windows.dim() // 2 :]
        self.add(
            outer.numel(),
            inner.numel(),
            lambda numbers: windows[torch.unravel_index(numbers, outer)].flatten(1),
        )


def take_rows(x: Tensor, numbers: Tensor) -> Tensor:
    """Returns `x.flatten(0, -2)[numbers]`, without a copy of all of `x`."""
    return x[torch.unravel_index(numbers, x.shape[:-1])]
