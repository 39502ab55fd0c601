"""Finds the state of a live model, by running a copy of it on its examples a few times.

A tensor is state if it changes from call to call, and a call reads what an earlier one has left.
What this misses is not compiled wrongly: capturing the pure function finds it, and refuses it.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .._capture.copying import copy_model
from .._capture.memory import MemoryWatch, as_bytes, memory_of, tensors_in
from .._capture.replay import replay_fx_modules
from .._capture.snapshots import Snapshot, is_equal
from .._errors import CompileError
from .._labels.gradients import gradients_unwanted
from .pure import Access, find_method
from .slots import Slot, find_tensors, name_of

Tensors = dict[Slot, torch.Tensor]
Memory = torch.UntypedStorage


class Call(NamedTuple):
    """The example call of a method."""

    method: str
    inputs: Sequence[torch.Tensor]
    # Returns the arguments and the keywords that hold tensors like `inputs`.
    nest: Callable[[Sequence[torch.Tensor]], tuple[Sequence[Any], Mapping[str, Any]]]

    def run(self, function: Any, inputs: Sequence[torch.Tensor], **more: Any) -> Any:
        """Calls `function` on copies, which it may keep."""
        arguments, keywords = self.nest([x.clone() for x in inputs])
        return function(*arguments, **keywords, **more)


class Step(NamedTuple):
    """A call that has been made, and the state around it."""

    call: Call
    before: Tensors
    after: Tensors


@dataclass(frozen=True)
class Discovery:
    # The value of each state in the model, in the order of their names.
    initial: Tensors
    # By the name of the method.
    accesses: dict[str, Access]
    steps: list[Step]


class _Touches(TorchFunctionMode):
    """Collects the memory of each tensor that Python uses, be it only for its size."""

    def __init__(self, touched: set[Memory]) -> None:
        super().__init__()
        self._touched = touched

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Eagerly, `torch.cond` goes through Dynamo, which cannot follow this.
        if not torch.compiler.is_dynamo_compiling():
            self._touched.update(map(memory_of, tensors_in((args, [*kwargs.values()]))))
        return func(*args, **kwargs)


class _OperandWatch(MemoryWatch):
    """Also collects the memory of each operand, since scripted code passes no function mode."""

    def __init__(self, inputs: Iterable[torch.Tensor], earlier: MemoryWatch | None) -> None:
        super().__init__(inputs, earlier)
        self.touched: set[Memory] = set()

    def on_result(self, op: Any, args: Any, result: Any) -> None:
        self.touched.update(map(memory_of, tensors_in(args)))


def _values_of(tensors: Tensors, slots: Sequence[Slot]) -> Tensors:
    return {slot: tensors[slot].detach().clone() for slot in slots if slot in tensors}


def copy_in_eval_mode(model: nn.Module) -> nn.Module:
    """What changes only in training, as a batch norm's statistics do, is to be refused."""
    twin = copy_model(model)
    for module in twin.modules():
        module.training = False
    replay_fx_modules(twin)
    return twin


class _Survey:
    """Watches calls of one copy of a model."""

    def __init__(self, model: nn.Module) -> None:
        self._model = copy_in_eval_mode(model)
        self._watch: MemoryWatch | None = None
        self.changing: set[Slot] = set()
        # By the name of the method.
        self.reads: dict[str, set[Slot]] = defaultdict(set)
        self.writes: dict[str, set[Slot]] = defaultdict(set)
        self._initial = find_tensors(self._model)
        self._replaced: set[Slot] = set()
        # Pairs of slots with the same memory, of which the first has been written in place.
        self._sharing: list[tuple[Slot, Slot]] = []

    def observe(self, call: Call, is_first: bool) -> None:
        before = find_tensors(self._model)
        memories = {slot: memory_of(tensor) for slot, tensor in before.items()}
        # An assignment to `.data` changes the tensor itself.
        views = {slot: tensor.data for slot, tensor in before.items()}
        watch = self._watch = _OperandWatch(call.inputs, self._watch)
        watch.add_data(memories[slot] for slot in self.changing & before.keys())
        touched = watch.touched
        with watch, _Touches(touched), gradients_unwanted():
            result = call.run(find_method(self._model, call.method), call.inputs)
        touched.update(map(memory_of, tensors_in(pytree.tree_leaves(result))))

        after = find_tensors(self._model)
        slots = [slot for slot in self._initial if slot in before and slot in after]
        for slot in slots:
            old, new, write = views[slot], after[slot], watch.writes.get(memories[slot])
            is_replaced = new is not before[slot] or not new.is_set_to(old)
            if is_replaced:
                self._replaced.add(slot)
                # A tensor that only moves to another slot is read too.
                touched.add(memory_of(new))
            elif not write:
                continue
            self.writes[call.method].add(slot)
            differs = not is_equal(old, new.data) or (
                write is not None and not as_bytes(memories[slot]).equal(as_bytes(write.before))
            )
            # At first, a model may clip its weights, or make room in a table.
            is_setup = is_first and (
                isinstance(before[slot], nn.Parameter) or old.shape != new.shape
            )
            if watch.is_data(memory_of(new)) or (differs and not is_setup):
                self.changing.add(slot)
            if write:
                others = (own for own in before if own != slot and memories[own] is memories[slot])
                self._sharing += [(slot, other) for other in others]
        touched.update(watch.writes)
        self.reads[call.method].update(slot for slot in slots if memories[slot] in touched)

    def find_aliases(self, states: Collection[Slot]) -> dict[Slot, Slot]:
        """A state that is written in place may be in several slots, if it stays in all of them."""
        firsts = {id(tensor): slot for slot, tensor in reversed(self._initial.items())}
        aliases = {}
        for slot, other in (pair for pair in self._sharing if pair[0] in states):
            tensor = self._initial[slot]
            if self._initial.get(other) is not tensor or self._replaced & {slot, other}:
                raise CompileError(
                    f"error: the model writes in place to its state {name_of(slot)!r}, which "
                    f"shares its memory with {name_of(other)!r}; give each a tensor of its own"
                )
            if slot != firsts[id(tensor)]:
                aliases[slot] = firsts[id(tensor)]
        return aliases

    def settle(self, calls: Sequence[Call]) -> None:
        """Goes on while calls show more: the far end of a delay line changes only after many."""
        for call in calls:
            self.observe(call, is_first=True)
        known = -1
        # The example may fill a cache, so that a later call fails.
        with contextlib.suppress(Exception):
            while known < len(self.changing):
                known = len(self.changing)
                for call in calls:
                    self.observe(call, is_first=False)


def _survey_in_some_order(model: nn.Module, calls: Sequence[Call]) -> tuple[_Survey, list[Call]]:
    """One method may need another to have run, as a decoder needs its encoder."""
    failures = []
    for start in range(len(calls)):
        survey, order = _Survey(model), [*calls[start:], *calls[:start]]
        try:
            survey.settle(order)
        except Exception as error:
            failures.append(error)
        else:
            return survey, order
    raise failures[0]


def _record_steps(model: nn.Module, calls: Sequence[Call], states: Sequence[Slot]) -> list[Step]:
    """Returns two rounds of the calls, or as much of the second as the model takes."""
    twin, steps = copy_in_eval_mode(model), list[Step]()
    with contextlib.suppress(Exception), gradients_unwanted():
        for call in (*calls, *calls):
            before = _values_of(find_tensors(twin), states)
            call.run(find_method(twin, call.method), call.inputs)
            steps.append(Step(call, before, _values_of(find_tensors(twin), states)))
    return steps


def _shape_empty_state(slot: Slot, steps: Sequence[Step]) -> None:
    """`torch.cat` takes a tensor of shape (0,) for an empty one of any shape. This finds which."""
    values = [step.after[slot] for step in steps if slot in step.after]
    shapes = [value.shape for value in values if value.dim() > 1]
    if len(set(shapes)) > 1:
        shape = [a if a == b else 0 for a, b in zip(shapes[0], shapes[-1], strict=False)]
        for tensors in (own for step in steps for own in (step.before, step.after)):
            if slot in tensors and tensors[slot].shape == (0,):
                tensors[slot] = tensors[slot].new_zeros(shape)


def discover_state(model: nn.Module, calls: Sequence[Call]) -> Discovery:
    """Raises the model's own error if it fails on the examples."""
    # A copy shares globals and closures with the model.
    shared = Snapshot(model)
    try:
        survey, order = _survey_in_some_order(model, calls)
        shared.restore()
        read = set[Slot]().union(*survey.reads.values())
        aliases = survey.find_aliases(survey.changing & read)
        changing = sorted(survey.changing - aliases.keys(), key=name_of)
        states = [slot for slot in changing if slot in read]
        steps = _record_steps(model, order, states) if states else []
    finally:
        shared.restore()
    for slot in states:
        _shape_empty_state(slot, steps)

    def access_of(method: str) -> Access:
        reads = [slot for slot in states if slot in survey.reads[method]]
        writes = [slot for slot in states if slot in survey.writes[method]]
        return Access(method, reads, writes, [x for x in changing if x not in reads], aliases)

    accesses = {call.method: access_of(call.method) for call in calls}
    return Discovery(steps[0].before if steps else {}, accesses, steps)
