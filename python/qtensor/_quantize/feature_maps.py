"""Chooses the tensors of a convolutional network that are stored as 8-bit codes.

The compiler fuses a convolution with the elementwise ops after it, a residual sum included, and
rounds once. So a quantizer goes only where a kernel ends, and the readers share its codes. What
comes after the last layers is never rounded, since no layer gains by that.
"""

import operator
from collections.abc import Collection

import torch
from torch import fx

from .._layers import BATCH_NORMS, packet_of
from .graph import find_activations, find_readers, find_upstream, is_float
from .layers import Layer

_ATEN = torch.ops.aten
_AVERAGES = {
    _ATEN.mean,
    *(getattr(_ATEN, f"{kind}avg_pool{rank}d") for kind in ("", "adaptive_") for rank in (1, 2, 3)),
}
# With the pointwise ops, these give a feature map if they read nothing but feature maps.
_SPATIAL = _AVERAGES | {
    *BATCH_NORMS,
    _ATEN.cat,
    _ATEN.dropout,
    _ATEN.hardswish,
    _ATEN.max_pool1d,
    _ATEN.max_pool2d,
    _ATEN.max_pool3d,
    _ATEN.pad,
    _ATEN.prelu,
    _ATEN.upsample_bilinear2d,
    _ATEN.upsample_nearest2d,
}


def is_spatial(node: fx.Node) -> bool:
    return (
        node.target is operator.getitem
        or packet_of(node.target) in _SPATIAL
        or torch.Tag.pointwise in getattr(node.target, "tags", ())
    )


def find_stored(
    graph: fx.Graph, layers: Collection[Layer], in_float: Collection[fx.Node]
) -> tuple[set[fx.Node], set[fx.Node]]:
    """Returns the tensors that are stored as codes, and the results that need a quantizer."""
    activations = find_activations(graph)
    convolutions = [x for x in layers if x.is_convolution and x.node not in in_float]
    stored = {layer.input for layer in convolutions}
    maps = {layer.node for layer in convolutions} | stored
    # These come from a sum or a concatenation of several steps, and have no eps until quantized.
    mixed = set()
    for node in graph.nodes:
        sources = [
            x
            for x in node.all_input_nodes
            if x in activations and not isinstance(x.meta.get("val"), torch.SymInt)
        ]
        if sources and maps.issuperset(sources) and is_spatial(node) and node not in in_float:
            maps.add(node)
            if len(sources) > 1 or (sources[0] in mixed and sources[0] not in stored):
                mixed.add(node)
            if packet_of(node.target) is _ATEN.add:
                # Only the last operand to be computed is still in the kernel that adds.
                stored.update(sorted(set(sources) - stored)[:-1])
        if node in maps and _ends_kernel(node):
            stored.add(node)
    inputs = (layer.input for layer in layers)
    results = mixed.intersection(graph.output_node().all_input_nodes)
    before_layers = set(filter(is_float, find_upstream(graph, inputs)))
    return stored & before_layers, results & before_layers


def _ends_kernel(node: fx.Node) -> bool:
    readers = [own for own in find_readers(node) if own.target is not operator.getitem]
    return len(readers) > 1 or any(packet_of(own.target) in _AVERAGES for own in readers)
