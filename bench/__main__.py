"""Times qtensor beside PyTorch, ONNX Runtime and OpenVINO, and checks every result."""

import argparse
import sys
import warnings
from collections.abc import Callable

import torch
from rich.console import Console

from bench import BenchError, networks, report
from bench.case import Case, ConvolutionalCase
from bench.encoder_case import RECIPES, TOKENS, EncoderCase
from bench.encoders import ENCODERS
from bench.engines import ENGINES, Engine
from bench.measure import Result, measure
from utils import pypi

_DEFAULT_NETWORKS = [*networks.DEFAULT, "minilm"]


def main() -> int:
    options = _parse_options()
    # torch.ao, TorchScript and its ONNX exporter warn of their deprecation at every step.
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    engines = [engine for name, engine in ENGINES.items() if name in options.engines]
    progress = _progress()
    if any(engine.from_pypi for engine in engines):
        progress("loading the peers (the first run installs them)")
        _activate_peers()
    versions = {engine: _version(engine) for engine in engines}
    results = [_run(name, engines, options, progress) for name in options.networks]
    progress("")
    report.show(results, versions, options.batch, options.rounds)
    return 1 if any(result.failures for result in results) else 0


def _run(
    name: str, engines: list[Engine], options: argparse.Namespace, progress: Callable[[str], None]
) -> Result:
    progress(f"{name}: loading")
    case: Case
    if name in ENCODERS:
        case = EncoderCase(name, options.batch, options.target, options.recipes)
    else:
        network = networks.load(name, pretrained=not options.seeded)
        case = ConvolutionalCase(network, options.batch, options.target)
    return measure(
        case, engines, options.threads, options.rounds, lambda step: progress(f"{name}: {step}")
    )


def _activate_peers() -> None:
    try:
        pypi.activate(pypi.PEERS)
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
        default=list(RECIPES),
        metavar="NAME",
        help="the ways in which an encoder is quantized for qtensor",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=list(ENGINES),
        metavar="NAME",
        help="the engines to run",
    )
    add("--threads", nargs="+", type=_positive, default=[1, 2], metavar="N", help="thread counts")
    add("--batch", type=_positive, default=1, metavar="N", help="inputs per call")
    add("--rounds", type=_positive, default=10, metavar="N", help="turns that each engine gets")
    add("--target", default="cpu", help="qtensor's target")
    add("--seeded", action="store_true", help="use seeded weights instead of downloading any")
    options = parser.parse_args()
    if options.seeded and options.networks is _DEFAULT_NETWORKS:
        options.networks = networks.DEFAULT
    if options.seeded and (encoders := ENCODERS.keys() & options.networks):
        parser.error(f"{min(encoders)} has no seeded weights")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, pypi.InstallError) as error:
        sys.exit(f"\nbench: {error}")
