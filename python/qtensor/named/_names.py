"""Checking axis names, and the errors in their use."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from .._labels import LabelError

type Names = tuple[str, ...]
type NameOrNames = str | Iterable[str]

_is_name = re.compile(r"\w+").fullmatch


class AxisError(LabelError, AssertionError):
    """An axis name is unknown, hidden, repeated or malformed, or its axis has the wrong size."""


class UnsupportedMethodError(NotImplementedError, AttributeError):
    """Named tensors have no such method. It is an AttributeError so that `hasattr` works."""


def as_names(names: NameOrNames) -> Names:
    """Returns one name or several as a tuple, if they are well formed and distinct."""
    if isinstance(names, str) and _is_name(names):
        return (names,)
    given = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    for name in given:
        if not (isinstance(name, str) and _is_name(name)):
            raise AxisError(
                f"an axis name must be a string of letters, digits and underscores, but is {name!r}"
            )
        if given.count(name) > 1:
            raise AxisError(f"the name {name!r} is repeated in {given}")
    return given


def also_dim[F: Callable[..., Any]](parameter: str) -> Callable[[F], F]:
    """Lets `dim=` stand for a parameter that is called something else."""

    def decorate(function: F) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            alias = {parameter: kwargs.pop("dim")} if "dim" in kwargs else {}
            return function(*args, **kwargs, **alias)

        return call

    return decorate
