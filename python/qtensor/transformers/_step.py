"""A `transformers` model as a pure function of tensors: one step of its generation."""

import inspect
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.symbolic_shapes import statically_known_true
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from .._batch import Batch
from .._capture.exporter import explain_failure, export_program
from .._capture.guards import Guards
from .._capture.lock import exclusive_capture
from .._capture.places import describe_error
from .._capture.programs import Program
from .._capture.silence import silenced
from .._errors import CompileError
from .._quantize.writes import remove_writes
from ._marks import ENCODED, SOURCE_MASK, STORED, make_marking_cache
from ._positions import defer_position_checks
from ._selection import select_early


class Inputs(NamedTuple):
    """The arguments of a step."""

    # (batch, length): the tokens that follow the past ones.
    input_ids: Tensor
    # (batch, context): zero at the padding. It covers the past and the new tokens, or more.
    attention_mask: Tensor
    # (batch, length)
    position_ids: Tensor
    # (batch, kept): the indices of the new tokens whose logits are wanted.
    logits_to_keep: Tensor
    # (batch, past): only its size counts.
    past: Tensor
    # The encoder's input, and the mask of that.
    source: Tensor | None = None
    source_mask: Tensor | None = None

    @classmethod
    def of(cls, ids: Tensor, mask: Tensor, *source: Tensor | None) -> "Inputs":
        """Returns a first step, with the positions that `generate` gives, and all its logits."""
        everything = torch.arange(ids.shape[1]).repeat(len(ids), 1)
        return cls(ids, mask, count_positions(mask), everything, ids[:, :0], *source)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(x for x in self if x is not None)


def count_positions(mask: Tensor) -> Tensor:
    return (mask.cumsum(1) - 1) * mask


def takes(model: nn.Module, parameter: str) -> bool:
    return parameter in inspect.signature(model.forward).parameters


def name_decoder_inputs(model: PreTrainedModel, **inputs: Tensor) -> dict[str, Tensor]:
    prefix = "decoder_" if model.config.is_encoder_decoder else ""
    return {prefix + name: x for name, x in inputs.items()}


class Step(nn.Module):
    """Takes `Inputs`, and returns the logits. `model` must be a copy that nothing else runs."""

    def __init__(self, model: PreTrainedModel, layers: int, position_limit: int | None) -> None:
        super().__init__()
        # Under this name, the paths in messages and reports are those of the model itself.
        self._export_root = model
        self._layers, self._position_limit = layers, position_limit

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        position_ids: Tensor,
        logits_to_keep: Tensor,
        past: Tensor,
        source: Tensor | None = None,
        source_mask: Tensor | None = None,
    ) -> Tensor:
        model, (batch, length) = self._export_root, input_ids.shape
        for x in (attention_mask, position_ids, logits_to_keep, past, source, source_mask):
            torch._check(x is None or x.shape[0] == batch)
        torch._check(position_ids.shape[1] == length)
        if self._position_limit is not None:
            is_within = (position_ids < self._position_limit).all()
            torch._assert_async(is_within, f"a position is not below {self._position_limit}")

        mask = attention_mask.index_select(1, torch.arange(past.shape[1] + length))
        keywords: dict[str, Any] = {
            **name_decoder_inputs(model, input_ids=input_ids, attention_mask=mask),
            **(self._encode(source, source_mask) if source is not None else {}),
        }
        positions = name_decoder_inputs(model, position_ids=position_ids)
        keywords |= {name: x for name, x in positions.items() if takes(model, name)}
        cache = make_marking_cache(self._layers, past.shape[1], source is not None)
        return self._decode(logits_to_keep, **keywords, cache=cache)

    def _encode(self, source: Tensor, mask: Tensor | None) -> dict[str, Any]:
        """Returns the keywords that hand the encoder's result to the decoder."""
        model = self._export_root
        if mask is not None and not source.is_floating_point():
            torch._check(mask.shape[1] == source.shape[1])
        masks = {} if mask is None else {"attention_mask": mask}
        encoded = STORED(model.get_encoder()(source, **masks)[0], ENCODED)
        masks = {name: STORED(x, SOURCE_MASK) for name, x in masks.items()}
        return {"encoder_outputs": BaseModelOutput(encoded), **masks}

    def _decode(self, kept: Tensor, **keywords: Any) -> Tensor:
        """Hands the head only the `kept` positions. Not every model has an option for that."""
        model, has_selected = self._export_root, False

        def select(x: Tensor) -> Tensor:
            return x[torch.arange(kept.shape[0])[:, None], kept]

        def select_for_head(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            nonlocal has_selected
            has_selected = True
            return select(arguments[0]), *arguments[1:]

        head = model.get_output_embeddings() or nn.Identity()
        with head.register_forward_pre_hook(select_for_head):
            logits: Tensor = model(**keywords, use_cache=True, return_dict=True).logits
        return logits if has_selected else select(logits)


def name_in_step(path: str) -> str:
    """Returns the path by which the graph of a step knows a module of the model."""
    return f"_export_root.{path}"


def find_inputs(graph: fx.GraphModule) -> dict[str, fx.Node]:
    return dict(zip(Inputs._fields, graph.graph.find_nodes(op="placeholder"), strict=False))


def _drop_empty_parts(graph: fx.Graph) -> None:
    """A rotary embedding joins the channels that it turns to the rest, which may be none."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.cat.default):
        parts: Any = node.args[0]
        filled = [x for x in parts if not statically_known_true(x.meta["val"].numel() == 0)]
        node.update_arg(0, filled or parts)


def export_step(step: Step, example: Inputs) -> fx.GraphModule:
    """Leaves every size open, except those of an image or a sound."""
    arguments = Batch(example.tensors, {}).copy().arguments
    has_features = example.source is not None and example.source.is_floating_point()
    open_axes = [
        dict.fromkeys([0] if has_features and "source" in name else [0, 1], torch.export.Dim.AUTO)
        for name in Inputs._fields[: len(arguments)]
    ]
    try:
        with exclusive_capture(), silenced():
            program = export_program(step, arguments, {}, tuple(open_axes), remove_writes)
            graph = Program.of(program).module
    except CompileError:
        raise
    except Exception as error:
        message = f"PyTorch cannot export the model: {explain_failure(error)}"
        raise CompileError(describe_error(error, message)) from error
    # PyTorch's own can be read only while the graph has just these inputs.
    graph._guards_fn = Guards.of(graph)
    _drop_empty_parts(graph.graph)
    defer_position_checks(graph)
    select_early(graph, find_inputs(graph)["logits_to_keep"])
    return graph
