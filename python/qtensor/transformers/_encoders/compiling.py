"""The steps that take an encoder to its stand-in, in order."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..._batch import Batch
from ..._capture.lock import exclusive_capture
from ..._compile import compile as compile_module
from ..._errors import CompileError
from ..._model import CompiledModel
from ..._progress import Stages, show_progress
from ..._quantize import quantize_exported
from ..._quantize.export import export
from ..._quantize.options import Options
from ..._quantize.result import QuantizedModel
from .._experts import join_experts
from .._preparing import copy_modules, is_quantized, prefer_sdpa, refusing_rebuilds
from .._stand_in import name_class
from .axes import find_bounds, find_shapes
from .batches import Tensors, draw_batch, list_batches, make_trial, read_batches, reads_text
from .layout import BATCH, LENGTH, MASK, EncoderLayout, Input
from .model import make_encoder
from .probing import Probe
from .splitting import compile_in_parts


def _describe(
    model: PreTrainedModel,
    probe: Probe,
    trial: Tensors,
    data: list[Tensors] | None,
    max_batch: int,
    max_length: int | None,
) -> EncoderLayout:
    shapes = find_shapes(model, data or [trial])
    bounds = {BATCH: max_batch} | find_bounds(model, data, shapes, max_length)
    inputs = []
    for index, (name, shape) in enumerate(shapes.items()):
        # The main input must give the sizes of one that is left out.
        is_sized = all(isinstance(x, int) or x in shapes[model.main_input_name] for x in shape)
        default = probe.find_default(name) if index and is_sized else None
        inputs.append(Input(name, shape, str(trial[name].dtype).removeprefix("torch."), default))
    return EncoderLayout(inputs, bounds, probe.ignored, name_class(type(probe.result)))


def _may_skip_padding(layout: EncoderLayout, trial: Tensors, results: list[Tensor]) -> bool:
    """Zeros at the padding would change a softmax over positions, as for the start of an answer."""
    has_mask = any(own.name == MASK and own.shape == [BATCH, LENGTH] for own in layout.inputs)
    return has_mask and all(x.shape != trial[MASK].shape for x in results)


def _compile(
    model: nn.Module, trial: Tensors, layout: EncoderLayout, skips: bool, options: dict[str, Any]
) -> CompiledModel:
    names = {
        own.name: tuple(axis if isinstance(axis, str) else None for axis in own.shape)
        for own in layout.inputs
    }
    # The example must lie within the bounds.
    example = {
        own.name: trial[own.name][tuple(slice(layout.bounds.get(str(x))) for x in own.shape)]
        for own in layout.inputs
    }
    options = options | {"example_keywords": example, "names": names, "dynamic": layout.bounds}
    targets = options.get("target", "cpu")
    if skips and not any("cuda" in x for x in ([targets] if isinstance(targets, str) else targets)):
        try:
            return compile_module(model, (), padding=MASK, **options)
        except CompileError as error:
            # A model that reads its padding runs it.
            if "cannot skip the padding" not in str(error):
                raise
    return compile_module(model, (), **options)


def _quantize(
    model: nn.Module, trial: Tensors, data: list[Tensors] | None, options: Options, stages: Stages
) -> nn.Module:
    with exclusive_capture():
        graph = export(model, Batch((), trial))
    summary = quantize_exported(graph, Batch((), trial), data, options, stages)
    stages.leave(str(summary))
    return QuantizedModel.of(graph, model, summary)


def _prepare(
    model: PreTrainedModel,
    batches: Iterable[Any] | None,
    options: Options,
    max_batch: int,
    max_length: int | None,
    stages: Stages,
) -> tuple[nn.Module, Tensors, EncoderLayout, bool]:
    """Returns the quantized model, its example, its layout, and whether it may skip padding."""
    stages.begin("Exporting")
    model = copy_modules(model)
    model.config.return_dict = True
    if not model.config.output_attentions:
        prefer_sdpa(model)
    data = None if batches is None else read_batches(model, batches)
    trial = draw_batch(model) if data is None else make_trial(model, data)
    with refusing_rebuilds(model):
        probe = Probe(model, trial, is_drawn=data is None)
    probe.check_rows()
    trial, data = probe.select(trial), data and list(map(probe.select, data))
    layout = _describe(model, probe, trial, data, max_batch, max_length)
    skips = reads_text(model) and _may_skip_padding(layout, trial, probe.tensors)
    options = dataclasses.replace(options, keep_float=join_experts(model))
    if not is_quantized(model):
        model = _quantize(model, trial, data, options, stages)
    return model, trial, layout, skips


def compile_encoder(
    model: PreTrainedModel,
    batches: Iterable[Any] | None,
    weight_bits: int,
    group_size: int | None,
    max_batch: int,
    max_length: int | None,
    compile_options: dict[str, Any],
) -> Any:
    options = Options("auto", "auto", weight_bits, group_size, ())
    batches = None if batches is None else list_batches(batches)

    def compile_whole(own: PreTrainedModel, data: Iterable[Any] | None) -> Any:
        # Measuring needs gradients, which tensors made in inference mode cannot have.
        with (
            show_progress(compile_options.get("progress", True)) as stages,
            torch.inference_mode(False),
            torch.no_grad(),
        ):
            quantized, trial, layout, skips = _prepare(
                own, data, options, max_batch, max_length, stages
            )
        # The model around a part may read its results at the padding.
        program = _compile(quantized, trial, layout, skips and own is model, compile_options)
        return make_encoder(type(own), own.config, program, layout)

    try:
        return compile_whole(model, batches)
    except (CompileError, ValueError):
        # The rest of the model would be left in float.
        if compile_options.get("strict"):
            raise
        if (composite := compile_in_parts(model, batches, compile_whole)) is None:
            raise
        return composite
