"""The command line of a benchmark whose parts each make one table."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from bench.timing import interleave

Call = Callable[[], Any]


@dataclass(frozen=True)
class Timer:
    rounds: int
    threads: int
    quick: bool

    def time(self, calls: list[Call]) -> list[float]:
        return interleave(calls, 1 if self.quick else self.rounds, lambda _: None)


def ms_and_ratios(seconds: list[float]) -> list[str]:
    baseline, *others = seconds
    return [f"{1e3 * baseline:.3f}", *(f"{own / baseline:.2f}" for own in others)]


def run[T: Timer](
    parser: argparse.ArgumentParser, kind: type[T], parts: Mapping[str, Callable[[T], Table]]
) -> T:
    """Runs the chosen parts. The options, with any that `parser` has, are the fields of `kind`."""
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=20, help="turns for each call (default: 20)")
    parser.add_argument("--threads", type=int, default=1, help="(default: 1)")
    parser.add_argument("--quick", action="store_true", help="one round at tiny sizes, as a check")
    options = vars(parser.parse_args())
    names = options.pop("parts")
    if unknown := [name for name in names if name not in parts]:
        parser.error(f"unknown part {unknown[0]!r}: choose from {', '.join(parts)}")
    bench = kind(**options)
    if min(bench.rounds, bench.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    torch.set_grad_enabled(False)
    torch.set_num_threads(bench.threads)

    for name in names or parts:
        torch.manual_seed(0)
        Console().print(parts[name](bench))
    return bench
