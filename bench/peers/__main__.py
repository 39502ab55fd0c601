"""Times qt.quantize and qt.compile, with no option, beside PyTorch, ONNX Runtime and OpenVINO.

Each peer gets its fastest recipe that does not saturate, and every result is checked.
With no option, ./dev bench generation follows.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

import qtensor as qt
from bench import BenchError, chart, instruction_sets, machine, networks, report, runner
from bench.cuda.device.workers import Worker, WorkerError
from bench.encoder_case import RECIPES, TEXTS
from bench.encoders import ENCODERS
from bench.engines import ENGINES, Engine
from bench.measure import Result, measure
from bench.workload import Workload
from utils import pypi

_EQUAL_BITS_NETWORKS = [*networks.DEFAULT, "minilm", "vit_base"]
_NETWORKS = [
    *networks.DEFAULT,
    *("resnext50_32x4d", "convnext_tiny", networks.UNET),
    *("minilm", "bert_base", "vit_base", "whisper_tiny"),
]
_IMPORT_SECONDS = 300


def main() -> int:
    options = _parse_options()
    instruction_sets.hold_peers(options.target)
    runner.configure_process()
    # Python's resource tracker would warn of the locks that the engines hold when they are ended.
    os.environ["PYTHONWARNINGS"] = "ignore"
    engines = [engine for name, engine in ENGINES.items() if name in options.engines]
    progress = _progress()
    progress("loading the peers (the first run installs them)")
    _activate(engines)
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(Worker()) for engine in engines}
        versions = {engine: _version(engine, worker) for engine, worker in workers.items()}
        results = [_run(workload, workers, options, progress) for workload in _workloads(options)]
    progress("")
    widths = f"{options.bits}-bit weights for "
    widths += "all" if options.equal_bits else "the peers, and qtensor's defaults"
    report.show(results, versions, widths)
    if options.chart:
        chart.draw(results, f"{machine.describe()}, {widths}", options.chart)
    failed = any(result.failures for result in results)
    if not sys.argv[1:]:
        failed |= subprocess.run([sys.executable, "-m", "bench.generation"]).returncode != 0
    return int(failed)


def _workloads(options: argparse.Namespace) -> Iterator[Workload]:
    settings = options.target, options.bits, options.equal_bits, (*options.recipes,), options.seeded
    for name in options.networks:
        reads_text = name in ENCODERS and ENCODERS[name].reads_text
        for text in options.texts if reads_text else [None]:
            for batch in dict.fromkeys(batch for batch, _ in options.cases):
                if text is None or TEXTS[text].suits_batch(batch):
                    yield Workload(name, batch, text, *settings)


def _run(
    workload: Workload,
    workers: dict[Engine, Worker],
    options: argparse.Namespace,
    progress: Callable[[str], None],
) -> Result:
    def announce(step: str) -> None:
        progress(f"{workload.title} at batch {workload.batch}: {step}")

    threads = [count for batch, count in options.cases if batch == workload.batch]
    return measure(workload, workers, threads, options.rounds, announce)


def _activate(engines: list[Engine]) -> None:
    try:
        for engine in engines:
            for requirements in engine.requirements:
                pypi.activate(requirements)
    except pypi.InstallError as error:
        hint = "To run without the peers, pass --engines float pytorch qtensor."
        raise BenchError(f"{error}\n{hint}") from error


def _version(engine: Engine, worker: Worker) -> str:
    try:
        return worker.call(_IMPORT_SECONDS, engine.version)
    except WorkerError as error:
        raise BenchError(f"cannot import {engine.title}: {error}") from error


def _progress() -> Callable[[str], None]:
    """Shows the current step on stderr. A spinner's thread would disturb the timing."""
    console = Console(stderr=True)

    def show(step: str) -> None:
        text = f"\r\033[K{step}" if console.is_terminal else f"{step}\n"
        print(text, end="", file=sys.stderr, flush=True)

    return show


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench peers",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--networks",
        nargs="+",
        choices=[*networks.names(), *ENCODERS],
        metavar="NAME",
        help=f"torchvision classifiers; {networks.UNET}; {networks.SLOW_CORNER}, a dilated "
        f"depthwise convolution; or the encoders {', '.join(ENCODERS)}. With none: "
        f"{' '.join(_NETWORKS)}",
    )
    add(
        "--texts",
        nargs="+",
        choices=TEXTS,
        metavar="NAME",
        help="what text encoders read: a passage of 128 tokens in each row; at batch 1 a query of "
        "12; or in larger batches sentences of unequal length. With none, all three",
    )
    add(
        "--recipes",
        nargs="+",
        choices=RECIPES,
        default=[],
        metavar="NAME",
        help="compare as --bits does, but with encoders quantized for qtensor in these ways",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=[name for name, engine in ENGINES.items() if not engine.optional],
        metavar="NAME",
        help=f"the engines to run, from {', '.join(ENGINES)}",
    )
    add(
        "--cases",
        nargs="+",
        type=_case,
        default=[(1, 1), (1, 2), (16, 2)],
        metavar="BATCHxTHREADS",
        help="the inputs of a call, and the threads that it runs on",
    )
    add(
        "--bits",
        type=int,
        choices=(7, 8),
        help="compare on equal bit widths: all weights have this one, and all layers are in int8. "
        "The default is then seven of the networks, and passages only",
    )
    add("--chart", type=Path, metavar="FILE", help="where to draw the ratios, as .svg or .png")
    add("--rounds", type=_positive, default=10, metavar="N", help="turns that each engine gets")
    add(
        "--target",
        choices=["cpu", *qt.available_targets()],
        default="cpu",
        help="qtensor's target; naming one holds PyTorch and OpenVINO to its instructions",
    )
    add("--seeded", action="store_true", help="use seeded weights instead of downloading any")
    options = parser.parse_args()
    options.equal_bits = bool(options.bits or options.recipes)
    options.bits = options.bits or machine.widest_exact_weights(options.target)
    options.texts = options.texts or (["passage"] if options.equal_bits else [*TEXTS])
    usual = _EQUAL_BITS_NETWORKS if options.equal_bits else _NETWORKS
    options.networks = options.networks or [
        name for name in usual if not (options.seeded and name in ENCODERS)
    ]
    if options.seeded and (encoders := ENCODERS.keys() & options.networks):
        parser.error(f"{min(encoders)} has no seeded weights")
    if not any(_workloads(options)):
        parser.error("a query needs batch 1, and sentences a larger batch")
    return options


def _case(text: str) -> tuple[int, int]:
    batch, _, threads = text.partition("x")
    return _positive(batch), _positive(threads)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, pypi.InstallError) as error:
        sys.exit(f"\nbench: {error}")
