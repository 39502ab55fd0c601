"""Has every engine build one workload in its own process, checks the results, and times them."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch

from bench import BenchError, runner, timing
from bench.accuracy import Checker
from bench.cuda.device.workers import Worker, WorkerError
from bench.engines import QTENSOR, Engine
from bench.engines.ours import WITH_PADDING
from bench.workload import Workload

Progress = Callable[[str], None]

_BUSY_CPUS = 0.25
# A process that takes longer than these is taken to hang.
_BUILD_SECONDS = 1200
_RUN_SECONDS = 600


@dataclass(frozen=True)
class Entrant:
    """A variant that is loaded, and gives right results."""

    engine: Engine
    settings: str
    error: float
    costs: runner.Costs


@dataclass(frozen=True)
class Score(Entrant):
    seconds: float


@dataclass
class Result:
    workload: Workload
    weights: str = ""
    variants: dict[int, list[Score]] = field(default_factory=dict)
    """By thread count."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def scores(self) -> dict[int, dict[Engine, Score]]:
        """Each engine's fastest variant, by thread count. qtensor's takes no option."""
        return {
            threads: {
                score.engine: score
                for score in sorted(scores, key=lambda score: -score.seconds)
                if score.settings != WITH_PADDING
            }
            for threads, scores in self.variants.items()
        }

    def ratio(self, threads: int, own: Score | None = None) -> float | None:
        """The fastest int8 peer's time over that of `own`, which is qtensor's best by default."""
        scores = self.scores[threads]
        peers = [score.seconds for engine, score in scores.items() if engine.peer]
        own = own or scores.get(QTENSOR)
        return min(peers) / own.seconds if peers and own else None


@torch.no_grad()
def measure(
    workload: Workload,
    workers: Mapping[Engine, Worker],
    threads: Sequence[int],
    rounds: int,
    progress: Progress,
) -> Result:
    result = Result(workload)
    progress("calibrating")
    try:
        case = workload.load()
        checker = Checker(case)
    except Exception as error:
        result.failures.append(f"the reference model: {type(error).__name__}: {error}")
        return result
    result.weights = case.weights

    variants: list[tuple[Engine, str]] = []
    for engine, worker in workers.items():
        progress(f"building for {engine.title}")
        with _leaving_out(result, engine, "building"):
            built = worker.call(_BUILD_SECONDS, runner.build, engine, workload)
            variants += [(engine, settings) for settings in built]

    for count in threads:
        progress(f"checking at threads={count}")
        entrants = []
        for engine, settings in variants:
            with _leaving_out(result, engine, settings):
                request = engine, workload, settings, count
                trial = workers[engine].call(_RUN_SECONDS, runner.try_out, *request)
                if isinstance(trial, str):
                    raise BenchError(trial)
                loss = checker.check(trial.outputs, trial.source_outputs, may_saturate=engine.peer)
                entrants.append(Entrant(engine, settings, loss, trial.costs))
        result.variants[count] = _race(entrants, workers, result, count, rounds, progress)
    return result


def _race(
    entrants: list[Entrant],
    workers: Mapping[Engine, Worker],
    result: Result,
    threads: int,
    rounds: int,
    progress: Progress,
) -> list[Score]:
    turns: dict[Entrant, list[timing.Turn]] = {entrant: [] for entrant in entrants}

    def give_turn(entrant: Entrant) -> None:
        if entrant not in turns:
            return
        # An entrant whose turn fails is not put back.
        earlier = turns.pop(entrant)
        with _leaving_out(result, entrant.engine, entrant.settings):
            request = entrant.engine, result.workload, entrant.settings, threads
            turn = workers[entrant.engine].call(_RUN_SECONDS, runner.take_turn, *request)
            turns[entrant] = [*earlier, turn]

    timing.alternate(
        [partial(give_turn, entrant) for entrant in entrants],
        rounds,
        lambda index: progress(f"timing at threads={threads}, round {index + 1} of {rounds}"),
    )
    loads = [turn.foreign_cpus for own in turns.values() for turn in own]
    if loads and (load := statistics.mean(loads)) > _BUSY_CPUS:
        result.notes.append(f"other work took {load:.1f} CPUs while timing at threads={threads}")
    return [
        Score(**vars(entrant), seconds=timing.median(turns[entrant]))
        for entrant in entrants
        if entrant in turns
    ]


@contextmanager
def _leaving_out(result: Result, engine: Engine, what: str) -> Iterator[None]:
    """The other variants are still measured. Only a fault of qtensor's fails the run."""
    try:
        yield
    except (BenchError, WorkerError) as error:
        messages = result.failures if engine == QTENSOR else result.notes
        messages.append(f"{engine.title} ({what}) is left out: {error}")
