"""Compiles the encoders within a model that does not compile as a whole.

What joins them may mix rows, as scores of texts against images do, or take sizes from the data.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel

from ..._capture.exporter import name_positions
from ..._capture.places import summarize
from ..._errors import CompileError
from .._preparing import copy_modules, refusing_rebuilds
from .batches import Tensors, draw_batch, select_tensors
from .composite import make_composite

# Compiles an encoder, given its calibration data.
CompilePart = Callable[[PreTrainedModel, list[Tensors] | None], Any]


def _find_parts(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, PreTrainedModel]]:
    for name, child in module.named_children():
        if not isinstance(child, PreTrainedModel):
            yield from _find_parts(child, f"{prefix}{name}.")
        elif not isinstance(child, GenerationMixin):
            yield prefix + name, child


def _record(calls: list[Tensors], part: nn.Module, arguments: Any, keywords: Any) -> None:
    names = name_positions(inspect.signature(part.forward))
    given = dict(zip(names, arguments, strict=False)) | keywords
    calls.append({name: x for name, x in given.items() if isinstance(x, Tensor)})


def _record_calls(model: PreTrainedModel, batches: list[Tensors]) -> dict[str, list[Tensors]]:
    """Returns the inputs of each part that the model calls as it could be called by itself."""
    calls: dict[str, list[Tensors]] = {}
    with refusing_rebuilds(model), contextlib.ExitStack() as hooks:
        for path, part in _find_parts(model):
            record = functools.partial(_record, calls.setdefault(path, []))
            hooks.enter_context(part.register_forward_pre_hook(record, with_kwargs=True))
        for batch in batches:
            model(**batch)
    mains = {path: part.main_input_name for path, part in _find_parts(model)}
    return {path: own for path, own in calls.items() if own and all(mains[path] in x for x in own)}


def _read_batches(model: PreTrainedModel, batches: Sequence[Any] | None) -> list[Tensors]:
    if batches is None:
        return [draw_batch(model)]
    parameters = inspect.signature(model.forward).parameters
    return [
        {name: x for name, x in select_tensors(model, own).items() if name in parameters}
        for own in batches
    ]


def _holds_most(model: PreTrainedModel, paths: Mapping[str, Any]) -> bool:
    weights = {x for path in paths for x in model.get_submodule(path).parameters()}
    return bool(2 * sum(x.numel() for x in weights) > model.num_parameters())


@torch.inference_mode(False)
@torch.no_grad()
def compile_in_parts(
    model: PreTrainedModel, batches: Sequence[Any] | None, compile_part: CompilePart
) -> Any:
    """Returns None if the model does not run on `batches`, or has most of its weights elsewhere."""
    model = copy_modules(model)
    try:
        data = _read_batches(model, batches)
        calls = _record_calls(model, data)
    except Exception:
        return None
    if not _holds_most(model, calls):
        return None
    parts = {
        path: compile_part(model.get_submodule(path), None if batches is None else own)
        for path, own in calls.items()
    }
    composite = make_composite(model, parts)
    try:
        composite(**data[0])
    except Exception as error:
        raise CompileError(
            f"error: {type(model).__name__} compiles neither as a whole nor with only "
            f"{' and '.join(parts)} compiled: {summarize(error)}"
        ) from error
    return composite
