"""What a named tensor holds, and the look-up and alignment that its methods are made of."""

from collections.abc import Callable
from typing import Any, Self, cast

import torch

from .. import _labels
from .._labels import Product
from .._labels.gradients import Labelled, check_custom_functions, is_outside_forward
from ._names import AxisError, NameOrNames, Names, UnsupportedMethodError, as_names

type Method = Callable[..., Any]


class _Unshared:
    """Stands for the name of an axis whose size need not agree with any other."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __str__(self) -> str:
        return self._name


class Base(Labelled):
    __slots__ = ("_data", "_hidden", "_is_captured", "_names")

    _data: torch.Tensor | Product
    _names: Names
    _hidden: Names
    # Set only beside a product: whether that was made under capture.
    _is_captured: bool

    # NumPy's scalars then leave `scalar * tensor` to us.
    __array_ufunc__ = None

    def __init__(self, tensor: torch.Tensor, names: NameOrNames, mask: int = 0) -> None:
        """Names the axes of `tensor`, without a copy, and hides the first `mask` of them."""
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"expected a torch tensor, but got a {type(tensor).__name__}")
        if not is_outside_forward():
            check_custom_functions()
        self._names = as_names(names)
        if len(self._names) != tensor.dim():
            raise AxisError(
                f"a tensor of shape {list(_labels.static_shape(tensor))} needs {tensor.dim()} "
                f"names, but got {self._names}"
            )
        self._data = _labels.name(tensor, self._names)
        self._hidden = self._names[:mask]

    @classmethod
    def _of(cls, data: Any, names: Names, hidden: Names) -> Self:
        """Checks nothing, since trees put all sorts of things in the place of a tensor."""
        result = object.__new__(cls)
        result._data, result._names, result._hidden = data, names, hidden
        return result

    def _new(self, tensor: torch.Tensor, names: Names, *others: object) -> Self:
        """The result of an op on this and `others`."""
        return self._of(_labels.name(tensor, names), names, self._hidden_among(names, others))

    def _deferred(self, product: Product, *others: object) -> Self:
        """Likewise, for a result that is computed when it is first read."""
        names = cast(Names, product.labels)
        result = self._of(product, names, self._hidden_among(names, others))
        result._is_captured = _labels.is_capturing()
        return result

    def _hidden_among(self, names: Names, others: tuple[object, ...]) -> Names:
        """An axis that any operand hides stays hidden."""
        hidden = self._hidden
        for other in others:
            if isinstance(other, Base) and other._hidden:
                hidden = _labels.union(hidden, other._hidden)
        return hidden and tuple(name for name in names if name in hidden)

    def __getstate__(self) -> tuple[torch.Tensor, Names, Names]:
        return self._tensor, self._names, self._hidden

    def __setstate__(self, state: tuple[torch.Tensor, Names, Names]) -> None:
        self._data, self._names, self._hidden = state

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"a NamedTensor has no attribute {name!r}")
        raise UnsupportedMethodError(
            f"a NamedTensor has no {name!r}; run a torch function with op, reduce or augment"
        )

    def _content(self) -> torch.Tensor | Product:
        return self._data

    @property
    def _tensor(self) -> torch.Tensor:
        """Unlike `values`, this keeps its names in a captured graph."""
        if not is_outside_forward():
            check_custom_functions()
        if not isinstance(self._data, Product):
            return self._data
        tensor = _labels.name(self._data.evaluate(), self._names)
        # A product from before the capture must not be left holding a fake or a traced tensor.
        if self._is_captured or not _labels.is_capturing():
            self._data = tensor
        return tensor

    @property
    def values(self) -> torch.Tensor:
        """The torch tensor, with its axes in the order of `dims`."""
        return release(self._tensor)

    @property
    def dims(self) -> Names:
        """The names of the axes, hidden ones included."""
        return self._names

    @property
    def vshape(self) -> tuple[int, ...]:
        """The sizes of the axes, hidden ones included."""
        return self._data.sizes if isinstance(self._data, Product) else tuple(self._data.shape)

    @property
    def shape(self) -> dict[str, int]:
        """The size of each axis that is not hidden, in order."""
        axes = zip(self._names, self.vshape, strict=True)
        return {name: size for name, size in axes if name not in self._hidden}

    def size(self, dim: str) -> int:
        """The size of one axis."""
        return self.vshape[self._axis(dim)]

    def assert_size(self, /, **sizes: int) -> Self:
        """Returns this tensor if its axes have these sizes."""
        for name, size in sizes.items():
            if _labels.static_size(self.size(name)) != (wanted := _labels.static_size(size)):
                raise AxisError(f"{name!r} should have size {wanted} in {self._describe()}")
        return self

    def _describe(self) -> str:
        axes = zip(self._names, map(_labels.static_size, self.vshape), strict=True)
        return "[" + ", ".join(f"{name}: {size}" for name, size in axes) + "]"

    def _axis(self, name: str) -> int:
        if name in self._hidden:
            raise AxisError(f"{name!r} is masked in {self._describe()}")
        if name not in self._names:
            raise AxisError(f"there is no axis {name!r} in {self._describe()}")
        return self._names.index(name)

    def _select(self, names: NameOrNames | None) -> Names:
        """Returns names that this tensor has. None stands for all that are not hidden."""
        if names is None:
            return self._without(self._hidden)
        names = as_names(names)
        for name in names:
            self._axis(name)
        return names

    def _without(self, names: Names) -> Names:
        return tuple([name for name in self._names if name not in names])

    def _replacing(self, old: Names, new: Names) -> Names:
        """The names, with `new` where the earliest of `old` is."""
        for name in new:
            if name in self._names and name not in old:
                raise AxisError(f"{self._describe()} already has {name!r}, and cannot gain {new}")
        return _labels.regrouped(self._names, old, new)

    def _labelled(self, unshared: str | None = None) -> tuple[torch.Tensor, _labels.Labels]:
        """An operand for `check_sizes`, in which one axis may have any size."""
        if unshared is None:
            return self._tensor, self._names
        return self._tensor, tuple(_Unshared(n) if n == unshared else n for n in self._names)

    def _aligned(self, target: Names) -> torch.Tensor:
        """A view that broadcasts against tensors with the axes `target`."""
        # With no axes it stays a scalar, which has its own rules for dtypes and devices.
        return _labels.align(self._tensor, self._names, target) if self._names else self._tensor

    def _check_within(self, target: Names, owner: "Base") -> None:
        for name in self._names:
            if name not in target:
                raise AxisError(
                    f"{self._describe()} does not fit {owner._describe()}: "
                    f"{name!r} is not among {target}"
                )

    def _fit(self, operand: Any) -> Any:
        """Returns a scalar as it is, and aligns a tensor that has no names but ours."""
        if not isinstance(operand, Base):
            return check_scalar(operand)
        operand._check_within(self._names, self)
        check_sizes(self._labelled(), operand._labelled())
        return operand._aligned(self._names)


def release(tensor: torch.Tensor) -> torch.Tensor:
    """Hands a tensor to positional code, which knows no names."""
    return _labels.name(tensor, (None,) * tensor.dim())


def check_sizes(*operands: tuple[torch.Tensor, _labels.Labels]) -> None:
    _labels.joint_sizes(*operands, error=AxisError)


def check_named[T](value: T) -> T:
    if not isinstance(value, Base):
        raise TypeError(f"expected a NamedTensor, but got a {type(value).__name__}")
    return value


def check_scalar[T](value: T) -> T:
    if isinstance(value, torch.Tensor) and value.dim():
        raise TypeError(
            f"a tensor of shape {list(_labels.static_shape(value))} has no names to align by; "
            "make it a NamedTensor"
        )
    return value


def broadcast(*operands: Any) -> tuple[list[Any], Names]:
    """Aligns named tensors, among which may be scalars. Also returns the names of the result."""
    named = [x for x in operands if isinstance(x, Base)]
    check_sizes(*[(x._tensor, x._names) for x in named])
    names = _labels.union(*[x._names for x in named])
    return [x._aligned(names) if isinstance(x, Base) else check_scalar(x) for x in operands], names


def add_methods(cls: type, make: Callable[[str], Method], names: str) -> None:
    """Gives `cls` a family of methods. `{}` in the docstring stands for the name of each."""
    for name in names.split():
        method = make(name)
        method.__name__, method.__qualname__ = name, f"NamedTensor.{name}"
        method.__doc__ = method.__doc__ and method.__doc__.format(name)
        setattr(cls, name, method)
