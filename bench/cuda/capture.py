"""Captures the benchmark's models in a form that suits any target, with the CPU's results."""

import functools
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import qtensor as qt
from bench import networks, recipes
from bench.case import Array, ConvolutionalCase
from bench.cuda.device import workloads
from bench.cuda.repeating import repeat_rows

_CALIBRATION_ROWS = 4
_CONTEXT_LENGTH = 1024


def capture_workload(name: str, source: Path) -> None:
    """Writes `source`, and beside it the CPU's result as a .npy file, except for the matmul."""
    if name == workloads.DECODER:
        _capture_decoder(source)
        return
    inputs = workloads.make_inputs(name)
    if name in workloads.ENCODERS:
        example = tuple(map(torch.from_numpy, inputs))
        fast = qt.compile(_encoder(workloads.ENCODERS[name][0]), example, strict=True)
        _save_source(fast, source)
    else:
        _translate(name, *inputs, source=source)
        fast = qt.compile(source, strict=True)
    if name != workloads.MATMUL:
        np.save(source.with_suffix(".npy"), fast(*inputs))


def _capture_decoder(source: Path) -> None:
    """Also writes the model's configuration, from which the peer is built."""
    recipes.activate()
    from bench.generation import seeded

    config = seeded.describe_billion()
    model = seeded.build(config)
    weights: list[Any] = [own.weight for own in model.modules() if isinstance(own, nn.Linear)]
    repeat_rows(weight.qdata for weight in weights)
    repeat_rows(weight.scale for weight in weights)
    fast = qt.transformers.compile(model, max_length=_CONTEXT_LENGTH).compiled
    *_, logits = (fast(*call) for call in workloads.make_decoder_calls())
    np.save(source.with_suffix(".npy"), logits)
    config.to_json_file(source.with_suffix(".json"))
    _save_source(fast, source)


def _save_source(fast: qt.CompiledModel, source: Path) -> None:
    # Unlike printed IR, bytecode keeps the module paths that name the launches.
    assert fast._source
    source.write_bytes(fast._source.contents)


def _translate(name: str, x: Array, *, source: Path) -> None:
    model = _matmul() if name == workloads.MATMUL else _network(workloads.NETWORKS[name][0])
    signature = "x".join([*map(str, x.shape), "i8" if name == workloads.MATMUL else "f32"])
    with tempfile.NamedTemporaryFile(suffix=".pt") as traced:
        model.save(traced.name)
        command = ["qt-translate", "--import-torchscript", traced.name, "--input", signature]
        subprocess.run([*command, "--emit-bytecode", "-o", source], check=True)


def _matmul() -> Any:
    weights = torch.from_numpy(workloads.matmul_weights())
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(lambda x: nn.functional.linear(x.int(), weights.int()), weights[:1])


@functools.lru_cache(maxsize=1)
def _network(name: str) -> Any:
    return quantize_network(networks.load(name, pretrained=False))


@functools.lru_cache(maxsize=1)
def _encoder(name: str) -> nn.Module:
    recipes.activate()
    from bench.cuda.device import encoders

    model = encoders.build(name)
    repeat_rows(weight for weight in model.parameters() if weight.dim() == 2)
    calibration = tuple(map(torch.from_numpy, workloads.make_batch(name, _CALIBRATION_ROWS)))
    return qt.quantize(model, [calibration])


def quantize_network(network: networks.Network) -> Any:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        case = ConvolutionalCase(network, batch=1, target="cuda")
        return torch.jit.trace(case.converted(), case.example, check_trace=False)
