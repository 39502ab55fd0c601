"""Tells PT2E which tensors to quantize, and how."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import fx

from .._layers import packet_of
from .feature_maps import find_stored, is_spatial
from .graph import Layer, find_layers, find_readers, is_float, is_within, rank_of
from .observers import RANGE_ESTIMATORS, PerChannelObserver, PerTokenObserver
from .torchao import QuantizationSpec, quantizer

_ATEN = torch.ops.aten
_TRANSFORMER_OPS = (_ATEN.layer_norm, _ATEN.rms_norm, _ATEN.scaled_dot_product_attention)
_PER_TOKEN = QuantizationSpec(torch.int8, PerTokenObserver, -127, 127)


def _has_tokens(graph: fx.Graph, layers: Mapping[fx.Node, Layer]) -> bool:
    return any(packet_of(node.target) in _TRANSFORMER_OPS for node in graph.nodes) or any(
        rank_of(layer.input) > 2 for layer in layers.values() if not layer.is_convolution
    )


@dataclass
class Quantizer(quantizer.Quantizer):
    """Its fields are the options of `quantize`."""

    activations: str
    ranges: str
    weight_bits: int
    keep_float: Collection[str]

    def annotate(self, model: fx.GraphModule) -> fx.GraphModule:
        operands: dict[fx.Node, dict[fx.Node, QuantizationSpec]] = defaultdict(dict)
        for tensor, reader, spec in self._choose(model.graph):
            operands[reader][tensor] = spec
        for reader, specs in operands.items():
            annotation = quantizer.QuantizationAnnotation(specs, _annotated=True)
            reader.meta["quantization_annotation"] = annotation
        return model

    def validate(self, model: fx.GraphModule) -> None:
        if not any("quantization_annotation" in node.meta for node in model.graph.nodes):
            outside = " outside keep_float" if self.keep_float else ""
            raise ValueError(f"the model has no float convolution or linear layer{outside}")

    def _choose(self, graph: fx.Graph) -> Iterator[tuple[fx.Node, fx.Node, QuantizationSpec]]:
        """Yields each tensor with a reader that gets it quantized."""
        static = QuantizationSpec(
            torch.uint8, RANGE_ESTIMATORS[self.ranges], 0, 255, torch.per_tensor_affine
        )
        in_float = {node for node in graph.nodes if is_within(node, self.keep_float)}
        layers = {node: own for node, own in find_layers(graph).items() if node not in in_float}

        stored, results = find_stored(graph, layers, in_float)
        for tensor in sorted(stored):
            for reader in find_readers(tensor):
                if is_spatial(reader) and is_float(reader) and reader not in in_float:
                    yield tensor, reader, static
        yield from ((tensor, graph.output_node(), static) for tensor in sorted(results))

        is_per_token = self.activations == "per_token" or (
            self.activations == "auto" and _has_tokens(graph, layers)
        )
        for node, layer in layers.items():
            is_static = layer.is_convolution or not is_per_token
            yield layer.input, node, static if is_static else _PER_TOKEN
            yield layer.weight, node, self._weight_spec(layer.channel_axis)

    def _weight_spec(self, axis: int) -> QuantizationSpec:
        top = 2 ** (self.weight_bits - 1) - 1
        scheme = torch.per_channel_symmetric
        return QuantizationSpec(torch.int8, PerChannelObserver, -top, top, scheme, axis)
