"""Declares that a result which joins tensors of different steps is meant to stay in float.

The compiler warns of such a join, since in a model from elsewhere a quantizer has gone missing.
"""

import torch
from torch import fx

from .._layers import packet_of
from .graph import apply_at, find_activations, is_float
from .observers import PerTokenObserver, find_observers

_ATEN = torch.ops.aten
_JOINS = {
    getattr(_ATEN, name)
    for name in (
        *("add", "sub", "rsub", "maximum", "minimum", "max", "min", "where"),
        *("clamp", "clamp_max", "clamp_min", "clip", "cat", "concat", "concatenate", "stack"),
        *("copy", "index_copy", "index_put", "masked_scatter", "scatter", "scatter_add"),
        *("select_scatter", "slice_scatter"),
    )
}


def drop_eps_at_joins(model: fx.GraphModule) -> None:
    graph, observers = model.graph, find_observers(model)
    unquantized = {graph.output_node()}
    for node in reversed(graph.nodes):
        if node not in observers and not unquantized.isdisjoint(node.users):
            unquantized.add(node)

    activations = set(filter(is_float, find_activations(graph)))
    may_have_eps = {n for n, x in observers.items() if not isinstance(x, PerTokenObserver)}
    for node in list(graph.nodes):
        sources = [x for x in node.all_input_nodes if x in activations or x in observers]
        if node in observers or not sources or not may_have_eps.issuperset(sources):
            continue
        if len(sources) > 1 and node in unquantized and packet_of(node.target) in _JOINS:
            # No ATen op only drops eps. This one changes no value, and has no eps law.
            with graph.inserting_before(node):
                plain = apply_at(node, _ATEN.leaky_relu.default, sources[0], 1.0)
            node.replace_input_with(sources[0], plain)
        else:
            may_have_eps.add(node)
    model.recompile()
