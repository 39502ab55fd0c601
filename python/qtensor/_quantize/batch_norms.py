"""Leaves PT2E only the batch norms that it folds correctly.

It folds each one that follows a layer, even if others read that layer's result or share its
weights. And for any that remains, it spends many seconds searching for patterns of QAT.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from .._layers import BATCH_NORMS, LAYER_OPS, name_arguments, packet_of
from .graph import apply_at, find_readers, rank_of

_ATEN = torch.ops.aten
_STATE = ("weight", "bias", "running_mean", "running_var")


def spell_out_unfoldable_norms(graph: fx.Graph) -> None:
    uses: Counter[object] = Counter()
    for node in graph.find_nodes(op="get_attr"):
        uses[node.target] += len(node.users)
    for norm in [node for node in graph.nodes if packet_of(node.target) in BATCH_NORMS]:
        given = name_arguments(norm.target, norm.args)
        with graph.inserting_before(norm):
            if given["running_var"] is None or given.get("training"):
                # It uses each batch's own statistics. A copy hides the layer from PT2E.
                norm.update_arg(0, apply_at(norm, _ATEN.clone.default, given["input"]))
            elif not _can_fold(norm, given, uses):
                _spell_out(norm, given)
    graph.eliminate_dead_code()


def _can_fold(norm: fx.Node, given: Mapping[str, Any], uses: Mapping[object, int]) -> bool:
    layer = given["input"]
    op = LAYER_OPS.get(packet_of(layer.target))
    if op is None or find_readers(layer) != [norm] or norm.graph.output_node() in layer.users:
        return False
    if not op.is_convolution:
        has_shape = layer.target is _ATEN.linear.default and rank_of(layer) == 2
    else:
        is_transposed = op.channel_axis == 1
        has_shape = (
            not is_transposed or name_arguments(layer.target, layer.args).get("groups", 1) == 1
        )
    return (
        has_shape
        and all(x.op == "get_attr" and uses[x.target] == 1 for x in layer.all_input_nodes[1:])
        and all(given[key] is not None and given[key].op == "get_attr" for key in _STATE)
    )


def _spell_out(norm: fx.Node, given: Mapping[str, Any]) -> None:
    """Replaces `norm` with arithmetic, which the compiler folds into a rescale."""
    call, x = norm.graph.call_function, given["input"]
    variance = call(_ATEN.add.Tensor, (given["running_var"], given["eps"]))
    shape = [-1] + [1] * (rank_of(x) - 2)
    for op, operand in (
        (_ATEN.sub.Tensor, given["running_mean"]),
        (_ATEN.mul.Tensor, call(_ATEN.rsqrt.default, (variance,))),
        (_ATEN.mul.Tensor, given["weight"]),
        (_ATEN.add.Tensor, given["bias"]),
    ):
        if operand is not None:
            x = apply_at(norm, op, x, call(_ATEN.reshape.default, (operand, shape)))
    # The functional form gives a tuple, of which only the first item is read.
    for result in [norm] if packet_of(norm.target) is _ATEN.batch_norm else list(norm.users):
        result.replace_all_uses_with(x)
