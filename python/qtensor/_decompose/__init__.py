"""Spells an op that no converter takes in terms of other ATen ops.

A decomposition goes one level down, so that the ops which have converters are kept. The readers
run it as they do any graph, and come back here for the ops in it that have none.
"""

import functools

import torch
from torch import fx
from torch._ops import OpOverload

from .calls import Call, Undecomposable, number_of, outline_of

__all__ = ["Call", "Undecomposable", "decompose", "may_decompose", "number_of", "outline_of"]


def may_decompose(op: OpOverload) -> bool:
    """Answers for a call whose shapes are unknown, as they are after an error."""
    from .definitions import find_definitions

    return torch.Tag.nondeterministic_seeded not in op.tags and any(find_definitions(op))


@functools.lru_cache(maxsize=256)
def decompose(call: Call) -> fx.GraphModule:
    """Returns a graph whose placeholders are the call's tensors and run-time sizes.

    Raises `Undecomposable` if there is none, with the reason if that is of use to the user.
    """
    # These load SymPy, which most models can do without.
    from .definitions import OBJECTIONS, find_definitions
    from .tracing import trace

    if objection := OBJECTIONS.get(call.op.name()):
        raise Undecomposable(objection)
    reason = ""
    for definition in find_definitions(call.op):
        try:
            graph = trace(definition.function, call)
        except Undecomposable as error:
            # A rule of ours may be there because PyTorch's definition is not exact enough.
            if definition.is_ours:
                raise
            reason = reason or str(error)
            continue
        # Many of PyTorch's references only promote dtypes, and then call the op itself.
        is_circular = graph and graph.graph.find_nodes(op="call_function", target=call.op)
        if graph and (definition.is_ours or not is_circular):
            return graph
    raise Undecomposable(reason)
