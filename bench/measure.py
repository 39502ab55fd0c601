"""Builds, checks and times every engine on one case."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from bench import BenchError, memory, timing
from bench.accuracy import Checker
from bench.case import Case, Run
from bench.compile_cost import CompileCost
from bench.encoder_case import EncoderCase
from bench.engines import QTENSOR, Engine, NotInt8Error, Variant

Progress = Callable[[str], None]

_BUSY_CPUS = 0.25


@dataclass(frozen=True)
class Entrant:
    """A variant that is loaded, and gives right results."""

    engine: Engine
    settings: str
    error: float
    load_seconds: float
    resident_bytes: int
    """What the process grew by in loading it and calling it."""
    compile_cost: CompileCost | None
    peak_seconds: float | None


@dataclass(frozen=True)
class Score(Entrant):
    seconds: float


@dataclass
class Result:
    network: str
    batch: int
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

    def ratio(self, threads: int, own: Score | None = None) -> float | None:
        """The fastest int8 peer's time over that of `own`, which is qtensor's best by default."""
        scores = self.scores[threads]
        peers = [score.seconds for engine, score in scores.items() if engine.peer]
        own = own or scores.get(QTENSOR)
        return min(peers) / own.seconds if peers and own else None


def measure(
    case: Case, engines: Sequence[Engine], threads: Sequence[int], rounds: int, progress: Progress
) -> Result:
    result = Result(case.name, len(case.example[0]), case.weights, isinstance(case, EncoderCase))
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
        entrants: list[tuple[Entrant, Run]] = []
        for engine, options in variants.items():
            entrants += _qualify(engine, options, case, count, checker, result)
        with _noting_foreign_load(result, count):
            result.variants[count] = _race(entrants, case, count, rounds, progress)
    return result


def _qualify(
    engine: Engine,
    variants: list[Variant],
    case: Case,
    threads: int,
    checker: Checker,
    result: Result,
) -> list[tuple[Entrant, Run]]:
    """The variants that run the intended kernels and give right results."""
    entrants = []
    skipped = 0
    for variant in variants:
        name = f"{engine.title} ({variant.settings})"
        with _recording_failure(result, name):
            before, start = memory.resident_bytes(), time.perf_counter()
            try:
                run = variant.start(threads)
            except NotInt8Error as reason:
                result.notes.append(f"{name} is left out: it {reason}")
                skipped += 1
                continue
            load_seconds = time.perf_counter() - start
            run(case.inputs[0])
            resident = memory.resident_bytes() - before
            try:
                error = checker.check(run, may_saturate=engine.peer, source=variant.source)
            except BenchError as reason:
                if not engine.peer:
                    raise
                result.notes.append(f"{name} is left out for a {reason}")
                skipped += 1
                continue
            peak = variant.peak_seconds() if variant.peak_seconds else None
            entrant = Entrant(
                engine, variant.settings, error, load_seconds, resident, variant.compile_cost, peak
            )
            entrants.append((entrant, run))
    if skipped == len(variants):
        result.failures.append(f"{engine.title}: no variant runs in int8 and is right")
    return entrants


def _race(
    entrants: list[tuple[Entrant, Run]], case: Case, threads: int, rounds: int, progress: Progress
) -> list[Score]:
    medians = timing.interleave(
        [partial(run, case.inputs[0]) for _, run in entrants],
        rounds,
        lambda index: progress(f"timing at threads={threads}, round {index + 1} of {rounds}"),
    )
    return [
        Score(**vars(entrant), seconds=seconds)
        for (entrant, _), seconds in zip(entrants, medians, strict=True)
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
