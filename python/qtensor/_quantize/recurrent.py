"""Quantizes LSTMs, GRUs and plain recurrent layers: weights by channel, and inputs by row."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from .._recurrent import CELLS
from .editing import add_buffer, insert, replace
from .graph import Constants, arguments_of
from .rounding import choose_steps, round_to_nearest

_ATEN = torch.ops.aten
_CELLS = {getattr(_ATEN, name).input: name for name in CELLS}


def find_recurrent(model: fx.GraphModule) -> list[fx.Node]:
    """Returns the recurrent layers whose parameters are constants."""
    constants = Constants(model)
    return [
        node
        for node in model.graph.nodes
        if node.target in _CELLS and all(own in constants for own in arguments_of(node)["params"])
    ]


def count_recurrent_multiplies(node: fx.Node, values: Mapping[fx.Node, Any]) -> int:
    if node.target not in _CELLS:
        return 0
    arguments = arguments_of(node)
    weights = sum(values[own].numel() for own in arguments["params"] if values[own].dim() == 2)
    return int(weights * values[arguments["input"]].shape[:2].numel())


def quantize_recurrent(model: fx.GraphModule, node: fx.Node, top: int) -> None:
    """Gives the weights of `node` codes from `-top` to `top`."""
    constants, arguments = Constants(model), arguments_of(node)

    def quantize(parameter: fx.Node) -> fx.Node:
        if (values := constants[parameter]).dim() != 2:
            return parameter
        steps = choose_steps(values, 0, top)
        codes = add_buffer(model, node, "weight_codes", round_to_nearest(values / steps, top))
        scale = add_buffer(model, node, "weight_scale", steps.flatten())
        op = torch.ops.quantized_decomposed.dequantize_per_channel.default
        return insert(node, op, codes, scale, None, 0, -top, top, torch.int8)

    states = arguments["hx"]
    replace(
        node,
        torch.ops.qtensor.recurrent.default,
        _CELLS[node.target],
        arguments["input"],
        [states] if isinstance(states, fx.Node) else states,
        [quantize(own) for own in arguments["params"]],
        *(arguments[key] for key in ("has_biases", "num_layers", "bidirectional", "batch_first")),
    )
    # PyTorch takes these ops for random ones, and would keep them even if nothing reads them.
    model.graph.erase_node(node)
