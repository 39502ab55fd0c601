"""Spells matmuls with a constant matrix as linear layers, so that later steps know one form."""

from typing import Any

import torch
from torch import fx

from .._layers import packet_of
from .editing import insert, replace
from .graph import Constants, arguments_of, is_float, rank_of

_ATEN = torch.ops.aten


def transpose(x: Any) -> Any:
    return _ATEN.transpose.int(x, -1, -2)


def _linear(x: Any, matrix: Any, bias: Any = None) -> Any:
    return _ATEN.linear.default(x, transpose(matrix), bias)


def spell_as_linear(model: fx.GraphModule) -> None:
    constants = Constants(model)

    def is_matrix(node: Any) -> bool:
        return node in constants and rank_of(node) == 2

    for node in [x for x in model.graph.nodes if x not in constants and is_float(x)]:
        op = packet_of(node.target)
        if op in (_ATEN.matmul, _ATEN.mm):
            left, right = node.args
            if is_matrix(right):
                replace(node, _linear, left, right)
            elif is_matrix(left) and rank_of(right) > 1:
                _turn_around(node, left, right)
            else:
                continue
        elif op is _ATEN.addmm and is_matrix(node.args[2]) and _adds_a_bias(node):
            bias, x, matrix = node.args
            replace(node, _linear, x, matrix, bias)
        else:
            continue
        model.graph.erase_node(node)


def _adds_a_bias(addmm: fx.Node) -> bool:
    given = arguments_of(addmm)
    is_vector = rank_of(given["self"]) == 1
    return is_vector and given["alpha"] == given["beta"] == 1


def _turn_around(node: fx.Node, matrix: fx.Node, x: Any) -> None:
    """`matrix @ x` is the transpose of a linear layer on the columns of `x`."""
    columns = insert(node, transpose, x)
    product = insert(node, _ATEN.linear.default, columns, matrix)
    columns.meta["val"], product.meta["val"] = x.meta["val"].mT, node.meta["val"].mT
    replace(node, transpose, product)
