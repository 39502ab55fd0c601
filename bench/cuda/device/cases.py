"""A case is a folder with a model's .qtm files, and the steps that a test took with that model."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import qtensor as qt

SOURCE_FILE, STEPS_FILE = "model.mlir", "steps.pickle"
CALL = "__call__"
# The name of the one case that comes from no test.
DECODER = "decoder"

_THREADS = 3


class Step(NamedTuple):
    """A call of a method of an instance. Its tensors are NumPy arrays."""

    instance: int
    """The first is 0, and each `copy` or `instance` makes the next."""
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: list[NDArray[Any]] | None
    """The arrays that it returns, or None if it raises a ValueError."""


# Calls an entry point with NumPy arrays, and returns NumPy arrays.
Invoke = Callable[[Callable[..., Any], Step], Any]
# Takes the steps with a model, and describes the first that goes wrong.
Follow = Callable[[qt.CompiledModel, Sequence[Step]], str | None]


def add_step(case: Path, step: Step) -> None:
    with (case / STEPS_FILE).open("ab") as file:
        pickle.dump(step, file)


def read_steps(case: Path) -> Iterator[Step]:
    with (case / STEPS_FILE).open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _invoke_on_host(method: Callable[..., Any], step: Step) -> Any:
    return method(*step.arguments, **step.keywords)


def follow(
    model: qt.CompiledModel, steps: Sequence[Step], invoke: Invoke = _invoke_on_host
) -> str | None:
    """Takes the steps from the model's first state, and describes the first that goes wrong."""
    instances, entries = [model.instance()], {CALL, *model.entries}
    for number, step in enumerate(steps):
        if step.method in ("copy", "instance"):
            parent = instances[step.instance]
            instances.append(parent.copy() if step.method == "copy" else model.instance())
            continue
        method = getattr(instances[step.instance], step.method)
        if problem := _take(step, method, invoke if step.method in entries else _invoke_on_host):
            return f"step {number} ({step.method}): {problem}"
    return None


def _take(step: Step, method: Callable[..., Any], invoke: Invoke) -> str | None:
    try:
        result = invoke(method, step)
    except ValueError as error:
        return None if step.results is None else f"ValueError: {error}"
    if step.results is None:
        return "it raises no ValueError"
    for index, pair in enumerate(zip(list_arrays(result), step.results, strict=True)):
        if difference := find_difference(*pair):
            return f"output {index} {difference}"
    return None


def replay(file: Path, follow_in_thread: Follow) -> str | None:
    """Follows the case that `file` is in alone, and then on several threads at once."""
    model, steps = qt.load(file), list(read_steps(file.parent))
    # The second run finds what the first left in the arena.
    for run in (1, 2):
        if problem := follow(model, steps):
            return f"run {run}, {problem}"
    with ThreadPoolExecutor(_THREADS) as pool:
        runs = [pool.submit(follow_in_thread, model, steps) for _ in range(_THREADS)]
    problem = next(filter(None, (run.result() for run in runs)), None)
    return problem and f"on {_THREADS} threads, {problem}"


def find_difference(actual: NDArray[Any], expected: NDArray[Any]) -> str | None:
    """Describes how the bits differ, NaN payloads aside, if they do."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    bits = f"u{expected.itemsize}"
    wrong = (actual.view(bits) != expected.view(bits)) & ~(np.isnan(actual) & np.isnan(expected))
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"differs in {wrong.sum()} of {wrong.size} elements: "
        f"at {first} it is {actual[first].item()!r}, not {expected[first].item()!r}"
    )


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The result has plain dicts and tuples, so that it unpickles without a test's classes."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, tree[key]) for key in tree}
    if isinstance(tree, tuple | list):
        return tuple(map_leaves(function, child) for child in tree)
    return function(tree)


def list_arrays(tree: Any) -> list[NDArray[Any]]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return [leaf for leaf in leaves if leaf is not None]
