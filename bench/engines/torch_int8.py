"""PyTorch's converted int8 kernels, as frozen TorchScript in channels-last layout."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.backends import quantized

from bench.case import Case
from bench.engines import NotInt8Error, Run, Variant, torch_float

_FLOAT_LAYERS = {"aten::_convolution", "aten::conv2d", "aten::linear"}


def version() -> str:
    return torch.__version__


def variants(case: Case) -> Iterator[Variant]:
    # The default engine usually wins, but oneDNN is far ahead on dilated depthwise convolutions.
    for engine in sorted({quantized.engine, "onednn"} & set(quantized.supported_engines)):
        yield Variant(engine, partial(_start, _freeze(case, engine)))


def _freeze(case: Case, engine: str) -> torch.jit.ScriptModule:
    """Packed weights keep the kernels of the engine that packed them."""
    default = quantized.engine
    quantized.engine = engine
    try:
        traced = torch.jit.trace(case.converted().eval(), case.example)
        frozen: torch.jit.ScriptModule = torch.jit.freeze(traced)
        return frozen
    finally:
        quantized.engine = default


def _start(model: torch.jit.ScriptModule, threads: int) -> Run:
    if in_float := sum(node.kind() in _FLOAT_LAYERS for node in model.graph.nodes()):
        raise NotInt8Error(in_float)
    return torch_float.start(model, threads, torch.channels_last)
