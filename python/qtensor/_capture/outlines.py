"""What a trace does, in a form that compares with a trace of the same model at other sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import torch

from .autograd_functions import Node, autograd_functions_inlined
from .places import Place, find_traced_place


@dataclass(frozen=True, eq=False)
class _Constant:
    tensor: torch.Tensor

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Constant):
            return False
        first, second = self.tensor, other.tensor
        if (first.shape, first.dtype) != (second.shape, second.dtype):
            return False
        return first.equal(second) or (
            first.is_floating_point() and first.allclose(second, rtol=0, atol=0, equal_nan=True)
        )


@dataclass(frozen=True)
class _Step:
    op: str
    # The number of an earlier value, a constant, or a list of those.
    operands: list[Any]
    num_results: int
    stack: str = field(compare=False)
    # The operand, if any, that makes no difference at these sizes.
    idle_operand: int | None = field(compare=False)

    def does_the_same_as(self, other: "_Step | None") -> bool:
        """Whether this step, run at the sizes of `other`, does what that does."""
        if other is None or (idle := other.idle_operand) is None or self.op != other.op:
            return self == other
        operands = [*other.operands[:idle], self.operands[idle], *other.operands[idle + 1 :]]
        return self == replace(other, operands=operands)


def _attributes(node: Node) -> list[Any]:
    values = (getattr(node, node.kindOf(name))(name) for name in node.attributeNames())
    return [_Constant(own) if isinstance(own, torch.Tensor) else repr(own) for own in values]


def _shape(value: Any) -> list[int]:
    return (value.type().sizes() or []) if value.isCompleteTensor() else []


def _find_idle_operand(node: Node) -> int | None:
    # Libraries turn `is_causal` off for a single token, for which it masks nothing.
    is_attention = node.kind() == "aten::scaled_dot_product_attention"
    return 5 if is_attention and _shape(node.inputsAt(1))[-2:-1] == [1] else None


class Outline:
    def __init__(self, traced: Any, result_tree: str | None) -> None:
        self._values: dict[int, Any] = {}
        self._count = 0
        self.result_tree = result_tree
        # Of every tensor that the trace computes.
        self.shapes: list[list[int]] = []
        with autograd_functions_inlined(traced):
            graph = traced.inlined_graph
            self._steps = list(self._read(graph.block()))

    def _define(self, values: Any) -> None:
        for value in values:
            self._values[value.unique()] = self._count
            self._count += 1
            self.shapes.append(_shape(value))

    def _read(self, block: Any) -> Iterator[_Step]:
        self._define(block.inputs())
        for node in (*block.nodes(), block.returnNode()):
            op = node.kind()
            operands = [self._values[value.unique()] for value in node.inputs()] + _attributes(node)
            # The tracer shares equal constants, and gives neither them nor lists a sure line.
            if op in ("prim::Constant", "prim::ListConstruct"):
                self._values[node.output().unique()] = operands
                continue
            yield _Step(
                op, operands, node.outputsSize(), node.sourceRange(), _find_idle_operand(node)
            )
            for inner in node.blocks():
                yield from self._read(inner)
            self._define(node.outputs())

    def find_difference(self, other: "Outline") -> Place | None:
        """Returns the line, which may be unknown, from which this trace is wrong for `other`."""
        pairs = list(zip_longest(self._steps, other._steps))
        for index, (own, theirs) in enumerate(pairs):
            if own is None or not own.does_the_same_as(theirs):
                # Neither an attribute's lookup nor the return has a line.
                rest = (step for pair in pairs[index:] for step in pair if step is not None)
                places = (find_traced_place(step.stack) for step in rest)
                return next((place for place in places if place.file), Place())
        return None if self.result_tree == other.result_tree else Place()
