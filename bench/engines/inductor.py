"""PyTorch in float32, through `torch.compile` with its weights frozen."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch._inductor import config

from bench.case import Case, Run
from bench.engines import Variant, torch_float

version = torch_float.version


def variants(case: Case) -> Iterator[Variant]:
    yield Variant("frozen", partial(_start, case))


encoder_variants = variants


def _start(case: Case, threads: int) -> Run:
    # Inductor writes the thread count into its code.
    torch.compiler.reset()
    # As an option of the call, this would come too late for Dynamo.
    config.freezing = True
    model = torch.compile(copy.deepcopy(case.model), dynamic=False)
    return torch_float.start(model, threads)
