"""Cuts a part out of an exported graph, as an exported model of its own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .._capture.guards import Guards
from .._errors import CompileError

_SIZE_IN_GUARD = re.compile(r"args\[(\d+)\]\.(size|stride)\(\)\[(\d+)\]")


def formula_of(size: object) -> Any:
    """Returns the SymPy expression of a size that is open, and None for anything else."""
    is_open = isinstance(size, torch.SymInt) and size.node.expr.free_symbols
    return size.node.expr if is_open else None  # type: ignore[attr-defined]


class _Part:
    """What can be computed from `inputs`. Their axes give every size that has the same formula."""

    def __init__(self, whole: fx.GraphModule, inputs: Mapping[str, fx.Node]) -> None:
        self._whole, self._inputs = whole, inputs
        self._axes: dict[Any, tuple[str, int]] = {}
        for name, node in inputs.items():
            for axis, size in enumerate(node.meta["val"].shape):
                if (formula := formula_of(size)) is not None:
                    self._axes.setdefault(formula, (name, axis))
        self._given = set(inputs.values())
        self._known: set[fx.Node] = set()
        for node in whole.graph.nodes:
            is_computed = node.op != "placeholder" and self._known.issuperset(node.all_input_nodes)
            if is_computed or self._is_start(node):
                self._known.add(node)

    def _is_start(self, node: fx.Node) -> bool:
        return node in self._given or formula_of(node.meta.get("val")) in self._axes

    def _find_nodes(self, outputs: Sequence[fx.Node]) -> list[fx.Node]:
        """Returns what the outputs need, and the assertions that the inputs suffice for."""
        assertions = (x for x in self._known if x.op == "call_function" and x.is_impure())
        needed = {*assertions, *outputs}
        for node in reversed(self._whole.graph.nodes):
            if node in needed and not self._is_start(node):
                needed.update(node.all_input_nodes)
        return [node for node in self._whole.graph.nodes if node in needed]

    def _find_conditions(self) -> Iterator[str]:
        """Yields the guards of the whole that are about these inputs' sizes."""
        placeholders = self._whole.graph.find_nodes(op="placeholder")

        def respell(match: re.Match[str]) -> str:
            size = getattr(placeholders[int(match[1])].meta["val"], match[2])(int(match[3]))
            if (formula := formula_of(size)) is None:
                return str(int(size))
            if formula not in self._axes:
                return match[0]
            return "{}.size()[{}]".format(*self._axes[formula])

        for source in Guards.of(self._whole).conditions.values():
            condition = _SIZE_IN_GUARD.sub(respell, source)
            left, _, right = condition.partition(" == ")
            if "args[" not in condition and left != right:
                yield condition

    def build(self, outputs: Sequence[fx.Node]) -> fx.GraphModule:
        if not self._known.issuperset(outputs):
            raise CompileError(
                "error: the decoder must read the encoder's result only as the keys and values of "
                "its cross-attention, and those must not depend on its own tokens"
            )
        graph, copies = fx.Graph(), {}
        for name, node in self._inputs.items():
            copies[node] = graph.placeholder(name)
            copies[node].meta["val"] = node.meta["val"]
        for node in self._find_nodes(outputs):
            if node in copies:
                continue
            if self._is_start(node):
                name, axis = self._axes[formula_of(node.meta["val"])]
                arguments = copies[self._inputs[name]], axis
                copies[node] = graph.call_function(torch.ops.aten.sym_size.int, arguments)
                copies[node].meta["val"] = node.meta["val"]
            else:
                copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[node] for node in outputs))

        module: Any = fx.GraphModule(self._whole, graph)
        module._in_spec = pytree.tree_structure((tuple(self._inputs), {}))
        module._out_spec = pytree.tree_structure(tuple(outputs))
        module._guards_fn = Guards(list(self._find_conditions()), list(self._inputs))
        return module  # type: ignore[no-any-return]


def cut(
    whole: fx.GraphModule, inputs: Mapping[str, fx.Node], outputs: Sequence[fx.Node]
) -> fx.GraphModule:
    """Returns the model that computes `outputs` from `inputs`, with the weights of `whole`."""
    return _Part(whole, inputs).build(outputs)
