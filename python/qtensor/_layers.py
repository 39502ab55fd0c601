"""The ATen ops that multiply an activation by weights, and where each keeps its operands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

_ATEN = torch.ops.aten


class LayerOp(NamedTuple):
    """The positions of an op's arguments."""

    is_convolution: bool
    # The axis of the weights along which the output channels lie.
    channel_axis: int
    input: int = 0
    weight: int = 1
    bias: int | None = 2

    def get_input_axis(self, weight_rank: int) -> int:
        """Returns the axis of the input along which its channels lie, counted from the end."""
        return 1 - weight_rank if self.is_convolution else -1


LAYER_OPS: dict[object, LayerOp] = {
    **dict.fromkeys((_ATEN.conv1d, _ATEN.conv2d, _ATEN.conv3d), LayerOp(True, 0)),
    **dict.fromkeys(
        (_ATEN.conv_transpose1d, _ATEN.conv_transpose2d, _ATEN.conv_transpose3d), LayerOp(True, 1)
    ),
    _ATEN.linear: LayerOp(False, 0),
    _ATEN.matmul: LayerOp(False, -1, bias=None),
    _ATEN.mm: LayerOp(False, -1, bias=None),
    _ATEN.addmm: LayerOp(False, -1, input=1, weight=2, bias=0),
}

BATCH_NORMS = (_ATEN.batch_norm, _ATEN._native_batch_norm_legit_no_training)


def packet_of(op: object) -> object:
    """Returns the op of which `op` is an overload, or None for a plain function."""
    return getattr(op, "overloadpacket", None)


def name_arguments(op: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    return {own.name: value for own, value in zip(op._schema.arguments, arguments, strict=False)}
