"""The places in which a model holds tensors, and how to put others there for one call."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from .._capture.snapshots import is_equal, is_record

# The attribute names, indices and keys that lead from a model to a tensor.
Slot = tuple[Any, ...]

_MODULE_INTERNALS = frozenset(vars(nn.Module()))
# A subclass, such as a QTensor, holds more than its values.
_PLAIN_TENSORS = (torch.Tensor, nn.Parameter)


def name_of(slot: Slot) -> str:
    """Returns a path as in a state dict, such as "layers.0.cache"."""
    return ".".join(map(str, slot))


def _children(owner: Any) -> dict[Any, Any]:
    if isinstance(owner, torch.jit.ScriptModule | torch.Tensor | type):
        return {}
    if isinstance(owner, nn.Module):
        attributes = {k: v for k, v in vars(owner).items() if k not in _MODULE_INTERNALS}
        return owner._parameters | owner._buffers | owner._modules | attributes
    if isinstance(owner, dict):
        return dict(dict.items(owner))
    if isinstance(owner, list | tuple | deque):
        return dict(enumerate(owner))
    if not is_record(owner):
        return {}
    slots = {k: getattr(owner, k) for k in getattr(owner, "__slots__", ()) if hasattr(owner, k)}
    return slots | getattr(owner, "__dict__", {})


def _with_child(owner: Any, key: Any, value: object) -> Any:
    """Returns `owner` with another child. Only a tuple is not changed in place."""
    if isinstance(owner, tuple):
        return getattr(owner, "_make", tuple)([*owner[:key], value, *owner[key + 1 :]])
    if isinstance(owner, nn.Module):
        tables: tuple[Any, ...] = (owner._parameters, owner._buffers, owner._modules)
        next((table for table in tables if key in table), vars(owner))[key] = value
    elif isinstance(owner, dict | list | deque):
        owner[key] = value
    else:
        # A dataclass may be frozen.
        object.__setattr__(owner, key, value)
    return owner


def find_tensors(model: nn.Module) -> dict[Slot, torch.Tensor]:
    """Returns the tensors in a model's attributes, and in the containers and objects in those."""
    tensors: dict[Slot, torch.Tensor] = {}
    seen: dict[int, object] = {}
    pending: deque[tuple[Slot, Any]] = deque([((), model)])
    while pending:
        slot, value = pending.popleft()
        if type(value) in _PLAIN_TENSORS and torch._C._has_storage(value):
            tensors[slot] = value
        elif isinstance(value, tuple) or id(value) not in seen:
            seen[id(value)] = value
            pending += [((*slot, key), child) for key, child in _children(value).items()]
    return tensors


def get(model: nn.Module, slot: Slot) -> Any:
    """Returns None if there is no such slot."""
    value: Any = model
    for key in slot:
        value = _children(value).get(key)
    return value


def make_attribute(model: nn.Module, slot: Slot) -> None:
    """Turns a buffer or a parameter into a plain attribute, which no exporter keeps track of."""
    if isinstance(owner := get(model, slot[:-1]), nn.Module):
        for table in (owner._parameters, owner._buffers):
            if slot[-1] in table:
                vars(owner)[slot[-1]] = table.pop(slot[-1])


def _group(values: Mapping[Slot, object]) -> Iterator[tuple[Any, dict[Slot, object]]]:
    for key in dict.fromkeys(slot[0] for slot in values):
        yield key, {slot[1:]: value for slot, value in values.items() if slot[0] == key}


class Substitution:
    """Puts `values` in their slots below `original`, and can take them out again."""

    def __init__(self, original: Any, values: Mapping[Slot, object]) -> None:
        self._original = self.substitute = original
        self._parts: dict[Any, Substitution] = {}
        if () in values:
            self.substitute = values[()]
            return
        children = _children(original)
        for key, own in _group(values):
            self._parts[key] = part = Substitution(children[key], own)
            self.substitute = _with_child(self.substitute, key, part.substitute)

    def undo(self, current: Any) -> Any:
        """Returns what must take the place of `current`, which the model has left here.

        That is the original, unless the model has built a container that differs in more than the
        slots. Such a change is state of another kind, which must stay in sight to be refused.
        """
        if not self._parts:
            return self._original
        children = _children(current)
        for key, part in self._parts.items():
            if key in children:
                current = _with_child(current, key, part.undo(children[key]))
        if current is self._original:
            return current
        for key, part in self._parts.items():
            if key in _children(self._original):
                _with_child(self._original, key, part.undo(part.substitute))
        return self._original if _is_alike(current, self._original) else current


def _is_alike(first: Any, second: Any) -> bool:
    own, theirs = _children(first), _children(second)
    return (type(first), own.keys()) == (type(second), theirs.keys()) and all(
        own[key] is theirs[key]
        or (not torch.is_tensor(own[key]) and is_equal(own[key], theirs[key]))
        for key in own
    )
