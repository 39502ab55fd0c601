"""Running positional torch code on a named tensor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import torch

from .. import _labels
from .._labels.capture import unrecorded
from ._base import Base, Method, add_methods, check_named, check_sizes
from ._names import AxisError, NameOrNames, Names, as_names

_QUERIES = """dim numel is_contiguous is_floating_point is_pinned storage storage_offset stride
    tolist numpy item type __len__ __bool__ __int__ __float__"""


def _pairs_by_position(left: Names, right: Names, contracted: Collection[str]) -> bool:
    """Whether a contraction of two tensors as they are would pair no axes of unlike names."""
    shared = set(left) & set(right)
    return not shared.isdisjoint(contracted) and all(
        name in contracted or left[::-1].index(name) == right[::-1].index(name) for name in shared
    )


class Positional(Base):
    __slots__ = ()

    def op(self, /, *functions: Method, dim: str | None = None, **renames: str) -> Self:
        """Applies torch functions in turn, and then renames axes, each as `new="old"`.

        If `dim` is a name, each function gets the position of that axis as its `dim=`.
        """
        return self._apply(functions, dim, renames)

    def reduce(
        self, function: Method, dropped: NameOrNames, /, dim: str | None = None, **renames: str
    ) -> Self:
        """As `op`, for a function that removes the axes `dropped`."""
        return self._apply([function], dim, renames, dropped=dropped)

    def augment(
        self, function: Method, added: NameOrNames, /, dim: str | None = None, **renames: str
    ) -> Self:
        """As `op`, for a function that appends the axes `added`."""
        return self._apply([function], dim, renames, added=added)

    def op2(self, other: Base, function: Method, /, dim: str | None = None, **renames: str) -> Self:
        """As `op`, for a function of two tensors, which are aligned to broadcast by name.

        A contraction that cannot take them so, such as a matmul, gets both as they are. The result
        then has the names of this tensor alone.
        """
        return self.reduce2(other, function, (), dim, **renames)

    def reduce2(
        self,
        other: Base,
        function: Method,
        dropped: NameOrNames,
        /,
        dim: str | None = None,
        **renames: str,
    ) -> Self:
        """As `op2`, for a function that removes the axes `dropped`."""
        check_sizes(self._labelled(), check_named(other)._labelled())

        def apply(left: Positional, right: Base) -> Any:
            def call(x: torch.Tensor, **keywords: int) -> Any:
                return function(x, right.values, **keywords)

            return left._apply([call], dim, renames, dropped=dropped)

        def apply_aligned(left: Positional, right: Base) -> Any:
            names = _labels.union(left._names, right._names)
            first, second = (_labels.align(x._tensor, x._names, names) for x in (left, right))
            return apply(left._new(first, names, right), right._new(second, names))

        result: Self
        try:
            if _labels.is_capturing():
                # An op that fails would break the graph, so the first attempt is made outside it.
                operands = [(x._tensor, x._names, x._hidden) for x in (self, other)]
                with unrecorded():
                    apply_aligned(*(self._of(x.clone(), *names) for x, *names in operands))
            result = apply_aligned(self, other)
        except (RuntimeError, ValueError, IndexError):
            contracted = {*self._select(dropped), *self._select(renames.values())}
            if not _pairs_by_position(self._names, other._names, contracted):
                raise
            result = apply(self, other)
        return result

    def backward(self, gradient: Any = None, *args: Any, **kwargs: Any) -> None:
        """`torch.Tensor.backward`. The gradient may be named, with its axes in any order."""
        if isinstance(gradient, Base):
            gradient = self._fit(gradient).expand_as(self._tensor)
        self._tensor.backward(gradient, *args, **kwargs)

    def _apply(
        self,
        functions: Sequence[Method],
        dim: str | None,
        renames: Mapping[str, str],
        dropped: NameOrNames = (),
        added: NameOrNames = (),
    ) -> Self:
        names = self._without(self._select(dropped))
        new_names = dict(zip(self._select(renames.values()), renames, strict=True))
        if gone := new_names.keys() - names:
            raise AxisError(f"{gone.pop()!r} cannot be both dropped and renamed")
        names = as_names([*map(new_names.get, names, names), *as_names(added)])
        keywords = {} if dim is None else {"dim": self._axis(dim)}
        result = self.values
        for function in functions:
            result = function(result, **keywords)
        self._check_result(result, names)
        return self._new(result, names)

    def _check_result(self, result: object, names: Names) -> None:
        if not isinstance(result, torch.Tensor):
            raise TypeError(f"the function must return a tensor, not a {type(result).__name__}")
        if result.dim() != len(names):
            raise AxisError(
                f"the function turned {self._describe()} into the shape "
                f"{list(_labels.static_shape(result))}, which does not fit the names {names}"
            )


def _forwarded(name: str) -> Method:
    def method(self: Positional, *args: Any, **kwargs: Any) -> Any:
        """`torch.Tensor.{}`, whose result has no names."""
        return getattr(self.values, name)(*args, **kwargs)

    return method


add_methods(Positional, _forwarded, _QUERIES)
