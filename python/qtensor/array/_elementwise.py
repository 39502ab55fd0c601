"""Functions of one element at a time. Operands broadcast, and promote as in NumPy."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from ._dispatch import Operand, cast, result, takes_array, widened, working
from ._promotion import promote, resolve
from ._tensor import Tensor
from ._types import TensorDataType, stand_in

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Operand, Operand], Tensor]

# TensorFlow's kernels broadcast no more axes than this.
_MAX_BROADCAST_RANK = 5


def _broadcastable(*operands: Tensor) -> list[Any]:
    """Returns the data of operands whose shapes must broadcast, expanded if a library could not."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    if len(shape) <= _MAX_BROADCAST_RANK:
        return [x.data for x in operands]
    return [x.library.xp.broadcast_to(x.data, shape) for x in operands]


@np.errstate(all="ignore")
def _apply(ufunc: np.ufunc, standard_name: str, *operands: Operand) -> Tensor:
    """Computes `ufunc` with the function that the array API standard has for it."""
    inputs, dtype = resolve(ufunc, *operands)
    function = getattr(inputs[0].library.xp, standard_name)
    return result(function(*_broadcastable(*(Tensor(working(x)) for x in inputs))), dtype)


def _unary(ufunc: np.ufunc, standard_name: str | None = None) -> Unary:
    def function(a: Tensor) -> Tensor:
        return _apply(ufunc, standard_name or ufunc.__name__, a)

    return _named_after(ufunc, function)


def _binary(ufunc: np.ufunc) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        return _apply(ufunc, ufunc.__name__, x1, x2)

    return _named_after(ufunc, function)


def _named_after[F: Callable[..., Tensor]](ufunc: np.ufunc, function: F) -> F:
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"`numpy.{ufunc.__name__}` on any backend."
    return function


def _is_integer(value: Operand) -> bool:
    return hasattr(value, "dtype") and not Tensor(value).dtype.is_float()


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


def _shift(ufunc: np.ufunc) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        (x1, x2), dtype = resolve(ufunc, x1, x2)
        # The standard leaves open a count that is negative, or that shifts out every bit.
        valid = (x2 >= 0) & (x2 < 8 * dtype.itemsize)
        shifted = _apply(ufunc, f"bitwise_{ufunc.__name__}", x1, where(valid, x2, 0))
        return where(valid, shifted, -cast(x1 < 0, dtype) if ufunc is np.right_shift else 0)

    return _named_after(ufunc, function)


def _logical(ufunc: np.ufunc, bitwise: Binary) -> Binary:
    def function(x1: Operand, x2: Operand) -> Tensor:
        return bitwise(*(cast(x, TensorDataType.bool) for x in resolve(ufunc, x1, x2)[0]))

    return _named_after(ufunc, function)


def _rounding(ufunc: np.ufunc) -> Unary:
    def function(a: Tensor) -> Tensor:
        return a.clone() if _is_integer(a) else _apply(ufunc, ufunc.__name__, a)

    return takes_array(_named_after(ufunc, function))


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
left_shift = _shift(np.left_shift)
right_shift = _shift(np.right_shift)
logical_and = _logical(np.logical_and, bitwise_and)
logical_or = _logical(np.logical_or, bitwise_or)

less = _comparison(np.less)
less_equal = _comparison(np.less_equal)
greater = _comparison(np.greater)
greater_equal = _comparison(np.greater_equal)
equal = _comparison(np.equal)
not_equal = _comparison(np.not_equal)


@takes_array
def invert(a: Tensor) -> Tensor:
    """Flips every bit of an integer, and negates a bool."""
    return a == 0 if a.dtype == TensorDataType.bool else _apply(np.invert, "bitwise_invert", a)


def power(a: Operand, exponent: Operand) -> Tensor:
    (a, exponent), dtype = resolve(np.power, a, exponent)
    if not dtype.is_float() and a.library.xp.any((exponent < 0).data):
        raise ValueError("integers cannot be raised to negative integer powers")
    return _apply(np.power, "pow", a, exponent)


@takes_array
def round(a: Tensor, decimals: int = 0) -> Tensor:
    """Rounds half to even."""
    if _is_integer(a) and decimals >= 0:
        return a.clone()
    factor = 10.0 ** builtins.abs(decimals)
    if decimals >= 0:
        return _apply(np.rint, "round", a * factor) / factor
    return cast(_apply(np.rint, "round", a / factor) * factor, a.dtype)


@takes_array
def clip(a: Tensor, a_min: Operand, a_max: Operand) -> Tensor:
    """A bound of None is no bound. Where the bounds cross, `a_max` wins."""
    if np.isdtype(stand_in(a.dtype), "integral"):
        # A Python int beyond the dtype's range bounds nothing, and could not be converted.
        limits = np.iinfo(stand_in(a.dtype))
        a_min = None if type(a_min) is int and a_min <= limits.min else a_min
        a_max = None if type(a_max) is int and a_max >= limits.max else a_max
    clipped = a.clone() if a_min is None else maximum(a, a_min)
    return clipped if a_max is None else minimum(clipped, a_max)


@takes_array
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Takes `x` where `condition` is true, and `y` elsewhere."""
    condition = cast(condition, TensorDataType.bool)
    x, y = promote("where", condition, (x, y))
    operands = _broadcastable(condition, widened(x), widened(y))
    return result(condition.library.xp.where(*operands), x.dtype)


@takes_array
def isclose(
    a: Tensor, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b, _ = promote("isclose", a, (a, b, 1.0))
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close
