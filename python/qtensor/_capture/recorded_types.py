"""Holds what the importer makes of a node to the dtypes and shapes that the exporter recorded."""

from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from .._compiler import Importer, Symbolic
from .constants import scalar_type
from .places import Place


def _works_on_wide_steps(node: fx.Node, name: str) -> bool:
    """Whether `node` is part of choosing a step, which the importer does in float32."""
    return "choose_qparams" in name or any(
        getattr(source.meta.get("val"), "dtype", None) == torch.float64
        and getattr(node.meta["val"], "dtype", None) == torch.float64
        and _comes_from_qparams(source)
        for source in node.all_input_nodes
    )


def _comes_from_qparams(node: fx.Node) -> bool:
    seen, pending = {node}, [node]
    while pending:
        source = pending.pop()
        if "choose_qparams" in str(source.target):
            return True
        pending += [earlier for earlier in source.all_input_nodes if earlier not in seen]
        seen.update(source.all_input_nodes)
    return False


def verify_result(importer: Importer, node: fx.Node, result: Any, place: Place) -> None:
    """Reports each tensor in `result` that is not of the type recorded for `node`."""
    # A pass that adds nodes, as PT2E's do, need not record their types.
    if not isinstance(node.target, OpOverload) or "val" not in node.meta:
        return
    name, recorded = node.target._schema.name, node.meta["val"]
    if _works_on_wide_steps(node, name):
        return
    are_lists = isinstance(result, list | tuple) and isinstance(recorded, list | tuple)
    for tensor, like in zip(result, recorded, strict=False) if are_lists else [(result, recorded)]:
        if isinstance(tensor, Symbolic) and isinstance(like, torch.Tensor):
            shape = [size if isinstance(size, int) else None for size in like.shape]
            importer.verify_result(name, tensor, scalar_type(like.dtype), shape, place)
