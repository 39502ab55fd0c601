"""Records all that a model could keep from one call to the next.

That is whatever it can reach: the attributes of its modules, the containers and objects in those,
and the closures, defaults and globals of the functions that it may run.
"""

import argparse
import contextlib
import functools
import sys
import threading
from collections import UserDict, UserList, deque
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .memory import memory_of, tensors_in

_ATOMS = (type(None), bool, int, float, complex, str, bytes)
# The code and the objects of these keep no state that a result depends on. An `assert` that pytest
# has rewritten would lead to all of its tests.
_LIBRARIES = {*sys.stdlib_module_names, "_pytest", "numpy", "qtensor", "sympy", "torch"}
# But these are made to hold a user's.
_RECORDS = (
    torch.nn.Module,
    SimpleNamespace,
    argparse.Namespace,
    threading.local,
    UserDict,
    UserList,
)
# These add nothing to a path: the tables of a module, a cell's value, and what a PureModel wraps.
_SILENT_KEYS = ("_buffers", "_modules", "_parameters", "cell_contents", "_stateful")


class Holder(NamedTuple):
    """Something that can be changed, and what it held."""

    owner: Any
    path: str
    contents: dict[Any, Any]
    # The keys that matter, if not all do.
    keys: frozenset[str] | None = None

    def path_of(self, key: object) -> str:
        name = isinstance(key, str) and key.isidentifier()
        if key in _SILENT_KEYS:
            return self.path
        return f"{self.path}.{key}".removeprefix(".") if name else f"{self.path}[{key!r}]"

    def put(self, key: Any, value: object) -> None:
        if isinstance(self.owner, dict):
            self.owner[key] = value
        else:
            setattr(self.owner, key, value)

    @property
    def has_slots(self) -> bool:
        """Whether `put` can replace each of the contents."""
        return not isinstance(self.owner, list | deque | set | np.ndarray | torch.Tensor)


def _read(owner: Any, keys: frozenset[str] | None) -> dict[Any, Any]:
    if isinstance(owner, dict):
        return dict(dict.items(owner)) if keys is None else {k: owner[k] for k in keys & {*owner}}
    if isinstance(owner, list | deque):
        return dict(enumerate(owner))
    if isinstance(owner, set):
        return dict.fromkeys(owner)
    if isinstance(owner, np.ndarray):
        return {"bytes": owner.tobytes()}
    if isinstance(owner, torch.Tensor):
        return {"memory": memory_of(owner), "data": owner.data}
    contents = {}
    for key in keys or ():
        # A cell or a slot may be empty.
        with contextlib.suppress(AttributeError, KeyError, ValueError):
            contents[key] = vars(owner)[key] if isinstance(owner, type) else getattr(owner, key)
    return contents


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def is_record(value: object) -> bool:
    """Whether the attributes of `value` may be the user's."""
    return isinstance(value, _RECORDS) or not (
        isinstance(value, ModuleType) or _is_library(type(value).__module__)
    )


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)


def _find_used_members(kind: type, *methods: str) -> frozenset[str]:
    """Returns the names that these methods of `kind` may look up, in an object or its class."""
    names, pending = set(), list(methods)
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            for base in kind.__mro__:
                member = vars(base).get(name)
                member = member.fget if isinstance(member, property) else member
                while member is not None and not _is_library(base.__module__):
                    pending += _names_in(member.__code__) if type(member) is FunctionType else ()
                    if isinstance(member, staticmethod | classmethod):
                        member = member.__func__
                    else:
                        member = getattr(member, "__dict__", {}).get("__wrapped__")
    return frozenset(names)


def _have_equal_values(first: Any, second: Any) -> bool:
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    # Weights that are normalized again on each call may change in their last bits.
    return bool(
        first.equal(second)
        or (first.is_floating_point() and first.allclose(second, rtol=2**-21, atol=0))
    )


def is_equal(first: object, second: object) -> bool:
    """Whether a model could not tell `first` from `second`."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, torch.UntypedStorage):
        return True
    if type(first) in (torch.Tensor, torch.nn.Parameter):
        return _have_equal_values(first, second)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_equal, first, second))
    return isinstance(first, (*_ATOMS, torch.device)) and first == second


class Snapshot:
    def __init__(self, model: object) -> None:
        self.holders: dict[tuple[int, frozenset[str] | None], Holder] = {}
        self._seen: dict[int, object] = {}
        self._pending: deque[tuple[object, str]] = deque([(model, "")])
        while self._pending:
            value, path = self._pending.popleft()
            if not isinstance(value, _ATOMS) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, path)

    def _add(self, owner: Any, path: str, keys: frozenset[str] | None = None) -> None:
        if (id(owner), keys) in self.holders:
            return
        holder = self.holders[id(owner), keys] = Holder(owner, path, _read(owner, keys), keys)
        if not isinstance(owner, torch.Tensor):
            self._pending += [
                (value, holder.path_of(key))
                for key, value in holder.contents.items()
                if not isinstance(value, _ATOMS)
            ]

    def _visit(self, value: Any, path: str) -> None:
        if isinstance(value, dict | list | deque | set | np.ndarray):
            self._add(value, path)
            if not _is_library(type(value).__module__):
                self._visit_object(value, path)
        elif isinstance(value, tuple):
            self._pending += [(item, f"{path}[{index}]") for index, item in enumerate(value)]
        elif isinstance(value, torch.Tensor):
            if type(value) in (torch.Tensor, torch.nn.Parameter) and any(
                map(id, tensors_in(value))
            ):
                self._add(value, path)
                self._add(vars(value), path)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._pending += [(value.__self__, path), (value.__func__, path)]
            kind = type(value.__self__)
            self._visit_class(kind, _find_used_members(kind, getattr(value, "__name__", "")))
        elif isinstance(value, staticmethod | classmethod):
            self._pending.append((value.__func__, path))
        elif isinstance(value, property):
            self._pending.append((value.fget, path))
        elif isinstance(value, functools.partial):
            self._pending += [(each, path) for each in (value.func, value.args, value.keywords)]
        elif isinstance(value, type):
            self._visit_class(value, _find_used_members(value, "forward", "__call__"))
        elif is_record(value):
            self._visit_object(value, path)

    def _visit_object(self, value: object, path: str) -> None:
        if isinstance(attributes := getattr(value, "__dict__", None), dict):
            self._add(attributes, path)
        if slots := getattr(type(value), "__slots__", None):
            self._add(value, path, frozenset(slots) - {"__dict__", "__weakref__"})
        self._pending.append((type(value), path))

    def _visit_class(self, kind: type, names: frozenset[str]) -> None:
        for base in kind.__mro__:
            if not _is_library(base.__module__):
                self._add(base, base.__name__, names)

    def _visit_function(self, function: FunctionType) -> None:
        cells: tuple[CellType, ...] = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            self._add(cell, name, frozenset({"cell_contents"}))
        if _is_library(function.__globals__.get("__name__")):
            return
        names = _names_in(function.__code__)
        self._pending += [((function.__defaults__, function.__kwdefaults__), function.__name__)]
        self._add(vars(function), function.__name__)
        self._add(function.__globals__, "", names)
        # As in `settings.count += 1`, for a module or a class of the user's.
        for used in map(function.__globals__.get, names):
            if isinstance(used, ModuleType) and not _is_library(used.__name__):
                self._add(vars(used), used.__name__, names)
            elif isinstance(used, type):
                self._visit_class(used, names)

    def find_changed(self) -> Iterator[tuple[Holder, Mapping[Any, Any]]]:
        """Yields each holder that holds other objects by now, and what it holds."""
        for holder in self.holders.values():
            before, now = holder.contents, _read(holder.owner, holder.keys)
            if isinstance(holder.owner, torch.Tensor):
                is_same = before["memory"] is now["memory"]
            elif isinstance(holder.owner, np.ndarray):
                is_same = before == now
            else:
                is_same = before.keys() == now.keys() and all(now[k] is before[k] for k in now)
            if not is_same:
                yield holder, now

    def keep_common(self, other: "Snapshot") -> None:
        self.holders = {key: own for key, own in self.holders.items() if key in other.holders}

    def find_integer_keys(self) -> set[int]:
        tables = (h for h in self.holders.values() if isinstance(h.owner, dict | set))
        keys = (
            pytree.tree_leaves(key)
            for holder in tables
            for key in holder.contents
            if type(key) is not str
        )
        return {leaf for leaves in keys for leaf in leaves if type(leaf) is int}

    def has_new_tensors(self) -> bool:
        return any(
            torch.is_tensor(leaf)
            for holder, now in self.find_changed()
            for key, value in now.items()
            if key not in holder.contents or value is not holder.contents[key]
            for leaf in pytree.tree_leaves((key, value))
        )

    def restore(self) -> None:
        for holder, now in list(self.find_changed()):
            owner, before = holder.owner, holder.contents
            if isinstance(owner, torch.Tensor):
                owner.data = before["data"]
            elif isinstance(owner, np.ndarray):
                owner[...] = np.frombuffer(before["bytes"], owner.dtype).reshape(owner.shape)
            elif isinstance(owner, set):
                owner.intersection_update(before)
                owner.update(before)
            elif isinstance(owner, list | deque):
                owner.clear()
                owner.extend(before.values())
            else:
                for key in now.keys() - before.keys():
                    owner.pop(key) if isinstance(owner, dict) else delattr(owner, key)
                for key, value in before.items():
                    if key not in now or now[key] is not value:
                        holder.put(key, value)
