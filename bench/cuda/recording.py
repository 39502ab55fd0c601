"""Writes a case by standing in for a compiled model."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

import qtensor as qt
from bench.cuda.device import cases

_STATE_METHODS = ("reset", "truncate", "select", "state_dict", "load_state_dict")


class Recorder:
    """An instance that adds a step to `case` for each call, and for each use of its state."""

    def __init__(self, instance: Any, case: Path, numbers: Iterator[int]) -> None:
        self._instance, self._case, self._numbers = instance, case, numbers
        self._number = next(numbers)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._take(cases.CALL, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name in ("copy", "instance"):
            return functools.partial(self._branch, name)
        if name in _STATE_METHODS or name in self._instance.entries:
            return functools.partial(self._take, name)
        return getattr(self._instance, name)

    def _branch(self, method: str) -> "Recorder":
        branch = Recorder(getattr(self._instance, method)(), self._case, self._numbers)
        cases.add_step(self._case, cases.Step(self._number, method, (), {}, []))
        return branch

    def _take(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        positional, named = cases.map_leaves(_to_numpy, (arguments, keywords))
        step = functools.partial(cases.Step, self._number, method, positional, named)
        try:
            result = getattr(self._instance, method)(*arguments, **keywords)
        except ValueError:
            cases.add_step(self._case, step(None))
            raise
        cases.add_step(self._case, step(cases.list_arrays(cases.map_leaves(_to_numpy, result))))
        return result


def record(model: qt.CompiledModel, case: Path) -> Recorder:
    """Starts a case. `model` comes from `qt.compile`, and is in its first state."""
    case.mkdir(parents=True, exist_ok=True)
    (case / cases.STEPS_FILE).unlink(missing_ok=True)
    # No stage up to this one depends on the target.
    (case / cases.SOURCE_FILE).write_text(model.mlir("integer"))
    return Recorder(model, case, itertools.count())


def _to_numpy(leaf: Any) -> Any:
    return leaf.numpy(force=True) if isinstance(leaf, torch.Tensor) else leaf
