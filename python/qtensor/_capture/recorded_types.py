"""Holds what the importer makes of a node to the dtypes and shapes that the exporter recorded."""

from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from .._compiler import Symbolic, find_mismatch
from .constants import scalar_type
from .programs import as_list, example_of


def _describe(tensors: Any) -> list[Any]:
    return [(x.dtype, x.shape) for x in pytree.tree_leaves(tensors) if torch.is_tensor(x)]


class RecordedTypes:
    """A pass that rewrites a graph, as PT2E's do, may leave the types of its own examples there."""

    def __init__(self) -> None:
        # The nodes whose results are not of their recorded types, through no fault of a converter.
        self._excused: set[fx.Node] = set()

    def find_mismatch(self, node: fx.Node, values: dict[fx.Node, Any]) -> str | None:
        """`values` has what the reader has made of `node` and of its operands."""
        result, recorded = values[node], node.meta.get("val")
        name = node.target._schema.name if isinstance(node.target, OpOverload) else ""
        for tensor, like in zip(as_list(result), as_list(recorded), strict=False):
            if isinstance(tensor, Symbolic) and isinstance(like, torch.Tensor):
                shape = [size if isinstance(size, int) else None for size in like.shape]
                if mismatch := find_mismatch(name, tensor, scalar_type(like.dtype), shape):
                    # The importer chooses a step in float32, where PyTorch may give a float64.
                    # And the exporter takes a tensor of a quantized dtype for one of floats.
                    is_exact = "choose_qparams" not in name and "aten::quantize_per" not in name
                    if name and is_exact and self._is_current(node, values):
                        return mismatch
                    self._excused.add(node)
        return None

    def _is_current(self, node: Any, values: dict[fx.Node, Any]) -> bool:
        """Whether the op gives the recorded types for the operands that it has now."""

        def stand_in(source: fx.Node) -> Any:
            value = values[source]
            example = example_of(source.meta["val"] if isinstance(value, Symbolic) else value)
            # An `item()` has no example.
            return 1 if example is None and isinstance(value, Symbolic) else example

        if not self._excused.isdisjoint(node.all_input_nodes):
            return False
        try:
            args, kwargs = fx.map_arg((node.args, node.kwargs), stand_in)
            given = node.target(*args, **kwargs)
        except Exception:
            return False
        return _describe(given) == _describe(pytree.tree_map(example_of, node.meta["val"]))
