"""How fast this machine reads a block of memory, which bounds the speed of decoding."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from bench import timing

_COLUMNS = 2048
_PASSES = 20


def measure(size: int, threads: int) -> float:
    """Bytes a second, in the fastest of many passes over `size` bytes.

    A maximum reads one stream on each thread, and a matrix-vector product several. Which is faster
    depends on the CPU.
    """
    # NumPy asks for huge pages, which PyTorch does not.
    block = np.ones((size // (4 * _COLUMNS), _COLUMNS), np.float32)
    shares = np.array_split(block.view(np.int32), threads)
    with ThreadPoolExecutor(threads) as pool:
        maximum = _time_fastest(lambda: list(pool.map(np.max, shares)))
    matrix, vector, before = torch.from_numpy(block), torch.ones(_COLUMNS), torch.get_num_threads()
    torch.set_num_threads(threads)
    product = _time_fastest(lambda: matrix.mv(vector))
    torch.set_num_threads(before)
    timing.wait_until_idle()
    return block.nbytes / min(maximum, product)


def _time_fastest(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_PASSES):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
