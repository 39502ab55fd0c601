"""A case is a folder with a model's .qtm files, and calls of it with the interpreter's results."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import qtensor as qt

SOURCE_FILE, CALLS_FILE = "model.mlir", "calls.pickle"


def record_call(case: Path, inputs: tuple[Any, ...], result: Any) -> None:
    """Adds a call, whose tensors are NumPy arrays."""
    with (case / CALLS_FILE).open("ab") as file:
        pickle.dump((inputs, list(_leaves(result))), file)


def read_calls(case: Path) -> Iterator[tuple[tuple[Any, ...], list[NDArray[Any]]]]:
    with (case / CALLS_FILE).open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def replay(file: Path) -> str | None:
    """Makes the calls of the case that `file` is in, and describes the first wrong result."""
    model = qt.load(file)
    for call, (inputs, expected) in enumerate(read_calls(file.parent)):
        # The second run replays the graph of the first, on what that left in the arena.
        for run in (1, 2):
            outputs = zip(_leaves(model(*inputs)), expected, strict=True)
            for index, pair in enumerate(outputs):
                if difference := find_difference(*pair):
                    return f"call {call}, run {run}: output {index} {difference}"
    return None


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


def _leaves(tree: Any) -> Iterator[NDArray[Any]]:
    if isinstance(tree, dict | tuple | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(child)
    else:
        yield tree
