"""A batch of the user's data, as the arguments of one call of a float model."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ._capture.examples import read_examples
from ._interface.arrays import is_half


def widen_halves(inputs: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda x: x.float() if is_half(x) else x, inputs)


class Batch(NamedTuple):
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    @classmethod
    def read(cls, model: Any, inputs: Any, keywords: Mapping[str, Any] | None = None) -> Self:
        """Takes what `compile` takes for its examples."""
        likelier, *_ = read_examples(model, inputs, keywords)
        call = tuple(likelier.arguments), dict(likelier.keywords)
        call = pytree.tree_map_only(np.ndarray, lambda x: torch.from_numpy(x.copy()), call)
        return cls(*widen_halves(call))

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        """Returns the tensors by labels such as "input 0" and "input 'frames'[2]"."""
        slots = [*enumerate(self.arguments), *self.keywords.items()]
        return {
            f"input {slot!r}{pytree.keystr(path)}": leaf
            for slot, value in slots
            for path, leaf in pytree.tree_leaves_with_path(value)
            if isinstance(leaf, torch.Tensor)
        }

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        return type(self)(*pytree.tree_map_only(torch.Tensor, function, tuple(self)))

    def by_position(self, parameters: Sequence[str]) -> Self:
        """Passes `parameters` by position, up to the first that the batch lacks."""
        arguments, keywords = list(self.arguments), dict(self.keywords)
        for name in itertools.takewhile(keywords.__contains__, parameters[len(arguments) :]):
            arguments.append(keywords.pop(name))
        return type(self)(tuple(arguments), keywords)

    def copy(self) -> Self:
        return self.map(lambda x: x.detach().clone(memory_format=torch.contiguous_format))

    def head(self, rows: int) -> Self:
        """Cuts the first axis, if all the tensors share it. A model may not take the result."""
        if len({len(x) for x in self.tensors.values() if x.dim()}) > 1:
            return self
        return self.map(lambda x: x[:rows] if x.dim() else x)

    def run(self, model: Callable[..., Any]) -> Any:
        """Calls `model` on a copy, since it may write to its inputs."""
        arguments, keywords = self.copy()
        return model(*arguments, **keywords)


def check_values(tensors: Mapping[str, torch.Tensor], name: str) -> None:
    """Refuses data from which no range or error can be measured."""
    if not tensors:
        raise TypeError(f"{name} holds no torch tensor or NumPy array")
    for label, tensor in tensors.items():
        if tensor.numel() == 0:
            raise ValueError(f"{label} of {name} is empty: its shape is {tuple(tensor.shape)}")
        # Minus infinity is how a mask bars a position.
        if not (tensor.isfinite() | tensor.isneginf()).all():
            found = "NaN" if tensor.isnan().any() else "an infinity"
            raise ValueError(f"{label} of {name} is not finite: it holds {found}")


def refuse_lone_batch(batches: object) -> None:
    """Iterating over one would give its rows or its keys."""
    if isinstance(batches, torch.Tensor | np.ndarray | Mapping):
        raise TypeError("batches must be an iterable of batches; for a single one, pass [batch]")
