"""Traces a definition of an op into a graph of ATen ops, and holds it to what a reader can run."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    _constrain_range_for_size,
)
from torch.utils import _pytree as pytree
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .calls import DTYPES, Call, Undecomposable

aten = torch.ops.aten

# A stand-in is contiguous, whatever the tensor that it stands for is.
_READS_STRIDES = {aten.as_strided, aten._reshape_alias, aten.sym_stride, aten.sym_storage_offset}
_LOGGERS = ("torch._subclasses.fake_tensor", "torch.fx.experimental.symbolic_shapes")


class _NotMeant(Exception):
    """The definition is for other arguments."""


@functools.cache
def _primitives() -> dict[OpOverload, Callable[..., Any]]:
    """PyTorch's references are written in ops of their own, each of which has an ATen form."""
    ops = (own for own in vars(torch._prims).values() if isinstance(own, OpOverload))
    return {op: op.impl_aten for op in ops if hasattr(op, "impl_aten")}


@contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch logs each failure on a stand-in, and has warned already as it ran the model."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        yield


def _make_stand_ins(call: Call, sizes: ShapeEnv) -> list[Any]:
    """Returns a value for each leaf. Call it in a fake mode, so that tensors have no data.

    A run-time size is an unbacked symbol: PyTorch takes any other to be at least 2.
    """

    @functools.cache
    def make_size(outline: Any) -> Any:
        if isinstance(outline, int):
            return outline
        with sizes.ignore_fresh_unbacked_symbols():
            return sizes.create_unbacked_symint()

    def make_axis(outline: Any) -> Any:
        size = make_size(outline)
        if isinstance(outline, tuple):
            _constrain_range_for_size(size, min=0, max=max(outline[2], 2))
        return size

    return [
        torch.empty(list(map(make_axis, leaf[2])), dtype=DTYPES[leaf[1]], device="cpu")
        if leaf[0] == "tensor"
        else make_size(leaf)
        for leaf in call.leaves
    ]


def _assert_assumptions(graph: fx.Graph, sizes: ShapeEnv) -> None:
    """Has each run check what the definition requires of run-time sizes."""
    assumptions = [own for found in sizes.deferred_runtime_asserts.values() for own in found]
    if not assumptions:
        return
    tracer = fx.proxy.GraphAppendingTracer(graph)
    symbols: dict[Any, Any] = {}
    with graph.inserting_before(graph.output_node()):
        for node in list(graph.nodes):
            value = node.meta.get("val")
            if isinstance(value, torch.SymInt):
                symbols.setdefault(value.node._expr, fx.Proxy(node, tracer))
            for axis, size in enumerate(value.shape if torch.is_tensor(value) else ()):
                if isinstance(size, torch.SymInt) and size.node._expr not in symbols:
                    query = graph.call_function(aten.sym_size.int, (node, axis))
                    symbols[size.node._expr] = fx.Proxy(query, tracer)
        for own in assumptions:
            holds = sympy_interp(PythonReferenceAnalysis, symbols, own.expr)
            message = "an op on this line does not take tensors of these sizes"
            graph.call_function(aten._assert_scalar.default, (holds.node, message))


def _holds_doubles(node: fx.Node) -> bool:
    tensors = filter(torch.is_tensor, pytree.tree_leaves(node.meta.get("val")))
    return any(tensor.dtype in (torch.float64, torch.complex128) for tensor in tensors)


def _check(graph: fx.Graph, call: Call) -> None:
    """Refuses a graph that a reader would run wrongly, or in vain."""
    # Only a constant can be a double, and PyTorch computes what depends on those alone.
    varying = {node for node in graph.find_nodes(op="placeholder") if not _holds_doubles(node)}
    for node in graph.nodes:
        if node.op != "call_function" or varying.isdisjoint(node.all_input_nodes):
            continue
        varying.add(node)
        packet = getattr(node.target, "overloadpacket", None)
        if packet in _READS_STRIDES and "as_strided" not in call.op.name():
            raise Undecomposable
        if _holds_doubles(node):
            # The importer has a better message for a cast.
            is_cast = call.op.overloadpacket in (aten.to, aten._to_copy, aten.type_as)
            raise Undecomposable("" if is_cast else "it computes in float64")


def _record(definition: Callable[..., Any], call: Call, takes_empty: bool) -> fx.GraphModule:
    def run(*leaves: Any) -> Any:
        for tensor in () if takes_empty else filter(torch.is_tensor, leaves):
            for size in tensor.shape:
                torch._check(size > 0)
        arguments, keywords = call.bind(leaves)
        if (result := definition(*arguments, **keywords)) is NotImplemented:
            raise _NotMeant
        # A named tuple would become a node of its own.
        return tuple(result) if isinstance(result, tuple) else result

    sizes = ShapeEnv(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
    with _quiet(), torch.no_grad(), FakeTensorMode(shape_env=sizes):
        stand_ins = _make_stand_ins(call, sizes)
        # Before the dispatcher, composite ops such as `linear` are still whole.
        module: fx.GraphModule = make_fx(run, _primitives(), pre_dispatch=True)(*stand_ins)
    _assert_assumptions(module.graph, sizes)
    module.graph.eliminate_dead_code()
    return module


def trace(definition: Callable[..., Any], call: Call) -> fx.GraphModule | None:
    """Returns None if `definition` is not meant for `call`."""
    try:
        try:
            module = _record(definition, call, takes_empty=True)
        except GuardOnDataDependentSymNode:
            # Many definitions ask only whether a tensor is empty. A run on one then fails.
            module = _record(definition, call, takes_empty=False)
    except _NotMeant:
        return None
    except Undecomposable:
        raise
    except Exception as error:
        needs_size = isinstance(error, GuardOnDataDependentSymNode) or "symbolic" in str(error)
        raise Undecomposable("it needs static sizes" if needs_size else "") from error
    _check(module.graph, call)
    return module
