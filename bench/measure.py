"""Builds, checks and times every engine on one case."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from bench import BenchError, timing
from bench.accuracy import Checker
from bench.case import Case, Run
from bench.compile_cost import CompileCost
from bench.encoder_case import EncoderCase
from bench.engines import Engine, NotInt8Error, Variant

Progress = Callable[[str], None]

_BUSY_CPUS = 0.25


@dataclass(frozen=True)
class Score:
    engine: Engine
    settings: str
    seconds: float
    error: float
    compile_cost: CompileCost | None


@dataclass
class Result:
    network: str
    weights: str
    has_recipes: bool
    """Whether the variants are quantized in different ways, so that each is worth showing."""
    reference_error: float | None = None
    variants: dict[int, list[Score]] = field(default_factory=dict)
    """By thread count."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def scores(self) -> dict[int, dict[Engine, Score]]:
        """Each engine's fastest variant, by thread count."""
        return {
            threads: {s.engine: s for s in sorted(scores, key=lambda score: -score.seconds)}
            for threads, scores in self.variants.items()
        }


@dataclass(frozen=True)
class _Entrant:
    engine: Engine
    settings: str
    run: Run
    error: float
    compile_cost: CompileCost | None


def measure(
    case: Case, engines: Sequence[Engine], threads: Sequence[int], rounds: int, progress: Progress
) -> Result:
    result = Result(case.name, case.weights, isinstance(case, EncoderCase))
    progress("calibrating")
    with _recording_failure(result, "the reference model"):
        checker = Checker(case)
        result.reference_error = checker.reference_error
    if result.failures:
        return result

    variants: dict[Engine, list[Variant]] = {}
    for engine in engines:
        progress(f"building for {engine.title}")
        with _recording_failure(result, engine.title):
            variants[engine] = engine.variants(case)

    for count in threads:
        progress(f"checking at threads={count}")
        entrants = []
        for engine, options in variants.items():
            entrants += _qualify(engine, options, count, checker, result)
        with _noting_foreign_load(result, count):
            result.variants[count] = _race(entrants, case, count, rounds, progress)
    return result


def _qualify(
    engine: Engine, variants: list[Variant], threads: int, checker: Checker, result: Result
) -> list[_Entrant]:
    """The variants that run the intended kernels and give right results."""
    entrants = []
    skipped = 0
    for variant in variants:
        name = f"{engine.title} ({variant.settings})"
        with _recording_failure(result, name):
            try:
                run = variant.start(threads)
            except NotInt8Error as reason:
                result.notes.append(f"{name} is left out: it {reason}")
                skipped += 1
                continue
            error = checker.check(run, may_saturate=engine.peer, source=variant.source)
            cost = variant.compile_cost() if variant.compile_cost else None
            entrants.append(_Entrant(engine, variant.settings, run, error, cost))
    if skipped == len(variants):
        result.failures.append(f"{engine.title}: no variant runs in int8")
    return entrants


def _race(
    entrants: list[_Entrant], case: Case, threads: int, rounds: int, progress: Progress
) -> list[Score]:
    medians = timing.interleave(
        [partial(entrant.run, case.inputs[0]) for entrant in entrants],
        rounds,
        lambda index: progress(f"timing at threads={threads}, round {index + 1} of {rounds}"),
    )
    return [
        Score(entrant.engine, entrant.settings, seconds, entrant.error, entrant.compile_cost)
        for entrant, seconds in zip(entrants, medians, strict=True)
    ]


@contextmanager
def _noting_foreign_load(result: Result, threads: int) -> Iterator[None]:
    start, foreign = time.monotonic(), timing.foreign_cpu_seconds()
    yield
    # The counters are too coarse to judge less than a second.
    load = (timing.foreign_cpu_seconds() - foreign) / max(time.monotonic() - start, 1)
    if load > _BUSY_CPUS:
        result.notes.append(f"other work took {load:.1f} CPUs while timing at threads={threads}")


@contextmanager
def _recording_failure(result: Result, who: str) -> Iterator[None]:
    """One engine's failure fails the run, but the others are still measured."""
    try:
        yield
    except BenchError as error:
        result.failures.append(f"{who}: {error}")
    except Exception as error:
        result.failures.append(f"{who}: {type(error).__name__}: {error}")
