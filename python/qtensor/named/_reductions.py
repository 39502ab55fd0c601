"""Methods that work along axes: reductions, contraction, scans and sorts."""

from typing import Any, Self

import torch

from .. import _labels
from .._labels import Product
from ._base import Method, add_methods, check_named, check_sizes
from ._layout import Layout
from ._names import AxisError, NameOrNames, Names, also_dim, as_names


class Reductions(Layout):
    __slots__ = ()

    def sum(self, dim: NameOrNames | None = None, *args: Any, **kwargs: Any) -> Self:
        """Sums over some axes, or all. The sum of a product is a contraction, as in `dot`."""
        names = self._select(dim)
        if isinstance(self._data, Product) and names and not args and not kwargs:
            return self._new(self._data.sum(names)[0], self._without(names))
        return self._reduce(torch.sum, names, *args, **kwargs)

    def mean(self, dim: NameOrNames | None = None, *args: Any, **kwargs: Any) -> Self:
        """Averages over some axes, or all. The mean of a product is a contraction too."""
        names, data = self._select(dim), self._data
        is_plain = names and not args and not kwargs
        if isinstance(data, Product) and is_plain and data.dtype.is_floating_point:
            return self._new(data.mean(names)[0], self._without(names))
        return self._reduce(torch.mean, names, *args, **kwargs)

    def prod(self, dim: NameOrNames | None = None, *args: Any, **kwargs: Any) -> Self:
        """Multiplies over some axes, or all."""

        def multiply(x: torch.Tensor, axes: list[int]) -> torch.Tensor:
            for axis in sorted(axes, reverse=True):
                x = x.prod(axis, *args, **kwargs)
            return x

        return self._reduce(multiply, self._select(dim))

    def dot(self, *operands: Any, dim: NameOrNames | None = None) -> Self:
        """`dot(names, *others)` sums the product of this and `others` over `names`.

        The other axes are kept, in order of first appearance.
        """
        over, operands = split_names(operands, dim)
        tensors = [self, *map(check_named, operands)]
        factors = [x._labelled() for x in tensors]
        check_sizes(*factors)
        for name in over:
            if not [x._axis(name) for x in tensors if name in x._names]:
                shapes = " or ".join(x._describe() for x in tensors)
                raise AxisError(f"there is no axis {name!r} to sum over in {shapes}")
        names = _labels.union(*[x._names for x in tensors])
        if len(factors) == 2:
            other = tensors[1]
            result, _ = _labels.dot(self._tensor, self._names, other._tensor, other._names, over)
        else:
            result, _ = Product(factors, names).sum(over)
        return self._new(result, tuple([name for name in names if name not in over]), *operands)

    def topk(
        self, dim: str, k: int, largest: bool = True, sorted: bool = True
    ) -> tuple[Self, Self]:
        """The `k` largest or smallest values along an axis, and their indices."""
        values, indices = self._tensor.topk(k, self._axis(dim), largest, sorted)
        return self._new(values, self._names), self._new(indices, self._names)

    def sort(self, dim: str, descending: bool = False, stable: bool = False) -> tuple[Self, Self]:
        """The values in order along an axis, and their indices."""
        results = self._tensor.sort(dim=self._axis(dim), descending=descending, stable=stable)
        return self._new(results.values, self._names), self._new(results.indices, self._names)

    @also_dim("name")
    def renorm(self, p: float, name: str, maxnorm: float) -> Self:
        """Scales down each slice along an axis whose `p`-norm is above `maxnorm`."""
        return self._new(self._tensor.renorm(p, self._axis(name), maxnorm), self._names)

    def _reduce(self, function: Method, names: Names, *args: Any, **kwargs: Any) -> Self:
        x = self._tensor
        if names:
            result = function(x, [self._names.index(name) for name in names], *args, **kwargs)
        else:
            # To torch, an empty list means every axis.
            result = function(x.unsqueeze(0), [0], *args, **kwargs).reshape_as(x)
        return self._reduced(result, names)

    def _reduced(self, result: torch.Tensor, names: Names) -> Self:
        """Drops `names`, unless `keepdim` has kept their axes."""
        kept = result.dim() == len(self._names)
        return self._new(result, self._names if kept else self._without(names))

    def _one_axis(self, dim: NameOrNames | None, method: str) -> tuple[Self, str]:
        """Returns this tensor and one of its names. For None, the axes are merged into one."""
        names = self._select(dim)
        if dim is None:
            # No name of the user's has a space.
            return self._regroup(names, ("all axes",), [-1]), "all axes"
        if len(names) != 1:
            raise AxisError(f"{method} takes one name, but got {names}; merge the axes first")
        return self, names[0]


def split_names(operands: tuple[Any, ...], dim: NameOrNames | None) -> tuple[Names, Any]:
    """Returns the names and the tensors of a `dot`. The names come first, unless `dim` has them."""
    if dim is None and not operands:
        raise TypeError("dot needs the names to sum over")
    return (as_names(operands[0]), operands[1:]) if dim is None else (as_names(dim), operands)


def _joint(name: str) -> Method:
    function = getattr(torch, name)

    def method(self: Reductions, dim: NameOrNames | None = None, *args: Any, **kwargs: Any) -> Any:
        """`torch.{}` over some axes at once, or over all."""
        return self._reduce(function, self._select(dim), *args, **kwargs)

    return method


def _logical(name: str) -> Method:
    function = getattr(torch, name)

    def method(self: Reductions, dim: NameOrNames | None = None, **kwargs: Any) -> Any:
        """`torch.{}` over some axes. With no name, it gives a torch tensor with no axes."""
        if dim is None:
            return function(self._tensor)
        return self._reduce(function, self._select(dim), **kwargs)

    return method


def _choosing(name: str) -> Method:
    def method(self: Reductions, dim: NameOrNames | None = None, keepdim: bool = False) -> Any:
        """`torch.{}` along one axis, or over all in the order of `dims`."""
        x, along = self._one_axis(dim, name)
        result = getattr(x._tensor, name)(x._axis(along), keepdim and dim is not None)
        if isinstance(result, torch.Tensor):
            return x._reduced(result, (along,))
        values, indices = (x._reduced(own, (along,)) for own in result)
        return values if dim is None else (values, indices)

    return method


def _along(name: str) -> Method:
    def method(self: Reductions, dim: str, **kwargs: Any) -> Any:
        """`torch.{}` along one axis, with the names unchanged."""
        return self._new(getattr(self._tensor, name)(dim=self._axis(dim), **kwargs), self._names)

    return method


def _triangle(name: str) -> Method:
    @also_dim("dims")
    def method(self: Reductions, diagonal: int = 0, dims: NameOrNames | None = None) -> Any:
        """`torch.{}` in the axes `dims`, which are the row and the column, or else the last two."""
        plane = self._select(dims)[-2 if dims is None else 0 :]
        if len(plane) != 2:
            raise AxisError(f"{name} needs a row and a column of {self._describe()}, not {plane}")
        x = self.transpose(*plane)
        return x._new(getattr(x._tensor, name)(diagonal), x._names)._permuted(self._names)

    return method


add_methods(Reductions, _joint, "std var logsumexp amax amin")
add_methods(Reductions, _logical, "all any")
add_methods(Reductions, _choosing, "argmax argmin max min median")
add_methods(Reductions, _along, "softmax log_softmax cumsum cumprod argsort")
add_methods(Reductions, _triangle, "tril triu")
