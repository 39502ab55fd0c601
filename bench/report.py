"""Prints the results."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench import instruction_sets, machine
from bench.encoders import ENCODERS
from bench.engines import QTENSOR, Engine
from bench.measure import Result, Score

_MISSING = "-"
_FILE_WIDTH = 160


def show(results: Sequence[Result], versions: Mapping[Engine, str], widths: str) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = _FILE_WIDTH
    engines = list(versions)
    console.print(machine.describe())
    console.print(", ".join(f"{engine.title} {version}" for engine, version in versions.items()))
    if limit := instruction_sets.describe_limit():
        console.print(limit)
    console.print(f"With {widths}. Settings give the bits of activations x weights.\n")
    console.print(_times(results, engines))
    texts = [result for result in results if result.workload.text]
    for title, some in (("all cases", results), ("text encoders", texts)):
        if summary := summarize(some):
            console.print(f"Best peer / ours, {title}: {summary}")
    console.print()
    console.print(_by_engine("Fastest settings", results, engines, lambda score: score.settings))
    int8 = [engine for engine in engines if engine.peer or engine == QTENSOR]
    console.print(_by_engine("Resident MB", results, int8, lambda s: _mb(s.costs.resident_bytes)))
    for result in results:
        if result.workload.network in ENCODERS:
            console.print(_variants(result))
    if (costs := _networks(results)).rows:
        console.print(costs)
    for result in results:
        name = _name(result)
        # The same message can come up at each thread count.
        for note in dict.fromkeys(result.notes):
            console.print(f"{name}: {note}", soft_wrap=True)
        for failure in dict.fromkeys(result.failures):
            console.print(f"FAILED {name}: {failure}", style="red", soft_wrap=True)


def summarize(results: Sequence[Result]) -> str | None:
    ratios = [
        (ratio, f"{_name(result)}, threads={threads}")
        for result in results
        for threads in result.variants
        if (ratio := result.ratio(threads))
    ]
    if not ratios:
        return None
    mean, (least, where) = statistics.geometric_mean(r for r, _ in ratios), min(ratios)
    return f"geometric mean {mean:.2f} of {len(ratios)}, least {least:.2f} ({where})"


def _times(results: Sequence[Result], engines: list[Engine]) -> Table:
    titles = (engine.title for engine in engines)
    title = "Median ms (relative L2 error against float)"
    table = _table(title, "Threads", *titles, "Best peer / ours", "Our share of peak")
    for result in results:
        for threads, scores in result.scores.items():
            times = _cells(scores, engines, lambda s: f"{_ms(s.seconds)} ({s.error:.1%})")
            ours, share = scores.get(QTENSOR), _MISSING
            if ours and ours.costs.peak_seconds:
                share = f"{ours.costs.peak_seconds / ours.seconds:.0%}"
            table.add_row(*_key(result), str(threads), *times, _ratio(result.ratio(threads)), share)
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
            if not (cost := score.costs.compiling):
                continue
            compiling = f"{cost.seconds:.1f}", f"{cost.peak_bytes / 1e9:.2f}"
            loading = _mb(cost.file_bytes), f"{score.costs.load_seconds * 1e3:.0f}"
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
    return result.workload.title, str(result.workload.batch)


def _name(result: Result) -> str:
    return f"{result.workload.title}, batch {result.workload.batch}"


def _cells(
    scores: Mapping[Engine, Score], engines: list[Engine], show: Callable[[Score], str]
) -> Iterable[str]:
    return (show(scores[engine]) if engine in scores else _MISSING for engine in engines)
