"""Guards that check a function's tensors, and the plumbing between a Tensor and its library."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._backend import Backend
from ._registry import UnsupportedTypeError
from ._tensor import Tensor
from ._types import TensorDataType, dtype_named

# What may stand beside a Tensor: another, a number, a nested list, or an array of its backend.
Operand = Any

_STORAGE_ONLY = {
    TensorDataType[name] for name in ("uint16", "uint32", "uint64", "f8e4m3", "f8e5m2")
}


def common_backend(function: str, tensors: Iterable[Tensor]) -> Backend:
    """Returns the backend that all of `tensors` must have."""
    first, *others = dict.fromkeys(tensor.library for tensor in tensors)
    if others:
        raise TypeError(
            f"{function}() got tensors of different backends, {first.name} and {others[0].name}; "
            "convert one with qt.array.as_tensor_like"
        )
    return first


def not_a_tensor(function: str, expected: str, value: object) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"{function}() takes {expected}, but got a value of type {type(value).__name__}"
    )


def to_tensor(function: str, expected: str, value: object) -> Tensor:
    """Wraps an array of any backend, or a number."""
    try:
        return value if isinstance(value, Tensor) else Tensor(value)
    except UnsupportedTypeError:
        raise not_a_tensor(function, expected, value) from None


def _guard[**P, R](function: Callable[P, R], container: Any, wraps: bool) -> Callable[P, R]:
    """`container` is the type of a first argument that holds several tensors."""
    name = function.__name__
    parameter = function.__code__.co_varnames[0]
    one, several = "a qt.array.Tensor", "qt.array.Tensors"
    if wraps:
        one, several = f"an array or {one}", f"arrays or {several}"
    expected = {None: one, Sequence: f"a sequence of {several}", Mapping: f"a dict of {several}"}[
        container
    ]

    def check(value: object) -> Tensor:
        if not (wraps or isinstance(value, Tensor)):
            raise not_a_tensor(name, expected, value)
        return to_tensor(name, expected, value)

    @functools.wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> R:
        first: Any = arguments[0] if arguments else keywords.pop(parameter, None)
        if container is None:
            tensors = [first := check(first)]
        elif not isinstance(first, container):
            raise not_a_tensor(name, expected, first)
        elif isinstance(first, Mapping):
            tensors = list(map(check, first.values()))
            first = dict(zip(first, tensors, strict=True)) if wraps else first
        else:
            tensors = list(map(check, first))
            first = tensors if wraps else first
        if not tensors:
            raise ValueError(f"{name}() needs at least one tensor")
        others = [x for x in (*arguments[1:], *keywords.values()) if isinstance(x, Tensor)]
        common_backend(name, tensors + others)
        if arguments:
            arguments = (first, *arguments[1:])
        else:
            keywords[parameter] = first
        # The other libraries give inf and NaN without a warning.
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    return guarded


def tensor_guard[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Checks that the first argument is a Tensor, and that any others share its backend."""
    return _guard(function, None, wraps=False)


def list_guard[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Like `tensor_guard`, for a first argument that is a sequence of Tensors."""
    return _guard(function, Sequence, wraps=False)


def dict_guard[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Like `tensor_guard`, for a first argument that is a dict of Tensors."""
    return _guard(function, Mapping, wraps=False)


def takes_array[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Like `tensor_guard`, but wraps a first argument that is a plain array."""
    return _guard(function, None, wraps=True)


def takes_array_list[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Likewise, for `list_guard`."""
    return _guard(function, Sequence, wraps=True)


def takes_array_dict[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Likewise, for `dict_guard`."""
    return _guard(function, Mapping, wraps=True)


def beside(a: Tensor, array: NDArray[Any]) -> Tensor:
    """Returns a NumPy array as a Tensor with the backend and the device of `a`."""
    dtype_named(array.dtype.name)
    return Tensor(a.library.from_numpy(array, a.data))


def to_operand(function: str, a: Tensor, value: Operand) -> Tensor:
    """Returns an argument that stands beside `a` as a Tensor. It never changes backend."""
    if isinstance(value, int | float | np.generic | list | tuple):
        return beside(a, np.asarray(value))
    common_backend(function, [a, tensor := value if isinstance(value, Tensor) else Tensor(value)])
    return tensor


def cast(a: Tensor, dtype: TensorDataType) -> Tensor:
    """Like `astype`, but copies only if it must."""
    if a.dtype == dtype:
        return a
    return Tensor(a.library.xp.astype(a.data, a.library.native_dtype(dtype)))


def widened(a: Tensor) -> Tensor:
    """Returns `a` in a dtype whose elements its library can select and move."""
    return cast(a, a.library.working_dtype(a.dtype)) if a.dtype in _STORAGE_ONLY else a


def working(a: Tensor) -> Any:
    """Returns the data of `a` in a dtype that its library can compute in."""
    wide = cast(a, a.library.working_dtype(a.dtype))
    if a.dtype == TensorDataType.uint64 != wide.dtype and a.library.xp.any(wide.data < 0):
        raise OverflowError(f"the {a.backend} backend cannot compute with a uint64 above 2**63 - 1")
    return wide.data


def result(data: Any, dtype: TensorDataType) -> Tensor:
    """Wraps what was computed from working data."""
    return cast(Tensor(data), dtype)


def shadow(a: Tensor) -> NDArray[Any]:
    """Returns an array of the shape of `a` that takes no memory.

    A NumPy function applied to it checks the arguments, and gives the shape of the result.
    """
    return np.broadcast_to(False, a.shape)
