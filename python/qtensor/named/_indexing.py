"""Reading parts of a named tensor."""

from collections.abc import Mapping
from typing import Any, Self

import torch

from .. import _labels
from ._base import Base, check_named, check_scalar, check_sizes, release
from ._layout import Layout
from ._names import AxisError, NameOrNames, Names, also_dim, as_names

type Index = Mapping[str, Any]


class Indexing(Layout):
    __slots__ = ()

    def __getitem__(self, index: Index | Base) -> Self:
        """Takes a mask, or a dict from names to integers, slices and named tensors of indices."""
        if isinstance(index, Base):
            return self.masked_select(index)
        result, backwards, lookups = self._view(index)
        if backwards:
            result = result.flip(backwards)[backwards]
        for name, indices in lookups.items():
            result = result.index_select(name, indices)
        return result

    @also_dim("name")
    def get(self, name: str, idx: int) -> Self:
        """The view at one position of an axis, without that axis."""
        view = self._tensor.select(self._axis(name), check_scalar(idx))
        return self._new(view, self._without((name,)))

    def narrow(self, dim: str, start: int, length: int) -> Self:
        """The view of `length` positions of an axis."""
        return self._new(self._tensor.narrow(self._axis(dim), start, length), self._names)

    def chunk(self, chunks: int, dim: str) -> tuple[Self, ...]:
        """Cuts an axis into views, as `torch.chunk` does."""
        pieces = self._tensor.chunk(chunks, self._axis(dim))
        return tuple(self._new(piece, self._names) for piece in pieces)

    def unbind(self, dim: str) -> tuple[Self, ...]:
        """The view at each position of an axis."""
        names = self._without((dim,))
        return tuple(self._new(piece, names) for piece in self._tensor.unbind(self._axis(dim)))

    def flip(self, dim: NameOrNames) -> Self:
        """Reverses some axes."""
        return self._new(self._tensor.flip(list(map(self._axis, as_names(dim)))), self._names)

    def index_select(self, dim: str, index: Base) -> Self:
        """Looks up positions of an axis, which gives way to all the axes of `index`."""
        axis, flat = self._axis(dim), flat_indices(index)
        names = self._looked_up(dim, index)
        result = self._tensor.index_select(axis, flat)
        if len(index._names) != 1:
            result = _labels.regroup(result, self._names, (dim,), index._names, index.vshape)
        return self._new(result, names, index)

    def gather(self, dim: str, index: Base, index_dim: str) -> Self:
        """`torch.gather` along `dim`. The index and the result have `index_dim` in its place."""
        indices, names = self._spread(dim, index, index_dim)
        return self._new(self._tensor.gather(self._axis(dim), indices), names, index)

    def masked_select(self, mask: Base, name: str = "on") -> Self:
        """The elements where `mask` is set, in the order of `dims`, along a new axis."""
        return self._new(self._tensor.masked_select(self._fit_mask(mask)), as_names((name,)))

    def nonzero(self, names: NameOrNames = ("elements", "inputdims")) -> Self:
        """The position of each element that is not zero, with one column for each of `dims`."""
        return type(self)(self._tensor.nonzero(), names)

    def unique(
        self,
        dim: str | None = None,
        names: NameOrNames = ("unique", "Indices"),
        *,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
    ) -> Any:
        """The distinct elements, or slices along `dim`, on the axis `names[0]`.

        The inverse has the axis `names[1]`, or with no `dim`, ours with that as a suffix.
        """
        if len(names := as_names(names)) != 2:
            raise AxisError(f"unique takes two names, but got {names}")
        if dim is None:
            axis, kept, inverse = None, names[:1], tuple(own + names[1] for own in self._names)
        else:
            axis, kept, inverse = self._axis(dim), self._replacing((dim,), names[:1]), names[1:]
        results = torch.unique(self._tensor, sorted, return_inverse, return_counts, axis)
        if isinstance(results, torch.Tensor):
            return self._new(results, kept)
        each = [kept] + [inverse] * return_inverse + [names[:1]] * return_counts
        return tuple(map(self._new, results, each))

    def _view(self, index: Index) -> tuple[Self, dict[str, slice], dict[str, Base]]:
        """Applies the integers and slices of `index`, and returns what no view can do.

        That is the slices with a negative step, each as a slice of the reversed axis, and the
        tensors of indices.
        """
        if not isinstance(index, Mapping):
            raise TypeError(
                "a NamedTensor is indexed by a dict of axis names or by a named mask, but not by "
                f"a {type(index).__name__}"
            )
        view, backwards, lookups = self, {}, {}
        for name, entry in index.items():
            self._axis(name)
            if isinstance(entry, Base):
                lookups[name] = entry
            elif isinstance(entry, slice) and entry.step is not None and entry.step < 0:
                start, stop = (None if at is None else -1 - at for at in (entry.start, entry.stop))
                backwards[name] = slice(start, stop, -entry.step)
            elif isinstance(entry, slice):
                whole = (slice(None),) * view._axis(name)
                view = view._new(view._tensor[(*whole, entry)], view._names)
            else:
                view = view.get(name, entry)
        return view, backwards, lookups

    def _looked_up(self, dim: str, index: Base) -> Names:
        """The names after `index_select`."""
        for name in index._names:
            if name != dim and name in self._names:
                raise AxisError(
                    f"{self._describe()} and its index {index._describe()} both have {name!r}; "
                    "rename one, or use gather to pair their positions"
                )
        return self._replacing((dim,), index._names)

    def _spread(self, dim: str, index: Base, index_dim: str) -> tuple[torch.Tensor, Names]:
        """Returns the index of a gather or a scatter, repeated along the axes that it lacks."""
        self._axis(dim)
        check_named(index)._axis(index_dim)
        names = self._replacing((dim,), (index_dim,))
        index._check_within(names, self)
        check_sizes(self._labelled(unshared=dim), index._labelled())
        return _check_indices(expanded(index, names, self)), names

    def _fit_mask(self, mask: Base) -> torch.Tensor:
        return check_mask(self._fit(check_named(mask)))


def check_mask(mask: torch.Tensor) -> torch.Tensor:
    if mask.dtype not in (torch.bool, torch.uint8):
        raise TypeError(f"a mask must have the dtype bool or uint8, but has {mask.dtype}")
    return mask.bool()


def _check_indices(indices: torch.Tensor) -> torch.Tensor:
    if indices.dtype == torch.bool or indices.is_floating_point():
        raise TypeError(f"indices must be integers, but have the dtype {indices.dtype}")
    return indices.long()


def flat_indices(index: Base) -> torch.Tensor:
    return _check_indices(check_named(index).values).flatten()


def expanded(x: Base, names: Names, *others: Base) -> torch.Tensor:
    """Returns `x` with the axes `names`, and repeats it along those that only `others` have."""
    sizes = {n: size for own in (*others, x) for n, size in zip(own.dims, own.vshape, strict=True)}
    aligned = release(_labels.align(x._tensor, x._names, names))
    return aligned.expand([sizes[name] for name in names])
