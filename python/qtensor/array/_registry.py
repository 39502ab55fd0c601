"""Finds a backend by its name or by the type of an array, and imports it on first use."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import NamedTuple

from ._backend import Backend
from ._types import TensorBackend


class UnsupportedTypeError(TypeError, NotImplementedError):
    """An argument is not a Tensor, or its data belongs to no registered backend."""


class _Entry(NamedTuple):
    module: str
    load: Callable[[], Backend]


_entries: dict[str, _Entry] = {}


def register_backend(name: str, load: Callable[[], Backend], *, module: str) -> None:
    """Adds a backend for the arrays of the library `module`.

    `load` is called once: when `name` is asked for, or when `module` has been imported and an
    array of a new type turns up.
    """
    if name in _entries:
        raise ValueError(f"a backend named {str(name)!r} is registered already")
    _entries[name] = _Entry(module, functools.cache(load))


def backend_named(name: str) -> Backend:
    if name not in _entries:
        raise ValueError(f"there is no backend {name!r}; there are {', '.join(_entries)}")
    return _entries[name].load()


@functools.cache
def backend_for(array_type: type) -> Backend:
    for entry in _entries.values():
        # Whoever holds an array has imported its library.
        if sys.modules.get(entry.module) and issubclass(array_type, entry.load().array_types):
            return entry.load()
    raise UnsupportedTypeError(
        f"data of type {array_type.__name__} belongs to none of the backends "
        f"{', '.join(_entries)}; see qt.array.register_backend"
    )


def _load_built_in(module: str) -> Backend:
    backend: Backend = importlib.import_module(f"._backends.{module}", __package__).BACKEND
    return backend


for _name, _module in zip(TensorBackend, ("numpy", "torch", "tensorflow"), strict=True):
    register_backend(_name, functools.partial(_load_built_in, _module), module=_module)
