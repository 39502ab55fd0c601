"""Times several functions in turns, so that a machine's changing speed affects them alike."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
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


def interleave(
    calls: Sequence[Callable[[], object]], rounds: int, on_round: Callable[[int], None]
) -> list[float]:
    """The median seconds of each call, over `rounds` rounds that give each one turn.

    Slow calls get fewer rounds.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    samples: list[list[float]] = [[] for _ in calls]
    for round_index in range(rounds):
        if round_index >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        on_round(round_index)
        for turn in range(len(calls)):
            index = (turn + round_index) % len(calls)
            _wait_until_idle()
            # The last engine took the caches, and this one's threads are asleep. That is nothing
            # to a slow call.
            times = _repeat(calls[index], _WARM_UP_SECONDS)
            if times[0] < _SLOW_CALL_SECONDS:
                times = _repeat(calls[index], _TURN_SECONDS)
            samples[index] += times
    return [statistics.median(times) for times in samples]


def foreign_cpu_seconds() -> float:
    """The CPU time so far that went to other processes or other virtual machines."""
    fields = Path("/proc/stat").read_text().split(maxsplit=9)[1:9]
    user, nice, system, _idle, _waiting, _irq, _soft_irq, stolen = map(int, fields)
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _repeat(call: Callable[[], object], min_seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + min_seconds
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    return times


def _wait_until_idle() -> None:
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
