"""Declares that a result which joins tensors of different steps is meant to stay in float.

The compiler warns of such a join, since in a model from elsewhere a quantizer has gone missing.
"""

from functools import partial

import torch
from torch import fx

from .._layers import packet_of
from .editing import insert
from .graph import find_activations, is_float

_ATEN, _QUANTIZED = torch.ops.aten, torch.ops.quantized_decomposed
_JOINS = {
    getattr(_ATEN, name)
    for name in (
        *("add", "sub", "rsub", "maximum", "minimum", "max", "min", "where"),
        *("clamp", "clamp_max", "clamp_min", "clip", "cat", "concat", "concatenate", "stack"),
        *("copy", "index_copy", "index_put", "masked_scatter", "scatter", "scatter_add"),
        *("select_scatter", "slice_scatter"),
    )
}


def drop_eps_at_joins(graph: fx.Graph) -> None:
    quantizers = (_QUANTIZED.quantize_per_tensor, _QUANTIZED.quantize_per_token)
    unquantized = {graph.output_node()}
    for node in reversed(graph.nodes):
        if packet_of(node.target) not in quantizers and not unquantized.isdisjoint(node.users):
            unquantized.add(node)

    activations = set(filter(is_float, find_activations(graph)))
    may_have_eps = {
        node for node in graph.nodes if packet_of(node.target) is _QUANTIZED.dequantize_per_tensor
    }
    for node in list(graph.nodes):
        sources = [x for x in node.all_input_nodes if x in activations]
        if not sources or not may_have_eps.issuperset(sources):
            continue
        if len(sources) > 1 and node in unquantized and packet_of(node.target) in _JOINS:
            # No ATen op only drops eps. This one changes no value, and has no eps law.
            keep = partial(_ATEN.leaky_relu.default, negative_slope=1.0)
            node.replace_input_with(sources[0], insert(node, keep, sources[0], like=sources[0]))
        else:
            may_have_eps.add(node)
