"""Measures qt.transformers beside llama.cpp and CTranslate2, and prints Markdown tables.

The first run builds llama.cpp, which takes some minutes.
"""

import argparse
import importlib
import os
import sys
from importlib import metadata

from bench import BenchError, machine
from bench.cuda.device.workers import WorkerError
from bench.generation.contest import announce
from bench.generation.options import Options
from utils import pypi

# Each is a module with a function `report`.
_PARTS = ("accuracy", "speed", "speech", "billion")


def main() -> None:
    parts, options = _parse_options()
    announce("loading the peers (the first run installs them)")
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    for requirements in (pypi.FRONT_ENDS, pypi.GENERATION, pypi.LLAMA_CPP):
        pypi.activate(requirements)
    # These need the packages that have just become importable.
    from bench import runner
    from bench.generation import llama

    runner.configure_process()
    print(f"{machine.describe()}; {llama.describe()};", end=" ")
    print(f"CTranslate2 {metadata.version('ctranslate2')}\n", flush=True)
    for part in parts:
        importlib.import_module(f"bench.generation.{part}").report(options)


def _parse_options() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(prog="./dev bench generation", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=_PARTS, metavar="PART", help=f"from {', '.join(_PARTS)}")
    add("--bits", nargs="+", type=int, choices=(4, 8), default=[4, 8], help="of SmolLM2's weights")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=int, default=5, metavar="N", help="turns of each engine (default: 5)")
    add("--only", choices=("peers", "qtensor"), help="leave out the other side")
    given = parser.parse_args()
    if min(given.rounds, *given.threads) < 1:
        parser.error("--rounds and --threads must be positive")
    peers, own = given.only != "qtensor", given.only != "peers"
    return given.parts or [*_PARTS], Options(given.bits, given.threads, given.rounds, peers, own)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, WorkerError, pypi.InstallError) as error:
        sys.exit(f"generation: {error}")
