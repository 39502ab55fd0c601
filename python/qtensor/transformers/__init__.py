"""Compiled models that stand in for those of `transformers` and `sentence-transformers`."""

import functools
import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import GenerationMixin
from transformers.utils import CONFIG_NAME

from .._compile import compile as compile_module
from .._model import PathLike
from ._encoders.composite import CompositeLayout, load_composite
from ._encoders.layout import EncoderLayout
from ._encoders.model import load_encoder
from ._layout import Layout
from ._model import load_generator, make_stand_in
from ._sentences import compile_sentence_model, has_modules, is_sentence_model, load_sentence_model
from ._stand_in import LAYOUT_FILE, PROGRAM_FILE, StandIn, read_layout, require_files

__all__ = ["compile", "load"]

# What `compile` decides for itself, of the options of `qtensor.compile`.
_OWN_OPTIONS = ("example_inputs", "example_keywords", "names", "dynamic", "padding", "methods")
_GENERATOR_BATCH, _ENCODER_BATCH = 8, 64


def _check_bound(name: str, bound: object) -> None:
    if bound is not None and (type(bound) is not int or bound < 1):
        raise ValueError(f"{name} must be a positive integer, but is {bound!r}")


def _check_options(names: Iterable[str]) -> None:
    """Finds a misspelled one before quantizing, which may take minutes."""
    for name in names:
        if name in _OWN_OPTIONS:
            raise TypeError(f"{name} does not apply here; max_batch and max_length give the sizes")
        if name not in inspect.signature(compile_module).parameters:
            raise TypeError(f"compile() got an unexpected keyword argument {name!r}")


def compile(
    model: Any,
    batches: Iterable[Any] | None = None,
    *,
    weight_bits: int = 8,
    group_size: int | None = None,
    max_batch: int | None = None,
    max_length: int | None = None,
    **options: Any,
) -> Any:
    """Quantizes and compiles a model, and leaves the model itself unchanged.

    The result is called like the model, goes into a `pipeline`, and has the model's `config`,
    `save_pretrained`, and `generate`, `encode` or `predict`.

    Args:
        model: A `transformers` model, a `SentenceTransformer` or a `CrossEncoder`, as it was
            loaded. One that torchao has quantized keeps its weights as they are.
        batches: Calibration data, such as a tokenizer's or a processor's results. For
            `sentence-transformers`, it is a list of texts or of pairs. An encoder of images or
            sounds needs it.
        weight_bits: From 2 to 8. Below 7, weights have a step for each group.
        group_size: The size of those groups, which is 32 by default.
        max_batch: For a model that generates, the most rows of a call, with a row for each beam.
            The default is 8. An encoder takes any number, and runs 64 at a time by default.
        max_length: The most tokens of a row, prompt and answer together. The default is the
            model's own limit, up to 4096. For an encoder of sounds or images, it bounds each axis
            that varies.
        options: Those of `qtensor.compile`, such as `target` and `threads`.

    Raises:
        CompileError: If the model keeps other state than keys and values, or cannot be exported.
    """
    from .._pytorch import require_pytorch
    from ._compiling import compile_program
    from ._encoders.compiling import compile_encoder
    from ._preparing import check_model

    require_pytorch()
    _check_bound("max_batch", max_batch)
    _check_bound("max_length", max_length)
    _check_options(options)
    if is_sentence_model(model):
        compile_part = functools.partial(
            compile, weight_bits=weight_bits, group_size=group_size, max_batch=max_batch, **options
        )
        return compile_sentence_model(model, batches, max_length, compile_part)
    if isinstance(model, StandIn):
        raise TypeError("the model is compiled already, and has no weights; pass the original")
    check_model(model)
    source = model, batches, weight_bits, group_size
    if not isinstance(model, GenerationMixin):
        return compile_encoder(*source, max_batch or _ENCODER_BATCH, max_length, options)
    program, layout = compile_program(*source, max_batch or _GENERATOR_BATCH, max_length, options)
    return make_stand_in(type(model), model.config, model.generation_config, program, layout)


def _make_layout(kind: type, /, **fields: Any) -> Layout | EncoderLayout | CompositeLayout:
    if issubclass(kind, GenerationMixin):
        return Layout(**fields)
    return CompositeLayout(**fields) if "parts" in fields else EncoderLayout.read(**fields)


def _load_stand_in(folder: Path, threads: int | None) -> Any:
    require_files(folder, LAYOUT_FILE, CONFIG_NAME)
    kind, layout = read_layout(folder / LAYOUT_FILE, _make_layout)
    if isinstance(layout, CompositeLayout):
        return load_composite(folder, kind, layout, lambda own: _load_stand_in(own, threads))
    require_files(folder, PROGRAM_FILE)
    if isinstance(layout, Layout):
        return load_generator(folder, kind, layout, threads)
    return load_encoder(folder, kind, layout, threads)


def load(folder: PathLike, threads: int | None = None) -> Any:
    """Opens what a compiled model's `save_pretrained` wrote. It is code, so you must trust it."""
    if has_modules(Path(folder)):
        return load_sentence_model(Path(folder), lambda own: _load_stand_in(own, threads))
    return _load_stand_in(Path(folder), threads)
