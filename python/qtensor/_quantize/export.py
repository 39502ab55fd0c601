"""Exports a float model for PT2E, with every size left open that the model does not fix."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._batch import Batch
from .._capture.copying import copy_for_eval
from .._capture.export_watch import FollowData
from .._capture.exporter import explain_failure, export_program
from .._capture.guards import Guards, to_guarded_module
from .._capture.places import describe_error
from .._capture.silence import silenced
from .._errors import CompileError
from .._recurrent import CELLS
from .equivalence import Reference
from .open_sizes import ShortFormulas
from .writes import remove_writes

_ATEN = torch.ops.aten
_CELLS: set[Any] = {getattr(_ATEN, f"{name}_cell").default for name in CELLS}
# Gives the copy of the model that the next attempt exports.
_GetCopy = Callable[[], nn.Module]


def export(model: nn.Module, batch: Batch) -> fx.GraphModule:
    """Exports a copy of `model`, and holds that against it. Call it under `exclusive_capture`."""
    reference = _find_reference(model, batch)
    reference.refuse_data_sizes()
    exported = None
    if reference.has_switched:
        # Whether it switches may depend on the sizes, and only a first call shows that.
        with contextlib.suppress(CompileError, ValueError):
            exported = _export_faithfully(model, batch, reference, lambda: copy_for_eval(model))
    if exported is None:
        exported = _export_faithfully(model, batch, reference, lambda: reference.model)
    exported._guards_fn = guards = Guards.of(exported).with_ones()
    exported._guards_fn = guards.without_ones(reference.find_wrong_ones(exported))
    return exported


def _export_faithfully(
    model: nn.Module, batch: Batch, reference: Reference, get_copy: _GetCopy
) -> fx.GraphModule:
    if next((len(x) for x in batch.tensors.values() if x.dim()), 0) == 1:
        # The exporter fixes a size of 1, so it gets two rows if that changes nothing else.
        with contextlib.suppress(Exception):
            doubled = batch.map(lambda x: torch.cat([x, x]) if x.shape[:1] == (1,) else x)
            # The model itself fails sooner than the exporter would.
            doubled.run(reference.model)
            exported = _export_as_open_as_possible(get_copy, doubled)
            reference.check(exported)
            return exported
    try:
        exported = _export_as_open_as_possible(get_copy, batch)
    except Exception as error:
        message = f"PyTorch cannot export the model: {explain_failure(error)}"
        raise CompileError(describe_error(error, message)) from error
    with contextlib.suppress(CompileError, ValueError):
        reference.check(exported)
        return exported
    # The export may take no other number of rows than that of the batch.
    Reference(model, batch).check(exported)
    return exported


def _find_reference(model: nn.Module, batch: Batch) -> Reference:
    """Two rows show as much as the whole batch, and sooner."""
    with contextlib.suppress(Exception):
        if not (reference := Reference(model, batch.head(2))).has_changed:
            return reference
    return Reference(model, batch)


def _export_as_open_as_possible(get_copy: _GetCopy, batch: Batch) -> fx.GraphModule:
    """A model may do with a size what it cannot do with a symbol, such as use it as a key."""
    for axes in (slice(None), slice(1)):
        try:
            return _export(get_copy(), batch, axes)
        except GuardOnDataDependentSymNode:
            raise
        except Exception:
            continue
    return _export(get_copy(), batch, slice(0))


def _export(model: nn.Module, batch: Batch, axes: slice) -> fx.GraphModule:
    """Leaves `axes` of each input open."""
    batch = batch.copy()
    open_axes: Any = torch.export.ShapesCollection()
    for x in batch.tensors.values():
        open_axes[x] = {a: torch.export.Dim.AUTO for a in range(x.dim())[axes] if x.shape[a] > 1}
    with FollowData(), ShortFormulas():
        program = export_program(model, *batch, open_axes, _rewrite)
    with silenced():
        return to_guarded_module(program)


def _rewrite(program: ExportedProgram) -> ExportedProgram:
    # FX takes an assertion without a message for dead code.
    for node in program.graph.find_nodes(op="call_function", target=_ATEN._assert_async.default):
        node.target, node.args = _ATEN._assert_async.msg, (*node.args, "an assertion has failed")
    # A single step of a recurrent layer is two linear layers and their gates.
    if cells := {node.target for node in program.graph.nodes} & _CELLS:
        table = torch.export.default_decompositions()
        program = program.run_decompositions({cell: table[cell] for cell in cells})
    return remove_writes(program)
