"""The usual ways to quantize an encoder of transformers or timm. Each leaves the model unchanged.

A batch is a dict of the model's keyword arguments. Weights have a scale for each output channel.
"""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.ao.quantization as ao
from torch import Tensor, fx, nn

from utils import pypi

Batch = Mapping[str, Tensor]
Bounds = Mapping[str, int]

_ATEN = torch.ops.aten
_LAYERS = (_ATEN.linear.default, _ATEN.conv2d.default)


def activate() -> None:
    """Makes torchao and transformers importable, without their notes on missing GPU kernels."""
    pypi.activate(pypi.FRONT_ENDS)
    for logger in ("torchao", "torch.utils._pytree"):
        logging.getLogger(logger).setLevel(logging.ERROR)


def axis_names(batch: Batch) -> list[tuple[str, ...]]:
    """The `names` for `qt.compile`, of tokens, spectrograms or images."""
    by_rank = {
        2: ("batch", "length"),
        3: ("batch", "band", "frame"),
        4: ("batch", "channel", "height", "width"),
    }
    return [by_rank[x.dim()] for x in batch.values()]


def export(model: nn.Module, batch: Batch, dynamic: Bounds | None) -> torch.export.ExportedProgram:
    """The axes in `dynamic` stay open up to their bounds. In `batch` they must exceed 1."""
    dims = {name: torch.export.Dim(name, max=bound) for name, bound in (dynamic or {}).items()}
    shapes = {
        key: {axis: dims[name] for axis, name in enumerate(names) if name in dims}
        for key, names in zip(batch, axis_names(batch), strict=True)
    }
    return torch.export.export(model, (), dict(batch), dynamic_shapes=shapes)


def per_tensor(model: nn.Module) -> nn.Module:
    """torch.ao's dynamic quantization: one 7-bit step for each linear layer's whole input."""
    quantized: nn.Module = ao.quantize_dynamic(model, {nn.Linear: ao.per_channel_dynamic_qconfig})
    return quantized


def per_token(model: nn.Module, bits: int = 8) -> nn.Module:
    """torchao's dynamic quantization: a step for each token. Seven bits narrow the weights too."""
    activate()
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    config = Int8DynamicActivationInt8WeightConfig(
        reduce_range={7: True, 8: False}[bits], set_inductor_config=False
    )
    quantized = copy.deepcopy(model)
    quantize_(quantized, config)
    return quantized


def static(
    model: nn.Module,
    calibration: Sequence[Batch],
    dynamic: Bounds | None = None,
    *,
    bits: int = 8,
    weight_bits: int = 8,
    outputs: bool = False,
    attention: bool = False,
) -> fx.GraphModule:
    """torchao's PT2E on the inputs of linear layers and convolutions.

    Args:
        calibration: With no `dynamic`, these batches have the one shape that the result takes.
        bits: The width of the activations.
        outputs: Whether those layers' results are quantized too.
        attention: Whether both operands of each matmul are too. Only eager attention has them;
            of `scaled_dot_product_attention`, this takes the query, the key and the value.
    """
    activate()
    from torchao.quantization.pt2e import quantize_pt2e

    exported = export(copy.deepcopy(model), calibration[0], dynamic).module()
    quantizer = _quantizer(bits, weight_bits, outputs, attention)
    prepared = quantize_pt2e.prepare_pt2e(exported, quantizer)
    with torch.no_grad():
        for batch in calibration:
            prepared(**batch)
    converted: fx.GraphModule = quantize_pt2e.convert_pt2e(prepared)
    return converted


def _quantizer(bits: int, weight_bits: int, outputs: bool, attention: bool) -> Any:
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantizer

    activation = quantizer.QuantizationSpec(
        torch.uint8, pt2e.MinMaxObserver, 0, 2**bits - 1, torch.per_tensor_affine
    )
    largest = 2 ** (weight_bits - 1) - 1
    weight = quantizer.QuantizationSpec(
        torch.int8, pt2e.PerChannelMinMaxObserver, -largest, largest, torch.per_channel_symmetric, 0
    )
    operands: dict[Any, tuple[Any, ...]] = dict.fromkeys(_LAYERS, (activation, weight))
    if attention:
        operands[_ATEN.matmul.default] = (activation,) * 2
        operands[_ATEN.scaled_dot_product_attention.default] = (activation,) * 3

    def annotations(graph: fx.Graph) -> Iterator[tuple[fx.Node, Any]]:
        for target, specs in operands.items():
            for node in graph.find_nodes(op="call_function", target=target):
                inputs = dict(zip(node.args, specs, strict=False))
                output = activation if outputs and target in _LAYERS else None
                yield node, quantizer.QuantizationAnnotation(inputs, output, _annotated=True)

    class Quantizer(quantizer.Quantizer):
        def annotate(self, model: fx.GraphModule) -> fx.GraphModule:
            for node, annotation in annotations(model.graph):
                node.meta["quantization_annotation"] = annotation
            return model

        def validate(self, model: fx.GraphModule) -> None:
            pass

    return Quantizer()
