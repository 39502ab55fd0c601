"""Where the elements of tensors lie in memory. Compiled code knows only row-major tensors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import torch

# Tensors whose memory overlaps: for each, its index and its offset in bytes from the first.
Overlap = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, x: torch.Tensor) -> Self:
        return cls(tuple(x.shape), x.stride())

    @cached_property
    def span(self) -> int:
        """The number of elements from the first to the last, with any gaps."""
        if 0 in self.shape:
            return 0
        return 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @cached_property
    def _expanded_axes(self) -> list[int]:
        return [axis for axis, n in enumerate(self.shape) if n > 1 and self.strides[axis] == 0]

    @cached_property
    def _order(self) -> list[int]:
        """The axes from the outermost in memory. One that never moves through it stays in place."""
        moving = [axis for axis, n in enumerate(self.shape) if n > 1 and self.strides[axis]]
        moved = dict(zip(moving, sorted(moving, key=lambda a: -self.strides[a]), strict=True))
        return [moved.get(axis, axis) for axis in range(len(self.shape))]

    @cached_property
    def _is_permuted(self) -> bool:
        return self._order != sorted(self._order)

    @cached_property
    def may_overlap_itself(self) -> bool:
        inner_span = 1
        for axis in reversed(self._order):
            if self.shape[axis] > 1 and self.strides[axis] < inner_span:
                return self.span > 0
            inner_span += (self.shape[axis] - 1) * self.strides[axis]
        return False

    @cached_property
    def is_dense(self) -> bool:
        return self.span == prod(self.shape) and not self.may_overlap_itself

    def pack(self, x: torch.Tensor) -> torch.Tensor:
        """Returns a view of `x` in memory order, which is contiguous unless `x` has gaps."""
        for axis in self._expanded_axes:
            x = x.narrow(axis, 0, 1)
        return x.permute(self._order) if self._is_permuted else x

    def unpack(self, packed: torch.Tensor) -> torch.Tensor:
        """The inverse of `pack`, as a view."""
        if self._is_permuted:
            packed = packed.permute(list(map(self._order.index, range(len(self.shape)))))
        return packed.expand(self.shape) if self._expanded_axes else packed

    def restore(self, packed: torch.Tensor) -> torch.Tensor:
        """Like `unpack` of a contiguous tensor, but gives exactly these strides."""
        if not self._is_permuted and packed.stride() == self.strides and self.is_dense:
            return packed
        if self.is_dense:
            return packed.as_strided(self.shape, self.strides).detach()
        result = packed.new_empty_strided(self.shape, self.strides)
        self.pack(result).copy_(packed)
        return result

    def place(self, packed: torch.Tensor, memory: torch.Tensor, offset: int) -> torch.Tensor:
        """Writes `packed` into flat `memory`, and returns a view of it there with this layout."""
        shape = [1 if axis in self._expanded_axes else self.shape[axis] for axis in self._order]
        view = memory.as_strided(shape, [self.strides[axis] for axis in self._order], offset)
        view.copy_(packed)
        return self.unpack(view)


def address_of(x: torch.Tensor) -> int:
    """Unlike `data_ptr`, this does not count as a write to a copy-on-write storage."""
    return int(x.const_data_ptr())  # type: ignore[attr-defined]


def find_overlaps(
    tensors: Mapping[int, torch.Tensor], written: Collection[int]
) -> tuple[Overlap, ...]:
    """Returns the groups of `tensors` in which a write to one may change another.

    It goes by addresses, since tensors from NumPy can share memory without sharing a storage.
    """
    groups: list[list[tuple[int, int]]] = []
    first = end = 0
    for start, index in sorted((address_of(x), index) for index, x in tensors.items()):
        if not (size := Layout.of(tensors[index]).span * tensors[index].itemsize):
            continue
        if start >= end:
            first = start
            groups.append([])
        groups[-1].append((index, start - first))
        end = max(end, start + size)
    return tuple(
        tuple(group)
        for group in groups
        if len(group) > 1 and any(index in written for index, _ in group)
    )
