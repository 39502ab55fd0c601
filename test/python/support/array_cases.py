"""Calls of every qt.array function, each with the plain NumPy code that says what it must give.

A call that NumPy refuses must raise the same class of error.
"""

import operator
from collections.abc import Callable
from dataclasses import astuple
from itertools import product
from typing import NamedTuple

import numpy as np

import qtensor.array as qa
from support.array_samples import (
    ALONG_AXIS,
    BINARY,
    COMMON,
    CUBE,
    DEFINITE,
    DTYPES,
    EACH,
    EMPTY,
    FLOATS,
    HOLED,
    INTEGERS,
    KEYS,
    MASKED,
    MATMULS,
    MATRIX,
    NORMED,
    ORDERINGS,
    OVER_AXES,
    POWERS,
    RANK_ONE,
    RECTANGLES,
    REDUCTIONS,
    SCALAR,
    SHAPED,
    SQUARES,
    TYPED,
    UNARY,
    VECTOR,
    call,
    edges,
    sample,
)


class Case(NamedTuple):
    reference: Callable
    calls: list[tuple[tuple, dict]]
    # Whether floats must be equal, and not only within rounding error.
    exact: bool = True
    # The function to test, if it is not the one that has the case's name.
    ours: Callable | None = None


def _masked(reduce):
    def reference(x, mask, axis, keepdims=False):
        mask = np.broadcast_to(False if mask is None else mask, x.shape)
        axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, 3)
        expected = np.zeros_like(np.mean(x, axes, keepdims=True))
        for index in np.ndindex(expected.shape):
            part = tuple(slice(None) if k in axes else slice(i, i + 1) for k, i in enumerate(index))
            kept = x[part][~mask[part]]
            expected[index] = reduce(kept) if kept.size else 0
        return expected if keepdims else expected.squeeze(axes)

    return reference


def _in_float64(quantile):
    def reference(a, q, axis=None, keepdims=False):
        if not a.size:
            return np.mean(a, axis, keepdims=keepdims, dtype="float64")
        return quantile(a.astype("float64"), np.asarray(q, "float64"), axis, keepdims=keepdims)

    return reference


def _quantile_calls(top):
    levels = (0, 0.37 * top, top, [0.5 * top, 0.9 * top], np.array([[0.25 * top]]), -1, 1.01 * top)
    return [
        *(call(x, 0.5 * top, axis, **rest) for (x, axis), rest in REDUCTIONS),
        *(call(CUBE, q, axis, keepdims=True) for q in levels for axis in (None, 1, (0, 2))),
    ]


def _assign(a, key, value):
    a[key] = value
    return a


def _svd_product(svd):
    """The signs of the vectors are free, but their shapes, lengths and product are not."""

    def function(a, full_matrices):
        u, s, vh = svd(a, full_matrices=full_matrices)
        rank = s.shape[-1]
        lengths = [(x * x) @ (x[..., 0, :, None] * 0 + 1) for x in (u, vh)] if full_matrices else []
        return [u * 0, s, vh * 0, (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], *lengths]

    return function


def _cholesky_inverse(a, upper=False):
    return np.linalg.inv(a.mT @ a if upper else a @ a.mT)


def _like_numpy(names, calls, exact=True):
    return {name: Case(getattr(np, name), calls, exact) for name in names.split()}


def _operators(names, calls, exact=True):
    functions = {f"operator {name}": getattr(operator, name) for name in names.split()}
    return {name: Case(function, calls, exact, function) for name, function in functions.items()}


def _methods(names):
    def case(name):
        reference, calls, *_ = FUNCTIONS[name]
        return Case(reference, calls[:12], ours=lambda a, *rest: getattr(a, name)(*rest))

    return {f"method {name}": case(name) for name in names.split()}


FUNCTIONS = {
    # Queries
    "size": Case(np.size, EACH),
    "isempty": Case(lambda a: a.size == 0, EACH),
    "dtype": Case(lambda a: qa.TensorDataType[a.dtype.name], EACH),
    "device": Case(lambda a: qa.TensorDeviceType.CPU, EACH),
    "item": Case(np.ndarray.item, [*(call(x[:1, :1]) for x in TYPED), *EACH]),
    "tolist": Case(np.ndarray.tolist, EACH),
    "finfo": Case(
        lambda a: tuple(float(getattr(np.finfo(a.dtype), own)) for own in ("eps", "max", "min")),
        EACH,
        ours=lambda a: astuple(qa.finfo(a)),
    ),
    # Elementwise
    **_like_numpy("abs negative sign ceil floor isnan isfinite invert", UNARY),
    **_like_numpy("sqrt exp log log2 log10", UNARY, exact=False),
    "log2 of powers of two": Case(np.log2, [call(2.0 ** np.arange(-99, 99))], ours=qa.log2),
    **_like_numpy("add subtract multiply divide floor_divide remainder maximum minimum", BINARY),
    **_like_numpy("less less_equal greater greater_equal equal not_equal", BINARY),
    **_like_numpy("logical_and logical_or bitwise_and bitwise_or bitwise_xor", BINARY),
    **_like_numpy("left_shift right_shift", BINARY),
    **_like_numpy("zeros_like ones_like", EACH),
    "power": Case(np.power, POWERS + BINARY, exact=False),
    "clone": Case(np.copy, EACH),
    "round": Case(
        np.round,
        [
            *(call(edges(dtype), decimals) for dtype in FLOATS for decimals in (0, 1, -1)),
            *(call(np.array([5, 15, 25, 126], t), d) for t in INTEGERS for d in (0, 2, -2)),
        ],
    ),
    "clip": Case(
        np.clip,
        [
            call(edges(dtype), *bounds)
            for dtype in ("uint8", "int32", "float32")
            for bounds in [(1, 7), (-5, 300), (0.5, None), (None, 2), (7, 1), (VECTOR[:, None], 3)]
        ],
    ),
    "where": Case(
        np.where,
        [
            *(call(MATRIX > 0, x, y) for x in (*TYPED, 1, 0.5) for y in (TYPED[5][0], 2, 2.5)),
            call(MATRIX, True, False),
            call(MATRIX > 0, CUBE, VECTOR[:3]),
        ],
    ),
    **_like_numpy(
        "isclose allclose",
        [
            *(call(edges(dtype)[:, None], edges(dtype)) for dtype in COMMON),
            *(call(HOLED, HOLED + 1e-6, equal_nan=flag, atol=1e-5) for flag in (False, True)),
            *(call(VECTOR, VECTOR * 1.1, rtol) for rtol in (0.09, 0.095)),
            call(edges("uint8"), 300, atol=50),
            call(EMPTY, 1),
        ],
    ),
    "astype": Case(
        np.astype,
        [
            *(call(abs(x), dtype) for x in TYPED for dtype in DTYPES),
            *(call(edges("int64"), dtype) for dtype in DTYPES),
            *(call(x, dtype) for x in (MATRIX, SCALAR, EMPTY) for dtype in ("bool", "int8")),
        ],
    ),
    "view": Case(
        np.ndarray.view,
        [call(x, dtype) for x in SHAPED for dtype in ("uint8", "int16", "int32", "int64")],
    ),
    # Shapes
    "reshape": Case(
        np.reshape, [call(x, s) for x in SHAPED for s in (-1, (), (4, -1), (1, 1), (6, 4), (3, 0))]
    ),
    "flatten": Case(np.ravel, EACH),
    "atleast_1d": Case(np.atleast_1d, EACH),
    "squeeze": Case(np.squeeze, [call(x, a) for x in SHAPED for a in (None, 0, 1, (0, -1), 5)]),
    **dict.fromkeys(
        ("expand_dims", "unsqueeze"),
        Case(np.expand_dims, [call(x, a) for x in SHAPED for a in (0, -1, 2, (0, 2), (1, 1))]),
    ),
    "transpose": Case(
        np.transpose, [*EACH, *(call(CUBE, a) for a in [(1, -1, 0), (0, 1), [0] * 3])]
    ),
    "moveaxis": Case(
        np.moveaxis,
        [call(CUBE, *move) for move in [(0, -1), (2, 1), ((0, 1), (2, 0)), (3, 0), ((0, 1), 2)]],
    ),
    **_like_numpy(
        "stack concatenate",
        [
            *(call([x, np.asarray(x + x), x], axis) for x in SHAPED for axis in (0, -1, 2)),
            *(call((x, TYPED[1])) for x in TYPED),
            *(call([MATRIX, other], axis) for other in (MATRIX[:2], CUBE) for axis in (0, 1)),
            call([MATRIX]),
            call([]),
        ],
    ),
    "unstack": Case(
        lambda x, axis: list(np.unstack(x, axis=axis)),
        [call(x, axis) for x in SHAPED for axis in (0, -1, 1)],
    ),
    "repeat": Case(
        np.repeat,
        [
            *(call(x, 2) for x in (*SHAPED, *TYPED)),
            *(call(CUBE, n, axis=a) for n in (0, 3, -1, np.array([2, 0, 1])) for a in (1, -1, 3)),
        ],
    ),
    "diag": Case(
        np.diag, [call(x, k) for x in (*SHAPED, *(y[0] for y in TYPED)) for k in (0, 1, -5)]
    ),
    # Reductions
    **_like_numpy("max min", REDUCTIONS),
    **_like_numpy("sum", [*REDUCTIONS, call(np.full(300, 255, "uint8"))], exact=False),
    **_like_numpy("median", REDUCTIONS),
    **_like_numpy("all any count_nonzero", OVER_AXES),
    "mean": Case(
        np.mean,
        [*REDUCTIONS, call(CUBE, 1, dtype="float64"), call(np.full(70000, 9, "float16"))],
        exact=False,
    ),
    "var": Case(np.var, [*REDUCTIONS, *(call(CUBE, 1, ddof=n) for n in (1, 3, 4))], exact=False),
    "quantile": Case(_in_float64(np.quantile), _quantile_calls(1)),
    "percentile": Case(_in_float64(np.percentile), _quantile_calls(100)),
    "masked_mean": Case(_masked(np.mean), MASKED, exact=False),
    "masked_median": Case(_masked(np.median), MASKED),
    "cumsum": Case(np.cumsum, [*ALONG_AXIS, call(CUBE, None), call(SCALAR, 0)], exact=False),
    # Searching and counting
    **_like_numpy("sort", ORDERINGS),
    **_like_numpy("argmin argmax", [*ORDERINGS, call(CUBE, None), call(SCALAR, None)]),
    "argsort": Case(
        np.argsort,
        [call(*x, descending=flag, stable=True) for x, _ in ORDERINGS for flag in (False, True)],
    ),
    "searchsorted": Case(
        np.searchsorted,
        [
            *(
                call(np.sort(edges(t)), edges(t), side)
                for t in DTYPES
                for side in ("left", "right")
            ),
            *(call(np.arange(-3, 3), v) for v in (CUBE, 0.5, [1, 9], EMPTY)),
            *(call(VECTOR, CUBE, sorter=order) for order in (np.argsort(VECTOR), np.arange(2))),
            *(call(a, VECTOR) for a in (VECTOR[:0], MATRIX)),
            call(VECTOR, 0, "middle"),
        ],
    ),
    "nonzero": Case(np.nonzero, [*EACH, call(edges("float32"))]),
    "histogram": Case(
        lambda *arguments, **keywords: np.histogram(*arguments, **keywords)[0],
        [
            *(call(x, 5) for x in (*SHAPED, *TYPED[1:], HOLED)),
            *(call(HOLED, 8, range=ends) for ends in [(-2, 2), (0.1, 0.8), (1, 1), (1, 0)]),
            *(call(HOLED, bins) for bins in ([-3, 0, 0.25, 4], np.array([0, 1, 1]), [1, 0], 0)),
            call(np.linspace(0, 1, 101, dtype="float32"), 10),
        ],
    ),
    "bincount": Case(
        np.bincount,
        [
            *(call(abs(sample(dtype, 20))) for dtype in ("bool", "uint8", "int32", "float32")),
            *(call(np.array([3, 0, 3, 1]), weights=w) for w in (VECTOR, [1, 2, 3, 4], VECTOR[:2])),
            *(call(np.arange(n), minlength=least) for n in (0, 3) for least in (0, 2, 5, -1)),
            *(call(np.array(x)) for x in ([1, -1], [[1]])),
        ],
    ),
    # Linear algebra
    "matmul": Case(np.matmul, MATMULS, exact=False),
    "linalg.norm": Case(
        np.linalg.norm,
        [
            *EACH,
            *(
                call(x, order, axis, keepdims=axis is not None)
                for order in (None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc")
                for x, axis in NORMED
            ),
        ],
        exact=False,
    ),
    "linalg.inv": Case(np.linalg.inv, SQUARES, exact=False),
    "linalg.cholesky": Case(
        np.linalg.cholesky,
        [
            *SQUARES,
            call(-DEFINITE),
            call(np.tril(DEFINITE)),
            call(np.triu(DEFINITE), upper=True),
        ],
        exact=False,
    ),
    "linalg.cholesky_inverse": Case(
        _cholesky_inverse,
        [
            call(np.linalg.cholesky(DEFINITE, upper=upper).astype(dtype), upper)
            for upper, dtype in product((False, True), ("float32", "float64"))
        ],
        exact=False,
    ),
    "linalg.pinv": Case(
        np.linalg.pinv, [call(x) for x in (*RECTANGLES, RANK_ONE, np.zeros((2, 3)))], exact=False
    ),
    "linalg.lstsq": Case(
        lambda a, b, driver=None: np.linalg.lstsq(a, b)[0],
        [
            *(call(a, b) for a in (*RECTANGLES, RANK_ONE) for b in (VECTOR, VECTOR[:3], MATRIX)),
            call(MATRIX.T, VECTOR, driver="gelsy"),
        ],
        exact=False,
    ),
    "linalg.svd": Case(
        _svd_product(np.linalg.svd),
        [call(x, full) for x in (*RECTANGLES, HOLED) for full in (False, True)],
        exact=False,
        ours=_svd_product(qa.linalg.svd),
    ),
}

_ARITHMETIC = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift"
_PAIRS = [(sample("int32", 3, 4), abs(sample("int32", 4))), (MATRIX, 0.75), (TYPED[5], 3)]
_UPDATES = [*_PAIRS, (TYPED[1], 0.5), (TYPED[1], TYPED[4] % 4), (VECTOR, MATRIX)]
_BOTH_WAYS = [call(*pair[::step]) for pair in _PAIRS for step in (1, -1)]

TENSOR = {
    **_operators(f"{_ARITHMETIC} lt le gt ge eq ne", _BOTH_WAYS),
    **_operators("pow", _BOTH_WAYS, exact=False),
    **_operators(
        " ".join(f"i{name.rstrip('_')}" for name in _ARITHMETIC.split()),
        [call(*pair) for pair in _UPDATES],
    ),
    **_operators("ipow", [call(*pair) for pair in _UPDATES], exact=False),
    **_operators("matmul", [call(MATRIX, VECTOR), call([1, 2, 3], MATRIX)], exact=False),
    **_operators("imatmul", [call(MATRIX, DEFINITE[0]), call(MATRIX, MATRIX.T)], exact=False),
    **_operators("neg abs invert", UNARY),
    **_operators("truth", [*EACH, *(call(np.array([x])) for x in (0, 2, 0.0, np.nan))]),
    **_operators("getitem", [*(call(CUBE, key) for key in KEYS), call(SCALAR, None)]),
    "getitem of each dtype": Case(
        operator.getitem,
        [call(x, key) for x in (*TYPED, EMPTY) for key in np.s_[1, ::-1, [1, 0]]],
        ours=operator.getitem,
    ),
    "setitem": Case(
        _assign,
        [
            *(call(CUBE, key, value) for key in KEYS for value in (7, VECTOR, MATRIX[None, None])),
            *(call(x, key, 1.75) for x in (*TYPED, SCALAR, EMPTY) for key in np.s_[..., ::-1]),
            call(VECTOR, [1, 1, 3], [7, 8, 9]),
            call(TYPED[5], 0, 300),
        ],
        ours=_assign,
    ),
    **_methods("squeeze flatten max min abs isempty astype reshape item clone view tolist"),
    "len": Case(len, EACH, ours=len),
    "iteration": Case(list, EACH, ours=list),
    "numbers": Case(
        lambda a: (int(a), float(a)), [call(SCALAR)], ours=lambda a: (int(a), float(a))
    ),
    **{
        f"attribute {name}": Case(operator.attrgetter(name), EACH, ours=operator.attrgetter(name))
        for name in ("shape", "ndim", "size")
    },
}

# These take `backend=`, and the reference does not.
CREATION = {
    "zeros": Case(
        np.zeros,
        [call(3), call(()), call((2, -1)), *(call((2, 0, 3), dtype=dtype) for dtype in DTYPES)],
    ),
    "eye": Case(np.eye, [call(3), call(0), *(call(2, 3, dtype=dtype) for dtype in DTYPES)]),
    "arange": Case(
        np.arange,
        [call(5), call(2, -3, -2), call(0, 1, 0.1), call(3, 1), call(4, dtype="float32")],
    ),
    "linspace": Case(
        np.linspace,
        [call(0, 1, n, dtype=t) for n in (0, 1, 7, -1) for t in (None, "float32", "int32")],
    ),
    "tensor": Case(
        np.array,
        [
            *(call(data) for data in (1, 0.5, True, [[1, 2]], [1, 2.5], [], [[1], [2, 3]], CUBE)),
            *(call([1, 0, 2], dtype=dtype) for dtype in DTYPES),
            call([300], dtype="uint8"),
        ],
    ),
}
