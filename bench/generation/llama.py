"""llama.cpp, through its C API. Nothing here imports PyTorch, whose threads would share a pool."""

import ctypes
import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import llama_cpp as api
import numpy as np
from numpy.typing import NDArray

from bench import BenchError, machine
from bench.generation.contest import CONTEXT_LENGTH, Generation, Request

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)

# The CPU features that its fastest kernels need, by the names of Linux and of llama.cpp.
_FEATURES = {"avx2": "AVX2", "avx512_vnni": "AVX512_VNNI", "asimddp": "DOTPROD"}


@dataclass(frozen=True)
class Llama:
    """A file, and a way to run it. The defaults are llama.cpp's."""

    file: Path
    flash_attention: bool = True
    repack: bool = True
    cache_type: str = "F16"

    @property
    def title(self) -> str:
        return f"llama.cpp {self.file.stem}"

    @property
    def settings(self) -> str:
        attention = "flash" if self.flash_attention else "plain"
        weights = "repacked" if self.repack else "mapped"
        return f"{attention} attention, {weights}, {self.cache_type} cache"

    def start(self, threads: int) -> "Context":
        return Context(self, threads)


def list_variants(file: Path) -> list[Llama]:
    return [
        *(Llama(file, flash, repack) for flash in (True, False) for repack in (True, False)),
        Llama(file, cache_type="Q8_0"),
        Llama(file, cache_type="F32"),
        Llama(file, flash_attention=False, cache_type="F32"),
    ]


def describe() -> str:
    """Its version and its instructions. Refuses a build that leaves this CPU's unused."""
    used = re.findall(r"(\w+) = 1", api.llama_print_system_info().decode())
    if unused := [own for name, own in _FEATURES.items() if machine.has(name) and own not in used]:
        raise BenchError(f"llama.cpp was built without {', '.join(unused)}, which this CPU has")
    return f"llama.cpp of llama-cpp-python {api.__version__} ({', '.join(used)})"


def quantize(source: Path, target: Path, format_name: str) -> None:
    options = api.llama_model_quantize_default_params()
    options.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{format_name}")
    if api.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options)):
        raise BenchError(f"llama.cpp cannot quantize {source}")


class Context:
    """A loaded model and its cache, which last as long as the process."""

    def __init__(self, variant: Llama, threads: int) -> None:
        api.llama_backend_init()
        loading = api.llama_model_default_params()
        loading.use_extra_bufts = variant.repack
        model = api.llama_model_load_from_file(bytes(variant.file), loading)
        options = api.llama_context_default_params()
        options.n_ctx = CONTEXT_LENGTH
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(variant.flash_attention)
        options.type_k = options.type_v = getattr(api, f"GGML_TYPE_{variant.cache_type}")
        self._context = model and api.llama_init_from_model(model, options)
        if not self._context:
            raise BenchError(f"llama.cpp cannot load {variant.file}")
        self._vocabulary_size = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self._batch = api.llama_batch_init(CONTEXT_LENGTH, 0, 1)

    def generate(self, request: Request) -> Generation:
        start, tokens, seconds = time.perf_counter(), [], []
        ids, past = request.prompt, 0
        for _ in range(request.new_tokens):
            tokens.append(int(self._decode(ids, past, outputs=1).argmax()))
            seconds.append(time.perf_counter() - start)
            ids, past = tokens[-1:], past + len(ids)
        return Generation(tokens, time.perf_counter() - start, seconds[-1] - seconds[0])

    def compute_logits(self, ids: Sequence[int]) -> NDArray[np.float32]:
        return self._decode(ids, 0, outputs=len(ids)).copy()

    def _decode(self, ids: Sequence[int], past: int, outputs: int) -> NDArray[np.float32]:
        """Runs `ids` after `past` tokens of the cache, and lends the last `outputs` logits."""
        if past == 0:
            api.llama_memory_clear(api.llama_get_memory(self._context), False)
        batch = self._batch
        batch.n_tokens = len(ids)
        for index, token in enumerate(ids):
            batch.token[index], batch.pos[index] = token, past + index
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
            batch.logits[index] = index >= len(ids) - outputs
        if status := api.llama_decode(self._context, batch):
            raise BenchError(f"llama_decode failed with status {status}")
        logits = api.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (outputs, self._vocabulary_size))
