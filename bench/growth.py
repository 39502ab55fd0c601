"""Times scans, scatters, sorts and recurrent layers beside PyTorch, at two lengths.

Each is compiled once, with a dynamic length. Then it times compiling two chains of ops.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench.timing import interleave

_FACTOR = 10
_ROUNDS = 5
_CHAIN_STEPS = (60, 600)


class _Case(NamedTuple):
    model: Callable[..., Any]
    # The second axis is the length, and this is the shorter one.
    shape: tuple[int, ...]
    is_quantized: bool = False


def _count(x: Tensor) -> Tensor:
    return torch.zeros(1, 1000).scatter_add(1, (x.sigmoid() * 999).long(), x)


def _list_cases() -> dict[str, _Case]:
    lstm = nn.LSTM(256, 256, batch_first=True).eval()
    return {
        "cumsum": _Case(lambda x: x.cumsum(1), (1, 15_000)),
        "scatter_add": _Case(_count, (1, 15_000)),
        "topk, 5 of 64 rows": _Case(lambda x: x.topk(5), (64, 3200)),
        "sort": _Case(lambda x: x.sort(), (1, 15_000)),
        "LSTM of 256": _Case(lstm, (1, 20, 256)),
        "LSTM of 256, quantized": _Case(lstm, (1, 20, 256), is_quantized=True),
    }


def _time_case(case: _Case) -> list[float]:
    """Returns the seconds of qtensor at both lengths, and of float PyTorch at the longer."""
    rows, length, *rest = case.shape
    short, long = torch.randn(case.shape), torch.randn(rows, _FACTOR * length, *rest)
    model: Any = case.model
    fast = qt.compile(
        qt.quantize(model, [short], progress=False) if case.is_quantized else model,
        (short,),
        names=[(None, "length", *[None] * len(rest))],
        dynamic={"length": _FACTOR * length},
        threads=1,
        progress=False,
    )
    calls = [partial(fast, short), partial(fast, long), partial(model, long)]
    return interleave(calls, _ROUNDS, lambda _: None)


def _time_compiling(steps: int) -> float:
    def chain(x: Tensor) -> Tensor:
        for _ in range(steps):
            x = torch.tanh(x * 1.01) + 0.01
        return x

    start = time.process_time()
    qt.compile(chain, (torch.ones(64),), cache=False, progress=False)
    return time.process_time() - start


def main() -> None:
    argparse.ArgumentParser(prog="./dev bench growth", description=__doc__).parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    table = Table("Op", "Length", "ms", f"Over a {_FACTOR}th as long", "Over PyTorch")
    for name, case in _list_cases().items():
        short, long, eager = _time_case(case)
        figures = (f"{figure:.2f}" for figure in (long * 1e3, long / short, long / eager))
        table.add_row(name, f"{_FACTOR * case.shape[1]:,}", *figures)
    console = Console()
    console.print(table)
    for steps in _CHAIN_STEPS:
        console.print(f"A chain of {3 * steps} ops compiles in {_time_compiling(steps):.1f} s")


if __name__ == "__main__":
    main()
