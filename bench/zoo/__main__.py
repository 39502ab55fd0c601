"""Runs the models of the zoo, and prints the manual's table."""

import argparse
import json
import multiprocessing
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from bench import BUILD, machine, zoo
from bench.zoo.measure import Result, measure
from bench.zoo.models import MODELS

_TITLES = (
    *("Model", "Agreement with float", "Error", "NNCF's", "In integers"),
    *("File, MB", "Of float", "Quantize, s", "Compile, s"),
)


def _format(results: Iterable[Result]) -> str:
    rows = [
        (
            f"`{MODELS[own.name][1].partition('/')[2]}`",
            own.agreement,
            f"{own.error:.1%}",
            "Fails" if own.nncf_error is None else f"{own.nncf_error:.1%}",
            f"{own.integer_share:.1%}",
            f"{own.size / 1e6:.0f}",
            f"{own.size / own.float_size:.0%}",
            f"{own.quantizing:.0f}",
            f"{own.compiling:.0f}",
        )
        for own in results
    ]
    header, *body = (f"| {' | '.join(row)} |" for row in (_TITLES, *rows))
    return "\n".join([header, "|---" * len(_TITLES) + "|", *body])


def _read(path: Path) -> list[Result]:
    """Returns the last result of each model."""
    lines = path.read_text().splitlines() if path.exists() else []
    latest = {own["name"]: Result(**own) for own in map(json.loads, lines)}
    return [latest[name] for name in MODELS if name in latest]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench zoo", description=zoo.__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(MODELS)} (default: all)"
    )
    text = "where each result is appended; the table has the last of each model"
    parser.add_argument("--results", type=Path, default=BUILD / "zoo.jsonl", help=text)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"unknown model {unknown[0]!r}: choose from {', '.join(MODELS)}")

    misses = []
    for name in options.names or MODELS:
        print(f"Measuring {name}", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                result = process.submit(measure, name).result()
            except Exception as error:
                misses.append(f"{name}: {type(error).__name__}: {error}")
                continue
        misses += result.misses
        with options.results.open("a") as file:
            print(json.dumps(asdict(result)), file=file)
    print(machine.describe(), _format(_read(options.results)), sep="\n\n")
    for miss in misses:
        print(miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
