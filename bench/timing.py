"""Times several functions in turns, so that a machine's changing speed affects them alike."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import BenchError

_WARM_UP_SECONDS = 0.03
_TURN_SECONDS = 0.1
_SLOW_CALL_SECONDS = 0.3
_FEWEST_ROUNDS = 3
_PATIENCE_SECONDS = 30
_IDLE_PROBE_SECONDS = 0.02
_IDLE_LOAD = 0.1
_IDLE_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Turn:
    seconds: list[float]
    """Of each call."""
    foreign_cpus: float
    """How many CPUs were busy with other processes meanwhile."""


def interleave(
    calls: Sequence[Callable[[], object]], rounds: int, on_round: Callable[[int], None]
) -> list[float]:
    """The median seconds of each call, which all run in this process."""
    turns: list[list[Turn]] = [[] for _ in calls]

    def give_turn(index: int) -> None:
        turns[index].append(take_turn(calls[index]))

    wait_until_idle()
    alternate([partial(give_turn, index) for index in range(len(calls))], rounds, on_round)
    return [median(own) for own in turns]


def alternate(
    players: Sequence[Callable[[], None]], rounds: int, on_round: Callable[[int], None]
) -> None:
    """Calls each player once in each round. Slow ones get fewer rounds."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for round_index in range(rounds):
        if round_index >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        on_round(round_index)
        for place in range(len(players)):
            players[(place + round_index) % len(players)]()


def take_turn(call: Callable[[], object]) -> Turn:
    """Times `call` for a moment, and returns once this process is idle again."""
    turn = Turn(*watch(partial(_warm_up_and_repeat, call)))
    wait_until_idle()
    return turn


def watch[T](call: Callable[[], T]) -> tuple[T, float]:
    """The result of `call`, and how many CPUs were busy with other processes meanwhile."""
    start, foreign = time.monotonic(), _foreign_cpu_seconds()
    result = call()
    return result, (_foreign_cpu_seconds() - foreign) / (time.monotonic() - start)


def median(turns: Sequence[Turn]) -> float:
    return statistics.median(seconds for turn in turns for seconds in turn.seconds)


def _foreign_cpu_seconds() -> float:
    """The CPU time so far that went to other processes or other virtual machines."""
    fields = Path("/proc/stat").read_text().split(maxsplit=9)[1:9]
    user, nice, system, _idle, _waiting, _irq, _soft_irq, stolen = map(int, fields)
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _warm_up_and_repeat(call: Callable[[], object]) -> list[float]:
    # The last engine took the caches, and this one's threads are asleep. That is nothing to a slow
    # call.
    seconds = _repeat(call, _WARM_UP_SECONDS)
    return _repeat(call, _TURN_SECONDS) if seconds[0] < _SLOW_CALL_SECONDS else seconds


def _repeat(call: Callable[[], object], min_seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + min_seconds
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    return times


def wait_until_idle() -> None:
    """Thread pools spin after a call (OpenMP for 200 ms), and would slow the next engine."""
    deadline = time.monotonic() + _IDLE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_IDLE_PROBE_SECONDS)
        if time.process_time() - before < _IDLE_LOAD * _IDLE_PROBE_SECONDS:
            return
    raise BenchError(
        f"an engine's threads still spin {_IDLE_TIMEOUT_SECONDS} s after its last call, which "
        "would slow the others. Unset OMP_WAIT_POLICY and KMP_BLOCKTIME if they are set."
    )
