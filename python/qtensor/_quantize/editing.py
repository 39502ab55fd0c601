"""Adds ops and buffers to an exported model, and removes what it no longer reads."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.proxy import GraphAppendingTracer

from .graph import module_of

_PLACE_KEYS = ("nn_module_stack", "stack_trace")


def insert(
    reader: fx.Node,
    function: Callable[..., Any],
    *arguments: Any,
    like: fx.Node | None = None,
    place: fx.Node | None = None,
) -> fx.Node:
    """Records the ATen ops that `function` calls, in front of `reader`, and returns its result.

    So one function both computes on tensors and writes that computation into the graph.

    Args:
        like: A node with the type of the result.
        place: The node whose line and module the ops get, if that is not `reader`.
    """
    graph, last_before = reader.graph, reader.prev
    to_proxy: Callable[[fx.Node], Any] = GraphAppendingTracer(graph).proxy
    proxies = fx.map_arg(arguments, to_proxy)
    with graph.inserting_before(reader):
        result: fx.Node = function(*proxies).node
    node = last_before.next
    while node is not reader:
        node.meta = {key: (place or reader).meta.get(key) for key in _PLACE_KEYS}
        node = node.next
    if like is not None and "val" not in result.meta:
        result.meta["val"] = like.meta["val"]
    return result


def replace(node: fx.Node, function: Callable[..., Any], *arguments: Any) -> fx.Node:
    """Puts the ops that `function` calls in the place of `node`, which is left unread."""
    result = insert(node, function, *arguments, like=node)
    node.replace_all_uses_with(result)
    return result


def add_buffer(model: fx.GraphModule, owner: fx.Node, role: str, value: torch.Tensor) -> fx.Node:
    """Returns a node that reads a new buffer, which is named after the module of `owner`."""
    stem = f"{module_of(owner).replace('.', '_') or 'model'}_{role}"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
    name = next(name for name in names if not hasattr(model, name))
    model.register_buffer(name, value.contiguous())
    # At the top, so that any op may read it.
    with model.graph.inserting_after(model.graph.find_nodes(op="placeholder")[-1]):
        return model.graph.create_node("get_attr", name)


def remove_unread(model: fx.GraphModule) -> None:
    """Removes the ops that nothing reads, and with them the float weights."""
    model.graph.eliminate_dead_code()
    read = {node.target for node in model.graph.find_nodes(op="get_attr")}
    state = [
        *model.named_parameters(remove_duplicate=False),
        *model.named_buffers(remove_duplicate=False),
    ]
    for name, _ in state:
        if name not in read:
            owner, _, attribute = name.rpartition(".")
            delattr(model.get_submodule(owner), attribute)
    model.recompile()
