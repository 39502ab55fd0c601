"""Captures a live module or function, by tracing it or else by exporting it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._arrays import to_numpy
from ._copying import copy_model
from ._dims import DimTensor
from ._errors import CompileError
from ._labels import LabelError
from ._nncf import prepare_nncf_quantizers
from ._replay import replay_fx_modules
from ._signature import Signature
from ._trees import flatten, is_named, is_none, is_plain


def _refill(example: Any, leaves: Iterator[torch.Tensor]) -> Any:
    """Returns `example` with other tensors. Unlike a tree, it keeps named tuples."""
    if isinstance(example, Mapping):
        return {key: _refill(item, leaves) for key, item in example.items()}
    if isinstance(example, tuple | list):
        items = [_refill(item, leaves) for item in example]
        plain = tuple if isinstance(example, tuple) else list
        return getattr(example, "_make", plain)(items)
    if is_named(example):
        return example._new(next(leaves), example.dims)
    return example if is_plain(example) else next(leaves)


def _unwrap(result: Any) -> Any:
    """Replaces each tensor wrapper, such as Brevitas's QuantTensor, by its value."""

    def is_wrapper(item: Any) -> bool:
        return isinstance(item, tuple) and torch.overrides.is_tensor_like(item)

    return pytree.tree_map(
        lambda item: item.value if is_wrapper(item) else item, result, is_leaf=is_wrapper
    )


def hides_sizes(model: Any) -> bool:
    """Whether `model` holds a graph of ATen ops, whose sizes a trace would bake in as numbers."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    return any(
        getattr(node.target, "namespace", None) == "aten"
        for module in modules
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
    )


def trace(model: Any, examples: Sequence[Any], signature: Signature) -> tuple[Any, str | None]:
    """Returns a trace, and the tree of its results.

    Its inputs and results are flat, since the tracer refuses most dicts and all plain values.
    """
    result_tree = None

    def nest_inputs(leaves: Sequence[torch.Tensor]) -> tuple[Any, ...]:
        return tuple(_refill(examples, iter(leaves)))

    def flatten_result(result: Any) -> Any:
        nonlocal result_tree
        result = _unwrap(result)
        if isinstance(result, torch.Tensor):
            return result
        leaves: list[Any] = []
        result_tree = json.dumps(flatten(result, leaves, is_none))
        for leaf in leaves or [result]:
            if isinstance(leaf, DimTensor):
                raise LabelError(
                    "the model returns a tensor with the bound dims "
                    f"({', '.join(map(repr, leaf.dims))}); make them positional with order()"
                )
            if not isinstance(leaf, torch.Tensor):
                raise CompileError(f"error: the model must return tensors, but returns {leaf!r}")
        return tuple(leaves)

    def call_function(*leaves: torch.Tensor) -> Any:
        return flatten_result(model(*nest_inputs(leaves)))

    inputs = tuple(torch.tensor(to_numpy(x.example, x.dtype, x.label)) for x in signature.inputs)
    if isinstance(model, torch.nn.Module):
        copy = copy_model(model)
        replay_fx_modules(copy)
        copy.register_forward_pre_hook(lambda _, leaves: nest_inputs(leaves), prepend=True)
        copy.register_forward_hook(lambda _module, _inputs, result: flatten_result(result))
        with prepare_nncf_quantizers(copy):
            traced = torch.jit.trace(copy, inputs, check_trace=False)
    else:
        traced = torch.jit.trace(call_function, inputs, check_trace=False)
    return traced, result_tree


class _Function(torch.nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self._function = function

    def forward(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def export(model: Any, examples: Sequence[Any], signature: Signature) -> Any:
    """Returns an ExportedProgram, with the dynamic axes of `signature` left open if they can be."""
    inputs = []
    open_axes: Any = torch.export.ShapesCollection()
    for own in signature.inputs:
        axes = [axis for axis, name in enumerate(own.names) if name in signature.dynamic]
        # The exporter takes any size below 2 to be static.
        shape = [max(size, 2) if axis in axes else size for axis, size in enumerate(own.shape)]
        inputs.append(torch.zeros(shape, dtype=getattr(torch, own.dtype)))
        open_axes[inputs[-1]] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    module = copy_model(model) if isinstance(model, torch.nn.Module) else _Function(model)
    arguments = tuple(_refill(examples, iter(inputs)))
    return torch.export.export(module, arguments, dynamic_shapes=open_axes)
