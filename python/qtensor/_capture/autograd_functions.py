"""Replaces the calls of autograd Functions in a trace, which cannot be saved, by their ops.

The tracer records such a call as a `prim::PythonOp`, and what its `forward` did as a subgraph.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .._errors import CompileError

# TorchScript's IR has next to no type annotations.
Graph = Any
Node = Any


def _is_call(node: Node) -> bool:
    return bool(node.kind() == "prim::PythonOp" and node.hasAttribute("Subgraph"))


def _refuse(call: Node, reason: str) -> CompileError:
    return CompileError(f"error: the trace of the autograd Function {call.pyname()} {reason}")


def _find_result_order(call: Node, body: Graph) -> dict[int, int]:
    """Returns, for each tensor that a call returns in a tuple, which output of `body` it is.

    The tracer lists those outputs as they were computed, not as they were returned, so the only
    way to tell is to run both.
    """
    generator = torch.Generator().manual_seed(0)
    types = [value.type() for value in body.inputs()]
    try:
        probes = [(torch.rand(t.sizes(), generator=generator) * 8 + 1).to(t.dtype()) for t in types]
        tensors, scalars = (probe.clone() for probe in probes), iter(call.scalar_args())
        results = call.pyobj()(*(next(tensors if c == "d" else scalars) for c in call.cconv()))
        packed = body.copy()
        packed.makeMultiOutputIntoTuple()
        outputs = torch._C._create_function_from_graph("body", packed)(*probes)
    except Exception as error:
        raise _refuse(call, f"cannot be checked: {error}") from error

    def find(result: torch.Tensor) -> int:
        matches = [
            index
            for index, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs])
            if output.dtype == result.dtype and output.nan_to_num().equal(result.nan_to_num())
        ]
        if len(matches) != 1:
            raise _refuse(call, "does not say which of its results is which")
        return matches[0]

    return {i: find(own) for i, own in enumerate(results) if isinstance(own, torch.Tensor)}


def _erase_echoes(call: Node, following: deque[Node]) -> None:
    """The tracer leaves a copy of the body after the call, whose writes would happen twice."""
    stack = call.sourceRange()

    def is_echo(node: Node) -> bool:
        own = node.sourceRange()
        return bool(node.kind() == "prim::Constant" or (own != stack and own.endswith(stack)))

    echoes = []
    while following and is_echo(following[0]):
        echoes.append(following.popleft())
    for node in reversed(echoes):
        if not node.hasUses():
            node.destroy()
        elif node.kind().endswith("_") and not node.kind().endswith("__"):
            raise _refuse(call, "writes to a tensor that it does not return")
        else:
            following.appendleft(node)


def _inline(graph: Graph, call: Node, following: deque[Node]) -> None:
    body = call.g("Subgraph").copy()
    _inline_all(body)
    unpack = None
    if not call.hasUses():
        results = []
    elif isinstance(call.output().type(), torch.TupleType):
        unpack = following.popleft()
        results = [(unpack.outputsAt(i), own) for i, own in _find_result_order(call, body).items()]
    elif len(list(body.outputs())) == 1:
        results = [(call.output(), 0)]
    else:
        raise _refuse(call, "does not say how its result is computed")

    _erase_echoes(call, following)
    with graph.insert_point_guard(call):
        outputs = graph.insertGraph(body, list(call.inputs()))
    for result, index in results:
        result.replaceAllUsesWith(outputs[index])
    if unpack is not None:
        unpack.destroy()
    call.destroy()


def _inline_all(graph: Graph) -> None:
    nodes = deque(graph.nodes())
    while nodes:
        if _is_call(node := nodes.popleft()):
            _inline(graph, node, nodes)


def _overwrite(graph: Graph, source: Graph) -> None:
    graph.return_node().removeAllInputs()
    for node in reversed(list(graph.nodes())):
        node.destroy()
    with graph.insert_point_guard(graph.return_node()):
        for output in graph.insertGraph(source, list(graph.inputs())):
            graph.registerOutput(output)


def _graphs_of(model: Any) -> list[Graph]:
    if not isinstance(model, torch.jit.ScriptModule):
        return [model.graph]
    modules: list[Any] = [module._c for module in model.modules()]
    return [own._get_method(name).graph for own in modules for name in own._method_names()]


@contextmanager
def autograd_functions_inlined(model: Any) -> Iterator[None]:
    """Inlines the calls in a ScriptModule or ScriptFunction, and puts them back on leaving.

    Working on a copy would not do, since copies of a ScriptModule share its graphs.
    """
    originals = [(g, g.copy()) for g in _graphs_of(model) if any(map(_is_call, g.nodes()))]
    try:
        for graph, _ in originals:
            _inline_all(graph)
        yield
    finally:
        for graph, original in originals:
            _overwrite(graph, original)
