"""The named tensor, put together from its families of methods."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ._assignment import Assignment
from ._base import Base, check_named
from ._elementwise import Elementwise
from ._positional import Positional
from ._reductions import Reductions


class NamedTensor(Elementwise, Reductions, Assignment, Positional):
    """A torch tensor with a name for each axis. Methods take names, and operands align by them."""

    __slots__ = ()
    __module__ = "qtensor.named"

    def __repr__(self) -> str:
        return f"NamedTensor({self._describe()},\n{self._tensor})"

    @property
    def dtype(self) -> torch.dtype:
        return self._data.dtype

    @property
    def device(self) -> torch.device:
        return self._data.device

    @property
    def requires_grad(self) -> bool:
        return self._tensor.requires_grad

    @property
    def grad(self) -> Self | None:
        """The gradient that `backward` has left, with the same names."""
        gradient = self._tensor.grad
        return None if gradient is None else self._new(gradient, self._names)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets whether autograd records the ops on this tensor."""
        self._tensor.requires_grad_(requires_grad)
        return self

    def equal(self, other: Base) -> bool:
        """Whether both have the same names, sizes and values, in any axis order."""
        if set(self._names) != set(check_named(other)._names):
            return False
        return torch.equal(self._tensor, other._aligned(self._names))


def from_leaf(leaf: Any, names: Sequence[str], hidden: Sequence[str]) -> NamedTensor:
    """Rebuilds a named tensor of a tree, around a tensor or whatever stands for one."""
    tensor = torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf
    return NamedTensor._of(tensor, tuple(names), tuple(hidden))


def _flatten(x: NamedTensor) -> tuple[list[Any], Any]:
    return [x._tensor], (x._names, x._hidden)


# These let a named tensor be an input or a result of torch.export, and be in a saved file.
pytree.register_pytree_node(
    NamedTensor,
    _flatten,
    lambda leaves, context: from_leaf(next(iter(leaves)), *context),
    serialized_type_name="qtensor.NamedTensor",
    to_dumpable_context=json.dumps,
    from_dumpable_context=lambda text: tuple(map(tuple, json.loads(text))),
    flatten_with_keys_fn=lambda x: ([(pytree.GetAttrKey("_tensor"), x._tensor)], _flatten(x)[1]),
)
torch.serialization.add_safe_globals([NamedTensor])
