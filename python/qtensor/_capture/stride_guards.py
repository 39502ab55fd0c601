"""Relaxes the guards that fail at a size of 1 only because two strides are then equal.

The exporter keeps no guard against a size of 1. But a view may ask whether `batch * n != n`, and
that guard rules out a single row all the same.
"""

import ast
import re

_SIZE = re.compile(r"[^\s()]+\.size\(\)\[\d+\]")


class _SetToOne(ast.NodeTransformer):
    """Leaves a size out of each product."""

    def __init__(self, size: str) -> None:
        self._size = size

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        for factor, other in ((node.left, node.right), (node.right, node.left)):
            if isinstance(node.op, ast.Mult) and ast.unparse(factor) == self._size:
                return other
        return node


def _always_fails_at_one(condition: str, size: str) -> bool:
    match _SetToOne(size).visit(ast.parse(condition, mode="eval").body):
        case ast.Compare(ast.BinOp(left, ast.Mod(), right), [ast.NotEq()], [ast.Constant(0)]):
            return ast.dump(left) == ast.dump(right)
        case ast.Compare(left, [ast.NotEq()], [right]):
            return ast.dump(left) == ast.dump(right)
    return False


def allow_ones(condition: str) -> str:
    """The caller must then test the graph at a size of 1."""
    sizes = [x for x in sorted(set(_SIZE.findall(condition))) if _always_fails_at_one(condition, x)]
    return " or ".join([*(f"{size} == 1" for size in sizes), condition])
