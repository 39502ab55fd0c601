"""Arrays, and lists of calls on them, that many of qt.array's functions are tried with."""

from itertools import product

import numpy as np

FLOATS = ("float16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
DTYPES = ("bool", *INTEGERS, *FLOATS)
COMMON = ("bool", "int8", "uint8", "int64", "float16", "float32", "float64")

_random = np.random.default_rng(0)


def call(*arguments, **keywords):
    return arguments, keywords


def sample(dtype, *shape):
    """Small values, with repeats."""
    values = _random.uniform(0 if dtype.startswith("u") else -6, 6, shape)
    return np.asarray(values > 0 if dtype == "bool" else (np.round(4 * values) / 4).astype(dtype))


def edges(dtype):
    """The values on which libraries are likeliest to differ."""
    if dtype == "bool":
        return np.array([True, False])
    if dtype in FLOATS:
        finite = [0.0, -0.0, 0.1, 0.5, 1, -1, 1.5, 2.5, -2.5, 7, 8, -7.25, 1000]
        return np.array([*finite, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    # Only NumPy computes with the upper half of uint64.
    values = [0, 1, 2, 7, 8, 33, 64, 125, min(info.max, 2**63 - 1), info.min, -1, -7]
    return np.array([value for value in values if value >= info.min], dtype)


CUBE = sample("float32", 2, 3, 4)
HOLED = np.where(np.arange(24).reshape(2, 3, 4) == 5, np.float32("nan"), CUBE)
MATRIX, VECTOR, SCALAR = sample("float32", 3, 4), sample("float32", 4), sample("float32")
EMPTY = sample("float32", 2, 0, 3)
# Large enough for a library's vector kernels. Some columns hold a NaN, and some an infinity.
LARGE = sample("float32", 67, 131)
LARGE[[3, 40, 66, 9], [0, 77, 130, 20]] = np.nan, np.nan, np.inf, -np.inf
SHAPED = (CUBE, MATRIX, VECTOR, SCALAR, EMPTY, sample("int8", 1, 3, 1))
TYPED = tuple(sample(dtype, 3, 4) for dtype in DTYPES)
EACH = [call(x) for x in (*SHAPED, *TYPED)]

UNARY = [*(call(edges(dtype)) for dtype in DTYPES), call(SCALAR), call(EMPTY), call(LARGE)]
_MIXED = [("int8", "uint8"), ("bool", "int8"), ("int32", "float32"), ("uint8", "float16")]
_MIXED += [("float32", "float64"), ("uint32", "int64"), ("uint64", "int8")]
BINARY = [
    *(call(edges(a)[:, None], edges(b)) for a, b in [*zip(DTYPES, DTYPES, strict=True), *_MIXED]),
    *(
        call(*pair)
        for dtype, number in product(("bool", "uint8", "float32"), (3, -2, 300, 0.1, True))
        for pair in [(edges(dtype), number), (number, edges(dtype))]
    ),
    call(VECTOR, np.float64(0.1)),
    call(VECTOR, np.array(0.1)),
    call(sample("int8", 3), [1, 2, 3]),
    call(EMPTY, SCALAR),
    call(LARGE, LARGE[::-1]),
    call(CUBE.reshape(2, 1, 3, 1, 2, 1, 2), CUBE.reshape(2, 1, 3, 1, 4, 1)),
    call(MATRIX, CUBE[:, :2]),
]
POWERS = [call(abs(sample(a, 3, 1)), abs(sample(b, 4))) for a, b in product(COMMON, COMMON)]

AXES = (None, 0, -1, (1,), (2, 0), (0, 1, 2), (), 3, (0, 0))
OVER_AXES = [
    *(call(x, axis) for x in (CUBE, HOLED) for axis in AXES),
    *(call(x, axis) for x in TYPED for axis in (None, 1)),
    *(call(x, axis) for x in (EMPTY, LARGE) for axis in (None, 0, 1)),
    call(SCALAR, None),
    call(edges("float32"), None),
]
REDUCTIONS = [*OVER_AXES, *(call(CUBE, axis, keepdims=True) for axis in AXES)]
ALONG_AXIS = [
    *(call(x, axis) for x in (CUBE, HOLED, EMPTY, LARGE) for axis in (0, 1, -1, 3)),
    *(call(x, 1) for x in TYPED),
    call(np.array([[np.inf] * 2, [-np.inf] * 2], "float32"), 1),
]
ORDERINGS = [*ALONG_AXIS, *(call(_random.permutation(np.tile(edges(t), 3)), 0) for t in DTYPES)]
_MASK = sample("bool", 2, 3, 4) | (np.arange(3) == 2)[:, None]
MASKED = [
    *(call(x, _MASK, axis) for x in (CUBE, CUBE.astype("int32")) for axis in AXES),
    *(call(HOLED, mask, 2, keepdims=True) for mask in (None, np.isnan(HOLED), _MASK[0])),
    call(EMPTY, None, 1),
    call(CUBE, _MASK[:, :2], 0),
]
MATMULS = [
    *(call(sample(a, 3, 4), sample(b, 4, 2)) for a, b in product(COMMON, COMMON)),
    *(call(a, b) for a in (CUBE, VECTOR, SCALAR) for b in (MATRIX.T, VECTOR, CUBE.mT, MATRIX)),
    call(EMPTY.mT, EMPTY),
    call(sample("float32", 3, 3, 4), CUBE.mT),
]
KEYS = [
    *np.s_[0, -1, (), ..., None, 1:, ::2, ::-1, 5:, -9:9, 2:0, 2, np.int64(1), True],
    *[np.s_[:, 1], np.s_[..., None, 1:4:2], np.s_[1, 2, 3], np.s_[:, 2:0:-1, ::-3]],
    *[np.s_[[1, 0, 1]], np.s_[:, [2, -1], 1:], np.s_[0, :, [1, 2]], np.s_[[]], np.s_[[2]]],
    *[(np.array([[0], [1]]), ..., np.array([3, 0])), np.array(1), np.array([1], "uint8")],
    *[CUBE > 0, (slice(None), MATRIX > 0), np.array([True]), (0, 0, 0, 0), 0.5],
]

_ROOTS = sample("float64", 2, 4, 4)
DEFINITE = _ROOTS @ _ROOTS.mT + np.eye(4)
SQUARES = [
    *(call(x) for x in (DEFINITE, DEFINITE[0].astype("float32"), np.array([[2, 1], [1, 3]]))),
    *(call(x) for x in (np.zeros((2, 2)), MATRIX, VECTOR)),
]
RECTANGLES = (CUBE, MATRIX, MATRIX.T, sample("int32", 3, 2), VECTOR)
NORMED = [(VECTOR, None), (MATRIX, None), (TYPED[1], 0), (EMPTY, 1)]
NORMED += [(CUBE, axis) for axis in (None, 1, (2, 0))]
RANK_ONE = np.outer([1.0, 2, 4], [1, 2])
