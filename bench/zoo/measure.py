"""Measures one model of the zoo."""

import copy
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import qtensor as qt
from bench import recipes
from bench.zoo import models

_LEAST_INTEGER_SHARE = 0.95


@dataclass(frozen=True)
class Result:
    name: str
    agreement: str
    agrees: bool
    error: float
    # None where NNCF fails.
    nncf_error: float | None
    integer_share: float
    size: int
    float_size: int
    # Seconds of the process's CPU time.
    quantizing: float
    compiling: float

    @property
    def misses(self) -> list[str]:
        checks = {
            f"too far from float: {self.agreement}": self.agrees,
            "the error is above NNCF's": self.nncf_error is None or self.error <= self.nncf_error,
            "too few multiplies are in integers": self.integer_share >= _LEAST_INTEGER_SHARE,
        }
        return [f"{self.name}: {miss}" for miss, holds in checks.items() if not holds]


def run(model: Callable[..., Any], case: models.Case) -> list[Tensor]:
    return [case.read(model(**batch), batch) for batch in case.batches.tests]


def relative_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    exact = torch.cat([*expected])
    difference, whole = (
        torch.linalg.vector_norm(x, dtype=torch.float64)
        for x in (torch.cat([*actual]) - exact, exact)
    )
    return float(difference / whole)


def _measure_nncf(case: models.Case, expected: Sequence[Tensor]) -> float | None:
    """Its defaults, with the one option that its manual asks for on transformers."""
    import nncf
    from nncf.torch.quantization import extensions, reference

    # NNCF would otherwise spend a minute building its C++ extension.
    extensions.QuantizedFunctionsCPU.get = {
        "Quantize_forward": reference.torch_executor.forward
    }.get
    nncf.set_log_level(logging.ERROR)
    batches = [dict(batch) for batch in case.batches.calibration]
    kind = nncf.ModelType.TRANSFORMER if case.is_transformer else None
    try:
        peer = nncf.quantize(
            copy.deepcopy(case.model),
            nncf.Dataset(batches),
            model_type=kind,
            subset_size=len(batches),
        )
        return relative_error(run(peer, case), expected)
    except Exception as error:
        logging.warning("NNCF fails: %.200s", error)
        return None


def measure(name: str) -> Result:
    recipes.activate()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    case = models.load(name)
    example = case.batches.tests[0]

    start = time.process_time()
    int8 = qt.quantize(case.model, case.batches.calibration)
    quantized = time.process_time()
    fast = qt.compile(int8, example, names=case.names, dynamic=case.dynamic)
    compiled = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        fast.save(path := Path(folder, "model.qtm"))
        size = path.stat().st_size

    actual, expected = run(fast, case), run(case.model.float(), case)
    return Result(
        name,
        *case.task(actual, expected),
        relative_error(actual, expected),
        _measure_nncf(case, expected),
        fast.report(**example).integer_share,
        size,
        sum(x.nbytes for x in case.model.parameters()),
        quantized - start,
        compiled - quantized,
    )
