"""Times engines on the same requests, in turns, each variant in a process of its own."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Protocol

from bench import BenchError, timing
from bench.cuda.device.workers import Worker

CONTEXT_LENGTH = 1024
"""The tokens that every cache has room for."""

# A variant stays in a contest if its trial takes at most this many times its engine's best.
_CLOSE = 1.1
_BUSY_CPUS = 0.25
# A process that takes longer than this is taken to hang.
_TURN_SECONDS = 600


@dataclass(frozen=True)
class Request:
    """A greedy generation that does not stop early."""

    title: str
    prompt: Sequence[int]
    new_tokens: int
    decode_only: bool = False
    """Whether the time runs from the first new token to the last, and not over the whole call."""
    features: Path | None = None
    """The .npy file that a speech model hears."""


@dataclass(frozen=True)
class Generation:
    tokens: list[int]
    seconds: float
    decode_seconds: float | None = None


class Generator(Protocol):
    def generate(self, request: Request) -> Generation: ...


class Variant(Hashable, Protocol):
    """One way to run an engine. It is sent to another process, which starts it."""

    @property
    def title(self) -> str:
        """The same for all variants that compete for one row of the results."""

    @property
    def settings(self) -> str: ...

    def start(self, threads: int) -> Generator: ...


@dataclass(frozen=True)
class Score:
    variant: Variant
    seconds: float
    tokens: list[int]


def hold(
    variants: Sequence[Variant], requests: Sequence[Request], threads: int, rounds: int
) -> dict[str, list[Score]]:
    """For each title, the median time of its fastest variant on each request."""
    with ExitStack() as stack:
        entrants = [_Entrant(v, threads, stack.enter_context(Worker())) for v in variants]
        rivals = defaultdict(list)
        for entrant in entrants:
            rivals[entrant.variant.title].append(entrant)
        finals = [pair for group in rivals.values() for pair in _hold_trials(group, requests)]
        timing.alternate(
            [partial(entrant.take_turn, request) for entrant, request in finals],
            rounds,
            lambda index: announce(f"round {index + 1} on {threads} thread(s)"),
        )
    busy = statistics.median(cpus for entrant in entrants for cpus in entrant.foreign_cpus)
    if busy > _BUSY_CPUS:
        print(f"Other processes kept {busy:.1f} CPUs busy, so these times are too long.\n")
    return {title: [_pick_best(group, r) for r in requests] for title, group in rivals.items()}


def announce(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


class _Entrant:
    def __init__(self, variant: Variant, threads: int, worker: Worker) -> None:
        self.variant, self._threads, self.worker = variant, threads, worker
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.tokens: dict[str, list[int]] = {}
        self.foreign_cpus: list[float] = []

    def take_turn(self, request: Request) -> None:
        self.seconds[request.title].append(self.run(request))

    def run(self, request: Request) -> float:
        arguments = self.variant, self._threads, request
        generation, foreign_cpus = self.worker.call(_TURN_SECONDS, _generate, *arguments)
        if len(generation.tokens) != request.new_tokens:
            count = f"{len(generation.tokens)} tokens, and not {request.new_tokens}"
            raise BenchError(f"{self.variant.title} generated {count}")
        self.tokens[request.title] = generation.tokens
        self.foreign_cpus.append(foreign_cpus)
        seconds = generation.decode_seconds if request.decode_only else generation.seconds
        assert seconds is not None
        return seconds


def _hold_trials(
    rivals: Sequence[_Entrant], requests: Sequence[Request]
) -> list[tuple[_Entrant, Request]]:
    """Runs each variant once on each request, and returns the pairs that are worth timing."""
    trials = []
    for entrant in rivals:
        announce(f"trying {entrant.variant.title}: {entrant.variant.settings}")
        # The first call also brings the weights and the buffers into memory.
        entrant.run(requests[0])
        trials.append([entrant.run(request) for request in requests])
    best = [min(column) for column in zip(*trials, strict=True)]
    finals = []
    for entrant, own in zip(rivals, trials, strict=True):
        close = [r for r, s, b in zip(requests, own, best, strict=True) if s <= _CLOSE * b]
        finals += [(entrant, request) for request in close]
        if not close:
            entrant.worker.close()
    return finals


def _pick_best(rivals: Sequence[_Entrant], request: Request) -> Score:
    scores = [
        Score(entrant.variant, statistics.median(seconds), entrant.tokens[request.title])
        for entrant in rivals
        if (seconds := entrant.seconds[request.title])
    ]
    return min(scores, key=lambda score: score.seconds)


def _generate(variant: Variant, threads: int, request: Request) -> tuple[Generation, float]:
    """What a variant's own process does. Also returns how many CPUs other processes took."""
    generator = _start(variant, threads)
    generation, foreign_cpus = timing.watch(partial(generator.generate, request))
    timing.wait_until_idle()
    return generation, foreign_cpus


@cache
def _start(variant: Variant, threads: int) -> Generator:
    return variant.start(threads)
