"""Questions about an exported graph and its modules."""

import difflib
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree

from .._layers import name_arguments, packet_of

_ATEN = torch.ops.aten
_REARRANGEMENTS = (_ATEN.t, _ATEN.numpy_T, _ATEN.mT, _ATEN.transpose, _ATEN.permute, _ATEN.flatten)


def find_modules(model: nn.Module, patterns: str | Iterable[str]) -> set[str]:
    """Returns the names that match a pattern. Each pattern must match one at least."""
    names = [name for name, _ in model.named_modules(remove_duplicate=False) if name]
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"keep_float holds names, but got a {type(pattern).__name__}")
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches:
            hint = "".join(
                f"; did you mean {name!r}?" for name in difflib.get_close_matches(pattern, names, 1)
            )
            raise ValueError(f"keep_float has {pattern!r}, but the model has no such module{hint}")
        found |= matches
    return found


def module_of(node: fx.Node) -> str:
    stack = node.meta.get("nn_module_stack") or {}
    return next((str(path) for path, _ in reversed(stack.values())), "")


def _skip_rearrangements(node: fx.Node) -> fx.Node:
    while packet_of(node.target) in _REARRANGEMENTS:
        node = node.all_input_nodes[0]
    return node


def is_within(node: fx.Node, modules: Collection[str]) -> bool:
    """Whether `node` runs in one of `modules`, or on the parameters of one."""
    sources = map(_skip_rearrangements, node.all_input_nodes)
    paths = [module_of(node), *(str(x.target) for x in sources if x.op == "get_attr")]
    return any(f"{path}.".startswith(f"{module}.") for path in paths for module in modules)


def find_activations(graph: fx.Graph) -> set[fx.Node]:
    """Returns the nodes that depend on an input."""
    return find_downstream(graph, graph.find_nodes(op="placeholder"))


def find_downstream(graph: fx.Graph, sources: Iterable[fx.Node]) -> set[fx.Node]:
    """Returns `sources`, and the nodes that depend on one of them."""
    found = set(sources)
    for node in graph.nodes:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def find_inexact(graph: fx.Graph, sources: Iterable[fx.Node]) -> set[fx.Node]:
    """Returns `sources`, and the nodes that their errors reach other than through integers."""
    found = set(sources)
    for node in graph.nodes:
        results = pytree.tree_leaves(node.meta.get("val"))
        tensors = (x for x in results if torch.is_tensor(x))
        can_err = any(x.is_floating_point() or x.is_complex() for x in tensors)
        if can_err and not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def find_upstream(graph: fx.Graph, sinks: Iterable[fx.Node]) -> set[fx.Node]:
    """Returns `sinks`, and the nodes whose values one of them depends on."""
    found = set(sinks)
    for node in reversed(graph.nodes):
        if not found.isdisjoint(find_readers(node)):
            found.add(node)
    return found


def find_readers(node: fx.Node) -> list[fx.Node]:
    """Returns the ops that compute with the values of `node`, and do not just ask for its size."""
    queries = (_ATEN.sym_size, _ATEN.sym_numel, _ATEN._assert_tensor_metadata)
    return [
        user
        for user in node.users
        if user.op == "call_function" and packet_of(user.target) not in queries
    ]


def is_float(node: fx.Node) -> bool:
    """Whether `node` gives a float32 tensor, or a tuple that starts with one."""
    first, *_ = pytree.tree_leaves(node.meta.get("val")) or [None]
    return getattr(first, "dtype", None) == torch.float32


def rank_of(node: fx.Node) -> int:
    return int(node.meta["val"].dim())


def arguments_of(node: fx.Node) -> dict[str, Any]:
    """Returns all the arguments of an ATen op by name, with their defaults."""
    op: Any = node.target
    defaults = {own.name: own.default_value for own in op._schema.arguments}
    return defaults | name_arguments(op, node.args) | dict(node.kwargs)


class Constants(fx.Interpreter):
    """Computes the nodes that depend on no input, such as normalized or split weights."""

    def __init__(self, model: fx.GraphModule) -> None:
        super().__init__(model)
        self._nodes = set(model.graph.nodes) - find_activations(model.graph)

    def __contains__(self, node: object) -> bool:
        return node in self._nodes

    def __getitem__(self, node: fx.Node) -> Any:
        if node not in self.env:
            for source in node.all_input_nodes:
                self[source]
            self.env[node] = self.run_node(node)
        return self.env[node]
