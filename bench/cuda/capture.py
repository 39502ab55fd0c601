"""Captures what a bundle holds in forms that suit any target, with the expected results."""

import functools
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import qtensor as qt
from bench import SOURCE, BenchError, networks, recipes
from bench.case import Array, ConvolutionalCase, to_tensors
from bench.cuda.device import cases, workloads
from bench.cuda.device.bert import Bert

_PROBE_ROWS = 32


def record_suite(folder: Path, pytest_arguments: Sequence[str]) -> None:
    """Runs the execution suite, which writes a case for each model that it runs everywhere."""
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "pytest", "-n", "auto", "--dist", "load"]
    command += [f"--record-cuda={folder}", "--software-gpu=none", *pytest_arguments]
    if subprocess.run(command, cwd=SOURCE.parent, check=False).returncode:
        raise BenchError("the suite failed on the CPU; --reuse bundles what it recorded")


def capture_workload(name: str, source: Path) -> None:
    """Writes `source`, and for a network the CPU's result beside it, as a .npy file."""
    inputs = workloads.make_inputs(name)
    if name in workloads.BERTS:
        torch.export.save(recipes.export(_bert(), to_tensors(inputs), None), source)
    else:
        _translate(name, inputs["x"], source)
    fast = qt.compile(source, strict=True)
    if name != workloads.MATMUL:
        np.save(source.with_suffix(".npy"), workloads.bind(name, fast, inputs)())


def _translate(name: str, x: Array, source: Path) -> None:
    model = _matmul() if name == workloads.MATMUL else _network(workloads.NETWORKS[name][0])
    signature = "x".join([*map(str, x.shape), "i8" if name == workloads.MATMUL else "f32"])
    # Unlike printed IR, bytecode keeps the module paths that name the launches.
    with tempfile.NamedTemporaryFile(suffix=".pt") as traced:
        model.save(traced.name)
        command = ["qt-translate", "--import-torchscript", traced.name, "--input", signature]
        subprocess.run([*command, "--emit-bytecode", "-o", source], check=True)


def capture_probe(case: Path) -> None:
    """Writes a case whose arena takes a quarter of a megabyte for each row."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 256, 3, padding=1), nn.ReLU(), nn.Conv2d(256, 16, 1, stride=4)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 8 * 8, 10)).eval()
    x = torch.randn(_PROBE_ROWS, 3, 32, 32)
    interpreter = qt.compile(
        _quantize(networks.Network(workloads.PROBE, "seeded", model, x, x)),
        (x,),
        target="reference",
        strict=True,
        names=[("batch", None, None, None)],
        dynamic={"batch": workloads.PROBE_BOUND},
    )
    shutil.rmtree(case, ignore_errors=True)
    case.mkdir(parents=True)
    cases.record_call(case, (x.numpy(),), interpreter(x.numpy()))
    (case / cases.SOURCE_FILE).write_text(interpreter.mlir("integer"))


def _matmul() -> Any:
    weights = torch.from_numpy(workloads.matmul_weights())
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(lambda x: nn.functional.linear(x.int(), weights.int()), weights[:1])


@functools.lru_cache(maxsize=1)
def _network(name: str) -> Any:
    return _quantize(networks.load(name, pretrained=False))


@functools.cache
def _bert() -> nn.Module:
    recipes.activate()
    calibration, bounds = (
        to_tensors(workloads.make_tokens(2)),
        {"batch": max(workloads.BERTS.values())},
    )
    with warnings.catch_warnings(action="ignore"):
        return recipes.static(Bert("eager"), [calibration], bounds, attention=True)


def _quantize(network: networks.Network) -> Any:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        case = ConvolutionalCase(network, batch=1, target="cuda")
        return torch.jit.trace(case.converted(), case.example, check_trace=False)
