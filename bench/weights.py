"""Measures the memory that compiling takes for each byte of a model's weights."""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # It defines the ops of `quantized_decomposed`.
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench.memory import peak_bytes, resident_bytes

_FEATURES = 2048


class _Layer(nn.Module):
    """A linear layer whose weights are codes, are rounded as it runs, or stay floats."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        codes = torch.randint(-127, 128, (_FEATURES, _FEATURES), dtype=torch.int8)
        self.weight = nn.Parameter(codes if kind == "int8" else codes / 4096, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.kind == "int8":
            weight = torch.ops.quantized_decomposed.dequantize_per_tensor(
                weight, 1 / 4096, 0, -127, 127, torch.int8
            )
        elif self.kind == "fake-quantized":
            weight = torch.fake_quantize_per_tensor_affine(weight, 1 / 4096, 0, -127, 127)
        if self.kind != "float":
            x = torch.fake_quantize_per_tensor_affine(x, 1 / 32, 128, 0, 255)
        return nn.functional.linear(x, weight)


def _build(kind: str, layers: int) -> tuple[Any, Tensor]:
    warnings.simplefilter("ignore")
    model, x = nn.Sequential(*(_Layer(kind) for _ in range(layers))), torch.randn(8, _FEATURES)
    # PT2E leaves its codes in an exported program.
    return torch.export.export(model, (x,)) if kind == "int8" else model, x


def _measure_python(kind: str, layers: int) -> tuple[int, float]:
    """Returns how far `qt.compile` raises the peak above a process that holds the model."""
    model, x = _build(kind, layers)
    before, start = resident_bytes(), time.perf_counter()
    qt.compile(model, (x,), cache=False)
    return peak_bytes() - before, time.perf_counter() - start


def _measure_tool(kind: str, layers: int) -> tuple[int, float]:
    """Returns the peak of `qt-compile` on bytecode, which counts the file that it reads."""
    model, x = _build(kind, layers)
    with tempfile.TemporaryDirectory() as folder:
        text, bytecode = Path(folder, "model.mlir"), Path(folder, "model.mlirbc")
        text.write_text(qt.compile(model, (x,), target="reference").mlir("imported"))
        subprocess.run(["qt-opt", text, "--emit-bytecode", "-o", bytecode], check=True)
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(["qt-compile", bytecode, "-o", Path(folder, "model.qtm")]) as tool:
            while tool.poll() is None:
                peak = max(peak, peak_bytes(tool.pid))
                time.sleep(0.002)
        if tool.returncode:
            raise subprocess.CalledProcessError(tool.returncode, tool.args)
        return peak, time.perf_counter() - start


def _run_alone(
    measure: Callable[[str, int], tuple[int, float]], kind: str, layers: int
) -> tuple[int, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, kind, layers).result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench weights", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=256, help="of weights (default: 256)")
    megabytes = parser.parse_args().megabytes
    table = Table("Weights", "Compiled by", "Bytes for each byte", "Base, MB", "Seconds")
    table.caption = (
        f"The slope and the intercept from {megabytes // 4} to {megabytes} MB of weights"
    )
    for kind in ("int8", "fake-quantized", "float"):
        layer_bytes = _FEATURES**2 * (1 if kind == "int8" else 4)
        many = max((megabytes << 20) // layer_bytes, 4)
        few = many // 4
        for name, measure in (("qt.compile", _measure_python), ("qt-compile", _measure_tool)):
            (low, _), (high, seconds) = (_run_alone(measure, kind, n) for n in (few, many))
            slope = (high - low) / ((many - few) * layer_bytes)
            base = (low - slope * few * layer_bytes) / 1e6
            table.add_row(kind, name, f"{slope:.1f}", f"{base:.0f}", f"{seconds:.1f}")
    Console().print(table)


if __name__ == "__main__":
    main()
