"""Estimates how well each launch would keep many threads busy, on a machine that has few.

Each launch is cut as for that many threads, and its shares are timed one after another on one
core. With a core for each, a launch would last as long as its slowest share.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.table import Table

import qtensor as qt
from bench import BenchError, networks, runner
from bench.case import Array
from bench.encoder_case import EncoderCase
from bench.encoders import ENCODERS
from bench.workload import Workload
from qtensor import _runtime
from utils import pypi

_NETWORKS = ("resnet50", "mobilenet_v2", "minilm", "bert_base")
_TEXT_ENCODERS = [name for name, encoder in ENCODERS.items() if encoder.reads_text]
_BATCHES, _TOKENS = (1, 16), (12, 128)
_WORST_KINDS = 3


@dataclass(frozen=True)
class Shares:
    modules: list[str]
    seconds: Array
    """By launch, and then by thread."""

    @property
    def total(self) -> float:
        return float(self.seconds.sum())

    @property
    def span(self) -> float:
        """The time of a run in which each share has a core."""
        return float(self.seconds.max(1).sum())

    def find_worst(self, whole: "Shares") -> list[tuple[str, float]]:
        """The kinds of module that most exceed an even part of `whole`, with that over the span."""
        excess = self.seconds.max(1) - whole.seconds[:, 0] / self.seconds.shape[1]
        by_kind: dict[str, float] = defaultdict(float)
        for module, seconds in zip(self.modules, excess, strict=True):
            by_kind[re.sub(r"(?<=\.)\d+(?=\.)", "*", module)] += seconds / self.span
        return sorted(by_kind.items(), key=lambda item: -item[1])[:_WORST_KINDS]


def time_shares(
    model: _runtime.Executable, inputs: Sequence[Array], threads: Sequence[int], rounds: int
) -> list[Shares]:
    """The best time of each share, for each number of threads in turns."""
    runs = [[model.profile_shares(inputs, count) for count in threads] for _ in range(rounds)]
    modules = [module for module, _ in runs[0][0]]
    return [
        Shares(modules, np.min([[shares for _, shares in run] for run in own], axis=0))
        for own in zip(*runs, strict=True)
    ]


def _compile(name: str) -> Iterator[tuple[str, _runtime.Executable, list[Array]]]:
    """Yields a title, the model of the README's two calls, and its inputs, at each size."""

    def load(fast: qt.CompiledModel) -> _runtime.Executable:
        return _runtime.Executable(fast._engine.to_bytes(), 1)

    case = Workload(name, 1).load()
    batches = case.user_batches()
    int8 = qt.quantize(case.model, batches)
    if isinstance(case, EncoderCase):
        model = load(qt.compile(int8, batches[0], **case.dynamic_options))
        for rows in _BATCHES:
            for tokens in _TOKENS:
                batch = case.encoder.filled(rows, tokens)[1][0]
                yield f"{rows} x {tokens}", model, [x.numpy() for x in batch.values()]
        return
    for rows in _BATCHES:
        images = case.example[0].repeat(rows, 1, 1, 1)
        yield str(rows), load(qt.compile(int8, (images,))), [images.numpy()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench balance", description=__doc__)
    parser.add_argument("networks", nargs="*", default=_NETWORKS, metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=int, default=[16, 64], help="(default: 16 64)")
    parser.add_argument("--rounds", type=int, default=5, help="the best counts (default: 5)")
    options = parser.parse_args()
    if unknown := set(options.networks) - {*networks.names(), *_TEXT_ENCODERS}:
        parser.error(f"{min(unknown)!r} is neither a classifier of images nor a text encoder")
    if options.rounds < 1 or not all(1 <= count <= 1024 for count in options.threads):
        parser.error("give at least one round, and from 1 to 1024 threads")
    runner.configure_process()

    columns = "ms on one", "Threads", "Work", "Balance", "Speed-up", "Span, us", "Most of the loss"
    table = Table("Network", "Batch", "Launches", *columns)
    table.caption = (
        "Work is the sum of all shares over the time on one thread. The span is the sum of each "
        "launch's slowest share, and the balance is the sum of its mean share over that"
    )
    for name in options.networks:
        for size, model, inputs in _compile(name):
            whole, *cut = time_shares(model, inputs, [1, *options.threads], options.rounds)
            for threads, shares in zip(options.threads, cut, strict=True):
                table.add_row(
                    *(name, size, str(len(whole.modules)), f"{1e3 * whole.total:.1f}"),
                    str(threads),
                    f"{shares.total / whole.total:.2f}",
                    f"{shares.total / threads / shares.span:.0%}",
                    f"{whole.total / shares.span:.1f}",
                    f"{1e6 * shares.span:.0f}",
                    "\n".join(f"{part:.0%} {kind}" for kind, part in shares.find_worst(whole)),
                )
    Console(width=None if sys.stdout.isatty() else 160).print(table)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, pypi.InstallError) as error:
        sys.exit(f"balance: {error}")
