"""Watches the ops that a model runs, for where its inputs' values go and for what it overwrites.

A dispatch mode sees every op, also those of scripted functions and of PyTorch's own Python code.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch._C._dynamo import eval_frame
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .places import Place, find_user_frame, place_of

_aten = torch.ops.aten
_FUSED_QUANTIZERS = (
    _aten.fused_moving_avg_obs_fake_quant.default,
    _aten._fused_moving_avg_obs_fq_helper.default,
)


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Yields the tensors with memory in `value`, which may nest in tuples and lists."""
    if isinstance(value, torch.Tensor):
        if torch._C._has_storage(value):
            yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)


def memory_of(tensor: torch.Tensor) -> torch.UntypedStorage:
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def as_bytes(memory: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(memory)


class Write(NamedTuple):
    """The first write to memory that no op of this run has made."""

    place: Place
    before: torch.UntypedStorage


class _Effects(NamedTuple):
    # The position and the name of each argument that an op writes to.
    written: list[tuple[int, str]]
    # How many of the first arguments it reads the values of, if not all.
    num_read: int | None
    is_random: bool


@functools.cache
def _effects_of(op: Any) -> _Effects:
    if not isinstance(op, OpOverload):
        return _Effects([], None, False)
    parameters, name = op._schema.arguments, op._opname
    is_factory = name.startswith("new_") or name.endswith("_like")
    return _Effects(
        [(index, each.name) for index, each in enumerate(parameters) if each.is_write],
        0 if is_factory else 1 if name.endswith("_as") else None,
        torch.Tag.nondeterministic_seeded in op.tags,
    )


class MemoryWatch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, inputs: Iterable[torch.Tensor], earlier: "MemoryWatch | None" = None):
        """What depends on the inputs of an `earlier` run counts as data in this one too."""
        super().__init__()
        self._made = WeakSet(map(memory_of, inputs))
        self._data: WeakSet[torch.UntypedStorage] = WeakSet(earlier._data if earlier else ())
        self._data |= self._made
        self._literals: WeakSet[torch.UntypedStorage] = WeakSet()
        self.writes: WeakKeyDictionary[torch.UntypedStorage, Write] = WeakKeyDictionary()
        # The types of what ops on data have given, such as `float` for an `item()`.
        self.result_types: set[type] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # PyTorch's way of skipping it imports Dynamo, which takes seconds. See the last line.
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise Dynamo gives up for good on each function that it meets under this mode.
        return True

    def is_data(self, memory: torch.UntypedStorage) -> bool:
        """Whether `memory` may hold values that differ from call to call."""
        return memory in self._data

    def add_data(self, memories: Iterable[torch.UntypedStorage]) -> None:
        self._data.update(memories)

    def overlaps_data(self, memory: torch.UntypedStorage) -> bool:
        """Likewise, for memory that another library may have handed back under a new name."""
        address = memory.data_ptr()
        return any(0 <= address - data.data_ptr() < data.nbytes() for data in self._data)

    def is_literal(self, memory: torch.UntypedStorage) -> bool:
        """Whether this run has made `memory` from Python's numbers or from a NumPy array."""
        return memory in self._literals

    def is_local(self, memory: torch.UntypedStorage) -> bool:
        return memory in self._made or memory in self._literals

    def undo_writes(self) -> None:
        for memory, write in self.writes.items():
            as_bytes(memory)[: write.before.nbytes()] = as_bytes(write.before)

    def run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def on_result(self, op: Any, args: Any, result: Any) -> None:
        """Lets a subclass look at each op that has run."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, effects = kwargs or {}, _effects_of(op)
        with torch._C.DisableTorchFunction():
            operands = {x.untyped_storage() for x in tensors_in((args, [*kwargs.values()]))}
            targets = [args[i] if i < len(args) else kwargs.get(key) for i, key in effects.written]
            # With its observer off, this only works out its own scale again.
            if op in _FUSED_QUANTIZERS and not args[1].any():
                targets = []
            for memory in (x.untyped_storage() for x in tensors_in(targets)):
                if memory not in self._made and memory not in self.writes:
                    self.writes[memory] = Write(place_of(find_user_frame()), memory.clone())

            result = self.run_op(op, args, kwargs)

            outputs = {x.untyped_storage() for x in tensors_in(result)} - operands
            self._made |= outputs
            if op is _aten.lift_fresh.default:
                self._literals |= operands
            if effects.num_read is not None:
                operands = {x.untyped_storage() for x in tensors_in(args[: effects.num_read])}
            if not self._data.isdisjoint(operands) or effects.is_random:
                self._data |= outputs | {x.untyped_storage() for x in tensors_in(targets)}
                self.result_types.add(type(result))
            self.on_result(op, args, result)
        return result


# A model may call `torch.cond` or `torch.compile`, which would try to compile the watch.
eval_frame.set_code_exec_strategy(
    MemoryWatch.__torch_dispatch__.__code__,
    eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP),
)
