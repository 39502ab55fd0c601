"""Times names and dims beside positional PyTorch, and merged matmuls beside separate ones."""

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import functorch.dim
import torch
import torch.nn.functional as F
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench import BenchError, parts
from bench.memory import peak_bytes
from bench.parts import Call, ms_and_ratios
from examples.attention import VERSIONS, Projection, Rounding, relative_error

_PRECISIONS = {"float": False, "int8": True}
_ERROR_LIMIT = 0.02


class Bench(parts.Timer):
    def compile(self, model: Any, inputs: tuple[Tensor, ...], int8: bool) -> Call:
        return partial(qt.compile(model, inputs, threads=self.threads, strict=int8), *inputs)


def _check(name: str, actual: Tensor, expected: Tensor) -> None:
    if not (error := relative_error(actual, expected)) < _ERROR_LIMIT:
        raise BenchError(f"the result of '{name}' is off by {error:.1%}")


def _attention(bench: Bench) -> Table:
    table = Table("Batch x tokens x features", "Heads", "Precision", "Positional", "Names", "Dims")
    table.caption = "Compiled attention: ms, and times that. The ratios should be at most 1.05"
    sizes = [((1, 128, 384), 12), ((8, 64, 256), 4), ((1, 384, 768), 12)]
    for (shape, heads), (precision, int8) in product(
        [((2, 16, 32), 2)] if bench.quick else sizes, _PRECISIONS.items()
    ):
        x, calls = torch.randn(shape), []
        positional = VERSIONS["positional"](shape[-1], heads, int8)
        for name, kind in VERSIONS.items():
            model = kind(shape[-1], heads, int8)
            model.load_state_dict(positional.state_dict())
            calls.append(bench.compile(model, (x,), int8))
            _check(name, calls[-1](), positional(x))
        cells = ms_and_ratios(bench.time(calls))
        table.add_row(" x ".join(map(str, shape)), str(heads), precision, *cells)
    return table


def _product_by_names(a: Tensor, b: Tensor) -> Tensor:
    return (qt.NamedTensor(a, ("i", "k")) * qt.NamedTensor(b, ("k", "j"))).sum("k").values


def _product_by_dims(a: Any, b: Any) -> Any:
    i, j, k = qt.dims(3)
    return (a[i, k] * b[k, j]).sum(k).order(i, j)


_PRODUCTS: dict[str, Callable[..., Tensor]] = {
    "matmul": torch.matmul,
    "names": _product_by_names,
    "dims": _product_by_dims,
}


class _Product(nn.Module):
    """Multiplies its two inputs, or its one input by `weight`."""

    def __init__(self, multiply: Callable[..., Tensor], weight: Tensor, int8: bool) -> None:
        super().__init__()
        self.multiply, self.weight, self.int8 = multiply, nn.Buffer(weight), int8
        self.round = Rounding(int8, 1 / 32, 128)

    def forward(self, a: Tensor, b: Tensor | None = None) -> Tensor:
        b = self.weight if b is None else b
        if self.int8:
            b = torch.fake_quantize_per_tensor_affine(b, 1 / 32, 0, -127, 127)
        return self.multiply(self.round(a), b)


def _added_bytes(call: Call) -> int:
    """How far `call` raises the resident size. Only a model's first call touches its arena."""
    ctypes.CDLL(None).malloc_trim(0)
    # This sets the peak back to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    # Held, since the kernel can miss a peak that is gone when it is asked.
    _result = call()
    return peak_bytes() - before


def _products(bench: Bench) -> Table:
    size = 64 if bench.quick else 1024
    table = Table("Run", "Precision", "Matmul", "Names", "Dims", "Added MB")
    table.caption = f"Multiply-then-sum, {size} cubed: ms, times that, and the memory of each"
    a, b = torch.randn(2, size, size)
    runs = {"eager": (a, b), "compiled, weights": (a,), "compiled, two inputs": (a, b)}
    for (run, inputs), (precision, int8) in product(runs.items(), _PRECISIONS.items()):
        expected = _Product(torch.matmul, b, int8)(*inputs)
        calls, memory = [], []
        for name, multiply in _PRODUCTS.items():
            model = _Product(multiply, b, int8)
            call = partial(model, *inputs) if run == "eager" else bench.compile(model, inputs, int8)
            memory.append(f"{_added_bytes(call) / 1e6:.1f}")
            _check(name, call(), expected)
            calls.append(call)
        table.add_row(run, precision, *ms_and_ratios(bench.time(calls)), " / ".join(memory))
    return table


def _ops_on_dims(dims: Callable[[int], Any], a: Any, b: Any) -> dict[str, Call]:
    i, j, k = dims(3)
    x, y = a[i, k], b[k, j]
    return {
        "label": lambda: a[i, k],
        "relu": lambda: x.relu(),
        "add": lambda: x + x,
        "broadcast": lambda: x + y,
        "sum": lambda: x.sum(k),
        "softmax": lambda: x.softmax(k),
        "contract": lambda: (x * y).sum(k),
        "order": lambda: x.order(k, i),
    }


def _ops_on_names(a: Tensor, b: Tensor) -> dict[str, Call]:
    x, y = qt.NamedTensor(a, ("i", "k")), qt.NamedTensor(b, ("k", "j"))
    return {
        "label": lambda: qt.NamedTensor(a, ("i", "k")),
        "relu": lambda: x.relu(),
        "add": lambda: x + x,
        "broadcast": lambda: x + y,
        "sum": lambda: x.sum("k"),
        "softmax": lambda: x.softmax("k"),
        "contract": lambda: (x * y).sum("k"),
        "order": lambda: x.transpose("k", "i").values,
    }


def _overhead(bench: Bench) -> Table:
    table = Table("Op", "functorch.dim", "qt.dims", "qt.NamedTensor")
    table.caption = "Eager microseconds for each op, on 4 x 4 tensors"
    a, b = torch.randn(2, 4, 4)
    columns = [_ops_on_dims(dims, a, b) for dims in (functorch.dim.dims, qt.dims)]
    columns.append(_ops_on_names(a, b))
    for op in columns[0]:
        seconds = bench.time([column[op] for column in columns])
        table.add_row(op, *(f"{1e6 * own:.1f}" for own in seconds))
    return table


class _Siblings(nn.Module):
    """Layers that read the same rows of one input. Unless `merged`, each starts one row later.

    That keeps them apart at no cost, since the input is still quantized once.
    """

    def __init__(self, block: str, features: int, width: int, int8: bool, merged: bool) -> None:
        super().__init__()
        self.is_gated, self.merged = block == "SwiGLU", merged
        widths = [width] * (2 if self.is_gated else 3)
        self.layers = nn.ModuleList(Projection(int8, features, width) for width in widths)
        self.round = Rounding(int8, 1 / 32, 128)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.round(x)
        rows = [x[:-2]] * 3 if self.merged else [x[:-2], x[1:-1], x[2:]]
        results = [layer(own) for layer, own in zip(self.layers, rows, strict=False)]
        if self.is_gated:
            results = [F.silu(results[0]) * results[1]]
        return list(map(self.round, results))


def _compile_merged(bench: Bench, model: nn.Module, x: Tensor) -> Call:
    """Merges the layers of `model`, however wide they are."""
    checked = qt.compile(model, (x,), target="reference").mlir("checked")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "merged.mlir")
        path.write_text(qt.run_passes(checked, "qtensor-merge-siblings{narrower-than=1000000}"))
        return partial(qt.compile(path, threads=bench.threads), x)


def _siblings(bench: Bench) -> Table:
    features = 48 if bench.quick else 384
    cases = list(product([8] if bench.quick else [1, 128], _PRECISIONS.items()))
    table = Table("Block", "Outputs", *(f"{tokens} rows, {name}" for tokens, (name, _) in cases))
    table.caption = f"Sibling matmuls of {features} features: merged time over separate time"
    layers = [*(("Three layers", n) for n in (4, 8, 16, 24, 32, 384)), ("SwiGLU", 1024)]
    for block, width in layers[-2:] if bench.quick else layers:
        ratios = []
        for tokens, (_, int8) in cases:
            x, calls = torch.randn(tokens + 2, features), []
            for merged in (False, True):
                torch.manual_seed(0)
                model = _Siblings(block, features, width, int8, merged)
                call = (
                    _compile_merged(bench, model, x) if merged else bench.compile(model, (x,), int8)
                )
                _check(block, torch.cat(call()), torch.cat(model(x)))
                calls.append(call)
            ratios.append(ms_and_ratios(bench.time(calls))[1])
        table.add_row(block, str(width), *ratios)
    return table


_PARTS = {
    "attention": _attention,
    "products": _products,
    "overhead": _overhead,
    "siblings": _siblings,
}


def main() -> int:
    parts.run(argparse.ArgumentParser(prog="./dev bench axes", description=__doc__), Bench, _PARTS)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"axes: {error}")
