"""The functions that users have put in the place of torch's, for calls with a QTensor."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from .table import NAMESPACES, Function

# What QTensor itself overrides.
_BUILT_IN = frozenset({"__new__", "__init__", "new_empty", "clone", "to", "split", "stack"})

# A key is one function, or a bare name, which stands for every function of that name.
type Key = Function | str

_hooks: dict[Key, Function] = {}
_running: ContextVar[tuple[Function, ...]] = ContextVar("running hooks", default=())


def _name_of(key: Key) -> str:
    return key if isinstance(key, str) else getattr(key, "__name__", "")


def _resolve(target: Key) -> Key:
    if not isinstance(target, str):
        if not callable(target):
            raise TypeError(f"expected a torch function or its name, but got {target!r}")
        return target
    owner, _, name = target.rpartition(".")
    if not owner:
        return name
    if not hasattr(namespace := NAMESPACES.get(owner), name):
        raise ValueError(f"there is no {target}; a name may start with {', '.join(NAMESPACES)}")
    return _resolve(getattr(namespace, name))


def add(target: Key, hook: Function) -> None:
    key = _resolve(target)
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but is {hook!r}")
    name = _name_of(key)
    if name in (names() if isinstance(key, str) else _BUILT_IN) or key in _hooks or name in _hooks:
        raise KeyError(f"{name} is already overridden")
    _hooks[key] = hook


def remove(target: Key) -> None:
    if _hooks.pop(key := _resolve(target), None) is None:
        raise KeyError(f"{_name_of(key)} has no hook")


def names() -> set[str]:
    return {*_BUILT_IN, *map(_name_of, _hooks)}


def exist() -> bool:
    return bool(_hooks)


def find(func: Function) -> Function | None:
    """Returns the hook of `func`, unless it is that hook which calls `func`."""
    if not _hooks:
        return None
    hook = _hooks.get(func) or _hooks.get(_name_of(func))
    return None if hook in _running.get() else hook


def run(hook: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    token = _running.set((*_running.get(), hook))
    try:
        return hook(*args, **kwargs)
    finally:
        _running.reset(token)


def qt_implements[F: Function](torch_function: Function) -> Callable[[F], F]:
    """Decorates a function that replaces just `torch_function`, in calls with a QTensor.

    Raises:
        KeyError: If `torch_function` is already overridden.
    """

    def register(hook: F) -> F:
        add(torch_function, hook)
        return hook

    return register
