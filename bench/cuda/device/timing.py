"""Times functions that queue work on torch's current stream. They take turns, as clocks drift."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

DEVICE = "cuda"

Call = Callable[[], object]

# The fastest way to run a peer, and a call that takes any tensor and gives a new one, as ours does.
PEER, PEER_CALL = "peer", "peer call"

_ROUNDS, _WARM_UP_CALLS, _CALLS = 7, 5, 30
_HEAD_START_SECONDS, _LEAST_LEAD_CALLS = 0.02, 3
_CYCLES_PER_SECOND = 2e9


@dataclass(frozen=True)
class Times:
    device_ms: float
    """For one call of many that are queued back to back."""
    device_spread: float
    """The slowest round's time over the fastest's, less one."""
    queued_ahead: bool
    """Whether the host stayed ahead of the GPU, so that `device_ms` has no host time in it."""
    latency_ms: float
    """From calling an idle GPU until the host knows that it has finished."""


def stall(seconds: float) -> None:
    """Keeps the current stream busy for about so long."""
    torch.cuda._sleep(int(seconds * _CYCLES_PER_SECOND))


def interleave(calls: Mapping[str, Call], rounds: int = _ROUNDS) -> dict[str, Times]:
    """The medians for each call, over rounds that give each one turn."""
    names = list(calls)
    samples: dict[str, list[tuple[float, bool, float]]] = {name: [] for name in names}
    for round_index in range(rounds):
        for turn in range(len(names)):
            name = names[(turn + round_index) % len(names)]
            samples[name].append((*_time_stream(calls[name]), _time_latency(calls[name])))
    times = {}
    for name in names:
        device, ahead, latency = zip(*samples[name], strict=True)
        spread = max(device) / min(device) - 1
        mostly_ahead = 2 * sum(ahead) > rounds
        times[name] = Times(
            statistics.median(device), spread, mostly_ahead, statistics.median(latency)
        )
    return times


def _time_stream(call: Call) -> tuple[float, bool]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    near_end = torch.cuda.Event()
    # The host queues calls while the GPU stalls, and must keep some of that lead to the end.
    stall(_HEAD_START_SECONDS)
    for _ in range(_WARM_UP_CALLS):
        call()
    start.record()
    for index in range(_CALLS):
        if index == _CALLS - _LEAST_LEAD_CALLS:
            near_end.record()
        call()
    end.record()
    ahead = not near_end.query()
    end.synchronize()
    return start.elapsed_time(end) / _CALLS, ahead


def _time_latency(call: Call) -> float:
    synchronize = torch.cuda.current_stream().synchronize
    seconds = []
    for _ in range(_CALLS):
        start = time.perf_counter()
        call()
        synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)
