"""Moving, splitting, merging, renaming and hiding axes."""

from collections.abc import Sequence
from typing import Any, Self

from .. import _labels
from ._base import Base
from ._names import AxisError, NameOrNames, Names, also_dim, as_names


class Layout(Base):
    __slots__ = ()

    def transpose(self, *dims: str) -> Self:
        """Moves the listed axes to the end, in this order."""
        return self._permuted(self._without(dims) + self._select(dims))

    def split(self, dim: Any = None, names: Any = None, /, **sizes: Any) -> Self:
        """Splits the axis `dim` row-major into `names`. One of their sizes may be left out."""
        # Given by position, these two leave their keywords free to be the names of axes.
        dim = sizes.pop("dim", None) if dim is None else dim
        names = as_names(sizes.pop("names", None) if names is None else names)
        for name, size in sizes.items():
            if name not in names:
                raise AxisError(f"a size is given for {name!r}, which is not among {names}")
            if _labels.static_size(size) < -1:
                raise AxisError(f"{name!r} cannot have the size {size}")
        given = {name: size for name, size in sizes.items() if _labels.static_size(size) != -1}
        whole = self.size(dim)
        try:
            parts = _labels.infer_sizes(whole, names, [given.get(name) for name in names])
        except _labels.LabelError as error:
            raise AxisError(f"{error}, for {dim!r} in {self._describe()}") from None
        return self._regroup((dim,), names, parts)

    @also_dim("dims")
    def merge(self, dims: NameOrNames, name: str) -> Self:
        """Merges axes, in the order listed, into one that stands where the earliest did."""
        return self._regroup(self._select(dims), as_names((name,)), [-1])

    stack = merge

    def rename(self, dim: str, name: str) -> Self:
        """Gives one axis another name."""
        self._axis(dim)
        return self._new(self._tensor, self._replacing((dim,), as_names((name,))))

    def squeeze(self, dim: NameOrNames | None = None) -> Self:
        """Drops axes of size 1: those listed, or else all."""
        if dim is None:
            dim = [name for name, size in self.shape.items() if _labels.static_size(size) == 1]
        names = self._select(dim)
        self.assert_size(**dict.fromkeys(names, 1))
        return self._new(self._tensor.squeeze(list(map(self._axis, names))), self._without(names))

    @also_dim("name")
    def mask_to(self, name: str) -> Self:
        """Hides the axes up to and including `name`, which become batch axes. "" unhides all."""
        hidden = _labels.union(self._names[: self._axis(name) + 1], self._hidden) if name else ()
        return self._of(self._tensor, self._names, hidden)

    def _permuted(self, names: Names) -> Self:
        return self._new(self._aligned(names), names)

    def _regroup(self, old: Names, new: Names, sizes: Sequence[int]) -> Self:
        names = self._replacing(old, new)
        return self._new(_labels.regroup(self._tensor, self._names, old, new, sizes), names)
