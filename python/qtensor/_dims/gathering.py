"""Reading and writing positional axes at indices that are tensors with dims."""

from typing import Any

import torch

from .._labels import Labels, is_capturing, union
from .._labels.axes import align
from .._labels.capture import Size
from .batching import batched, check_assignable, unwrap_all
from .binding import arranged, bind_each, unbind_each
from .errors import DimError
from .tensor import AnyTensor, Dim, labels_of, positional, unwrap, wrap
from .variable import Variable, Variables, to_number

# The index of each indexed axis, by ascending position.
type Indices = dict[int, AnyTensor]


def _to_plain(x: AnyTensor) -> torch.Tensor:
    """`x` with its dims as leading axes."""
    return unbind_each(x, labels_of(x)) if is_capturing() else unwrap(x)


class _Layout:
    """The axes of `x` at some indices, which broadcast as in NumPy's advanced indexing."""

    def __init__(self, x: AnyTensor, indices: Indices) -> None:
        self._x, self._indices = x, indices
        self._looped = union((), *map(labels_of, indices.values()))
        self.labels = union(labels_of(x), self._looped)
        # The axes that the indices broadcast to, and those of `x` that have no index.
        self.block = positional(max([index.ndim for index in indices.values()]))
        self.rest = tuple([axis for axis in range(x.ndim) if axis not in indices])
        place = min(indices) if max(indices) - min(indices) < len(indices) else 0
        self.result_axes = self.rest[:place] + self.block + self.rest[place:]

    def spell_out(self) -> tuple[torch.Tensor, tuple[torch.Tensor, ...], Labels, bool]:
        """A plain view and index, the labels of `view[index]`, and whether that is portable."""
        own, front = labels_of(self._x), self._looped + self.block
        shared = tuple([label for label in own if label in self._looped])
        values = [self._x, *(Dim._of(label) for label in shared), *self._indices.values()]
        raws, _, portable = unwrap_all(values)
        if is_capturing():
            raws = list(map(_to_plain, map(wrap, raws, map(labels_of, values))))
        axes = own + tuple(range(self._x.ndim))
        moved = union(shared, self._indices, axes)
        index = [
            align(raw, labels_of(value) + positional(value.ndim), front)
            for value, raw in zip(values[1:], raws[1:], strict=True)
        ]
        return align(raws[0], axes, moved), tuple(index), front + moved[len(index) :], portable


def gather(x: AnyTensor, indices: Indices, first: Variables = ()) -> Any:
    """`x` at the indices. The result lists the dims `first` before any others."""
    layout = _Layout(x, indices)
    labels = union(first, layout.labels)
    if is_capturing():
        result = arranged(_select_in_turn(x, indices), labels)
        return align(result, layout.block + layout.rest, layout.result_axes)
    view, index, axes, portable = layout.spell_out()
    raw = align(view[index], axes, labels + layout.result_axes)
    return wrap(raw, labels, portable)


def _select_in_turn(x: AnyTensor, indices: Indices) -> Any:
    """Gathers with `index_select`, which takes each index once its axes are bound to dims too."""
    shapes = {axis: list(map(to_number, index.shape)) for axis, index in indices.items()}
    joint = torch._refs._broadcast_shapes(*shapes.values())
    loops = tuple(Variable(f"index{n}") for n in range(len(joint)))
    for axis, index in reversed(indices.items()):
        index = _from_start(index, x.shape[axis])
        for n, size in enumerate(shapes[axis], -index.ndim):
            index = bind_each(index, (loops[n],)) if size == joint[n] else index.select(0, 0)
        x = batched(torch.index_select, (x, axis, index), {}).select(axis, 0)
    return unbind_each(x, loops)


def _from_start(index: Any, size: Size) -> Any:
    """Counts negative positions from the end, in a way that lets the compiler bound the result."""
    return torch.where(index < 0, index.clamp(max=-1) + size, index.clamp(min=0))


def scatter(x: AnyTensor, indices: Indices, value: Any) -> None:
    """Writes `value` to the elements that `gather` reads."""
    layout = _Layout(x, indices)
    view, index, axes, _ = layout.spell_out()
    check_assignable(layout.labels, value)
    if labels_of(value) or isinstance(value, torch.Tensor):
        spare = len(layout.result_axes) - value.ndim
        if spare < 0:
            raise DimError(f"the value has {-spare} more positional axes than it is written to")
        value = align(_to_plain(value), labels_of(value) + layout.result_axes[spare:], axes)
        if (value.device, value.dtype) != (view.device, view.dtype):
            value = value.to(view.device, view.dtype)
    view[index] = value
