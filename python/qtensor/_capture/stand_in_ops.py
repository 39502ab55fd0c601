"""Ops that stand in for PyTorch's during an export, where its own would fix a size or fail."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

_library = torch.library.Library("qtensor", "FRAGMENT")
_originals: dict[Any, OpOverload] = {}


def define_stand_in(op: OpOverload, make_results: Callable[..., Any]) -> Any:
    """Returns an op with the schema of `op`, whose results have the shapes of `make_results`."""
    name = f"whole_{op.__name__.replace('.', '_')}"
    _library.define(f"{name}({str(op._schema).partition('(')[2]}")
    _library.impl(name, op, "CompositeExplicitAutograd")
    torch.library.register_fake(f"qtensor::{name}", make_results, lib=_library)
    stand_in = getattr(torch.ops.qtensor, name).default
    _originals[stand_in] = op
    return stand_in


def restore_ops(module: fx.GraphModule) -> None:
    """Puts PyTorch's ops in place of their stand-ins."""
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            nodes = [node for node in part.graph.nodes if node.target in _originals]
            for node in nodes:
                with part.graph.inserting_before(node):
                    whole = part.graph.call_function(
                        _originals[node.target], node.args, node.kwargs
                    )
                node.replace_all_uses_with(whole, propagate_meta=True)
                part.graph.erase_node(node)
            if nodes:
                part.recompile()
