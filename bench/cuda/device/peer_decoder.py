"""Decoding in fp16 with transformers: a static cache, and each token one CUDA graph."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import torch
import transformers
from torch import Tensor

from bench.cuda.device import workloads
from bench.cuda.device.inductor import Compiled
from bench.cuda.device.timing import DEVICE, PEER


class PeerDecoder:
    def __init__(self, configuration: Path) -> None:
        config = transformers.LlamaConfig.from_json_file(configuration)
        torch.manual_seed(0)
        with torch.device(DEVICE):
            model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float16, attn_implementation="sdpa"
            )
        self._model = model.eval().requires_grad_(False)
        length = workloads.PROMPT_TOKENS + workloads.DECODED_TOKENS
        self._cache = transformers.StaticCache(config=config, max_cache_len=length)
        self._prompt = torch.from_numpy(workloads.make_decoder_calls()[0][0]).to(DEVICE)
        self._token = torch.zeros_like(self._prompt[:, :1])
        # This allocates the cache.
        self._prefill()
        self._compiled = Compiled(lambda: self._advance(self._token), [], freezing=False)

    def _advance(self, ids: Tensor) -> Tensor:
        """Leaves the next token in `_token`, and returns its logits."""
        # The cache has different keywords in different releases, but the same position.
        output = self._model(ids, None, None, self._cache, use_cache=True, logits_to_keep=1)
        logits: Tensor = output.logits
        self._token.copy_(logits.argmax(-1))
        return logits

    def _prefill(self) -> None:
        self._cache.reset()
        self._advance(self._prompt)

    def tune(self) -> tuple[str, dict[str, Self]]:
        self._graph, logits = self._compiled.capture()
        list(self.generate())
        if not logits.isfinite().all():
            raise ValueError("the fp16 decoder's logits are not finite")
        return "fp16, sdpa, static cache", {PEER: self}

    def generate(self) -> Iterator[Tensor]:
        self._prefill()
        yield self._token
        for _ in range(workloads.DECODED_TOKENS):
            self._graph.replay()
            yield self._token
