"""Times qtensor beside PyTorch, ONNX Runtime and OpenVINO, and checks every result."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from rich.console import Console

import qtensor as qt
from bench import BenchError, chart, instruction_sets, machine, networks, report
from bench.case import Case, ConvolutionalCase
from bench.encoder_case import RECIPES, TOKENS, EncoderCase
from bench.encoders import ENCODERS
from bench.engines import ENGINES, Engine
from bench.measure import Result, measure
from utils import pypi

_DEFAULT_NETWORKS = [*networks.DEFAULT, "minilm", "vit_base"]


def main() -> int:
    options = _parse_options()
    instruction_sets.hold_peers(options.target)
    # torch.ao, TorchScript and its ONNX exporter warn of their deprecation at every step.
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    engines = [engine for name, engine in ENGINES.items() if name in options.engines]
    progress = _progress()
    progress("loading the peers (the first run installs them)")
    _activate(engines)
    versions = {engine: _version(engine) for engine in engines}
    results = [
        _run(name, batch, engines, options, progress)
        for name in options.networks
        for batch in dict.fromkeys(batch for batch, _ in options.cases)
    ]
    progress("")
    report.show(results, versions, options.bits)
    if options.chart:
        chart.draw(results, f"{machine.describe()}, {options.bits}-bit weights", options.chart)
    return 1 if any(result.failures for result in results) else 0


def _run(
    name: str,
    batch: int,
    engines: list[Engine],
    options: argparse.Namespace,
    progress: Callable[[str], None],
) -> Result:
    def announce(step: str) -> None:
        progress(f"{name} at batch {batch}: {step}")

    announce("loading")
    case: Case
    if name in ENCODERS:
        case = EncoderCase(name, batch, options.target, options.bits, options.recipes)
    else:
        network = networks.load(name, pretrained=not options.seeded)
        case = ConvolutionalCase(network, batch, options.target, options.bits)
    threads = [count for size, count in options.cases if size == batch]
    return measure(case, engines, threads, options.rounds, announce)


def _activate(engines: list[Engine]) -> None:
    try:
        for engine in engines:
            for requirements in engine.requirements:
                pypi.activate(requirements)
    except pypi.InstallError as error:
        hint = "To run without the peers, pass --engines float pytorch qtensor."
        raise BenchError(f"{error}\n{hint}") from error


def _version(engine: Engine) -> str:
    try:
        return engine.version()
    except ImportError as error:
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
        prog="bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "--networks",
        nargs="+",
        choices=[*networks.names(), *ENCODERS],
        default=_DEFAULT_NETWORKS,
        metavar="NAME",
        help=f"torchvision classifiers; {networks.SLOW_CORNER}, a dilated depthwise convolution; "
        f"or the encoders {', '.join(ENCODERS)}, of which those for text get {TOKENS} tokens",
    )
    add(
        "--recipes",
        nargs="+",
        choices=RECIPES,
        metavar="NAME",
        help="the ways in which an encoder is quantized for qtensor, if not as for the peers",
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
        help="the width of all weights; by default the most at which the peers are right",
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
    options.bits = options.bits or machine.widest_exact_weights(options.target)
    if options.seeded and options.networks is _DEFAULT_NETWORKS:
        options.networks = networks.DEFAULT
    if options.seeded and (encoders := ENCODERS.keys() & options.networks):
        parser.error(f"{min(encoders)} has no seeded weights")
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
