"""Exports a float model for PT2E, with every size left open that the model does not fix."""

import contextlib
from typing import Any

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._errors import CompileError
from .calibration import run_batch


def export(model: nn.Module, batch: Batch) -> fx.GraphModule:
    expected = pytree.tree_leaves(run_batch(model, batch, 0))
    if {x.shape[0] for x in batch.tensors.values() if x.dim()} == {1}:
        # The exporter fixes a size of 1, so it gets two rows if that changes nothing else.
        with contextlib.suppress(Exception):
            doubled = batch.map(lambda x: torch.cat([x, x]) if x.dim() else x)
            doubled.run(model)  # Where this fails quietly, the exporter would log the failure.
            exported = _export(model, doubled)
            torch.testing.assert_close(pytree.tree_leaves(batch.run(exported)), expected)
            return exported
    try:
        return _export(model, batch)
    except Exception as error:
        raise CompileError(f"error: PyTorch cannot export the model: {error}") from error


def _export(model: nn.Module, batch: Batch) -> fx.GraphModule:
    batch = batch.copy()
    open_axes: Any = torch.export.ShapesCollection()
    for x in batch.tensors.values():
        open_axes[x] = {axis: torch.export.Dim.AUTO for axis, n in enumerate(x.shape) if n > 1}
    program = torch.export.export(model, *batch, dynamic_shapes=open_axes)
    if any(map(_writes, program.graph.nodes)):
        # A write would go to a quantizer's copy. With an empty table, this only removes writes.
        program = program.run_decompositions({})
    return program.module()


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
