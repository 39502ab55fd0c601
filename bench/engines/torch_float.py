"""PyTorch in float32, as frozen TorchScript."""

import copy
from collections.abc import Iterator

import torch

from bench.case import Array, Case
from bench.engines import Run, Variant


def version() -> str:
    return torch.__version__


def variants(case: Case) -> Iterator[Variant]:
    model = copy.deepcopy(case.network.model)
    blocked = torch.jit.optimize_for_inference(torch.jit.trace(model, case.example))
    yield Variant("blocked", lambda threads: start(blocked, threads, torch.contiguous_format))

    model = copy.deepcopy(model).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    frozen = torch.jit.freeze(torch.jit.trace(model, case.example))
    yield Variant("channels last", lambda threads: start(frozen, threads, torch.channels_last))


def start(model: torch.jit.ScriptModule, threads: int, layout: torch.memory_format) -> Run:
    # This is process-wide, which is fine: only variants with the same count are timed together.
    torch.set_num_threads(threads)

    def run(x: Array) -> Array:
        y: Array = model(torch.from_numpy(x).contiguous(memory_format=layout)).numpy()
        return y

    return run
