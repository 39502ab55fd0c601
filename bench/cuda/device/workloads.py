"""What the benchmark times, and its inputs, which both machines make from a seed."""

import itertools
import math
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
ENCODERS = {
    f"{encoder}-b{batch}": (encoder, batch)
    for encoder in ("bert_base", "vit_base")
    for batch in (1, 32)
}
DECODER = "llama_1b"
NAMES = (DECODER, *ENCODERS, *NETWORKS, MATMUL)

# The models for checking calls, which are not timed: a network, and one that checks its indices.
NETWORK_PROBE, LOOKUP_PROBE = PROBES = ("network", "lookup")
PROBE_BOUND = 2048

PROMPT_TOKENS, DECODED_TOKENS = 128, 64

_IMAGE_SIZE, _PATCH_SIZE = 224, 32
_WEIGHT_ROW_SHIFT = 128
_TOKENS, _VOCABULARY = 128, 30522

Inputs = tuple[NDArray[Any], ...]


def make_inputs(name: str) -> Inputs:
    """Those of any workload but the decoder."""
    if name == MATMUL:
        return (_random_bytes(0, MATMUL_SIZE, MATMUL_SIZE),)
    return make_batch(*(NETWORKS | ENCODERS)[name])


def make_batch(model: str, batch: int) -> Inputs:
    if model != "bert_base":
        return (_make_images(batch),)
    ids = _make_ids(batch, _TOKENS)
    return ids, np.ones_like(ids)


def make_decoder_calls() -> list[Inputs]:
    """The inputs of the entry `decode` for a prompt, and then for one token after another."""
    ids, calls = _make_ids(1, PROMPT_TOKENS + DECODED_TOKENS), []
    for start, end in itertools.pairwise([0, *range(PROMPT_TOKENS, ids.size + 1)]):
        calls.append(make_decoder_call(ids[:, start:end], start))
    return calls


def make_decoder_call(ids: NDArray[np.int64], past: int) -> Inputs:
    """The ids, their mask and their positions, and the index of the last, whose logits are kept."""
    rows, length = ids.shape
    positions = np.tile(np.arange(past, past + length), (rows, 1))
    return ids, np.ones((rows, past + length), np.int64), positions, np.full((rows, 1), length - 1)


def _make_ids(rows: int, length: int) -> NDArray[np.int64]:
    return _random_bytes(4, rows, 2 * length).view(np.uint16).astype(np.int64) % _VOCABULARY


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
