"""Chooses where the quantizers of activations go."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, fx

from .._layers import packet_of
from .feature_maps import find_stored, is_spatial
from .graph import find_readers, is_float, rank_of
from .layers import Layer

_ATEN = torch.ops.aten
_TRANSFORMER_OPS = (_ATEN.layer_norm, _ATEN.rms_norm, _ATEN.scaled_dot_product_attention)
# Each tap of a window is a copy of the input.
_MOST_TAPS = 16


@dataclass(eq=False)
class Site:
    """An activation that is quantized once, for all of these readers."""

    tensor: fx.Node
    # The axis of its channels, counted from the end. With None, it all counts as one channel.
    axis: int | None
    is_per_token: bool
    layers: list[Layer] = field(default_factory=list)
    # The readers that are not layers, such as a residual sum. They need no codes, but save memory.
    others: list[fx.Node] = field(default_factory=list)
    # The number of a token's channels that share a step, if that is not all of them.
    block: int | None = None

    @property
    def readers(self) -> list[fx.Node]:
        return sorted([*(layer.node for layer in self.layers), *self.others])

    @property
    def group(self) -> int | None:
        """The size of the groups of its layers' weights, if any have groups."""
        return next(filter(None, (layer.weights.format.group for layer in self.layers)), None)

    @property
    def owns_weights(self) -> bool:
        """Weights that are stored once can undo only one equalization."""
        return all({*layer.weights.layers} <= {*self.layers} for layer in self.layers)

    @property
    def can_round_windows(self) -> bool:
        return bool(self.layers) and all(
            layer.is_convolution
            and layer.bias is not None
            and layer.groups == 1
            and math.prod(layer.kernel) <= _MOST_TAPS
            for layer in self.layers
        )

    def release_weights(self) -> None:
        """Leaves the weights of its layers in float."""
        for layer in self.layers:
            layer.weights.layers.remove(layer)

    def put_channels_last(self, x: Tensor) -> Tensor:
        """Returns a view of `x` with two axes at least. Its vectors of channels are called rows."""
        rows = x[..., None] if self.axis is None else x.movedim(self.axis, -1)
        return rows if rows.dim() > 1 else rows[None]


def has_tokens(graph: fx.Graph, layers: Collection[Layer]) -> bool:
    return any(packet_of(node.target) in _TRANSFORMER_OPS for node in graph.nodes) or any(
        rank_of(layer.input) > 2 for layer in layers if not layer.is_convolution
    )


def find_sites(
    graph: fx.Graph, layers: Sequence[Layer], in_float: Collection[fx.Node], is_per_token: bool
) -> list[Site]:
    """`layers` has those that are `in_float` too."""
    sites: dict[tuple[fx.Node, int | None], Site] = {}
    for layer in layers:
        if layer.node not in in_float:
            new = Site(layer.input, layer.axis, is_per_token and not layer.is_convolution)
            sites.setdefault((layer.input, layer.axis), new).layers.append(layer)

    static = {site.tensor: site for site in sites.values() if not site.is_per_token}
    stored, results = find_stored(graph, layers, in_float)
    for tensor in sorted(stored | results):
        others = [
            reader
            for reader in find_readers(tensor)
            if tensor in stored and is_spatial(reader) and is_float(reader)
            if reader not in in_float
        ]
        if tensor in results:
            others.append(graph.output_node())
        if others and isinstance(tensor.meta["val"], Tensor):
            static.setdefault(tensor, Site(tensor, _find_channels(tensor), False)).others = others
    found = dict.fromkeys([*sites.values(), *static.values()])
    return sorted(found, key=lambda site: site.tensor)


def _find_channels(feature_map: fx.Node) -> int | None:
    shape = feature_map.meta["val"].shape
    return 1 - len(shape) if len(shape) > 2 and isinstance(shape[1], int) else None
