"""Holds the pure functions of a model against the model itself, call after call."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from .._capture.caches import drop_caches
from .._capture.eager import CANNOT_KEEP, EagerModel, Inputs, Results
from .._capture.tracing import unwrap
from .._capture.verification import are_near, redraw
from .._errors import CompileError
from .._interface.trees import flatten_result
from .._labels.gradients import gradients_unwanted
from .discovery import Call, Discovery, Tensors, copy_in_eval_mode
from .pure import STATE_KEYWORD, PureModel, find_method


def _leaves_of(result: Any) -> Results:
    leaves: Results = []
    flatten_result(drop_caches(unwrap(result)), leaves)
    return leaves


def _vary(inputs: Inputs, generator: torch.Generator) -> Inputs:
    """An example of zeros would hide most differences."""
    return [redraw(x, generator) if x.is_floating_point() and x.numel() else x for x in inputs]


class _PureMethods:
    """The pure functions of one copy of a model."""

    def __init__(self, model: nn.Module, found: Discovery) -> None:
        twin, self._accesses = copy_in_eval_mode(model), found.accesses
        self.functions = {name: PureModel(twin, own) for name, own in found.accesses.items()}

    def run(self, call: Call, inputs: Inputs, state: Tensors) -> tuple[Results, Tensors]:
        """Returns the results and the next state."""
        access = self._accesses[call.method]
        given = {STATE_KEYWORD: [state[slot] for slot in access.reads]}
        result, written = call.run(self.functions[call.method], inputs, **given)
        return _leaves_of(result), state | dict(zip(access.writes, written, strict=True))


def check_sequence(model: nn.Module, found: Discovery) -> None:
    """Refuses a model that also reaches a state in a way that no slot shows."""
    eager, pure, state = copy_in_eval_mode(model), _PureMethods(model, found), found.initial
    generator = torch.Generator().manual_seed(0)
    for call, _, _ in found.steps:
        inputs = _vary(call.inputs, generator)
        with gradients_unwanted():
            try:
                expected = call.run(find_method(eager, call.method), inputs)
            except Exception:
                # It may not take these values.
                return
            actual, state = pure.run(call, inputs, state)
        if not are_near(actual, _leaves_of(expected)):
            raise CompileError(
                f"error: {call.method} gives other results when its state is passed in; it may be "
                "random, or hold a state in two places"
            )


def _check_pair(model: nn.Module, found: Discovery, reader: Call, writer: Call) -> None:
    pure, count = _PureMethods(model, found), len(reader.inputs)
    firsts = {step.call.method: step.before for step in reversed(found.steps)}

    def run_both(inputs: Inputs) -> Results:
        results, _ = pure.run(reader, inputs[:count], firsts.get(reader.method, {}))
        pure.run(writer, inputs[count:], firsts.get(writer.method, {}))
        return results

    example = [*reader.inputs, *writer.inputs]
    eager = EagerModel(pure.functions[writer.method], run_both, example)
    if eager.changed and not are_near(eager.run(example), eager.result):
        raise CompileError(
            f"error: {reader.method} gives other results once {writer.method} has changed "
            f"{eager.changed}; {CANNOT_KEEP}"
        )


def check_independence(model: nn.Module, found: Discovery, calls: Sequence[Call]) -> None:
    """Refuses a model in which one method leaves something for another that is not a state."""
    generator = torch.Generator().manual_seed(0)
    for pair in itertools.permutations(calls, 2):
        _check_pair(model, found, *pair)
        varied = (call._replace(inputs=_vary(call.inputs, generator)) for call in pair)
        try:
            _check_pair(model, found, *varied)
        except CompileError:
            raise
        except Exception:
            # It may not take these values.
            continue
