"""PyTorch's converted int8 kernels, as frozen TorchScript."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.backends import quantized

from bench import recipes
from bench.case import Case, ConvolutionalCase, Run
from bench.engines import Variant, check_float_layers, torch_float

_LINEAR = {"aten::linear"}
_LAYERS = {"aten::_convolution", "aten::conv2d", *_LINEAR}


def version() -> str:
    return torch.__version__


def variants(case: ConvolutionalCase) -> Iterator[Variant]:
    for engine, saved in _on_each_engine(case, case.converted):
        yield Variant(engine, partial(_start, case, saved, engine, _LAYERS, torch.channels_last))


def encoder_variants(case: Case) -> Iterator[Variant]:
    for engine, saved in _on_each_engine(case, partial(recipes.per_tensor, case.model)):
        start = partial(_start, case, saved, engine, _LINEAR, torch.contiguous_format)
        yield Variant(f"per tensor 7x8, {engine}", start)


def _on_each_engine(
    case: Case, convert: Callable[[], torch.nn.Module]
) -> Iterator[tuple[str, Path]]:
    saved = case.cached("int8.pt", lambda path: torch_float.freeze(convert(), case).save(path))
    # The default engine usually wins, but oneDNN is far ahead on dilated depthwise convolutions.
    for engine in sorted({quantized.engine, "onednn"} & set(quantized.supported_engines)):
        yield engine, saved


def _start(
    case: Case,
    saved: Path,
    engine: str,
    layers: set[str],
    layout: torch.memory_format,
    threads: int,
) -> Run:
    # Loading packs the weights, which keep the kernels of the engine that packed them.
    default, quantized.engine = quantized.engine, engine
    try:
        model = torch.jit.load(saved)
    finally:
        quantized.engine = default
    in_float = sum(node.kind() in layers for node in model.graph.nodes())
    check_float_layers(case, in_float)
    return torch_float.start(model, threads, layout)
