"""Rewrites the in-place ops of an export, since a write would go to a quantizer's copy."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

# In place, these keep the dtype of their operand. Their twins give booleans.
_PREDICATES = re.compile(r"(eq|ne|lt|le|gt|ge|less|greater|not_equal|logical)_")


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def _tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [x for x in pytree.tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor)]


def _find_out_of_place(node: fx.Node) -> OpOverload | None:
    """Returns the op that gives what `node` writes to its first operand."""
    op: Any = node.target
    if op.namespace != "aten" or not op._opname.endswith("_") or _PREDICATES.match(op._opname):
        return None
    twin = getattr(getattr(torch.ops.aten, op._opname[:-1], None), op._overloadname, None)
    if twin is None or twin._schema.is_mutable:
        return None
    own, theirs = ([(x.name, x.type) for x in each._schema.arguments] for each in (op, twin))
    # The result of an in-place op is never promoted.
    dtypes = {x.dtype for source in node.all_input_nodes for x in _tensors_of(source)}
    return twin if own == theirs and dtypes <= {node.meta["val"].dtype, torch.bool} else None


def _rewrite_unseen_writes(graph: fx.Graph) -> None:
    """Rewrites each write whose memory is read later only through its own result."""
    sharers: dict[torch.UntypedStorage, list[fx.Node]] = defaultdict(list)
    for node in graph.nodes:
        memories = [x.untyped_storage() for x in _tensors_of(node) if x.layout is torch.strided]
        if _writes(node) and memories and (twin := _find_out_of_place(node)):
            earlier = sharers[memories[0]]
            is_local = node.args[0] in earlier and all(x.op == "call_function" for x in earlier)
            if is_local and all(user <= node for own in earlier for user in own.users):
                node.target = twin
        for memory in memories:
            sharers[memory].append(node)


def remove_writes(program: ExportedProgram) -> ExportedProgram:
    # Most are such as `relu_`, and PyTorch's general way takes as long as the export itself.
    _rewrite_unseen_writes(program.graph)
    program.graph_module.recompile()
    # With an empty table, this only removes writes.
    return program.run_decompositions({}) if any(map(_writes, program.graph.nodes)) else program
