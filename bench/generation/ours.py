"""qtensor, through `qt.transformers` and `generate`."""

import hashlib
import inspect
import json
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSpeechSeq2Seq

import qtensor as qt
from bench import memory, runner
from bench.case import Cache
from bench.cuda.device.workers import Worker
from bench.generation import LANGUAGE_MODEL, SPEECH_MODEL, text
from bench.generation.contest import CONTEXT_LENGTH, Generation, Request, announce

_COMPILE_SECONDS = 3600
_COST_FILE = "cost.json"


@dataclass(frozen=True)
class Cost:
    """Of `qt.transformers.compile` and `save_pretrained`."""

    seconds: float
    peak_bytes: int
    """Of the whole process, with PyTorch and the source model."""


@dataclass(frozen=True)
class Ours:
    """A folder that `save_pretrained` wrote."""

    title: str
    folder: Path
    settings: str = "defaults"

    @property
    def file_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("*.qtm"))

    @property
    def cost(self) -> Cost:
        return Cost(**json.loads((self.folder / _COST_FILE).read_text()))

    def start(self, threads: int) -> "Model":
        runner.configure_process()
        return Model(qt.transformers.load(self.folder, threads=threads))


def compile_language_model(bits: int, calibrated: bool = False) -> Ours:
    title = f"qtensor {bits}-bit{', calibrated' if calibrated else ''}"
    load = partial(AutoModelForCausalLM.from_pretrained, LANGUAGE_MODEL)
    rows = text.load_rows().calibration
    batches = [{"input_ids": row} for row in rows.split(1)] if calibrated else None
    options = {"batches": batches, "weight_bits": bits, "max_length": CONTEXT_LENGTH}
    return compile_once(title, LANGUAGE_MODEL, load, options, text)


def compile_speech_model() -> Ours:
    load = partial(AutoModelForSpeechSeq2Seq.from_pretrained, SPEECH_MODEL)
    return compile_once("qtensor 8-bit", SPEECH_MODEL, load, {})


def compile_once(
    title: str, source: str, load: Callable[[], Any], options: dict[str, Any], *modules: ModuleType
) -> Ours:
    """Compiles `load()` in a new process, unless qtensor and `modules` are as they were last time.

    `source` says which model that is.
    """

    def write(folder: Path) -> None:
        announce(f"compiling {title}")
        with Worker() as worker:
            worker.call(_COMPILE_SECONDS, _compile, load, options, folder)

    files = [Path(__file__), *(Path(inspect.getfile(module)) for module in modules)]
    store = Cache("qtensor-generation", [], files, f"{title} {source}")
    folder = store.get(_name_build(), write)
    # Each can take hundreds of megabytes.
    for stale in {*folder.parent.iterdir()} - {folder}:
        shutil.rmtree(stale)
    return Ours(title, folder)


class Model:
    """Anything with the `generate` of transformers."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def generate(self, request: Request) -> Generation:
        if request.features:
            return self._transcribe(torch.from_numpy(np.load(request.features)), request)
        self._model.generation_config.eos_token_id = None
        ids, clock = torch.tensor([request.prompt]), _Clock()
        options = {"attention_mask": torch.ones_like(ids), "streamer": clock, "do_sample": False}
        start = time.perf_counter()
        result = self._model.generate(ids, max_new_tokens=request.new_tokens, **options)
        seconds = time.perf_counter() - start
        _prompt, *times = clock.times
        return Generation(result[0, ids.shape[1] :].tolist(), seconds, times[-1] - times[0])

    def compute_logits(self, ids: Sequence[int]) -> NDArray[np.float32]:
        return np.asarray(self._model(input_ids=torch.tensor([ids])).logits[0])

    def _transcribe(self, features: Tensor, request: Request) -> Generation:
        start = time.perf_counter()
        result = self._model.generate(
            features, language="en", task="transcribe", max_new_tokens=request.new_tokens
        )
        return Generation(result[0].tolist(), time.perf_counter() - start)


class _Clock:
    """A streamer that notes when the prompt and each token arrive."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def _compile(load: Callable[[], Any], options: dict[str, Any], folder: Path) -> None:
    runner.configure_process()
    model, start = load(), time.perf_counter()
    qt.transformers.compile(model, **options).save_pretrained(folder)
    cost = Cost(time.perf_counter() - start, memory.peak_bytes())
    (folder / _COST_FILE).write_text(json.dumps(asdict(cost)))


@cache
def _name_build() -> str:
    """A name that changes with the package's Python or its compiler."""
    package, digest = Path(qt.__file__).parent, hashlib.sha256()
    for file in sorted([*package.rglob("*.py"), *package.glob("*.so")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
