"""What the benchmark times, and its inputs, which both machines make from a seed."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

MATMUL = "matmul"
MATMUL_SIZE = 4096
NETWORKS = {
    f"{network}-b{batch}": (network, batch)
    for network in ("resnet18", "resnet50", "mobilenet_v2")
    for batch in (1, 64)
}
# Each one's batch size.
BERTS = {f"bert_base-b{batch}": batch for batch in (1, 32)}
NAMES = (*NETWORKS, *BERTS, MATMUL)

# The network for checking calls, which is not timed, and its largest batch.
PROBE, PROBE_BOUND = "probe", 2048

_IMAGE_SIZE, _PATCH_SIZE = 224, 32
_WEIGHT_ROW_SHIFT = 128
_TOKENS, _VOCABULARY = 128, 30522


def make_inputs(name: str) -> dict[str, NDArray[Any]]:
    if name == MATMUL:
        return {"x": _random_bytes(0, MATMUL_SIZE, MATMUL_SIZE)}
    return make_tokens(BERTS[name]) if name in BERTS else {"x": _make_images(NETWORKS[name][1])}


def bind(name: str, function: Callable[..., Any], inputs: Mapping[str, Any]) -> Callable[[], Any]:
    """BERT is exported with keywords, and the others are traced with none."""
    return partial(function, **inputs) if name in BERTS else partial(function, *inputs.values())


def make_tokens(batch: int) -> dict[str, NDArray[Any]]:
    ids = _random_bytes(4, batch, 2 * _TOKENS).view(np.uint16).astype(np.int64) % _VOCABULARY
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def _make_images(batch: int) -> NDArray[Any]:
    # Noise alone would give every image nearly the same logits.
    patches = _random_bytes(1, batch, 3, *[_IMAGE_SIZE // _PATCH_SIZE] * 2)
    patches = patches.repeat(_PATCH_SIZE, 2).repeat(_PATCH_SIZE, 3)
    noise = _random_bytes(2, *patches.shape)
    return (3 * patches.astype(np.float32) + noise) / 256


def matmul_weights() -> NDArray[np.int8]:
    """A row for each output. They are windows on one sequence, so they differ but compress."""
    sequence = _random_bytes(3, MATMUL_SIZE + (MATMUL_SIZE - 1) * _WEIGHT_ROW_SHIFT)
    windows = np.lib.stride_tricks.sliding_window_view(sequence, MATMUL_SIZE)
    return windows[::_WEIGHT_ROW_SHIFT].copy()


def _random_bytes(seed: int, *shape: int) -> NDArray[np.int8]:
    # NumPy keeps a bit generator's stream across versions, but not its distributions.
    count = math.prod(shape)
    return np.random.PCG64(seed).random_raw(-(-count // 8)).view(np.int8)[:count].reshape(shape)
