"""Splits a graph into a body, which is compiled, and an epilogue, which PyTorch runs after it.

Compiled code has values but no memory. So the body gives the final contents of each storage that
the caller can reach, and the epilogue takes the graph's views of those, and of the arguments. It
also has the assertions and the results that are Python numbers.

AOTAutograd would break layers and quantizers down into ops that have no eps, and leaves it to the
compiler to keep the strides of results and the aliasing among them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._capture.places import Place, find_places
from .._errors import CompileError
from .layouts import Layout
from .trial import Trial, addresses_storage, is_effect, name_of

# Their answers are the same for all the calls that share compiled code.
_LAYOUT_QUERIES = {"dim", "getattr", "numel", "size", "stride", "sym_numel", "sym_size"}
# Whether these give a view or a copy depends on strides.
_VIEWS_OR_COPIES = {"contiguous", "flatten", "ravel", "reshape", "reshape_as", "to"}
_ROW_MAJOR = {"memory_format": torch.contiguous_format}


class Output(NamedTuple):
    """A tensor that the body returns."""

    layout: Layout
    requires_grad: bool


class Split(NamedTuple):
    # Takes the arguments. It returns the final value of each one in `written`, then other tensors.
    body: fx.GraphModule
    outputs: list[Output]
    written: list[int]
    # Takes the arguments and then those other tensors, and returns the graph's results.
    epilogue: fx.GraphModule


def _refuse(node: fx.Node, reason: str) -> CompileError:
    return CompileError(f"{find_places(node.graph).get(node, Place()).prefix}error: {reason}")


def _depends_on_values(node: fx.Node) -> bool:
    """Whether the sizes of `node` do, as those of `nonzero` do."""
    example = node.meta.get("example_value")
    return isinstance(example, torch.Tensor) and bool(free_unbacked_symbols(example))


def split_graph(module: fx.GraphModule, arguments: tuple[Any, ...]) -> Split:
    return _Splitter(module, arguments).run()


class _Splitter:
    def __init__(self, module: fx.GraphModule, arguments: tuple[Any, ...]) -> None:
        self._module = module
        self._trial = Trial(module, arguments)
        self._arguments = dict(
            zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True)
        )
        # The roots whose memory may change. Arguments may overlap, which the trial does not show.
        self._changing = set(self._trial.written_roots)
        if not self._changing.isdisjoint(self._arguments):
            self._changing.update(self._arguments)
        self._body, self._epilogue = fx.Graph(), fx.Graph()
        self._in_body: dict[fx.Node, fx.Node] = {}
        self._in_epilogue: dict[fx.Node, Any] = {}
        self._outputs: list[tuple[fx.Node, Output]] = []
        self._body.graph_copy(module.graph, self._in_body)

    def run(self) -> Split:
        trial = self._trial
        for node, target in trial.relayouts.items():
            if target in self._arguments:
                raise _refuse(node, "this changes the shape or the storage of an input in place")
        written = {n: node for n, node in enumerate(self._arguments) if node in trial.written_roots}
        for node in written.values():
            self._return_final_value(node)
        replayed = self._find_replayed()
        self._build_epilogue(replayed)
        self._body.output(tuple(value for value, _ in self._outputs))

        for node in reversed(replayed):
            is_removable = node.op not in ("placeholder", "output") and node not in trial.relayouts
            if is_removable and not self._in_body[node].users:
                self._body.erase_node(self._in_body.pop(node))
        for node in self._in_body:
            if name_of(node) in _VIEWS_OR_COPIES:
                self._settle_view_or_copy(node)
            elif addresses_storage(node):
                self._check_addressing(node)
        return Split(
            fx.GraphModule(self._module, self._body),
            [output for _, output in self._outputs],
            list(written),
            fx.GraphModule(self._module, self._epilogue),
        )

    def _is_known(self, node: fx.Node) -> bool:
        return (
            node in self._trial.numbers
            and name_of(node) in _LAYOUT_QUERIES
            and not any(map(_depends_on_values, node.all_input_nodes))
        )

    def _needs_snapshot(self, operand: fx.Node, reader: fx.Node) -> bool:
        """Whether `reader` takes the values of `operand`, which may be overwritten."""
        takes_values = reader.op != "output" and operand not in self._trial.views.get(reader, ())
        return takes_values and self._trial.roots.get(operand) in self._changing

    def _find_replayed(self) -> list[fx.Node]:
        """Returns the nodes that the epilogue runs, in order."""
        trial, replayed = self._trial, []
        replayable = {*trial.views, *trial.numbers}
        needed = {self._module.graph.output_node(), *self._arguments}
        for node in reversed(self._module.graph.nodes):
            if not (is_effect(node) or trial.relayouts.get(node) in needed):
                if node not in needed or self._is_known(node):
                    continue
                if trial.roots.get(node) == node and node.op.startswith("call_"):
                    continue
                if node.op.startswith("call_") and node not in replayable:
                    raise _refuse(node, "this op gives a mix of views and new tensors")
            replayed.append(node)
            operands = (x for x in node.all_input_nodes if not self._needs_snapshot(x, node))
            needed.update(trial.originals.get(x, x) for x in operands)
        return replayed[::-1]

    def _build_epilogue(self, replayed: list[fx.Node]) -> None:
        def look_up(operand: fx.Node, reader: fx.Node) -> Any:
            if self._is_known(operand):
                return self._trial.numbers[operand]
            if self._needs_snapshot(operand, reader):
                return self._receive(self._return_snapshot, operand, reader)
            original = self._trial.originals.get(operand, operand)
            if original not in self._in_epilogue:
                self._in_epilogue[original] = self._receive(self._return_final_value, original)
            return self._in_epilogue[original]

        for node in replayed:
            operands = {operand: look_up(operand, node) for operand in node.all_input_nodes}
            self._in_epilogue[node] = self._epilogue.node_copy(node, operands.__getitem__)

    def _receive(self, send: Callable[..., None], *nodes: fx.Node) -> fx.Node:
        """Has the body return one more tensor, and adds the epilogue's argument for it."""
        send(*nodes)
        with self._epilogue.inserting_after(self._epilogue.find_nodes(op="placeholder")[-1]):
            return self._epilogue.placeholder(f"output{len(self._outputs)}")

    def _return_final_value(self, root: fx.Node) -> None:
        value = self._in_body[root]
        if root in self._trial.relayouts.values():
            value = self._call_after(value, "detach")
        requires_grad = getattr(root.meta.get("example_value"), "requires_grad", False)
        self._outputs.append((value, Output(self._trial.layouts[root], requires_grad)))

    def _return_snapshot(self, operand: fx.Node, reader: fx.Node) -> None:
        with self._body.inserting_before(self._in_body[reader]):
            value = self._body.call_method("clone", (self._in_body[operand],))
        self._outputs.append((value, Output(self._trial.layouts[operand], False)))

    def _call_after(self, node: fx.Node, method: str, /, *args: Any, **kwargs: Any) -> fx.Node:
        with self._body.inserting_after(node):
            return self._body.call_method(method, (node, *args), kwargs)

    def _settle_view_or_copy(self, node: fx.Node) -> None:
        """Spells out what the trial has shown, since the compiler cannot always tell."""
        trial, value = self._trial, self._in_body[node]
        source: Any = node.args[0] if node.args else None
        if node not in trial.roots or source not in trial.roots:
            return
        if self._changing.isdisjoint([trial.roots[node], trial.roots[source]]):
            return
        if trial.originals[node] is trial.originals[source]:
            value.replace_all_uses_with(value.all_input_nodes[0])
            self._body.erase_node(value)
        elif trial.roots[node] is trial.roots[source]:
            with self._body.inserting_before(value):
                view = self._body.call_method("view", (value.args[0], trial.layouts[node].shape))
            value.replace_all_uses_with(view, propagate_meta=True)
            self._body.erase_node(value)
        else:
            options = {} if name_of(node) in ("contiguous", "to") else _ROW_MAJOR
            copy = self._call_after(value, "clone", **options)
            value.replace_all_uses_with(copy, lambda user: user is not copy)

    def _check_addressing(self, node: fx.Node) -> None:
        """The body gets the elements of an argument, and not the storage around them."""
        root = self._trial.roots.get(node.all_input_nodes[0])
        if root is None or root not in self._arguments:
            return
        is_relative = len(node.args) + len(node.kwargs) == 3
        has_offset = self._arguments[root].storage_offset() > 0
        if not self._trial.layouts[root].is_dense or (has_offset and not is_relative):
            raise _refuse(
                node,
                f"{name_of(node)} depends on the storage around a view that comes into this graph; "
                "clone the view first",
            )
