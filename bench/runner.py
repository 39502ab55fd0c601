"""What an engine's own process does.

Each request says all that it needs, and what was built for the one before is kept. So the process
that replaces one that has crashed carries on with the engine's other variants. A request returns
only once the engine's threads sleep, since another process is timed next.
"""

import logging
import time
import warnings
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import torch

from bench import memory, timing
from bench.case import Array, Run
from bench.compile_cost import CompileCost
from bench.engines import Engine, NotInt8Error
from bench.workload import Workload


@dataclass(frozen=True)
class Costs:
    load_seconds: float
    resident_bytes: int
    """What the process grew by in loading a variant and calling it."""
    compiling: CompileCost | None
    peak_seconds: float | None


@dataclass(frozen=True)
class Trial:
    outputs: Array
    source_outputs: Array | None
    """Those of the quantized model that the variant follows, if it is not the case's reference."""
    costs: Costs


def configure_process() -> None:
    # torch.ao, TorchScript and its ONNX exporter warn of their deprecation at every step.
    warnings.simplefilter("ignore")
    # ONNX Runtime's quantizer warns of every tensor that it passes over.
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)


def build(engine: Engine, workload: Workload) -> list[str]:
    """Returns the settings of each variant."""
    variants = _prepare(engine, workload).variants
    timing.wait_until_idle()
    return list(variants)


def try_out(engine: Engine, workload: Workload, settings: str, threads: int) -> Trial | str:
    """Loads a variant and runs it on all inputs, or says why it does not take part."""
    try:
        return _prepare(engine, workload).try_out(settings, threads)
    except NotInt8Error as reason:
        return f"it {reason}"
    finally:
        timing.wait_until_idle()


def take_turn(engine: Engine, workload: Workload, settings: str, threads: int) -> timing.Turn:
    prepared = _prepare(engine, workload)
    return timing.take_turn(partial(prepared.start(settings, threads), prepared.case.inputs[0]))


class _Prepared:
    def __init__(self, engine: Engine, workload: Workload) -> None:
        configure_process()
        self.case = case = workload.load()
        self.variants = {variant.settings: variant for variant in engine.variants(case)}
        self._runs: dict[tuple[str, int], Run] = {}
        self._run_source = cache(lambda load: case.run_all(load()))

    def start(self, settings: str, threads: int) -> Run:
        if (settings, threads) not in self._runs:
            self._runs[settings, threads] = self.variants[settings].start(threads)
        return self._runs[settings, threads]

    def try_out(self, settings: str, threads: int) -> Trial:
        self._runs = {key: run for key, run in self._runs.items() if key[1] == threads}
        variant = self.variants[settings]
        before, start = memory.resident_bytes(), time.perf_counter()
        run = self.start(settings, threads)
        load_seconds = time.perf_counter() - start
        run(self.case.inputs[0])
        resident = memory.resident_bytes() - before
        peak = variant.peak_seconds() if variant.peak_seconds else None
        return Trial(
            self.case.run_all(run),
            self._run_source(variant.source) if variant.source else None,
            Costs(load_seconds, resident, variant.compile_cost, peak),
        )


_prepare = lru_cache(maxsize=1)(_Prepared)
