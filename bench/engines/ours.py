"""qtensor, compiled from the very model that PyTorch int8 runs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import qtensor as qt
from bench import compile_cost
from bench.case import Case
from bench.engines import Run, Variant


def version() -> str:
    return str(getattr(qt, "__version__", "unknown"))


def variants(case: Case) -> Iterator[Variant]:
    # Never cached, since the compiler is what changes between runs. `start` keeps the folder alive.
    scratch = tempfile.TemporaryDirectory()

    def start(threads: int) -> Run:
        fast: Run = qt.load(f"{scratch.name}/model.qtm", threads=threads)
        return fast

    source = Path(scratch.name, "model.pt")
    torch.jit.trace(case.converted(), case.example).save(source)
    cost = compile_cost.measure(source, source.with_suffix(".qtm"), case.example.shape, case.target)
    yield Variant(cost.target, start, cost)
