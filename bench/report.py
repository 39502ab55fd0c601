"""Prints the results."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench import instruction_sets, machine
from bench.engines import QTENSOR, Engine
from bench.measure import Result, Score

_MISSING = "-"
_FILE_WIDTH = 160


def show(results: Sequence[Result], versions: Mapping[Engine, str], bits: int) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = _FILE_WIDTH
    engines = list(versions)
    console.print(machine.describe())
    console.print(", ".join(f"{engine.title} {version}" for engine, version in versions.items()))
    if limit := instruction_sets.describe_limit():
        console.print(limit)
    console.print(f"Activations x weights are 8x{bits} bits, or as shown.\n")
    console.print(_times(results, engines))
    ratios = [ratio for r in results for threads in r.variants if (ratio := r.ratio(threads))]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        console.print(f"Best peer / ours: geometric mean {mean:.2f}, least {min(ratios):.2f}\n")
    console.print(_errors(results, engines))
    console.print(_by_engine("Fastest settings", results, engines, lambda score: score.settings))
    int8 = [engine for engine in engines if engine.peer or engine == QTENSOR]
    console.print(_by_engine("Resident MB", results, int8, lambda s: _mb(s.resident_bytes)))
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


def _times(results: Sequence[Result], engines: list[Engine]) -> Table:
    titles = (engine.title for engine in engines)
    table = _table("Median ms", "Threads", *titles, "Best peer / ours", "Our share of peak")
    for result in results:
        for threads, scores in result.scores.items():
            times = _cells(scores, engines, lambda score: _ms(score.seconds))
            ours, share = scores.get(QTENSOR), _MISSING
            if ours and ours.peak_seconds:
                share = f"{ours.peak_seconds / ours.seconds:.0%}"
            table.add_row(*_key(result), str(threads), *times, _ratio(result.ratio(threads)), share)
    return table


def _errors(results: Sequence[Result], engines: list[Engine]) -> Table:
    titles = (engine.title for engine in engines)
    table = _table("Relative L2 error against float", "Exact int8", *titles)
    for result in results:
        worst = (max((s.error for s in _scores_of(result, e)), default=None) for e in engines)
        errors = (result.reference_error, *worst)
        table.add_row(*_key(result), *(_MISSING if e is None else f"{e:.1%}" for e in errors))
    return table


def _by_engine(
    title: str, results: Sequence[Result], engines: list[Engine], show: Callable[[Score], str]
) -> Table:
    table = _table(title, "Threads", *(engine.title for engine in engines))
    for result in results:
        for threads, scores in result.scores.items():
            table.add_row(*_key(result), str(threads), *_cells(scores, engines, show))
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
        for threads in result.variants:
            own = row.get(threads)
            cells += (
                [_ms(own.seconds), _ratio(result.ratio(threads, own))] if own else [_MISSING] * 2
            )
        table.add_row(*_key(result), engine.title, settings, *cells)
    return table


def _networks(results: Sequence[Result]) -> Table:
    table = _table("qtensor's costs", "Weights", "Compile s", "Peak GB", "File MB", "Load ms")
    for result in results:
        for score in _scores_of(result, QTENSOR)[:1]:
            if not (cost := score.compile_cost):
                continue
            compiling = f"{cost.seconds:.1f}", f"{cost.peak_bytes / 1e9:.2f}"
            loading = _mb(cost.file_bytes), f"{score.load_seconds * 1e3:.0f}"
            table.add_row(*_key(result), result.weights, *compiling, *loading)
    return table


def _table(title: str, *headers: str) -> Table:
    return Table(
        Column("Network", no_wrap=True),
        *(Column(header, justify="right", overflow="fold") for header in ("Batch", *headers)),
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


def _mb(count: int) -> str:
    return f"{count / 1e6:.0f}"


def _ratio(ratio: float | None) -> str:
    return _MISSING if ratio is None else f"{ratio:.2f}"


def _key(result: Result) -> tuple[str, str]:
    return result.network, str(result.batch)


def _cells(
    scores: Mapping[Engine, Score], engines: list[Engine], show: Callable[[Score], str]
) -> Iterable[str]:
    return (show(scores[engine]) if engine in scores else _MISSING for engine in engines)
