"""Gives each state the axis names that `names` has for it, and checks its shapes against those."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import torch

from .._errors import CompileError
from .._interface.arrays import dtype_of
from .._interface.signature import INPUT_DTYPES, AxisNames
from .discovery import Discovery
from .slots import Slot, name_of

Axes = Sequence[str | None]


def find_key(names: AxisNames | None, slot: Slot) -> str | None:
    """Returns the key of `names` for a state: its path, or else the first pattern that fits."""
    keys, name = list(names) if isinstance(names, Mapping) else [], name_of(slot)
    return name if name in keys else next((k for k in keys if fnmatchcase(name, str(k))), None)


def _read_axes(names: AxisNames | None, slot: Slot, rank: int) -> Axes:
    key = find_key(names, slot)
    if not isinstance(names, Mapping) or key is None or (axes := names[key]) is None:
        return [None] * rank
    if isinstance(axes, str) or len(axes) != rank:
        raise ValueError(f"the state {name_of(slot)!r} has {rank} axes, but names gives {axes!r}")
    return axes


def _refuse(slot: Slot, fault: str) -> CompileError:
    return CompileError(f"error: the state {name_of(slot)!r} {fault}")


class StateAxes:
    """Making one refuses the states that a compiled model cannot hold."""

    def __init__(self, found: Discovery, names: AxisNames | None, bounds: Mapping[str, int]):
        self._initial, self._bounds = found.initial, bounds
        self.names = {k: _read_axes(names, k, value.dim()) for k, value in found.initial.items()}
        for slot, initial in found.initial.items():
            if (dtype := dtype_of(initial, "a state")) not in INPUT_DTYPES:
                raise _refuse(slot, f"is {dtype}, but must be one of {', '.join(INPUT_DTYPES)}")
            for step in found.steps:
                self._check_change(slot, step.after.get(slot, initial))
            if self.is_dynamic(slot) and initial.any():
                raise _refuse(slot, "has a dynamic axis, and so must start as zeros or empty")

    def is_dynamic(self, slot: Slot) -> bool:
        return any(axis in self._bounds for axis in self.names[slot])

    def _check_change(self, slot: Slot, value: torch.Tensor) -> None:
        first, axes = self._initial[slot], list(self.names[slot])
        if first.dtype != value.dtype:
            raise _refuse(slot, f"starts as {first.dtype}, and must not become {value.dtype}")
        change = f"goes from the shape {tuple(first.shape)} to {tuple(value.shape)}"
        if first.dim() != value.dim():
            raise _refuse(slot, f"{change}, but must keep its number of axes")
        changed = [index for index, size in enumerate(first.shape) if size != value.shape[index]]
        if unbounded := [index for index in changed if axes[index] not in self._bounds]:
            for index in unbounded:
                axes[index] = axes[index] or ("past" if index == unbounded[-1] else f"axis{index}")
            names, bounds = {name_of(slot): tuple(axes)}, {axes[i]: 1024 for i in unbounded}
            raise _refuse(
                slot,
                f"{change}; name the axes that change, and give each its largest size, as in "
                f"names={names}, dynamic={bounds}",
            )

    def check_start(self, slot: Slot, method: str, sizes: Mapping[str, int]) -> None:
        """A dynamic axis starts empty, unless the inputs of a method give it one of `sizes`."""
        for axis, size in zip(self.names[slot], self._initial[slot].shape, strict=True):
            if size and axis in self._bounds and axis not in sizes:
                raise _refuse(
                    slot,
                    f"must start empty along {axis!r}, which is dynamic and which no input of "
                    f"{method} has, but its size is {size}",
                )

    def fit(self, slot: Slot, value: torch.Tensor, sizes: Mapping[str, int]) -> torch.Tensor:
        """Returns an example of a state, for inputs that give these sizes to dynamic axes."""
        pairs = zip(self.names[slot], value.shape, strict=True)
        shape = [sizes.get(axis or "", size) for axis, size in pairs]
        return value if shape == list(value.shape) else value.new_zeros(shape)
