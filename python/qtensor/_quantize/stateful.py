"""Quantizes a model that keeps state, as a pure function whose batches carry that state along."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import fx, nn

from .._batch import Batch
from .._capture.copying import copy_for_eval
from .._capture.eager import KeepsState
from .._capture.lock import exclusive_capture
from .._errors import CompileError
from .._state.agreement import check_sequence
from .._state.discovery import Call, Discovery, discover_state
from .._state.pure import STATE_KEYWORD, PureModel
from .._state.slots import name_of
from .._state.stepping import StatefulModel
from .export import export
from .result import QuantizedModel


class StatefulQuantizedModel(StatefulModel):
    """A quantized model that keeps the float model's state, under the same paths."""

    @property
    def summary(self) -> Any:
        return self.pure.summary


def _with_state(batch: Batch, states: Iterable[torch.Tensor]) -> Batch:
    return Batch(batch.arguments, batch.keywords | {STATE_KEYWORD: tuple(states)})


class Stream:
    """Takes the calibration batches for one call after another."""

    def __init__(self, model: nn.Module, found: Discovery) -> None:
        self._found = found
        self._pure = PureModel(model, found.accesses["forward"])

    def export(self, batch: Batch) -> fx.GraphModule:
        _, before, after = self._found.steps[-1]
        # The exporter leaves an axis open only from a size of 2, which two calls have reached.
        grows = any(after[slot].shape != own.shape for slot, own in self._found.initial.items())
        return export(self._pure, _with_state(batch, (after if grows else before).values()))

    def feed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Gives each batch the state that the float model has after those before it."""
        model = copy_for_eval(self._pure)
        states = initial = tuple(self._found.initial.values())
        for batch in batches:
            # A cache may be full, and then another stream starts. Calibration reports other faults.
            for given in (states, initial):
                with contextlib.suppress(Exception), exclusive_capture():
                    _, states = _with_state(batch, given).run(model)
                    break
            yield _with_state(batch, given)

    def wrap(self, pure: QuantizedModel) -> StatefulQuantizedModel:
        initial = {name_of(slot): own for slot, own in self._found.initial.items()}
        return StatefulQuantizedModel(pure, initial)


def export_any(model: nn.Module, batch: Batch) -> tuple[fx.GraphModule, Stream | None]:
    """Like `export`, but a model that keeps state is exported with that as an input."""

    def nest(tensors: Sequence[torch.Tensor]) -> Batch:
        given = iter(tensors)
        return batch.map(lambda _: next(given))

    try:
        return export(model, batch), None
    except KeepsState as error:
        found = discover_state(model, [Call("forward", list(batch.tensors.values()), nest)])
        if not found.initial:
            raise CompileError(str(error)) from None
    stream = Stream(model, found)
    exported = stream.export(batch)
    check_sequence(model, found)
    return exported, stream
