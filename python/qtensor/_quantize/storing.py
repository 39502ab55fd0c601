"""Stores rounded weights in the graph, for the layers and the lookups that read them."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, fx

from .editing import add_buffer, insert, replace
from .formats import Format
from .groups import round_groups
from .layers import Weights
from .rounding import choose_steps, round_to_nearest

_ATEN, _QUANTIZED = torch.ops.aten, torch.ops.quantized_decomposed


class Rounded(NamedTuple):
    format: Format
    codes: Tensor
    # As [rows, groups], or else shaped to broadcast over the codes.
    steps: Tensor

    @classmethod
    def nearest(cls, weights: Weights, factors: Tensor | None) -> Self:
        """The columns are first divided by `factors`."""
        values, axis, format = weights.equalize(factors), weights.axis, weights.format
        if format.group:
            return cls(format, *round_groups(values, format.group, format.codes))
        steps = choose_steps(values, axis, format.codes.high)
        return cls(format, round_to_nearest(values / steps, format.codes.high), steps)

    @property
    def values(self) -> Tensor:
        group = self.format.group
        return self.codes * (self.steps.repeat_interleave(group, 1) if group else self.steps)


def _gather_codes(table: tuple[Any, Any], indices: Any) -> Any:
    """No float table is ever made."""
    codes, steps = table
    rows = _ATEN._to_copy.default(_ATEN.embedding.default(codes, indices), dtype=torch.float32)
    steps = _ATEN.embedding.default(_ATEN.unsqueeze.default(steps, 1), indices)
    return _ATEN.mul.Tensor(rows, steps)


def store(
    model: fx.GraphModule,
    weights: Weights,
    rounded: Rounded,
    factors: Tensor | None = None,
    *,
    is_by_block: bool = False,
) -> None:
    """Has the layers and the lookups of `weights` read one buffer of codes.

    Args:
        factors: What the columns of the weights were divided by.
        is_by_block: Whether the inputs of the layers have steps by block.
    """
    owner, group, codes = weights.readers[0], rounded.format.group, rounded.format.codes
    stored = (
        add_buffer(model, owner, "weight_codes", rounded.codes),
        add_buffer(
            model, owner, "weight_scale", rounded.steps if group else rounded.steps.flatten()
        ),
    )

    def dequantize(reader: fx.Node) -> fx.Node:
        if group:
            op = _QUANTIZED.dequantize_per_channel_group.default
            return insert(reader, op, *stored, None, *codes.arguments, group, torch.float32)
        op = _QUANTIZED.dequantize_per_channel.default
        return insert(reader, op, *stored, None, weights.axis, *codes.arguments)

    def look_up(table: Any, indices: Any, undo: Any) -> Any:
        gather = _gather_codes if isinstance(table, tuple) else _ATEN.embedding.default
        rows = gather(table, indices)
        return rows if undo is None else _ATEN.mul.Tensor(rows, undo)

    for layer in weights.layers:
        layer.node.update_arg(layer.op.weight, dequantize(layer.node))
    for node in weights.lookups:
        undo = None if factors is None else add_buffer(model, node, "factors", factors)
        # The compiler reads such a table from the packed weights of the layer that shares it.
        table = dequantize(node) if group or is_by_block else stored
        replace(node, look_up, table, node.args[1], undo)
