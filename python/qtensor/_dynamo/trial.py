"""Runs a graph on copies of its arguments, to see which nodes share memory and which write it."""

import copy
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import fx
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakTensorKeyDictionary

from .._capture.constants import is_wrapper
from .._errors import CompileError
from .layouts import Layout

# Ops that act on the caller: assertions, and changes of the grad mode.
_EFFECTS = {"_assert", "_assert_async", "_assert_scalar", "_check", "_set_grad_enabled"}


def name_of(node: fx.Node) -> str:
    """Returns the name of the op, whether it is called as a method, a function or an overload."""
    if not node.op.startswith("call_"):
        return ""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def is_effect(node: fx.Node) -> bool:
    return name_of(node) in _EFFECTS


def addresses_storage(node: fx.Node) -> bool:
    """Whether `node` can tell where in its storage a tensor lies, or reach beyond the tensor."""
    return name_of(node).startswith(("as_strided", "storage_offset"))


def copy_argument(value: Any, with_storage: bool = False) -> Any:
    """Returns a tensor of the same strides, in memory of its own."""
    if not isinstance(value, torch.Tensor):
        return value
    with torch.inference_mode(False):
        x = value.detach()
        if with_storage or is_wrapper(x):
            return copy.deepcopy(x)
        return x.as_strided([Layout.of(x).span], [1]).clone().as_strided(x.shape, x.stride())


def _find_tensors(value: Any) -> list[torch.Tensor]:
    leaves = pytree.tree_leaves(value)
    return [x for x in leaves if isinstance(x, torch.Tensor) and torch._C._has_storage(x)]


def _count_writes(x: torch.Tensor) -> int:
    return 0 if x.is_inference() else x._version


def _locate(x: torch.Tensor) -> tuple[Any, ...]:
    return x.untyped_storage(), x.storage_offset(), Layout.of(x)


class Trial(fx.Interpreter):
    """What one run has shown. A root is the first node that gives a tensor of some storage."""

    def __init__(self, module: fx.GraphModule, arguments: Sequence[Any]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        # For each node that gives a tensor: the first one that gave that very object, its root,
        # and its layout at the time.
        self.originals: dict[fx.Node, fx.Node] = {}
        self.roots: dict[fx.Node, fx.Node] = {}
        self.layouts: dict[fx.Node, Layout] = {}
        # The nodes that give nothing but views, each with the operands that it views.
        self.views: dict[fx.Node, list[fx.Node]] = {}
        # The nodes such as `t_` that change a tensor's layout, each with its original.
        self.relayouts: dict[fx.Node, fx.Node] = {}
        self.written_roots: set[fx.Node] = set()
        # The values of the nodes that give no tensor.
        self.numbers: dict[fx.Node, Any] = {}

        self._by_object = WeakTensorKeyDictionary()
        self._by_storage: WeakKeyDictionary[torch.UntypedStorage, fx.Node] = WeakKeyDictionary()
        with_storage = any(map(addresses_storage, module.graph.nodes))
        with torch.inference_mode(False), torch.no_grad():
            results = self.run(*(copy_argument(value, with_storage) for value in arguments))
        if any(getattr(result, "is_quantized", False) for result in results):
            raise CompileError(
                "error: Dynamo cannot capture the layers of a model that torch.ao has converted; "
                "give the model to qtensor.compile"
            )

    def run_node(self, n: fx.Node) -> Any:
        if is_effect(n):
            return None
        operands = {source: _find_tensors(self.env[source]) for source in n.all_input_nodes}
        before = [(x, _count_writes(x), _locate(x)) for xs in operands.values() for x in xs]
        value = super().run_node(n)
        for x, count, place in before:
            if _locate(x) != place:
                self.relayouts[n] = self._by_object[x]
            elif _count_writes(x) != count:
                self.written_roots.add(self._by_storage[x.untyped_storage()])
        if n.op != "output":
            self._record(n, value, operands)
        return value

    def _record(self, n: fx.Node, value: Any, operands: dict[fx.Node, list[torch.Tensor]]) -> None:
        if not any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(value)):
            self.numbers[n] = value
        storages = {x.untyped_storage() for x in _find_tensors(value)}
        if storages and all(storage in self._by_storage for storage in storages):
            self.views[n] = [
                source
                for source, tensors in operands.items()
                if any(x.untyped_storage() in storages for x in tensors)
            ]
        if isinstance(value, torch.Tensor) and storages:
            self.originals[n] = self._by_object.setdefault(value, n)
            self.roots[n] = self._by_storage.setdefault(value.untyped_storage(), n)
            self.layouts[n] = Layout.of(value)
