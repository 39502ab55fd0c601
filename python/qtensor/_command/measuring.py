"""Compares the saved model with the float one, and times both."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._compare.comparison import DEFAULT_TOLERANCE, Comparison
from .._compare.padding import Padding
from .._compare.results import Result
from .tasks import Task

# A result keeps about this many values, since logits over a vocabulary would fill the memory.
_MOST_VALUES = 2**24
# Each model is timed for this long, and at least this many times.
_SECONDS, _LEAST_CALLS = 0.5, 3


def compare_results(task: Task, fast: Any, batches: Sequence[Any]) -> Comparison:
    rows: dict[str, list[torch.Tensor]] = {}
    for batch in batches:
        ours, theirs = (task.find_results(model, batch) for model in (fast, task.model))
        for name, expected in theirs.items():
            stride = 1 + expected.numel() * len(batches) // _MOST_VALUES
            rows.setdefault(name, []).append(
                torch.stack([ours[name][::stride], expected[::stride]])
            )
    results = []
    for name, parts in rows.items():
        # The last axis of some results follows the size of the input, and so has no channels.
        is_ragged = len({own.shape[-1] for own in parts}) > 1
        pair = torch.cat([own.reshape(2, -1, 1) for own in parts] if is_ragged else parts, 1)
        actual, exact = pair.numpy()
        results.append(Result(name, actual, exact, -1, False).judge(Padding(), None))
    return Comparison([], max(own.error for own in results), DEFAULT_TOLERANCE, results=results)


def _time(work: Callable[[Any], object], model: Any) -> float:
    """Returns the median seconds of a call, after one that warms up."""
    work(model)
    times: list[float] = []
    while len(times) < _LEAST_CALLS or sum(times) < _SECONDS:
        start = time.perf_counter()
        work(model)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_models(workloads: Mapping[str, Callable[[Any], object]], model: Any, fast: Any) -> str:
    width = max(map(len, workloads))
    lines = [f"{'':{width}}  {'PyTorch, float32':>16}  {'qtensor':>10}  speed-up"]
    for name, work in workloads.items():
        # PyTorch's threads spin for a while after a call, so it goes last.
        after, before = _time(work, fast), _time(work, model)
        times = f"{before * 1e3:13.1f} ms  {after * 1e3:7.1f} ms"
        lines.append(f"{name:{width}}  {times}  {before / after:7.1f}x")
    return "\n".join(lines)
