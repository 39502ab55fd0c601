"""Makes seeded weights compress, so that a large model fits in a part of a bundle."""

from collections.abc import Iterable

import torch
from torch import Tensor

# Every panel of packed weights lies within one block of rows.
_BLOCK_ROWS, _DISTINCT_BLOCKS = 64, 4


@torch.no_grad()
def repeat_rows(matrices: Iterable[Tensor]) -> None:
    """Fills each matrix with a random sequence of the same few blocks of rows.

    The sequences differ, so each matrix still takes its own memory and its own place in the caches.
    They depend only on the numbers of rows, so codes and their steps get the same ones.
    """
    generator, pool_rows = torch.Generator().manual_seed(0), _BLOCK_ROWS * _DISTINCT_BLOCKS
    pools: dict[int, Tensor] = {}
    for matrix in matrices:
        if len(matrix) > pool_rows:
            pool = pools.setdefault(matrix.shape[1], matrix[:pool_rows].clone())
            rows = torch.arange(len(matrix))
            blocks = torch.randint(_DISTINCT_BLOCKS, rows.shape, generator=generator)
            matrix.copy_(pool[blocks[rows // _BLOCK_ROWS] * _BLOCK_ROWS + rows % _BLOCK_ROWS])
