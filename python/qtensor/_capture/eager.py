"""Runs a live model as its user would, and refuses one whose results depend on earlier calls.

A model may change itself and still have fixed results: it may fill a cache, clip its weights, or
keep its last attention map for others to look at. So a change counts only if it happens on every
call or stores data, and only if a later call reads what it leaves.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, Self

import torch
from torch.overrides import BaseTorchFunctionMode

from .._errors import CompileError
from .._labels.gradients import gradients_unwanted
from .data_sizes import find_data_size
from .memory import MemoryWatch, as_bytes, memory_of, tensors_in
from .places import Place, describe_error, find_user_frame, place_of, summarize
from .snapshots import Holder, Snapshot, is_equal

Inputs = Sequence[torch.Tensor]
Results = list[torch.Tensor]
_Slot = tuple[Holder, Any]

CANNOT_KEEP = "only the tensors that an nn.Module holds from the start can be kept between calls"
_CHANGES_STATE = "the model changes its own state when it runs"


class KeepsState(CompileError):
    """A call of the model reads what an earlier call has left."""


class _WriteOnly:
    """Takes the place of state. A model may add to it, store what that gives, or print it."""

    def __init__(self, reads: list[Place]) -> None:
        self._reads = reads

    def _spread(self, *_: object) -> Self:
        self._reads.append(place_of(find_user_frame()))
        return self

    def _store(self, *_: object) -> None:
        pass

    def _fail(self, *_: object) -> NoReturn:
        raise TypeError("this is state")

    def __format__(self, specification: str) -> str:
        return repr(self)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __getitem__ = _spread
    append = appendleft = extend = add = update = clear = __setitem__ = _store
    __bool__ = __eq__ = __ne__ = __hash__ = __iter__ = _fail


def _find_slots(snapshot: Snapshot, matches: Callable[[object], bool]) -> list[_Slot]:
    """Returns the slots that hold a matching value, or a sequence with one."""

    def holds(value: object) -> bool:
        return matches(value) or (
            isinstance(value, tuple | list | deque) and any(map(holds, value))
        )

    holders = (holder for holder in snapshot.holders.values() if holder.has_slots)
    return [(h, key) for h in holders for key, value in h.contents.items() if holds(value)]


def _find_changes(snapshot: Snapshot) -> list[_Slot]:
    """Returns the slots that have other values than at `snapshot`."""
    slots, whole = [], set()
    for holder, now in snapshot.find_changed():
        before = holder.contents
        keys = [key for key in now if key not in before or not is_equal(before[key], now[key])]
        if holder.has_slots:
            slots += [(holder, key) for key in keys]
        if before.keys() != now.keys() or (keys and not holder.has_slots):
            whole.add(id(holder.owner))
    # What has grown, or cannot be taken apart, counts wherever it is held.
    return slots + _find_slots(snapshot, lambda value: id(value) in whole)


def _find_iterators(snapshot: Snapshot) -> list[_Slot]:
    """Nothing shows whether one has moved on. A file is one too, but is there to be written to."""
    return _find_slots(snapshot, lambda x: isinstance(x, Iterator) and not hasattr(x, "write"))


def _identify(slots: Iterable[_Slot]) -> set[tuple[int, Any]]:
    return {(id(holder.owner), key) for holder, key in slots}


def _name(slots: Sequence[_Slot]) -> str:
    paths = list(dict.fromkeys(repr(holder.path_of(key)) for holder, key in slots))
    return " or ".join(paths[:3]) + (" or another" if len(paths) > 3 else "")


class EagerModel:
    """A `model`, which `call` runs on flat inputs. Making one runs it on `example`."""

    def __init__(self, model: object, call: Callable[[Inputs], Results], example: Inputs) -> None:
        self._model, self._call, self.example = model, call, example
        self._watches: list[MemoryWatch] = []
        initial = Snapshot(model)
        self.result = self.run(example)
        self._first_changes = _find_changes(initial)
        (watch,) = self._watches
        has_written = not all(map(watch.is_literal, watch.writes))
        if has_written or any(initial.find_changed()) or _find_iterators(initial):
            try:
                self._refuse_state()
            except BaseException:
                for watch in reversed(self._watches):
                    watch.undo_writes()
                initial.restore()
                raise

    @property
    def changed(self) -> str:
        """The names of what the first call has changed."""
        return _name(self._first_changes)

    @property
    def has_switched(self) -> bool:
        """Whether the first call has replaced a layer, a flag or the name of a mode."""
        replaced = (holder.contents.get(key) for holder, key in self._first_changes)
        return any(isinstance(value, torch.nn.Module | bool | str) for value in replaced)

    def has_read(self, *kinds: type) -> bool:
        """Whether a run has taken a Python value of one of these kinds from its data."""
        return any(kind in watch.result_types for watch in self._watches for kind in kinds)

    def refuse_data_sizes(self) -> None:
        """Raises CompileError if a size that depends on the data leads to a result."""
        with BaseTorchFunctionMode(), gradients_unwanted():
            if message := find_data_size(self._call, self.example):
                raise CompileError(message) from None

    def run(self, inputs: Inputs, kind: type[MemoryWatch] = MemoryWatch) -> Results:
        """Calls the model once more, under that kind of watch."""
        inputs = [x.clone() for x in inputs]
        self._watches.append(kind(inputs, self._watches[-1] if self._watches else None))
        # Under a function mode, as under the tracer, PyTorch's attention takes no fused path.
        with self._watches[-1], BaseTorchFunctionMode(), gradients_unwanted():
            results = self._call(inputs)
        # A later call may write to the same memory.
        with torch._C.DisableTorchFunctionSubclass():
            return [result.clone() for result in results]

    def _refuse_state(self) -> None:
        settled = Snapshot(self._model)
        try:
            self.run(self.example)
        except CompileError:
            raise
        except Exception as error:
            message = f"{_CHANGES_STATE}, and fails on a second call: {summarize(error)}"
            raise KeepsState(describe_error(error, message)) from error
        watch = self._watches[-1]
        for memory, write in watch.writes.items():
            is_changed = watch.is_data(memory) or not as_bytes(memory).equal(as_bytes(write.before))
            if is_changed and not watch.is_literal(memory):
                raise KeepsState(
                    f"{write.place.prefix}error: {_CHANGES_STATE}; if it is in training mode, call "
                    f"eval() on it; {CANNOT_KEEP}"
                )

        def is_data(value: object) -> bool:
            return isinstance(value, torch.Tensor) and any(
                watch.is_data(memory_of(x)) for x in tensors_in(value)
            )

        current = Snapshot(self._model)
        suspects = _find_changes(settled) + _find_slots(current, is_data) + _find_iterators(current)
        if self.has_read(float):
            # The example gives the same numbers each time, but other inputs would not.
            numbers = _find_slots(current, lambda value: type(value) is float)
            changed = _identify(self._first_changes)
            suspects += [slot for slot in numbers if _identify([slot]) <= changed]
        if suspects:
            try:
                self._run_without(suspects, settled)
            finally:
                current.restore()

    def _run_without(self, slots: list[_Slot], earlier: Snapshot) -> None:
        """Refuses the model if it needs what these slots hold."""
        message = (
            f"{_CHANGES_STATE}; it reads {_name(slots)}, which an earlier call has set, but "
            f"{CANNOT_KEEP}"
        )
        reads: list[Place] = []
        for holder, key in slots:
            value = holder.contents.get(key)
            before = earlier.holders.get((id(value), None))
            if isinstance(value, list) and before and len(before.contents) == len(value):
                # A list that does not grow may be filled anew on each call.
                value[:] = [_WriteOnly(reads)] * len(value)
            else:
                holder.put(key, _WriteOnly(reads))
        try:
            self.run(self.example)
        except Exception as error:
            described = describe_error(error, message)
            if reads and (isinstance(error, CompileError) or described.startswith("error")):
                described = f"{reads[0].prefix}error: {message}"
            raise KeepsState(described) from None
        # A delay line only passes it on, to read it some calls later.
        reached = _find_slots(Snapshot(self._model), lambda value: type(value) is _WriteOnly)
        if not _identify(reached) <= _identify(slots):
            raise KeepsState(f"{reads[0].prefix if reads else ''}error: {message}")
