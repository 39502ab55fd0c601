"""PyTorch's converted int8 kernels, as frozen TorchScript."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.backends import quantized

from bench import recipes
from bench.case import Case, ConvolutionalCase, Run
from bench.engines import NotInt8Error, Variant, torch_float

_LINEAR = {"aten::linear"}
_LAYERS = {"aten::_convolution", "aten::conv2d", *_LINEAR}


def version() -> str:
    return torch.__version__


def variants(case: ConvolutionalCase) -> Iterator[Variant]:
    for engine, model in _on_each_engine(case, case.converted):
        yield Variant(engine, partial(_start, model, _LAYERS, torch.channels_last))


def encoder_variants(case: Case) -> Iterator[Variant]:
    for engine, model in _on_each_engine(case, partial(recipes.per_tensor, case.model)):
        start = partial(_start, model, _LINEAR, torch.contiguous_format)
        yield Variant(f"per tensor 7x8, {engine}", start)


def _on_each_engine(
    case: Case, convert: Callable[[], torch.nn.Module]
) -> Iterator[tuple[str, torch.jit.ScriptModule]]:
    """Packed weights keep the kernels of the engine that packed them."""
    default = quantized.engine
    # The default engine usually wins, but oneDNN is far ahead on dilated depthwise convolutions.
    for engine in sorted({default, "onednn"} & set(quantized.supported_engines)):
        quantized.engine = engine
        try:
            frozen = torch_float.freeze(convert(), case)
        finally:
            quantized.engine = default
        yield engine, frozen


def _start(
    model: torch.jit.ScriptModule, layers: set[str], layout: torch.memory_format, threads: int
) -> Run:
    if in_float := sum(node.kind() in layers for node in model.graph.nodes()):
        raise NotInt8Error(in_float)
    return torch_float.start(model, threads, layout)
