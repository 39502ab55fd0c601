"""Prints the results."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.engines import QTENSOR, Engine
from bench.measure import Result, Score

_MISSING = "-"
_FILE_WIDTH = 120


def show(
    results: Sequence[Result], versions: Mapping[Engine, str], batch: int, rounds: int
) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = _FILE_WIDTH
    engines = list(versions)
    console.print(f"{_cpu()}, Python {platform.python_version()}")
    console.print(", ".join(f"{engine.title} {version}" for engine, version in versions.items()))
    console.print(
        "Weights have a scale per channel. Activations x weights are 8x8 bits, or as shown.\n"
    )
    console.print(_times(results, engines, f"Median ms at batch {batch}, over {rounds} rounds"))
    console.print(_errors(results, engines))
    console.print(_settings(results, engines))
    for result in results:
        if result.has_recipes:
            console.print(_variants(result))
    console.print(_networks(results))
    for result in results:
        # The same message can come up at each thread count.
        for note in dict.fromkeys(result.notes):
            console.print(f"{result.network}: {note}", soft_wrap=True)
        for failure in dict.fromkeys(result.failures):
            console.print(f"FAILED {result.network}: {failure}", style="red", soft_wrap=True)


def _times(results: Sequence[Result], engines: list[Engine], title: str) -> Table:
    table = _table(title, "Threads", *(engine.title for engine in engines), "Best peer / ours")
    for result in results:
        for threads, scores in result.scores.items():
            times = (_ms(scores[e].seconds) if e in scores else _MISSING for e in engines)
            table.add_row(result.network, str(threads), *times, _ratio(scores, scores.get(QTENSOR)))
    return table


def _errors(results: Sequence[Result], engines: list[Engine]) -> Table:
    titles = (engine.title for engine in engines)
    table = _table("Relative L2 error against float", "Exact int8", *titles)
    for result in results:
        worst = (max((s.error for s in _scores_of(result, e)), default=None) for e in engines)
        errors = (result.reference_error, *worst)
        table.add_row(result.network, *(_MISSING if e is None else f"{e:.1%}" for e in errors))
    return table


def _settings(results: Sequence[Result], engines: list[Engine]) -> Table:
    table = _table("Fastest settings", "Threads", *(engine.title for engine in engines))
    for result in results:
        for threads, scores in result.scores.items():
            settings = (scores[e].settings if e in scores else _MISSING for e in engines)
            table.add_row(result.network, str(threads), *settings)
    return table


def _variants(result: Result) -> Table:
    timed = (title for count in result.variants for title in (f"ms on {count}", "Best peer / this"))
    table = _table("Every variant, by threads", "Engine", "Settings", "Error", *timed)
    rows: dict[tuple[Engine, str], dict[int, Score]] = {}
    for threads, scores in result.variants.items():
        for score in scores:
            rows.setdefault((score.engine, score.settings), {})[threads] = score
    for (engine, settings), row in rows.items():
        cells = [f"{max(score.error for score in row.values()):.1%}"]
        for threads, best in result.scores.items():
            own = row.get(threads)
            cells += [_ms(own.seconds) if own else _MISSING, _ratio(best, own)]
        table.add_row(result.network, engine.title, settings, *cells)
    return table


def _networks(results: Sequence[Result]) -> Table:
    table = _table("Networks", "Weights", "qtensor compile time", "Peak memory")
    for result in results:
        cells = (_MISSING, _MISSING)
        scores = (score for scores in result.variants.values() for score in scores)
        if costs := [score.compile_cost for score in scores if score.compile_cost]:
            seconds, peak = max(c.seconds for c in costs), max(c.peak_bytes for c in costs)
            cells = (f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB")
        table.add_row(result.network, result.weights, *cells)
    return table


def _table(title: str, *headers: str) -> Table:
    return Table(
        Column("Network", no_wrap=True),
        *(Column(header, justify="right", overflow="fold") for header in headers),
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )


def _scores_of(result: Result, engine: Engine) -> list[Score]:
    return [scores[engine] for scores in result.scores.values() if engine in scores]


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{3 if seconds < 1e-3 else 2}f}"


def _ratio(scores: Mapping[Engine, Score], own: Score | None) -> str:
    """Above 1, `own` is faster than every int8 peer."""
    peers = [score.seconds for engine, score in scores.items() if engine.peer]
    if not peers or own is None:
        return _MISSING
    return f"{min(peers) / own.seconds:.2f}"


def _cpu() -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    features = sorted({"avx2", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp"} & {*info.split()})
    details = ", ".join([f"{len(os.sched_getaffinity(0))} CPUs", *features])
    return f"{model[1] if model else platform.machine()} ({details})"
