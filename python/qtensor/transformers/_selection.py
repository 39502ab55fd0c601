"""Selects the kept positions as early as a graph allows.

After its attention, the last layer works on each position by itself, and only the head reads the
result. So that part need not run on the positions of a prompt whose logits nobody wants.
"""

import operator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .._capture.programs import as_list
from .._layers import packet_of
from .._quantize.editing import insert
from .._quantize.graph import arguments_of
from ._cutting import formula_of

_ATEN = torch.ops.aten
_WITHIN_ROWS = (_ATEN.linear, _ATEN.to, _ATEN._to_copy, _ATEN.type_as, _ATEN.dropout, _ATEN.alias)
_NORMS = (_ATEN.layer_norm, _ATEN.rms_norm)


def _axes_of(node: Any) -> dict[int, Any]:
    """Returns the formula of each size that is open, by its axis. Of several results, the first."""
    shape = getattr(as_list(node.meta.get("val"))[0], "shape", ())
    return {axis: own for axis, own in enumerate(map(formula_of, shape)) if own is not None}


def _is_quantizer(node: Any) -> bool:
    return getattr(node.target, "namespace", None) in ("torchao", "quantized_decomposed")


def _stays_within_rows(node: Any) -> bool:
    op = packet_of(node.target)
    if node.target is operator.getitem:
        return _stays_within_rows(node.args[0])
    if _is_quantizer(node):
        return list(arguments_of(node).get("block_size", ()))[:2] == [1, 1]
    if op in _NORMS:
        return len(node.args[1]) == 1
    if op is _ATEN.slice:
        # With the same sizes before and after, it keeps every position.
        return len(node.all_input_nodes) == 1
    if node.target is _ATEN.mean.dim:
        return node.args[1] in ([-1], [2])
    return op in _WITHIN_ROWS or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _is_per_position(node: fx.Node, axes: dict[int, Any]) -> bool:
    """Whether `node` computes what belongs to a position only from what is at that position."""
    varying = [x for x in node.all_input_nodes if _axes_of(x)]
    return (
        all(_axes_of(x) == axes for x in (node, *varying))
        and _stays_within_rows(node)
        # Between a quantizer and its layer, a gather would lose the steps.
        and all(map(_stays_within_rows, filter(_is_quantizer, varying)))
    )


def select_early(module: fx.GraphModule, kept: fx.Node) -> None:
    """Moves the one op that indexes by `kept` in front of all that works position by position."""
    graph = module.graph
    (selection,) = (x for x in kept.users if x.target is _ATEN.index.Tensor)
    last: Any = selection.args[0]
    # These restate what the exporter saw, and would count as readers.
    for node in graph.find_nodes(op="call_function", target=_ATEN._assert_tensor_metadata.default):
        graph.erase_node(node)
    axes, moved = _axes_of(last), [selection]
    for node in reversed(graph.nodes):
        if node.users and set(moved).issuperset(node.users) and _is_per_position(node, axes):
            moved.append(node)
    if last not in moved:
        return

    selected: dict[fx.Node, fx.Node] = {}
    for node in reversed(moved[1:]):
        selection.prepend(node)
        for operand in node.all_input_nodes:
            if operand not in moved and _axes_of(operand) == axes:
                if operand not in selected:
                    arguments = operand, selection.args[1]
                    selected[operand] = insert(node, _ATEN.index.Tensor, *arguments)
                    _record_shape(selected[operand], operand, selection)
                node.replace_input_with(operand, selected[operand])
        _record_shape(node, node, selection)
    selection.replace_all_uses_with(last)
    graph.erase_node(selection)
    module.recompile()


def _record_shape(node: fx.Node, vectors: fx.Node, positions: fx.Node) -> None:
    def select(like: Any) -> Any:
        with like.fake_mode:
            return like.new_empty(*positions.meta["val"].shape[:2], *like.shape[2:])

    node.meta["val"] = pytree.tree_map(select, vectors.meta["val"])
