"""Changes to a calibrated graph that spare a tensor whose parts differ widely in range."""

import copy
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import fx

from .._layers import name_arguments
from .calibration import Calibration, ChannelRanges
from .graph import Layer, apply_at, find_layers, rank_of
from .observers import MinMaxObserver, PerChannelObserver, PerTokenObserver, find_observers

_MUL = torch.ops.aten.mul.Tensor
# A result is starved if the channels that it reads are this many times below the input's range.
# Pretrained networks stay below that, and quantize well as they are.
_STARVATION = 40


class Bypass(NamedTuple):
    """The readers of a quantizer that are not layers get its input instead."""

    observer: fx.Node
    readers: tuple[fx.Node, ...]

    def apply(self, model: fx.GraphModule, nodes: Mapping[fx.Node, fx.Node]) -> None:
        observer = nodes[self.observer]
        for reader in self.readers:
            nodes[reader].replace_input_with(observer, observer.all_input_nodes[0])


def _lay_out_for_weights(factors: torch.Tensor, node: fx.Node, layer: Layer) -> torch.Tensor:
    """Shapes a factor for each channel of the input to broadcast over the weights."""
    weight = layer.weight.all_input_nodes[0]
    if not layer.is_convolution:
        return factors if layer.channel_axis == 0 else factors[:, None]
    kernel = [1] * (rank_of(weight) - 2)
    if layer.channel_axis == 1:
        return factors.view(-1, 1, *kernel)
    groups = name_arguments(node.target, node.args).get("groups", 1)
    rows = len(weight.meta["val"])
    return factors.view(groups, -1, *kernel).repeat_interleave(rows // groups, 0)


class Equalization:
    """A layer's input is scaled to one range for all its channels, and the weights undo that."""

    def __init__(
        self, model: fx.GraphModule, node: fx.Node, layer: Layer, ranges: ChannelRanges
    ) -> None:
        self._node, self._layer = node, layer
        # Powers of two change no product.
        units = ranges.magnitudes.log2().ceil()
        units = units.clamp(min=max(float(units.max()) - 64, -120), max=120).exp2()

        observers = find_observers(model)
        observer, weights = observers[layer.input], copy.deepcopy(observers[layer.weight])
        if isinstance(observer, PerTokenObserver):
            observer = PerTokenObserver(torch.int8, quant_min=-127, quant_max=127)
        else:
            observer = MinMaxObserver(torch.uint8, quant_min=0, quant_max=255)
            observer(torch.cat([ranges.low / units, ranges.high / units]))
        weights.reset_min_max_vals()
        self._operands = {
            "input": (layer.input, observer, (1 / units).view(-1, *[1] * (-1 - layer.input_axis))),
            "weight": (layer.weight, weights, _lay_out_for_weights(units, node, layer)),
        }

    def apply(self, model: fx.GraphModule, nodes: Mapping[fx.Node, fx.Node]) -> None:
        node = nodes[self._node]
        for role, (old, observer, factors) in self._operands.items():
            name = f"{node.name}_{role}"
            model.register_buffer(f"{name}_factors", factors)
            model.add_module(f"{name}_observer", observer)
            with node.graph.inserting_before(node):
                constant = node.graph.create_node("get_attr", f"{name}_factors")
                scaled = apply_at(node, _MUL, nodes[old].all_input_nodes[0], constant)
                new = node.graph.create_node("call_module", f"{name}_observer", (scaled,))
            new.meta["val"] = scaled.meta["val"]
            node.replace_input_with(nodes[old], new)


Remedy = Bypass | Equalization


def find_bypasses(model: fx.GraphModule) -> Iterator[Bypass]:
    layers = find_layers(model.graph)
    for node, observer in find_observers(model).items():
        readers = tuple(user for user in node.users if user not in layers)
        if readers and not isinstance(observer, PerChannelObserver):
            yield Bypass(node, readers)


def find_equalizations(model: fx.GraphModule, calibration: Calibration) -> Iterator[Equalization]:
    """Yields one for each layer that has a starved channel among its results."""
    for node, layer in find_layers(model.graph).items():
        if (weights := calibration.weights.get(layer.weight)) is None:
            continue
        ranges = calibration.channels[layer.input, layer.input_axis]
        shares = _lay_out_for_weights(ranges.magnitudes / ranges.magnitudes.max(), node, layer)
        # Each weight passes on the same rounding error, but only its channel's share of signal.
        noise, signal = (
            x.movedim(layer.channel_axis, 0).flatten(1).norm(dim=1, dtype=torch.float64)
            for x in (weights, weights * shares)
        )
        if (noise > _STARVATION * signal).any():
            yield Equalization(model, node, layer, ranges)
