"""Respells the ops that hide a linear layer, a matmul or a lookup, so that later steps know few."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode

from .._capture.programs import example_of
from .._layers import packet_of
from . import einsums
from .editing import insert, replace
from .graph import Constants, arguments_of, is_float, rank_of

_ATEN = torch.ops.aten

# A function that calls ATen ops, and its arguments.
_Spelling = tuple[Callable[..., Any], *tuple[Any, ...]]


def transpose(x: Any) -> Any:
    return _ATEN.transpose.int(x, -1, -2)


def _linear(x: Any, matrix: Any, bias: Any = None) -> Any:
    return _ATEN.linear.default(x, transpose(matrix), bias)


def _linear_on_columns(matrix: Any, x: Any) -> Any:
    return transpose(_ATEN.linear.default(transpose(x), matrix))


def _add_product(addend: Any, left: Any, right: Any, beta: float, alpha: float) -> Any:
    product = _ATEN.mul.Tensor(_ATEN.bmm.default(left, right), alpha)
    # PyTorch then ignores the addend, even if it is NaN.
    return product if beta == 0 else _ATEN.add.Tensor(product, addend, alpha=beta)


def _spell_einsum(node: fx.Node, constants: Constants) -> _Spelling | None:
    equation, operands, *_ = list[Any](node.args)
    if len(operands) != 2 or not (labels := einsums.parse(equation, [*map(rank_of, operands)])):
        return None
    if operands[0] in constants:
        operands, labels = operands[::-1], [labels[1], labels[0], labels[2]]
    shapes = [example_of(x.meta["val"]).shape for x in operands]
    # An einsum broadcasts even along its sum.
    left, right = (dict(zip(*pair, strict=True)) for pair in zip(labels, shapes, strict=False))
    if any(left[x] != right[x] for x in left.keys() & right.keys() - {*labels[2]}):
        return None
    linear = einsums.as_linear(labels, shapes[1]) if operands[1] in constants else None
    function = linear or einsums.as_matmul(labels)
    return (function, *operands) if function else None


def _spell_product(node: fx.Node, constants: Constants) -> _Spelling | None:
    def is_matrix(operand: Any) -> bool:
        return operand in constants and rank_of(operand) == 2

    op, arguments = packet_of(node.target), list[Any](node.args)
    if op in (_ATEN.matmul, _ATEN.mm):
        if is_matrix(arguments[1]):
            return _linear, *arguments
        if is_matrix(arguments[0]) and rank_of(arguments[1]) > 1:
            return _linear_on_columns, *arguments
    elif op is _ATEN.addmm and is_matrix(arguments[2]):
        given = arguments_of(node)
        if rank_of(given["self"]) == 1 and given["alpha"] == given["beta"] == 1:
            return _linear, given["mat1"], given["mat2"], given["self"]
    elif op is _ATEN.baddbmm:
        given = arguments_of(node)
        return _add_product, *arguments[:3], given["beta"], given["alpha"]
    elif op is _ATEN.bmm and arguments[1] in constants:
        return _ATEN.matmul.default, *arguments
    elif op is _ATEN.einsum:
        return _spell_einsum(node, constants)
    return None


def _gather_first(bag: fx.Node) -> None:
    """Has an embedding bag pool the rows of a lookup, which can then be one of codes."""
    table, indices, *others = bag.args

    def count(x: Any) -> Any:
        return _ATEN.arange.default(_ATEN.sym_size.int(x, 0), dtype=x.node.meta["val"].dtype)

    rows = insert(bag, _ATEN.embedding.default, table, indices)
    bag.args = rows, insert(bag, count, indices), *others


def _infer_types(graph: fx.Graph, old: set[fx.Node]) -> None:
    mode: Any = detect_fake_mode([x.meta.get("val") for x in graph.find_nodes(op="placeholder")])
    for node in graph.nodes:
        if node not in old and "val" not in node.meta:
            args, kwargs = fx.map_arg((node.args, node.kwargs), lambda x: x.meta["val"])
            with mode:
                node.meta["val"] = node.target(*args, **kwargs)


def respell(model: fx.GraphModule) -> None:
    graph, constants = model.graph, Constants(model)
    old = set(graph.nodes)
    for node in [x for x in graph.nodes if x not in constants and is_float(x)]:
        if spelling := _spell_product(node, constants):
            replace(node, *spelling)
            graph.erase_node(node)
        elif packet_of(node.target) is _ATEN.embedding_bag and node.args[0] in constants:
            if arguments_of(node).get("padding_idx") is None:
                _gather_first(node)
    _infer_types(graph, old)
