"""The reverse of `pure`: a module that keeps the state of a pure function."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import nn

from .pure import STATE_KEYWORD


class StatefulModel(nn.Module):
    """Holds each state as a buffer, at its path. `compile` takes the pure function from it."""

    def __init__(self, pure: nn.Module, initial: Mapping[str, torch.Tensor]) -> None:
        """`pure` reads and writes every state, in the order of `initial`."""
        super().__init__()
        self.pure, self._initial = pure, dict(initial)
        for path, value in initial.items():
            *parents, name = path.split(".")
            owner: Any = self
            for parent in parents:
                if parent not in owner._modules:
                    owner.add_module(parent, nn.Module())
                owner = owner._modules[parent]
            # The state dict is for the weights, whatever size a cache has.
            owner.register_buffer(name, value.clone(), persistent=False)
        self.eval()

    def reset(self) -> None:
        """Goes back to the first state."""
        self._store(value.clone() for value in self._initial.values())

    def _store(self, states: Iterable[torch.Tensor]) -> None:
        for path, value in zip(self._initial, states, strict=True):
            parent, _, name = path.rpartition(".")
            setattr(self.get_submodule(parent), name, value.detach())

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        states = tuple(attrgetter(path)(self) for path in self._initial)
        result, following = self.pure(*arguments, **keywords, **{STATE_KEYWORD: states})
        self._store(following)
        return result
