"""Functions of one element at a time. Operands broadcast, and promote as in NumPy."""

import builtins
from collections.abc import Callable

import numpy as np

from ._dispatch import Operand, cast, result, tensor_guard, working
from ._promotion import promote, resolve
from ._tensor import Tensor
from ._types import TensorDataType, stand_in

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Operand, Operand], Tensor]


@np.errstate(all="ignore")
def _apply(ufunc: np.ufunc, standard_name: str, *operands: Operand) -> Tensor:
    """Computes `ufunc` with the function that the array API standard has for it."""
    inputs, dtype = resolve(ufunc, *operands)
    np.broadcast_shapes(*(x.shape for x in inputs))
    return result(getattr(inputs[0].library.xp, standard_name)(*map(working, inputs)), dtype)


def _unary(ufunc: np.ufunc, standard_name: str | None = None) -> Unary:
    def function(a: Tensor) -> Tensor:
        return _apply(ufunc, standard_name or ufunc.__name__, a)

    return _named_after(ufunc, function)


def _binary(ufunc: np.ufunc, standard_name: str | None = None) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        return _apply(ufunc, standard_name or ufunc.__name__, x1, x2)

    return _named_after(ufunc, function)


def _named_after[F: Callable[..., Tensor]](ufunc: np.ufunc, function: F) -> F:
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"`numpy.{ufunc.__name__}` on any backend."
    return function


def _is_integer(value: Operand) -> bool:
    return isinstance(value, Tensor) and not value.dtype.is_float()


def _comparison(ufunc: np.ufunc) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        # Unlike arithmetic, a comparison takes a Python int beyond the range of the tensor's dtype.
        if _is_integer(x1) and type(x2) is int:
            x2 = np.asarray(x2)[()]
        elif _is_integer(x2) and type(x1) is int:
            x1 = np.asarray(x1)[()]
        return _apply(ufunc, ufunc.__name__, x1, x2)

    return _named_after(ufunc, function)


def _division(ufunc: np.ufunc) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        (x1, x2), dtype = resolve(ufunc, x1, x2)
        if dtype.is_float():
            return _apply(ufunc, ufunc.__name__, x1, x2)
        # An integer divided by zero is 0 in NumPy, and an error elsewhere.
        by_zero = x2 == 0
        return where(by_zero, 0, _apply(ufunc, ufunc.__name__, x1, where(by_zero, 1, x2)))

    return _named_after(ufunc, function)


def _logical(ufunc: np.ufunc, bitwise: Binary) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        return bitwise(*(cast(x, TensorDataType.bool) for x in resolve(ufunc, x1, x2)[0]))

    return _named_after(ufunc, function)


def _rounding(ufunc: np.ufunc) -> Unary:
    def function(a: Tensor) -> Tensor:
        return a.clone() if _is_integer(a) else _apply(ufunc, ufunc.__name__, a)

    return _named_after(ufunc, function)


abs = _unary(np.absolute, "abs")
negative = _unary(np.negative)
sign = _unary(np.sign)
sqrt = _unary(np.sqrt)
exp = _unary(np.exp)
log = _unary(np.log)
log2 = _unary(np.log2)
log10 = _unary(np.log10)
isnan = _unary(np.isnan)
isfinite = _unary(np.isfinite)
ceil = _rounding(np.ceil)
floor = _rounding(np.floor)

add = _binary(np.add)
subtract = _binary(np.subtract)
multiply = _binary(np.multiply)
divide = _binary(np.divide)
floor_divide = _division(np.floor_divide)
remainder = _division(np.remainder)
maximum = _binary(np.maximum)
minimum = _binary(np.minimum)

bitwise_and = _binary(np.bitwise_and)
bitwise_or = _binary(np.bitwise_or)
bitwise_xor = _binary(np.bitwise_xor)
left_shift = _binary(np.left_shift, "bitwise_left_shift")
right_shift = _binary(np.right_shift, "bitwise_right_shift")
logical_and = _logical(np.logical_and, bitwise_and)
logical_or = _logical(np.logical_or, bitwise_or)

less = _comparison(np.less)
less_equal = _comparison(np.less_equal)
greater = _comparison(np.greater)
greater_equal = _comparison(np.greater_equal)
equal = _comparison(np.equal)
not_equal = _comparison(np.not_equal)


@tensor_guard
def invert(a: Tensor) -> Tensor:
    """Flips every bit of an integer, and negates a bool."""
    return a == 0 if a.dtype == TensorDataType.bool else _apply(np.invert, "bitwise_invert", a)


def power(a: Operand, exponent: Operand) -> Tensor:
    (a, exponent), dtype = resolve(np.power, a, exponent)
    if not dtype.is_float() and a.library.xp.any((exponent < 0).data):
        raise ValueError("integers cannot be raised to negative integer powers")
    return _apply(np.power, "pow", a, exponent)


@tensor_guard
def round(a: Tensor, decimals: int = 0) -> Tensor:
    """Rounds half to even."""
    if _is_integer(a) and decimals >= 0:
        return a.clone()
    factor = 10.0 ** builtins.abs(decimals)
    if decimals >= 0:
        return _apply(np.rint, "round", a * factor) / factor
    return cast(_apply(np.rint, "round", a / factor) * factor, a.dtype)


@tensor_guard
def clip(a: Tensor, a_min: Operand, a_max: Operand) -> Tensor:
    """A bound of None is no bound. Where the bounds cross, `a_max` wins."""
    if np.isdtype(stand_in(a.dtype), "integral"):
        # A Python int beyond the dtype's range bounds nothing, and could not be converted.
        limits = np.iinfo(stand_in(a.dtype))
        a_min = None if type(a_min) is int and a_min <= limits.min else a_min
        a_max = None if type(a_max) is int and a_max >= limits.max else a_max
    clipped = a.clone() if a_min is None else maximum(a, a_min)
    return clipped if a_max is None else minimum(clipped, a_max)


@tensor_guard
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Takes `x` where `condition` is true, and `y` elsewhere."""
    # As a bool, the condition gives numbers a backend and leaves their dtype alone.
    condition = cast(condition, TensorDataType.bool)
    _, x, y = promote("where", condition[(slice(0),) * condition.ndim], x, y)
    np.broadcast_shapes(condition.shape, x.shape, y.shape)
    return Tensor(condition.library.xp.where(condition.data, x.data, y.data))


@tensor_guard
def isclose(
    a: Tensor, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b, _ = promote("isclose", a, b, 1.0)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close
