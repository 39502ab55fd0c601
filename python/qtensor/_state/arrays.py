"""The state of an instance on a reference target. It acts as the runtime's `State` does."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from .._interface.arrays import Array

if TYPE_CHECKING:
    from .._compiler import StateInfo


class ArrayState:
    def __init__(self, states: Sequence[StateInfo]) -> None:
        self._states = {own.name: own for own in states}
        # Those that have left their initial value. The dict is replaced, and never changed.
        self.values: dict[str, Array] = {}
        self.lock = threading.Lock()

    def reset(self) -> None:
        with self.lock:
            self.values = {}

    def copy(self) -> Self:
        twin = type(self)(list(self._states.values()))
        twin.values = self.values
        return twin

    @property
    def sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for state in self._states.values():
            for index, (axis, _, is_dynamic) in enumerate(state.axes):
                if axis and is_dynamic and not sizes.get(axis):
                    sizes[axis] = self._get(state).shape[index]
        return sizes

    def _get(self, state: StateInfo) -> Array:
        if (value := self.values.get(state.name, state.initial)) is not None:
            return value
        shape = [0 if is_dynamic else size for _, size, is_dynamic in state.axes]
        return np.zeros(shape, state.dtype)

    def read(self, name: str, /) -> Array:
        return self._get(self._states[name]).copy()

    def write(self, name: str, value: Array, /) -> None:
        state = self._states[name]
        if value.ndim != len(state.axes) or any(
            actual > size if is_dynamic else actual != size
            for actual, (_, size, is_dynamic) in zip(value.shape, state.axes, strict=True)
        ):
            raise ValueError(f"the state '{name}' cannot have the shape {value.shape}")
        with self.lock:
            self.values = self.values | {name: value.copy()}

    def _find_axes(self, axis: str) -> Iterator[tuple[StateInfo, int]]:
        """Yields each place of an axis, but for those in a state that has no shape yet."""
        for state in self._states.values():
            if state.name in self.values or not any(is_dynamic for *_, is_dynamic in state.axes):
                yield from ((state, i) for i, own in enumerate(state.axes) if own[0] == axis)

    def truncate(self, axis: str, size: int, /) -> None:
        with self.lock:
            if axis not in self.sizes:
                raise ValueError(f"no state has the dynamic axis '{axis}'")
            if not 0 <= size <= (current := self.sizes[axis]):
                raise ValueError(f"cannot truncate the axis '{axis}' from {current} to {size}")
            values = dict(self.values)
            for state, index in self._find_axes(axis):
                values[state.name] = values[state.name].take(np.arange(size), index)
            self.values = values

    def select(self, axis: str, indices: Sequence[int], /) -> None:
        if not any(own[0] == axis for state in self._states.values() for own in state.axes):
            raise ValueError(f"no state has the axis '{axis}'")
        with self.lock:
            values = dict(self.values)
            for state, index in self._find_axes(axis):
                value, (_, room, is_dynamic) = (
                    values.get(state.name, self._get(state)),
                    state.axes[index],
                )
                if len(indices) > room or (len(indices) < room and not is_dynamic):
                    raise ValueError(f"the axis '{axis}' cannot have the size {len(indices)}")
                if not all(0 <= own < value.shape[index] for own in indices):
                    raise ValueError(f"an index is out of range for the axis '{axis}'")
                values[state.name] = value.take(np.array(indices, np.intp), index)
            self.values = values
