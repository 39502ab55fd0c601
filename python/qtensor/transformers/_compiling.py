"""The steps that take a model that generates to a compiled program, in order."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from transformers import PreTrainedModel

from .._batch import Batch
from .._entries import Entry, compile_entries, select_bounds
from .._model import CompiledModel
from .._progress import Stages, show_progress
from .._quantize import quantize_exported
from .._quantize.options import Options
from ._entries import Entries, is_in_encoder
from ._examples import make_example, make_trial, read_batches, sample_batches
from ._experts import join_experts
from ._layout import Layout
from ._marks import count_layers
from ._preparing import (
    choose_max_length,
    copy_modules,
    freeze_rotaries,
    is_quantized,
    prefer_sdpa,
    refusing_rebuilds,
)
from ._step import Step, export_step, name_in_step
from ._trial import Trial

# A prompt runs in chunks of this many tokens. That is enough to reuse each weight many times, and
# a chunk skips the keys of all later ones.
_CHUNK = 128


def make_entries(
    model: PreTrainedModel,
    batches: Iterable[Any] | None,
    options: Options,
    max_batch: int,
    max_length: int | None,
    stages: Stages,
) -> tuple[list[Entry], Layout]:
    stages.begin("Exporting")
    layers, is_float = count_layers(model), not is_quantized(model)
    model = copy_modules(model)
    data = None if batches is None else read_batches(model, batches)
    inputs = make_trial(model, data)
    with refusing_rebuilds(model):
        trial = Trial(model, inputs, not is_float)

    rotary_limit = freeze_rotaries(model)
    max_length = choose_max_length(model, max_length, rotary_limit)
    prefer_sdpa(model)
    routers = [name_in_step(path) for path in join_experts(model)]
    options = dataclasses.replace(options, keep_float=routers)
    example = make_example(inputs)
    graph = export_step(Step(model, layers, rotary_limit), example)
    positions_skip_padding = trial.check(graph)

    if is_float:
        if data is None:
            stages.begin("Writing calibration text")
            data = sample_batches(model, max_length, options.has_groups)
        # The graph alone then holds the weights that were widened, and frees them.
        del model
        calls = None if data is None else [own.tensors for own in data]
        stages.leave(
            str(quantize_exported(graph, Batch(example.tensors, {}), calls, options, stages))
        )

    entries = Entries(graph)
    layout = Layout(
        max_batch,
        max_length,
        min(_CHUNK, max_length),
        entries.layers,
        positions_skip_padding,
        trial.label_shift,
        entries.takes_source_mask,
        entries.source_frames,
    )
    return entries.make(), layout


def find_bounds(layout: Layout, entries: Iterable[Entry]) -> dict[str, int]:
    """Returns the bound of each dynamic axis of `entries`."""
    bounds = {"batch": layout.max_batch, "length": layout.chunk, "kept": layout.chunk}
    bounds |= dict.fromkeys(("context", "past", "source"), layout.max_length)
    return select_bounds(bounds, [axes for entry in entries for axes in entry.names or ()])


def compile_program(
    model: PreTrainedModel,
    batches: Iterable[Any] | None,
    weight_bits: int,
    group_size: int | None,
    max_batch: int,
    max_length: int | None,
    compile_options: dict[str, Any],
) -> tuple[CompiledModel, Layout]:
    # Attention on the cache stays in float, on its codes.
    attention = is_in_encoder if model.config.is_encoder_decoder else False
    options = Options("per_block", "auto", weight_bits, group_size, (), attention)
    # Measuring needs gradients, which tensors made in inference mode cannot have.
    with (
        show_progress(compile_options.get("progress", True)) as stages,
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        entries, layout = make_entries(model, batches, options, max_batch, max_length, stages)
    return compile_entries(entries, dynamic=find_bounds(layout, entries), **compile_options), layout
