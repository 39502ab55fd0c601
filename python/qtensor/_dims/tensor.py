"""Tensors with bound dims, and dims themselves.

In eager execution, the raw tensor has an axis for each bound dim, followed by the positional axes.
Under capture it has the positional axes alone, and markers tell the compiler of the rest.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from .._labels import Product, is_capturing
from .._labels.capture import Size
from .._labels.gradients import Labelled, check_custom_functions, is_outside_forward
from .errors import DimError
from .variable import Variable, Variables, describe

type AnyTensor = torch.Tensor | DimTensor


class DimTensor(Labelled):
    """A tensor with bound dims. It has the methods of `torch.Tensor`, on its positional axes."""

    __slots__ = ("_is_captured", "_is_portable", "_labels", "_product", "_raw")

    # NumPy would take it for a sequence, in place of calling a reflected operator.
    __array_ufunc__ = None

    def __init__(
        self, value: torch.Tensor | Product | None, labels: Variables, is_portable: bool = False
    ) -> None:
        if value is not None and not is_outside_forward():
            check_custom_functions()
        self._product = value if isinstance(value, Product) else None
        self._raw = None if isinstance(value, Product) else value
        self._labels = labels
        # Made of dims and numbers alone, it moves to the device of any tensor that it meets.
        self._is_portable = is_portable
        self._is_captured = value is not None and is_capturing()

    @property
    def dims(self) -> tuple["Dim", ...]:
        """The bound dims, in order of first appearance."""
        return tuple(map(Dim._of, self._labels))

    @property
    def ndim(self) -> int:
        """The number of positional axes."""
        if self._product is not None:
            return len(self._product.labels) - len(self._labels)
        if self._raw is None:
            return 0
        return self._raw.ndim - (0 if self._is_captured else len(self._labels))

    def dim(self) -> int:
        """The number of positional axes."""
        return self.ndim

    @property
    def shape(self) -> torch.Size:
        """The sizes of the positional axes."""
        if self._product is not None:
            return torch.Size(self._product.sizes[len(self._labels) :])
        return unwrap(self).shape[first_axis(self) :]

    @property
    def dtype(self) -> torch.dtype:
        return (self._product or unwrap(self)).dtype

    @property
    def device(self) -> torch.device:
        return (self._product or unwrap(self)).device

    def __iter__(self) -> Iterator["DimTensor"]:
        if self.ndim == 0:
            raise TypeError("iteration over a tensor with no positional axes")
        return iter(self.unbind(0))

    def __bool__(self) -> bool:
        raise DimError(
            f"a tensor with the dims {describe(self._labels)} has no single truth value; call "
            "order() or reduce it first, and compare dims with `is`"
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{label}: {label.number}" for label in self._labels)
        values = "a captured tensor" if self._is_captured else self._compute()
        return f"{values}\nwith dims ({sizes}) and {self.ndim} positional axes"

    def __getstate__(self) -> object:
        if self._product is not None:
            self._compute()
        return super().__getstate__()

    def _content(self) -> torch.Tensor | Product | None:
        return self._product or self._raw

    def _compute(self) -> torch.Tensor:
        """The eager raw tensor."""
        if (product := self._product) is not None:
            raw = product.evaluate()
            # A captured graph that PyTorch runs has been told that the product is contiguous.
            self._raw, self._product = raw.contiguous() if self.ndim > 1 else raw, None
        assert self._raw is not None
        return self._raw

    def _capture(self) -> torch.Tensor:
        """The raw tensor under capture, of one that was made before the capture began."""
        groups = [1] * len(self._labels) + [0] * self.ndim
        raw = self._compute() if self._product is None else self._product.evaluate()
        return mark("bind", raw, self._labels, groups)

    if TYPE_CHECKING:
        # `methods` adds these, and the operators.
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...


class Bound(DimTensor):
    """Any DimTensor but a Dim. If that could be indexed, PyTorch would warn of `x[dim_list]`."""

    __slots__ = ()


class Dim(DimTensor):
    """A loop variable. Indexing binds it to an axis, and as a value it is `arange(size)`."""

    __slots__ = ("__weakref__",)

    def __init__(self, name: str, size: Size | None = None) -> None:
        """A size of -1, like None, is left open."""
        if not isinstance(name, str):
            raise TypeError(f"the name of a dim must be a string, but is {name!r}")
        self._stand_for(Variable(name))
        if size is not None and not (type(size) is int and size == -1):
            self.size = size

    def _stand_for(self, variable: Variable) -> None:
        super().__init__(None, (variable,), is_portable=True)
        variable.dim = weakref.ref(self)

    @staticmethod
    def _of(variable: Variable) -> "Dim":
        """The one Dim of a variable, which is made anew if nobody holds it."""
        dim: Dim | None = variable.dim() if variable.dim else None
        if dim is None:
            dim = object.__new__(Dim)
            dim._stand_for(variable)
        return dim

    def __reduce__(self) -> tuple[Any, ...]:
        return Dim._of, self._labels

    @property
    def name(self) -> str:
        """The label in messages and in the IR. Two dims of one name are still different."""
        return self._labels[0].name

    @property
    def size(self) -> Size:
        """The size, which is set once: by assignment or by first use."""
        return self._labels[0].size

    @size.setter
    def size(self, size: Size) -> None:
        self._labels[0].assign(size)

    @property
    def is_bound(self) -> bool:
        """Whether the size is set."""
        return self._labels[0].is_bound

    def __repr__(self) -> str:
        return self.name

    def _compute(self) -> torch.Tensor:
        return torch.arange(self._labels[0].number)

    def _capture(self) -> torch.Tensor:
        return torch.ops.qtensor.index.default(self._labels[0].token())  # type: ignore[no-any-return]


def mark(marker: str, raw: torch.Tensor, labels: Variables, groups: list[int]) -> torch.Tensor:
    """Records `qtensor::bind` or `qtensor::order`."""
    op: Callable[..., torch.Tensor] = getattr(torch.ops.qtensor, marker).default
    return op(raw, [label.token() for label in labels], groups)


def labels_of(x: object) -> Variables:
    return x._labels if isinstance(x, DimTensor) else ()


def first_axis(x: AnyTensor) -> int:
    """Where the positional axes start in `unwrap(x)`."""
    return 0 if is_capturing() else len(labels_of(x))


def unwrap(x: AnyTensor) -> torch.Tensor:
    """The raw tensor, in the form that suits eager execution or the capture under way."""
    if not isinstance(x, DimTensor):
        return x
    if not is_outside_forward():
        check_custom_functions()
    if x._is_captured == is_capturing():
        return x._compute() if x._raw is None else x._raw
    if x._is_captured:
        raise DimError(
            f"this tensor with the dims {describe(x._labels)} was made while tracing or "
            "exporting, and cannot be used afterwards"
        )
    return x._capture()


def wrap(raw: Any, labels: Variables, is_portable: bool = False) -> Any:
    """The inverse of `unwrap`, for a result that may be several tensors, or none."""
    if isinstance(raw, torch.Tensor):
        return Bound(raw, labels, is_portable and raw.is_cpu) if labels else raw
    return map_results(lambda item: wrap(item, labels, is_portable), raw)


def map_results(function: Callable[[torch.Tensor], Any], result: Any) -> Any:
    """Applies `function` to each tensor that an op has returned."""
    if isinstance(result, torch.Tensor | DimTensor):
        return function(result)  # type: ignore[arg-type]
    if isinstance(result, tuple | list) and not isinstance(result, torch.Size):
        make = getattr(result, "_make", type(result))
        return make([map_results(function, item) for item in result])
    return result


def is_portable(x: object) -> bool:
    return isinstance(x, DimTensor) and x._is_portable


def positional(rank: int) -> tuple[int, ...]:
    """The labels of positional axes, which line up from the right."""
    return tuple(range(-rank, 0))
