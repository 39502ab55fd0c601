"""Times the thread pool with more threads than free cores, and measures it when it is idle."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

import qtensor as qt
from bench import networks
from bench.case import ConvolutionalCase
from bench.parts import ms_and_ratios
from bench.timing import interleave

_ROUNDS = 10


@contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench pool", description=__doc__)
    parser.add_argument("network", nargs="?", default="resnet18", help="(default: resnet18)")
    name = parser.parse_args().network
    if name not in networks.names():
        parser.error(f"unknown network {name!r}")
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")

    cpus = len(os.sched_getaffinity(0))
    counts = sorted({1, cpus, 2 * cpus, 8 * cpus})
    case = ConvolutionalCase(networks.load(name, pretrained=False), 1, "cpu")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.qtm")
        qt.compile(case.converted(), case.example).save(file)
        calls = [partial(qt.load(file, threads=count), *case.example) for count in counts]

    table = Table("Busy processes", *(f"Threads: {count}" for count in counts))
    table.title, table.caption = f"{name} on {cpus} CPUs", "ms, and times that"
    for busy in sorted({0, 1, cpus}):
        with _busy_processes(busy):
            table.add_row(str(busy), *ms_and_ratios(interleave(calls, _ROUNDS, lambda _: None)))
    Console().print(table)

    for call in calls:
        call()
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(1)
    print(f"In an idle second, all the pools took {(time.process_time() - start) * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
