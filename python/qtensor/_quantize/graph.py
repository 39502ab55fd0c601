"""Finds the modules and the layers of an exported graph."""

import difflib
import operator
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree

from .._layers import LAYER_OPS, packet_of

_ATEN = torch.ops.aten
_PLACE_KEYS = ("nn_module_stack", "stack_trace")


class Layer(NamedTuple):
    """The operands of a convolution or a matmul with constant weights."""

    input: fx.Node
    weight: fx.Node
    channel_axis: int
    is_convolution: bool
    # The axis of the input along which its channels lie, counted from the end.
    input_axis: int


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


def is_within(node: fx.Node, modules: Collection[str]) -> bool:
    """Whether `node` runs in one of `modules`, or on the parameters of one."""
    paths = [module_of(node), *(str(x.target) for x in node.all_input_nodes if x.op == "get_attr")]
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


def find_layers(graph: fx.Graph) -> dict[fx.Node, Layer]:
    activations, layers = find_activations(graph), {}
    for node in graph.nodes:
        if (op := LAYER_OPS.get(packet_of(node.target))) and is_float(node):
            x, weight = node.args[op.input], node.args[op.weight]
            if x in activations and weight not in activations and (rank := rank_of(weight)) > 1:
                input_axis = op.get_input_axis(rank)
                layers[node] = Layer(
                    x, weight, op.channel_axis % rank, op.is_convolution, input_axis
                )
    return layers


def rank_of(node: fx.Node) -> int:
    # An observer has no example of its own.
    example = (node.all_input_nodes[0] if node.op == "call_module" else node).meta["val"]
    return int(example.dim())


def apply_at(place: fx.Node, op: Any, x: fx.Node, *operands: Any) -> fx.Node:
    """Adds an op that keeps the shape of `x`, with the line and the module of `place`."""
    node = place.graph.call_function(op, (x, *operands))
    node.meta = {key: place.meta.get(key) for key in _PLACE_KEYS} | {"val": x.meta.get("val")}
    return node


def name_quantizers(graph: fx.Graph) -> None:
    """Puts each quantizer in the first layer that reads it, for reports and comparisons."""
    readers: dict[fx.Node, fx.Node] = {}
    for node in reversed(graph.nodes):
        if packet_of(node.target) in LAYER_OPS:
            readers[node] = node
        elif _is_part_of_quantizer(node) and (
            layers := [readers[user] for user in node.users if user in readers]
        ):
            readers[node] = min(layers)
            for key in _PLACE_KEYS:
                node.meta[key] = readers[node].meta.get(key)


def _is_part_of_quantizer(node: fx.Node) -> bool:
    source = node.all_input_nodes[0] if node.target is operator.getitem else node
    return getattr(source.target, "namespace", None) == "quantized_decomposed"
