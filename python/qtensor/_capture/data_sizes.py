"""Finds the ops whose result has a size that depends on the data, and says where to cut a model."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import nn
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensorMode
from torch.utils import _pytree as pytree

from .memory import MemoryWatch, memory_of, tensors_in
from .places import Place, find_user_frame, place_of
from .silence import silenced

_MAX_NAMED_MODULES = 5


class _Use(NamedTuple):
    op: str
    place: Place
    # The modules that it ran in, the innermost first.
    modules: list[nn.Module]


def _has_unknown_size(op: Any, args: Any, kwargs: Any) -> bool:
    """Asks PyTorch for the shape of the result, without the values of the operands."""
    try:
        with silenced(), FakeTensorMode() as mode:
            args, kwargs = pytree.tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs))
            op(*args, **kwargs)
    except Exception as error:
        return isinstance(error, DynamicOutputShapeException)
    return False


class DataSizeWatch(MemoryWatch):
    """Records each such op, and the memory that depends on one."""

    def __init__(self, inputs: Sequence[torch.Tensor], earlier: MemoryWatch | None = None):
        super().__init__(inputs, earlier)
        self.uses: list[_Use] = []
        self._reached: WeakSet[torch.UntypedStorage] = WeakSet()

    def reaches(self, tensor: torch.Tensor) -> bool:
        return any(memory_of(x) in self._reached for x in tensors_in(tensor))

    def _takes_size_from_data(self, op: Any, args: Any, kwargs: Any) -> bool:
        # The ops of other libraries, such as NMS, have no tags.
        if not isinstance(op, OpOverload) or (
            op.namespace == "aten" and torch.Tag.dynamic_output_shape not in op.tags
        ):
            return False
        operands = list(tensors_in(args))
        deciding = [x for x in operands if x.dtype == torch.bool] or operands
        is_data = any(self.is_data(memory_of(x)) for x in deciding)
        return is_data and _has_unknown_size(op, args, kwargs)

    def run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if is_use := self._takes_size_from_data(op, args, kwargs):
            owners = (
                frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe())
            )
            modules = [own for own in owners if isinstance(own, nn.Module)]
            self.uses.append(_Use(op._schema.name, place_of(find_user_frame()), modules))
        if is_use or (self._reached and any(map(self.reaches, tensors_in(args)))):
            self._reached.update(map(memory_of, tensors_in(result)))
        return result


def _find_whole_parts(module: nn.Module, cut: set[nn.Module], prefix: str = "") -> Iterator[str]:
    """Yields the largest submodules with weights in which none of the ops has run."""
    for name, child in module.named_children():
        if not cut.isdisjoint(child.modules()):
            yield from _find_whole_parts(child, cut, f"{prefix}{name}.")
        elif next(child.parameters(), None) is not None:
            yield prefix + name


def _explain(uses: Sequence[_Use]) -> str:
    op, place, modules = uses[0]
    where = parts = ""
    if modules:
        model = modules[-1]
        paths = {module: path for path, module in model.named_modules()}
        if path := next(filter(None, map(paths.get, modules)), None):
            where = f" (in module {path})"
        cut = {module for use in uses for module in use.modules}
        if names := list(_find_whole_parts(model, cut)):
            listed = ", ".join(
                names[:_MAX_NAMED_MODULES] + ["..."] * (len(names) > _MAX_NAMED_MODULES)
            )
            parts = f". These submodules have no such op, and can be taken on their own: {listed}"
    return (
        f"{place.prefix}error: the size of what '{op}' gives depends on the data{where}; cut the "
        f"model before this line, and run the rest in PyTorch{parts}"
    )


def find_data_size(
    call: Callable[[Sequence[torch.Tensor]], list[torch.Tensor]], example: Sequence[torch.Tensor]
) -> str | None:
    """Runs a model, and returns an error if a size that depends on the data leads to a result."""
    inputs = [x.clone() for x in example]
    with DataSizeWatch(inputs) as watch:
        results = call(inputs)
    return _explain(watch.uses) if any(map(watch.reaches, results)) else None
