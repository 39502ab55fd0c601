"""One method of a model that keeps state, as a pure function of its inputs and of that state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn

from .._errors import CompileError
from . import slots
from .slots import Slot

# The argument of a pure function that holds the states which it reads, in a tuple.
STATE_KEYWORD = "model_state"


@dataclass(frozen=True)
class Access:
    """What a method does with the tensors that change from call to call."""

    method: str
    reads: Sequence[Slot]
    writes: Sequence[Slot]
    # Those that it does not read. They include the ones that no method reads, which are no state.
    unread: Sequence[Slot]
    # Each further slot that holds the very tensor of a state, and the slot of that state.
    aliases: Mapping[Slot, Slot]


class UnreadState:
    """Takes the place of a tensor that the method is not given, so that reading it fails."""


def find_method(model: nn.Module, name: str) -> Any:
    """Calling the model itself also runs its hooks."""
    return model if name == "forward" else getattr(model, name)


class PureModel(nn.Module):
    """Takes the method's arguments and `model_state`, and returns its result and the next states.

    It has the very submodules and weights of `model`, so that they keep their paths.
    """

    def __init__(self, model: nn.Module, access: Access) -> None:
        super().__init__()
        self._access = access
        self.training = model.training
        vars(self).update(
            _stateful=model,
            _stateful_method=find_method(model, access.method),
            _modules=model._modules,
            _parameters=model._parameters,
            _buffers=model._buffers,
            _non_persistent_buffers_set=model._non_persistent_buffers_set,
        )

    @property
    def __wrapped__(self) -> nn.Module:
        model: nn.Module = vars(self)["_stateful"]
        return model

    def around(self, twin: nn.Module) -> Self:
        """Returns the same function of a copy of the model, which it takes over."""
        for slot in (*self._access.reads, *self._access.unread, *self._access.aliases):
            slots.make_attribute(twin, slot)
        return type(self)(twin, self._access)

    def train(self, mode: bool = True) -> Self:
        self.__wrapped__.train(mode)
        self.training = mode
        return self

    def forward(self, /, *arguments: Any, **keywords: Any) -> tuple[Any, tuple[torch.Tensor, ...]]:
        model, access = self.__wrapped__, self._access
        given: dict[Slot, object] = dict.fromkeys(access.unread, UnreadState())
        for slot, value in zip(access.reads, keywords.pop(STATE_KEYWORD), strict=True):
            given[slot] = value.clone() if slot in access.writes else value
        given |= {alias: given[slot] for alias, slot in access.aliases.items()}
        substitution = slots.Substitution(model, given)
        try:
            result = vars(self)["_stateful_method"](*arguments, **keywords)
            states = {slot: slots.get(model, slot) for slot in given}
        finally:
            substitution.undo(model)
        faulty = [slot for slot in access.writes if not torch.is_tensor(states[slot])]
        faulty += [x for x in access.reads if x not in access.writes and states[x] is not given[x]]
        faulty += [x for x, slot in access.aliases.items() if states[x] is not states[slot]]
        if faulty:
            raise CompileError(
                f"error: the model must set its state {slots.name_of(faulty[0])!r} to a tensor in "
                f"every call of {access.method}, or in none"
            )
        return result, tuple(states[slot] for slot in access.writes)


def unwrap_pure(model: Any) -> Any:
    """Returns the model that a pure function was made from, and any other model as it is."""
    return model.__wrapped__ if isinstance(model, PureModel) else model


def find_code(model: Any) -> Any:
    """Returns the user's function that a call of `model` runs."""
    if isinstance(model, PureModel):
        return getattr(model.__wrapped__, model._access.method)
    return getattr(model, "forward", model)
