"""The part of the array API standard that qt.array uses, which no library gives for TensorFlow.

Callers have checked the arguments, and pass numbers as int32, int64, float32 or float64 tensors of
one dtype.
"""

import builtins
import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

Array = Any

bool = tf.bool
int8, int16, int32, int64 = tf.int8, tf.int16, tf.int32, tf.int64
uint8, uint16, uint32, uint64 = tf.uint8, tf.uint16, tf.uint32, tf.uint64
bfloat16, float16, float32, float64 = tf.bfloat16, tf.float16, tf.float32, tf.float64
float8_e4m3fn = tf.dtypes.experimental.float8_e4m3fn
float8_e5m2 = tf.dtypes.experimental.float8_e5m2

abs, negative, sign, sqrt, exp, log = tf.abs, tf.negative, tf.sign, tf.sqrt, tf.exp, tf.math.log
ceil, floor, round = tf.math.ceil, tf.floor, tf.math.rint
add, subtract, multiply, divide, pow = tf.add, tf.subtract, tf.multiply, tf.realdiv, tf.pow
maximum, minimum, where = tf.maximum, tf.minimum, tf.where
less, less_equal, equal = tf.less, tf.less_equal, tf.equal
greater, greater_equal, not_equal = tf.greater, tf.greater_equal, tf.not_equal
bitwise_and, bitwise_or = tf.bitwise.bitwise_and, tf.bitwise.bitwise_or
bitwise_xor, bitwise_invert = tf.bitwise.bitwise_xor, tf.bitwise.invert
bitwise_left_shift, bitwise_right_shift = tf.bitwise.left_shift, tf.bitwise.right_shift
reshape, permute_dims, concat, take = tf.reshape, tf.transpose, tf.concat, tf.gather
any, max, min, sum = tf.reduce_any, tf.reduce_max, tf.reduce_min, tf.reduce_sum
cumulative_sum, remainder = tf.cumsum, tf.math.floormod


def astype(x: Array, dtype: Any, copy: builtins.bool = True) -> Array:
    # A Variable is read, which leaves a tensor that nothing can change.
    x = tf.convert_to_tensor(x)
    if x.dtype != dtype and {x.dtype, dtype} & {float8_e4m3fn, float8_e5m2}:
        x = tf.cast(x, float32)
    return tf.cast(x, dtype)


def broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Unlike `tf.broadcast_to`, this takes more than five axes."""
    sizes = (1,) * (len(shape) - len(x.shape)) + tuple(x.shape)
    counts = [new if old == 1 else 1 for old, new in zip(sizes, shape, strict=True)]
    return tf.tile(reshape(x, sizes), tf.constant(counts, int64))


def isnan(x: Array) -> Array:
    return tf.not_equal(x, x)


def isfinite(x: Array) -> Array:
    return tf.math.is_finite(x) if x.dtype.is_floating else tf.ones(x.shape, bool)


def log2(x: Array) -> Array:
    quotient = tf.math.log(tf.cast(x, float64)) / math.log(2)
    return tf.cast(_exact_at_powers(x, 2, quotient), x.dtype)


def log10(x: Array) -> Array:
    quotient = tf.math.log(tf.cast(x, float64)) / math.log(10)
    return tf.cast(_exact_at_powers(x, 10, quotient), x.dtype)


def _exact_at_powers(x: Array, base: int, logarithm: Array) -> Array:
    """A quotient of logarithms can just miss a whole number, which would throw off a `ceil`."""
    whole = round(logarithm)
    return where(pow(tf.constant(base, float64), whole) == tf.cast(x, float64), whole, logarithm)


def floor_divide(x1: Array, x2: Array) -> Array:
    if not x1.dtype.is_floating:
        return tf.math.floordiv(x1, x2)
    # The floor of the rounded quotient can be one too high, as for 1 // 0.1.
    rest = tf.truncatemod(x1, x2)
    quotient = round((x1 - rest) / x2) - tf.cast((rest != 0) & ((rest < 0) != (x2 < 0)), x1.dtype)
    return where(x2 == 0, x1 / x2, quotient)


def _swap_with_last(x: Array, axis: int) -> Array:
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return permute_dims(x, order)


def argsort(x: Array, axis: int, stable: builtins.bool = True) -> Array:
    """`tf.argsort` misplaces NaN, and overflows on the ends of an integer range."""
    if 0 in x.shape:
        return tf.zeros(x.shape, int64)
    keys = _swap_with_last(_ordinals(x) if x.dtype.is_floating else x, axis)
    return _swap_with_last(tf.math.top_k(bitwise_invert(keys), x.shape[axis]).indices, axis)


def _ordinals(x: Array) -> Array:
    """Returns integers in the order of the floats, with the zeros equal and NaN last."""
    dtype = int32 if x.dtype == float32 else int64
    bits = tf.bitcast(x, dtype)
    magnitudes = bitwise_and(bits, dtype.max)
    return where(isnan(x), tf.constant(dtype.max, dtype), where(bits < 0, -magnitudes, magnitudes))


def sort(x: Array, axis: int) -> Array:
    rows = _swap_with_last(x, axis)
    return _swap_with_last(tf.gather(rows, argsort(rows, -1), batch_dims=len(x.shape) - 1), axis)


def _first_equal(extreme: Callable[..., Array], x: Array, axis: int) -> Array:
    """`tf.argmin` and `tf.argmax` pass over NaN and infinities."""
    hits = isnan(x) | (x == extreme(x, axis, keepdims=True))
    return tf.argmax(tf.cast(hits, int32), axis)


argmin = functools.partial(_first_equal, min)
argmax = functools.partial(_first_equal, max)


def searchsorted(x1: Array, x2: Array, side: str) -> Array:
    return tf.searchsorted(x1, x2, side, int64)


def nonzero(x: Array) -> list[Array]:
    return list(tf.unstack(where(x), len(x.shape), axis=1))


def matmul(x1: Array, x2: Array) -> Array:
    if len(x2.shape) == 1:
        return matmul(x1, x2[:, None])[..., 0]
    if len(x1.shape) == 1:
        return matmul(x1[None], x2)[..., 0, :]
    return tf.matmul(x1, x2)


def _svd(x: Array, full_matrices: builtins.bool) -> tuple[Array, Array, Array]:
    s, u, v = tf.linalg.svd(x, full_matrices)
    return u, s, tf.linalg.matrix_transpose(v)


linalg = SimpleNamespace(cholesky=tf.linalg.cholesky, inv=tf.linalg.inv, svd=_svd)
