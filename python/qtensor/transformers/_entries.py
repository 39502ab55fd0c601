"""Turns the marks of a step into states, and cuts it into the entries of one program.

| Entry | Takes | Gives | Writes |
|---|---|---|---|
| `decode` | Ids, their mask, their positions, and which to keep | Logits | Their keys and values |
| `encode` | The encoder's input, and its mask | The encoder's result | |
| `attend` | That result, and the mask | | The keys and values of cross-attention |
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from .._capture.programs import example_of
from .._entries import Entry
from .._errors import CompileError
from .._quantize.editing import insert, replace
from .._quantize.grids import SIGNED_BYTES, Codes, PerToken
from ._cutting import cut, formula_of
from ._layout import find_layer, name_steps
from ._marks import APPENDED, ENCODED, SOURCE_MASK, STORED
from ._step import Inputs, find_inputs

_ATEN = torch.ops.aten
# Softmax magnifies the error of a key, and a few channels of keys are far larger than the rest.
_KEYS, _VALUES = PerToken(Codes(1 - 2**15, 2**15 - 1)), PerToken(SIGNED_BYTES)
_DECODER_AXES = {
    "input_ids": "length",
    "attention_mask": "context",
    "logits_to_keep": "kept",
    "past": "past",
    "source": "source",
}


def _convert(x: Any, dtype: torch.dtype) -> Any:
    return _ATEN._to_copy.default(x, dtype=dtype)


def _dequantize(codes: Any, steps: Any) -> Any:
    return _ATEN.mul.Tensor(_convert(codes, torch.float32), steps)


def _find_marks(graph: fx.Graph, op: Any) -> dict[Any, fx.Node]:
    return {node.args[-1]: node for node in graph.find_nodes(op="call_function", target=op)}


def is_in_encoder(node: fx.Node) -> bool:
    """Whether the encoder's result depends on `node`."""
    seen, pending = {node}, [node]
    while pending:
        if (own := pending.pop()).target is STORED and own.args[1] == ENCODED:
            return True
        pending += own.users.keys() - seen
        seen.update(own.users)
    return False


class Entries:
    """Takes the graph of a step apart."""

    def __init__(self, whole: fx.GraphModule) -> None:
        self._whole, self._graph = whole, whole.graph
        if any(
            getattr(getattr(x.target, "_schema", None), "is_mutable", 0) for x in whole.graph.nodes
        ):
            raise CompileError("error: the model changes its own buffers as it generates")
        self._inputs = find_inputs(whole)
        self._axis_names = self._name_axes()
        # The placeholder of each state, and the next values that `decode` and `attend` give them.
        self._states: dict[str, fx.Node] = {}
        self._appended: dict[str, fx.Node] = {}
        self._stored: dict[str, fx.Node] = {}

        marks = _find_marks(self._graph, STORED)
        self._encoded, mask = marks.pop(ENCODED, None), marks.pop(SOURCE_MASK, None)
        if mask is not None and self._is_read(mask):
            self._store_mask(mask)
        for name, node in marks.items():
            self._store(name, node)
        for name, node in _find_marks(self._graph, APPENDED).items():
            self._append(name, node)
        self.layers = 1 + max(map(find_layer, _find_marks(self._graph, APPENDED)))
        own = self._inputs.get("source_mask")
        self.takes_source_mask = own is not None and self._is_read(own)
        size = own and own.meta["val"].shape[1]
        self.source_frames = size if isinstance(size, int) else None

    def _name_axes(self) -> dict[Any, str]:
        """Returns the name of each size that is open, by its formula."""
        sizes = {"batch": self._inputs["input_ids"].meta["val"].shape[0]}
        for name, axis in _DECODER_AXES.items():
            if name in self._inputs and not self._inputs[name].meta["val"].is_floating_point():
                sizes[axis] = self._inputs[name].meta["val"].shape[1]
        names = {formula_of(size): axis for axis, size in sizes.items()}
        if len(names) < len(sizes) or None in names:
            raise CompileError("error: the model exports only for one size of batch, text or cache")
        return names

    @staticmethod
    def _is_read(node: fx.Node) -> bool:
        """Whether the values of `node` count, and not just its sizes."""
        ignored = (_ATEN.sym_size.int, _ATEN._assert_tensor_metadata.default, "_guards_fn")
        return any(
            x.target not in ignored and (x.target is not STORED or Entries._is_read(x))
            for x in node.users
        )

    def _add_state(self, name: str, like: Any, shape: Sequence[Any], dtype: torch.dtype) -> fx.Node:
        with self._graph.inserting_after(self._graph.find_nodes(op="placeholder")[-1]):
            self._states[name] = state = self._graph.placeholder(name)
        with like.fake_mode:
            state.meta["val"] = torch.empty(shape, dtype=dtype)
        return state

    def _quantize(self, name: str, mark: fx.Node, length: Any) -> dict[str, fx.Node]:
        """Adds states of `length` positions. Returns the codes and the steps of the new ones."""
        grid, like = _KEYS if "keys" in name else _VALUES, mark.meta["val"]
        batch, heads, _, width = like.shape
        self._add_state(name, like, (batch, heads, length, width), grid.codes.arguments[-1])
        self._add_state(name_steps(name), like, (batch, heads, length, 1), torch.float32)
        codes: Any = insert(mark, lambda x: grid.quantize(x)[0], mark.args[0])
        return {name: codes, name_steps(name): codes.args[1]}

    def _append(self, name: str, mark: fx.Node) -> None:
        new = self._quantize(name, mark, self._inputs["past"].meta["val"].shape[1])
        joined = {x: insert(mark, _ATEN.cat.default, [self._states[x], new[x]], 2) for x in new}
        self._appended |= joined
        replace(mark, _dequantize, *joined.values())

    def _store(self, name: str, mark: fx.Node) -> None:
        new = self._quantize(name, mark, mark.meta["val"].shape[2])
        self._stored |= new
        replace(mark, _dequantize, *(self._states[x] for x in new))

    def _store_mask(self, mark: fx.Node) -> None:
        like = mark.meta["val"]
        state = self._add_state(SOURCE_MASK, like, like.shape, torch.int8)
        self._stored[SOURCE_MASK] = insert(mark, _convert, mark.args[0], torch.int8)
        replace(mark, _convert, state, like.dtype)

    def _make(
        self,
        name: str,
        inputs: Mapping[str, fx.Node],
        results: Sequence[Any],
        reads: Sequence[str] = (),
        writes: Mapping[str, fx.Node] | None = None,
    ) -> Entry:
        inputs, writes = {**inputs, **{x: self._states[x] for x in reads}}, writes or {}
        model = cut(self._whole, inputs, [*results, *writes.values()])
        recorded = [node.meta["val"] for node in inputs.values()]
        examples = tuple(torch.zeros_like(example_of(x), device="cpu") for x in recorded)
        names = [tuple(self._axis_names.get(formula_of(n)) for n in x.shape) for x in recorded]
        return Entry(name, model, examples, names, tuple(reads), tuple(writes))

    def make(self) -> list[Entry]:
        """Returns `decode`, and then those of an encoder."""
        inputs = {name: self._inputs[name] for name in Inputs._fields[:4]}
        logits = self._graph.output_node().all_input_nodes
        entries = [self._make("decode", inputs, logits, list(self._states), self._appended)]
        if (encoded := self._encoded) is not None:
            mask = {"attention_mask": self._inputs["source_mask"]} if self.takes_source_mask else {}
            entries += [
                self._make("encode", {"source": self._inputs["source"], **mask}, encoded.args[:1]),
                self._make("attend", {"encoded": encoded, **mask}, [], writes=self._stored),
            ]
        return entries
