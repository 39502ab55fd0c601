"""Elementwise methods, whose operands broadcast by name."""

import operator
from numbers import Number
from typing import TYPE_CHECKING, Any, Self

import torch

from .. import _labels
from .._labels import Product
from ._base import Base, Method, add_methods, broadcast, check_scalar, check_sizes

_FUNCTIONS = """abs acos asin atan ceil cos cosh erf exp expm1 floor frac log log1p neg reciprocal
    relu round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc logical_not bitwise_not"""
_CONVERSIONS = "bool byte char short int long half bfloat16 float double cpu cuda"
_OTHER_UNARY = "clone contiguous detach __neg__ __abs__ __invert__"
_ARITHMETIC = "add sub div pow fmod remainder clamp"
_COMPARISONS = "eq ne lt le gt ge maximum minimum logical_and logical_or"
_FILLS = "fill copy zero random uniform normal"
_OPERATORS = "add sub floordiv mod pow and or xor"

_SCALARS = (int, float, torch.Tensor, torch.SymInt, torch.SymFloat, Number)


class Elementwise(Base):
    __slots__ = ()

    if TYPE_CHECKING:
        # A type checker finds the other generated methods through `__getattr__`, but no operator.
        def __add__(self, other: Any) -> Self: ...
        def __neg__(self) -> Self: ...

        __radd__ = __sub__ = __rsub__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __add__
        __mod__ = __rmod__ = __pow__ = __rpow__ = __and__ = __or__ = __xor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__
        __eq__ = __ne__ = __add__  # type: ignore[assignment]
        __abs__ = __invert__ = __neg__

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts to a dtype or a device, or to those of another tensor."""
        targets: list[Any] = [own._tensor if isinstance(own, Base) else own for own in args]
        return self._new(self._tensor.to(*targets, **kwargs), self._names)

    def type_as(self, other: Base | torch.Tensor) -> Self:
        """Converts to the dtype and the device of another tensor."""
        return self.to(other.device, other.dtype)

    def __mul__(self, other: Any) -> Self:
        """A product that could be a matmul is put off, in case it is summed."""
        if isinstance(self._data, Product) and (number := _as_scaling(other)) is not None:
            return self._deferred(self._data.scaled(number))
        if isinstance(other, Base) and (
            Product.is_worthwhile(self._names, other._names)
            or isinstance(self._data, Product)
            or isinstance(other._data, Product)
        ):
            (left, left_scalings), (right, right_scalings) = _factors(self), _factors(other)
            check_sizes(*left, *right)
            names = _labels.union(self._names, other._names)
            product = Product(left + right, names, left_scalings + right_scalings)
            return self._deferred(product, other)
        return self._combine(operator.mul, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Self:
        if isinstance(self._data, Product) and (number := _as_scaling(other)) is not None:
            return self._deferred(self._data.scaled(number, divide=True))
        return self._combine(operator.truediv, other)

    def mul(self, other: Any) -> Self:
        """The same as `self * other`."""
        product: Self = self * other
        return product

    def _combine(self, function: Method, other: Any) -> Self:
        if isinstance(other, Base):
            operands, names = broadcast(self, other)
            return self._new(function(*operands), names, other)
        if isinstance(other, _SCALARS):
            return self._new(function(self._tensor, check_scalar(other)), self._names)
        return NotImplemented  # type: ignore[no-any-return]


def _as_scaling(value: Any) -> Any:
    """Returns a scalar without its wrapper, and None for anything else."""
    if isinstance(value, Base) and not value._names:
        value = value._tensor
    return check_scalar(value) if isinstance(value, _SCALARS) else None


def _factors(x: Base) -> tuple[list[Any], tuple[Any, ...]]:
    if isinstance(x._data, Product):
        return x._data.factors(), x._data.scalings()
    return [_labels.snapshot(x._data, x._names)], ()


def _unary(name: str) -> Method:
    def method(self: Elementwise, *args: Any, **kwargs: Any) -> Elementwise:
        """`torch.Tensor.{}`, with the names unchanged."""
        return self._new(getattr(self._tensor, name)(*args, **kwargs), self._names)

    return method


def _broadcasting(name: str) -> Method:
    def method(self: Elementwise, *args: Any, **kwargs: Any) -> Elementwise:
        """`torch.Tensor.{}`, on operands that are aligned by name."""
        others = (*args, *kwargs.values())
        (tensor, *operands), names = broadcast(self, *others)
        keywords = dict(zip(kwargs, operands[len(args) :], strict=True))
        return self._new(getattr(tensor, name)(*operands[: len(args)], **keywords), names, *others)

    return method


def _in_place(name: str) -> Method:
    def method(self: Elementwise, *args: Any, **kwargs: Any) -> Elementwise:
        """`torch.Tensor.{}`. An operand may have only names that this tensor has."""
        operands = [self._fit(own) for own in args]
        keywords = {key: self._fit(own) for key, own in kwargs.items()}
        getattr(self._tensor, name)(*operands, **keywords)
        return self

    return method


def _operator(name: str) -> Method:
    function = getattr(operator, name)
    return lambda self, other: self._combine(function, other)


def _reflected(name: str) -> Method:
    function = getattr(operator, name.replace("__r", "__"))
    return lambda self, other: self._combine(lambda x, scalar: function(scalar, x), other)


def _spelled(form: str, names: str) -> str:
    return " ".join(map(form.format, names.split()))


add_methods(Elementwise, _unary, f"{_FUNCTIONS} {_CONVERSIONS} {_OTHER_UNARY}")
add_methods(Elementwise, _broadcasting, f"{_ARITHMETIC} {_COMPARISONS}")
add_methods(Elementwise, _in_place, _spelled("{}_", f"{_FUNCTIONS} {_ARITHMETIC} {_FILLS} mul"))
add_methods(Elementwise, _operator, _spelled("__{}__", f"{_OPERATORS} eq ne lt le gt ge"))
add_methods(Elementwise, _reflected, _spelled("__r{}__", f"{_OPERATORS} truediv"))
