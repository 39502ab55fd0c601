"""Keeps a recurrent layer as one op of an export, over a length that stays open.

PyTorch finds the shape of such an op's result by running each step, which fixes the length. So a
stand-in with the same schema is exported, and is then swapped for the op.
"""

from typing import Any

import torch
from torch import fx
from torch.overrides import TorchFunctionMode

_library = torch.library.Library("qtensor", "FRAGMENT")


def _make_results(x: torch.Tensor, state: Any, *options: Any) -> tuple[torch.Tensor, ...]:
    *_, is_bidirectional, is_batch_first = options
    states = state if isinstance(state, list) else [state]
    width = states[0].shape[-1] * (2 if is_bidirectional else 1)
    # As in PyTorch, time is the outermost axis in memory.
    output = x.new_empty(x.shape[int(is_batch_first)], states[0].shape[1], width)
    if is_batch_first:
        output = output.transpose(0, 1)
    return output, *(own.new_empty(own.shape) for own in states)


def _define_stand_in(name: str) -> Any:
    op = getattr(torch.ops.aten, name).input
    _library.define(str(op._schema).replace(f"aten::{name}.input", f"whole_{name}"))
    _library.impl(f"whole_{name}", op, "CompositeExplicitAutograd")
    torch.library.register_fake(f"qtensor::whole_{name}", _make_results, lib=_library)
    return getattr(torch.ops.qtensor, f"whole_{name}").default


_STAND_INS = {name: _define_stand_in(name) for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}
_BY_FUNCTION = {getattr(torch, name): stand_in for name, stand_in in _STAND_INS.items()}


class WholeRecurrences(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # The overload for packed sequences has the weights in fourth place.
        if func in _BY_FUNCTION and not kwargs and isinstance(args[3], bool):
            func = _BY_FUNCTION[func]
        return func(*args, **(kwargs or {}))


def restore_recurrences(module: fx.GraphModule) -> None:
    """Puts PyTorch's ops in place of their stand-ins."""
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            for name, stand_in in _STAND_INS.items():
                for node in part.graph.find_nodes(op="call_function", target=stand_in):
                    with part.graph.inserting_before(node):
                        op = getattr(torch.ops.aten, name).input
                        whole = part.graph.call_function(op, node.args)
                    node.replace_all_uses_with(whole, propagate_meta=True)
                    part.graph.erase_node(node)
                    part.recompile()
