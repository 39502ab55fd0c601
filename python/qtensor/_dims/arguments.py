"""Functions that take a Dim, or a mix of dims and integers, where PyTorch takes an axis."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._labels import is_capturing, union
from .batching import Function, Keywords, batched, has_dims
from .binding import (
    add_dims,
    arranged,
    bind_each,
    check_present,
    to_axis,
    unbind_each,
)
from .creation import DimList, spliced
from .errors import DimError
from .products import contract, pending_product
from .tensor import AnyTensor, Dim, DimTensor, is_portable, labels_of, map_results, unwrap, wrap
from .variable import Variable, Variables, to_number

type Axes = list[Variable | int]


def _is_axis(value: object) -> bool:
    return type(value) is int or isinstance(value, Dim | DimList)


@dataclass(frozen=True)
class AxisRule:
    """The rule for a function with an axis argument. See `takes_dims` for the first fields."""

    dim_offset: int = 0
    keepdim_offset: int | None = 1
    dim_name: str = "dim"
    single_dim: bool = False
    reduce: bool = True
    # Whether it is one of PyTorch's that treat all other axes alike, and so need no vmap.
    is_native: bool = True

    def find(self, args: Sequence[Any], kwargs: Keywords) -> tuple[int | str, Any]:
        """The position or keyword of the axis argument, and its value."""
        if len(args) > self.dim_offset + 1:
            return self.dim_offset + 1, args[self.dim_offset + 1]
        key = "axis" if "axis" in kwargs else self.dim_name
        return key, kwargs.get(key)

    def keeps_axes(self, args: Sequence[Any], kwargs: Keywords) -> bool:
        """Whether the call has `keepdim=True`."""
        if self.keepdim_offset is not None and len(args) > self.keepdim_offset + 1:
            return bool(args[self.keepdim_offset + 1])
        return bool(kwargs.get("keepdim") or kwargs.get("keepdims"))

    def read_axes(self, x: AnyTensor, given: Any) -> Axes | None:
        """The checked axes, or None if the argument is something else, as in `max(x, y)`."""
        items = given if isinstance(given, tuple | list) else (given,)
        if not items or not all(map(_is_axis, items)):
            return None
        axes = [to_axis(x, item) for item in spliced(items)]
        if self.single_dim and len(axes) != 1:
            raise DimError(f"this function takes one dim, but got {len(axes)}")
        check_present(x, _labels_in(axes))
        if len(set(axes)) < len(axes):
            raise DimError(f"an axis is listed twice in {given}")
        return axes

    def __call__(self, func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
        if not args and "input" in kwargs:
            kwargs = dict(kwargs)
            args = (kwargs.pop("input"),)
        key, given = self.find(args, kwargs)
        axes = self.read_axes(args[0], given) if args else None
        if axes is None:
            return batched(func, args, kwargs)
        x = args[0]
        if self.reduce and _labels_in(axes) and self.keeps_axes(args, kwargs):
            raise DimError("keepdim=True cannot go with a Dim, which cannot shrink to size 1")
        if not axes:
            # An empty DimList stands for no axes, where PyTorch would take it for all of them.
            unit = Dim("unit", 1)._labels
            x, axes = add_dims(x, unit), [*unit]

        args, kwargs = list(args), dict(kwargs)
        if self.is_native and key == len(args) - 1:
            # A few, such as aminmax, take it by keyword alone.
            key = self.dim_name
            args.pop()
        holder: Any = kwargs if isinstance(key, str) else args
        holder[key] = None

        def with_axes(operand: AnyTensor, positions: list[int]) -> list[Any]:
            is_bare = len(positions) == 1 and (self.single_dim or _is_axis(given))
            args[0], holder[key] = operand, positions[0] if is_bare else positions
            return args

        if self.is_native and not is_capturing() and not has_dims(*args[1:], *kwargs.values()):
            return self._run_on_raw(lambda *where: func(*with_axes(*where), **kwargs), x, axes)
        return self._run_in_front(lambda *where: batched(func, with_axes(*where), kwargs), x, axes)

    def _run_on_raw(self, call: Function, x: AnyTensor, axes: Axes) -> Any:
        """Passes the raw tensor, in which every dim is an axis already."""
        own = labels_of(x)
        positions = [len(own) + n if isinstance(n, int) else own.index(n) for n in axes]
        result = call(unwrap(x), positions)
        if self.reduce:
            return wrap(result, tuple([n for n in own if n not in axes]), is_portable(x))
        resized = _Resized()
        return map_results(
            lambda raw: wrap(raw, resized.labels(own, raw.shape), is_portable(x)), result
        )

    def _run_in_front(self, call: Function, x: AnyTensor, axes: Axes) -> Any:
        """Makes the dims the leading positional axes, and binds again those that are kept."""
        listed = _labels_in(axes)
        positions = [len(listed) + n if isinstance(n, int) else listed.index(n) for n in axes]
        result = call(unbind_each(x, listed), positions)
        if self.reduce:
            return result
        resized = _Resized()

        def restore(y: AnyTensor) -> Any:
            labels = resized.labels(listed, y.shape)
            renamed = dict(zip(listed, labels, strict=True))
            own = tuple(renamed.get(label, label) for label in labels_of(x))
            return arranged(bind_each(y, labels), union(own, labels_of(y)))

        return map_results(restore, result)


def _labels_in(axes: Sequence[Variable | int]) -> Variables:
    return tuple([axis for axis in axes if not isinstance(axis, int)])


class _Resized:
    """New dims for results that are shorter or longer along a dim. Those of one size share one."""

    def __init__(self) -> None:
        self._made: dict[tuple[Variable, int], Variable] = {}

    def labels(self, labels: Variables, shape: Sequence[int]) -> Variables:
        return tuple(map(self._label, labels, shape))

    def _label(self, label: Variable, size: int) -> Variable:
        size = to_number(size)
        if size != label.number and (label, size) not in self._made:
            self._made[label, size] = Variable(label.name)
            self._made[label, size].fit(size)
        return self._made.get((label, size), label)


REDUCTION = AxisRule()
_RENORM = AxisRule(1, None, single_dim=True, reduce=False, is_native=False)


def total(is_mean: bool, func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for `sum` and `mean`, which contract a pending product."""
    if args and pending_product(x := args[0]):
        given = REDUCTION.find(args, kwargs)[1]
        axes = list(range(x.ndim)) if given is None else REDUCTION.read_axes(x, given)
        dtype, keeps_axes = kwargs.get("dtype"), REDUCTION.keeps_axes(args, kwargs)
        is_valid = not (keeps_axes and _labels_in(axes or [])) and not (
            is_mean and not (dtype or x.dtype).is_floating_point
        )
        if axes and is_valid:
            result = contract(x, axes, dtype, is_mean)
            for axis in sorted(n for n in axes if isinstance(n, int)) if keeps_axes else ():
                result = result.unsqueeze(axis)
            return result
    return REDUCTION(func, args, kwargs)


def renorm(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """The rule for `renorm`. The slice at one value of a Dim takes in all the other dims."""
    dim = _RENORM.find(args, kwargs)[1]
    if not (isinstance(dim, Dim) and isinstance(x := args[0], DimTensor)):
        return _RENORM(func, args, kwargs)
    check_present(x, dim._labels)
    others = tuple(label for label in x._labels if label is not dim._labels[0])
    result = _RENORM(func, (unbind_each(x, others), *args[1:]), kwargs)
    return arranged(bind_each(result, others), x._labels)


def softmax(input: AnyTensor, dim: Dim | int, dtype: torch.dtype | None = None) -> Any:
    """`torch.softmax`, along a dim or a positional axis."""
    return input.softmax(dim, dtype=dtype)  # type: ignore[arg-type]


def dot(lhs: Any, rhs: Any, sum_dims: Dim | DimList | Sequence[Dim | DimList]) -> Any:
    """The product of two tensors, summed over some dims."""
    return (lhs * rhs).sum(sum_dims)


def takes_dims(
    function: Function,
    dim_offset: int = 0,
    keepdim_offset: int | None = 1,
    dim_name: str = "dim",
    single_dim: bool = False,
    reduce: bool = True,
) -> Function:
    """Returns `function(x, ...)` made to take dims where it takes axes, and to batch over the rest.

    The axis argument is called `dim_name`. It and `keepdim` are at the given offsets, counted
    after `x`. `single_dim` allows only one axis, and `reduce` says that the results lack it.
    """
    rule = AxisRule(dim_offset, keepdim_offset, dim_name, single_dim, reduce, is_native=False)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if has_dims(*args, *kwargs.values()):
            return rule(function, args, kwargs)
        return function(*args, **kwargs)

    return wrapper
