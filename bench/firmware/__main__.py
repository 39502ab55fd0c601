"""Counts the instructions of small networks on emulated microcontrollers, beside CMSIS-NN's."""

import argparse
import math
import statistics
import sys
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.table import Table
from torch import nn

import qtensor as qt
from bench import BenchError
from bench.firmware import peers
from bench.firmware.networks import NETWORKS
from examples.firmware.boards import BOARDS, BoardError
from examples.firmware.harness import measure


@dataclass(frozen=True)
class Result:
    network: str
    target: str
    instructions: int
    # In the order of `_BYTES`.
    sizes: tuple[int, ...]

    @property
    def lead(self) -> float | None:
        """CMSIS-NN's instructions divided by ours."""
        theirs = peers.CMSIS_NN_INSTRUCTIONS.get(self.target, {}).get(self.network)
        return theirs / self.instructions if theirs else None


_BYTES = ("Arena", "In and out", "Stack", "Code", "Weights")


def run(name: str, int8: nn.Module, target: str) -> Result:
    x = NETWORKS[name].draw()
    fast = qt.compile(int8, (x,), target=target)
    assert isinstance(fast, qt.Firmware)
    codes = fast.inputs[0].quantize(x.numpy())
    (call,) = measure(fast, [(codes,)])
    if call.status or not np.array_equal(call.results[0], fast(codes)):
        raise BenchError(f"{name} on {target} does not give the interpreter's result")
    crossing = (*fast.inputs, *fast.outputs)
    buffers = sum(math.prod(c.shape) * np.dtype(c.dtype).itemsize for c in crossing)
    size = fast.footprint
    return Result(
        name, target, call.instructions, (size.arena, buffers, size.stack, size.code, size.weights)
    )


def tabulate(target: str, results: list[Result]) -> Table:
    table = Table("Network", title=f"{target}, on QEMU's {BOARDS[target].machine}")
    for column in ("Instructions", "Per MAC", "Lead", "TFLM's arena", *_BYTES):
        table.add_column(column, justify="right")
    for result in results:
        activations = peers.TFLITE_MICRO_ACTIVATIONS.get(result.network)
        table.add_row(
            result.network,
            f"{result.instructions:,}",
            f"{result.instructions / NETWORKS[result.network].count_multiplies():.2f}",
            f"{result.lead:.2f}" if result.lead else "",
            f"{activations:,}" if activations else "",
            *(f"{size:,}" for size in result.sizes),
        )
    if leads := [result.lead for result in results if result.lead]:
        table.caption = (
            "The lead is CMSIS-NN's instructions divided by qtensor's. "
            f"Its geometric mean is {statistics.geometric_mean(leads):.2f}."
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench firmware", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--target", action="append", choices=BOARDS, help="default: all")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NETWORKS]:
        parser.error(f"there is no network {unknown[0]!r}; there are {', '.join(NETWORKS)}")
    targets = options.target or list(BOARDS)
    for target in targets:
        if missing := BOARDS[target].find_missing():
            sys.exit(f"{parser.prog}: {missing}")

    models = {name: NETWORKS[name].quantize() for name in options.names or NETWORKS}
    console = Console(width=None if sys.stdout.isatty() else 130)
    try:
        for target in targets:
            console.print(tabulate(target, [run(*item, target) for item in models.items()]))
    except (BenchError, BoardError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
