"""Keeps a recurrent layer as one op of an export, over a length that stays open.

PyTorch finds the shape of such an op's result by running each step, which fixes the length. So a
stand-in with the same schema is exported, and is then swapped for the op.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .stand_in_ops import define_stand_in


def _make_results(x: torch.Tensor, state: Any, *options: Any) -> tuple[torch.Tensor, ...]:
    *_, is_bidirectional, is_batch_first = options
    states = state if isinstance(state, list) else [state]
    width = states[0].shape[-1] * (2 if is_bidirectional else 1)
    # As in PyTorch, time is the outermost axis in memory.
    output = x.new_empty(x.shape[int(is_batch_first)], states[0].shape[1], width)
    if is_batch_first:
        output = output.transpose(0, 1)
    return output, *(own.new_empty(own.shape) for own in states)


_BY_FUNCTION = {
    getattr(torch, name): define_stand_in(getattr(torch.ops.aten, name).input, _make_results)
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}


class WholeRecurrences(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # The overload for packed sequences has the weights in fourth place.
        if func in _BY_FUNCTION and not kwargs and isinstance(args[3], bool):
            func = _BY_FUNCTION[func]
        return func(*args, **(kwargs or {}))
