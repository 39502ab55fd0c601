"""Greedy decoding after a prompt, with every tensor on the GPU, and its speed."""

import statistics
import time
from collections.abc import Iterator, Mapping
from typing import Protocol

import torch
from torch import Tensor

import qtensor as qt
from bench.cuda.device import workloads
from bench.cuda.device.timing import DEVICE

_ROUNDS = 7


class Decoder(Protocol):
    def generate(self) -> Iterator[Tensor]:
        """Starts from an empty cache. Yields the token after the prompt, and each decoded one."""


class Ours:
    def __init__(self, model: qt.CompiledModel) -> None:
        self.model = model
        self.calls = [
            [torch.from_numpy(x).to(DEVICE) for x in call]
            for call in workloads.make_decoder_calls()
        ]

    def generate(self) -> Iterator[Tensor]:
        self.model.reset()
        ids = self.calls[0][0]
        for _, *others in self.calls:
            ids = self.model(ids, *others).argmax(-1)
            yield ids

    def compute_last_logits(self) -> Tensor:
        """Takes the seeded tokens, and not its own, as the CPU did."""
        self.model.reset()
        logits: Tensor
        for call in self.calls:
            logits = self.model(*call)
        return logits

    def profile(self) -> list[tuple[str, float]]:
        """Decodes the last token again. The cache must hold all those before it."""
        self.model.truncate("past", workloads.PROMPT_TOKENS + workloads.DECODED_TOKENS - 1)
        return self.model.profile(*self.calls[-1])


def interleave(decoders: Mapping[str, Decoder]) -> dict[str, dict[str, float]]:
    """The medians for each decoder, over rounds that give each one turn."""
    rounds = [{name: _time(own) for name, own in decoders.items()} for _ in range(_ROUNDS)]
    rates = {name: [workloads.DECODED_TOKENS / own[name] for own in rounds] for name in decoders}
    return {
        name: {"tokens_per_second": statistics.median(own), "spread": max(own) / min(own) - 1}
        for name, own in rates.items()
    }


def _time(decoder: Decoder) -> float:
    """The host reads each token, as it must to know when to stop. The prompt is not timed."""
    tokens = decoder.generate()
    next(tokens).item()
    start = time.perf_counter()
    for token in tokens:
        token.item()
    return time.perf_counter() - start
