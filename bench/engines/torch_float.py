"""PyTorch in float32, as frozen TorchScript."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import torch

from bench.case import Array, Case, Inputs, Run
from bench.engines import Variant


def version() -> str:
    return torch.__version__


def variants(case: Case) -> Iterator[Variant]:
    model = copy.deepcopy(case.model)
    blocked = torch.jit.optimize_for_inference(torch.jit.trace(model, case.example))
    yield Variant("blocked", partial(start, blocked))

    model = copy.deepcopy(model).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    yield Variant("channels last", partial(start, freeze(model, case), layout=torch.channels_last))


def encoder_variants(case: Case) -> Iterator[Variant]:
    yield Variant("frozen", partial(start, freeze(case.model, case)))


def freeze(model: torch.nn.Module, case: Case) -> torch.jit.ScriptModule:
    frozen: torch.jit.ScriptModule = torch.jit.freeze(torch.jit.trace(model.eval(), case.example))
    return frozen


def start(
    model: Callable[..., torch.Tensor],
    threads: int,
    layout: torch.memory_format = torch.contiguous_format,
) -> Run:
    # This is process-wide, which is fine: only variants with the same count are timed together.
    torch.set_num_threads(threads)

    def run(inputs: Inputs) -> Array:
        tensors = (torch.from_numpy(x).contiguous(memory_format=layout) for x in inputs.values())
        y: Array = model(*tensors).numpy()
        return y

    return run
