"""Finds the weights of a model, with the layers and the lookups that read them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from .._layers import LAYER_OPS, LayerOp, packet_of
from .formats import BYTES, Format
from .graph import Constants, arguments_of, is_float
from .windows import Windows

_ATEN = torch.ops.aten
# A table with a smaller share of all the weights, as one of positions, saves no room to speak of.
_LEAST_TABLE_SHARE = 0.01


@dataclass(eq=False)
class Weights:
    """A constant that is stored once, as codes. Its output channels lie along `axis`."""

    values: Tensor
    axis: int
    layers: list["Layer"] = field(default_factory=list)
    # The embeddings that gather its rows.
    lookups: list[fx.Node] = field(default_factory=list)
    format: Format = BYTES

    @property
    def readers(self) -> list[fx.Node]:
        return sorted([*(layer.node for layer in self.layers), *self.lookups])

    @property
    def is_matrix(self) -> bool:
        """Whether it has a row for each output channel, as a linear layer's and a table do."""
        return self.values.dim() == 2 and self.axis == 0

    def equalize(self, factors: Tensor | None) -> Tensor:
        """Returns the values for layers whose input channels are multiplied by `factors`."""
        return self.values if factors is None else self.layers[0].scale_inputs(1 / factors)


@dataclass(eq=False)
class Layer:
    """A convolution or a matmul of an activation with weights."""

    node: fx.Node
    op: LayerOp
    input: fx.Node
    weights: Weights
    # None if the layer cannot take a constant for each output channel. Zeros if it has none yet.
    bias: Tensor | None

    @property
    def is_convolution(self) -> bool:
        return self.op.is_convolution

    @property
    def axis(self) -> int:
        """The axis of the channels, in the input and in the result, counted from the end."""
        return self.op.get_input_axis(self.weights.values.dim())

    @property
    def is_dense(self) -> bool:
        """Whether each result is the product of a row of the weights and a patch of the input."""
        return self.op.channel_axis == 0

    @property
    def groups(self) -> int:
        return arguments_of(self.node)["groups"] if self.is_convolution and self.is_dense else 1

    @property
    def kernel(self) -> tuple[int, ...]:
        return tuple(self.weights.values.shape[2:]) if self.is_convolution else ()

    @property
    def depth(self) -> int:
        """The number of products in a sum, at most."""
        weights = self.weights
        return weights.values.numel() // weights.values.shape[weights.axis]

    @property
    def can_take_shift(self) -> bool:
        """Whether the bias can make up for a shifted input. At a padded border it cannot."""
        return self.bias is not None and not (self.is_convolution and self.windows.is_padded)

    @property
    def suits_winograd(self) -> bool:
        if self.kernel != (3, 3) or not self.is_dense or self.groups != 1:
            return False
        return {*self.windows.strides, *self.windows.dilations} == {1}

    @property
    def windows(self) -> Windows:
        return Windows.of(self.node, self.kernel)

    def to_blocks(self, weights: Tensor) -> Tensor:
        """Views `weights` as [groups, output channels, input channels, taps]."""
        if self.is_dense:
            rows = weights
        elif self.is_convolution:
            rows = weights.transpose(0, 1)
        else:
            rows = weights.movedim((-1, -2), (0, 1))
        return rows.reshape(self.groups, len(rows) // self.groups, rows.shape[1], -1)

    def scale_inputs(self, scales: Tensor) -> Tensor:
        """Returns the weights for an input whose channels are divided by `scales`."""
        weights = self.weights.values
        if self.is_dense:
            blocks = self.to_blocks(weights) * scales.view(self.groups, 1, -1, 1)
            return blocks.reshape(weights.shape)
        return weights * scales.view(-1, *[1] * (weights.dim() - 1 if self.is_convolution else 1))

    def count_multiplies(self, x: Tensor, result: Tensor) -> int:
        weights = self.weights.values
        if not self.is_convolution:
            return result.numel() * x.shape[-1]
        return (result if self.is_dense else x).numel() * math.prod(weights.shape[1:])


def find_weights(model: fx.GraphModule) -> list[Weights]:
    constants = Constants(model)
    found: dict[object, Weights] = {}

    def weights_of(operand: fx.Node, axis: int) -> Weights:
        values = constants[operand].detach()
        axis %= values.dim()
        # Tied weights are one view of one memory, by whatever name or transposes they are read.
        key = values.data_ptr(), values.shape, values.stride(), axis
        return found.setdefault(key, Weights(values, axis))

    def is_weights(operand: Any) -> bool:
        return operand in constants and constants[operand].dim() > 1

    for node in [x for x in model.graph.nodes if x not in constants and is_float(x)]:
        packet, arguments = packet_of(node.target), list[Any](node.args)
        if op := LAYER_OPS.get(packet):
            x, operand = arguments[op.input], arguments[op.weight]
            if x not in constants and is_weights(operand):
                weights = weights_of(operand, op.channel_axis)
                bias = _find_bias(node, op, weights, constants)
                weights.layers.append(Layer(node, op, x, weights, bias))
        elif packet is _ATEN.embedding and is_weights(arguments[0]):
            weights_of(arguments[0], 0).lookups.append(node)
    return list(found.values())


def _find_bias(node: fx.Node, op: LayerOp, weights: Weights, constants: Constants) -> Tensor | None:
    if op.channel_axis != 0:
        return None
    if (operand := arguments_of(node)["bias"]) is None:
        return torch.zeros(len(weights.values))
    return constants[operand].detach() if operand in constants else None


def select_weights(found: Collection[Weights], in_float: Collection[fx.Node]) -> list[Weights]:
    """Returns the weights to quantize, each without its readers that are `in_float`."""
    least = _LEAST_TABLE_SHARE * sum(own.values.numel() for own in found)
    chosen = []
    for own in found:
        # A lookup gains only room, and none if the float table is stored too.
        saves_room = own.values.numel() >= least and not any(x in in_float for x in own.readers)
        own.layers = [layer for layer in own.layers if layer.node not in in_float]
        if not saves_room:
            own.lookups = []
        if own.readers:
            chosen.append(own)
    return chosen
