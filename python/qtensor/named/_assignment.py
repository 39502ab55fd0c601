"""Writing to parts of a named tensor."""

from typing import Any, Self

import torch

from ._base import Base, Method, add_methods, check_named, check_scalar, check_sizes
from ._indexing import Index, Indexing, expanded, flat_indices
from ._names import Names


class Assignment(Indexing):
    __slots__ = ()

    def __setitem__(self, index: Index | Base, value: Any) -> None:
        """Assigns a scalar, or a tensor whose names are among those of the part.

        Under a mask, it also takes one value for each selected element, as `self[mask]` gives.
        """
        if isinstance(index, Base):
            write = self.masked_scatter_ if self._is_selection(value) else self.masked_fill_
            write(index, value)
            return
        view, backwards, lookups = self._view(index)
        if backwards:
            part = view.flip(backwards)
            part[{**backwards, **lookups}] = value
            view.copy_(part.flip(backwards))
        elif len(lookups) > 1:
            dim, indices = lookups.popitem()
            part = view.index_select(dim, indices)
            part[lookups] = value
            view.index_copy_(dim, indices, part)
        elif lookups:
            view.index_fill_(*lookups.popitem(), value)
        else:
            (view.copy_ if isinstance(value, Base) else view.fill_)(value)

    def masked_fill_(self, mask: Base, value: Any) -> Self:
        """Where `mask` is set, writes a scalar, or the element of `value` at the same place."""
        selected, source = self._fit_mask(mask), self._fit(value)
        x = self._tensor
        if isinstance(value, Base):
            x.copy_(torch.where(selected, source.to(x.dtype), x))
        else:
            x.masked_fill_(selected, source)
        return self

    def masked_scatter_(self, mask: Base, source: Base) -> Self:
        """Where `mask` is set, writes the elements of `source` one after another.

        `source` has one new axis, or else is broadcast to this tensor and read in its order.
        """
        selected = self._fit_mask(mask)
        if self._is_selection(check_named(source)):
            elements = source.values
        else:
            elements = self._fit(source).expand_as(self._tensor)
        self._tensor.masked_scatter_(selected, elements.to(self._tensor.dtype))
        return self

    def index_fill_(self, dim: str, index: Base, value: Any) -> Self:
        """Writes a scalar or a tensor to what `index_select(dim, index)` reads."""
        if isinstance(value, Base):
            return self.index_copy_(dim, index, value)
        self._tensor.index_fill_(self._axis(dim), flat_indices(index), check_scalar(value))
        return self

    def index_copy_(self, dim: str, index: Base, source: Base) -> Self:
        """Writes `source` to what `index_select(dim, index)` reads."""
        axis, flat = self._axis(dim), flat_indices(index)
        rows = self._source(source, self._looked_up(dim, index), dim, index)
        count = len(index._names)
        rows = rows.flatten(axis, axis + count - 1) if count else rows.unsqueeze(axis)
        self._tensor.index_copy_(axis, flat, rows)
        return self

    def scatter_(self, dim: str, index: Base, src: Any, index_dim: str) -> Self:
        """Writes a tensor or a scalar to what `gather(dim, index, index_dim)` reads."""
        indices, names = self._spread(dim, index, index_dim)
        if isinstance(src, Base):
            src = self._source(src, names, dim, index)
        elif isinstance(check_scalar(src), torch.Tensor):
            src = src.to(self._tensor.dtype).expand_as(indices)
        self._tensor.scatter_(self._axis(dim), indices, src)
        return self

    def _source(self, source: Base, names: Names, dim: str, index: Base) -> torch.Tensor:
        """Returns `source` in the full shape of what `index` picks along `dim`."""
        check_named(source)._check_within(names, self)
        check_sizes(self._labelled(unshared=dim), index._labelled(), source._labelled())
        return expanded(source, names, self, index).to(self._tensor.dtype)

    def _is_selection(self, value: Any) -> bool:
        return isinstance(value, Base) and len(value.dims) == 1 and value.dims[0] not in self.dims


def _out_of_place(name: str) -> Method:
    def method(self: Assignment, *args: Any, **kwargs: Any) -> Any:
        """`{}_`, on a copy."""
        copy = self._new(self._tensor.clone(), self._names, *args, *kwargs.values())
        return getattr(copy, f"{name}_")(*args, **kwargs)

    return method


add_methods(Assignment, _out_of_place, "masked_fill masked_scatter index_fill index_copy scatter")
