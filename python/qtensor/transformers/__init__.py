"""Compiled language and speech models that stand in for those of `transformers`."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._compile import compile as compile_module
from .._model import PathLike
from ._model import StandIn, load_stand_in, make_stand_in

__all__ = ["compile", "load"]

# What `compile` decides for itself, of the options of `qtensor.compile`.
_OWN_OPTIONS = ("example_inputs", "example_keywords", "names", "dynamic", "padding", "methods")


def _check_bound(name: str, bound: object) -> None:
    if type(bound) is not int or bound < 1:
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
    max_batch: int = 8,
    max_length: int | None = None,
    **options: Any,
) -> Any:
    """Quantizes and compiles a decoder or an encoder-decoder, and leaves the model unchanged.

    The result is called like the model, and has its `generate`, `config` and `save_pretrained`.

    Args:
        model: A `transformers` model that generates, as it was loaded. One that torchao has
            quantized keeps its weights as they are.
        batches: Calibration data, such as a tokenizer's or a processor's results.
        weight_bits: From 2 to 8. Below 7, weights have a step for each group.
        group_size: The size of those groups, which is 32 by default.
        max_batch: The most rows of a call. Each beam is a row.
        max_length: The most tokens of a row, prompt and answer together. The default is the
            model's own limit, up to 4096.
        options: Those of `qtensor.compile`, such as `target` and `threads`.

    Raises:
        CompileError: If the model keeps other state than keys and values, or cannot be exported.
    """
    from .._pytorch import require_pytorch
    from ._compiling import compile_program

    require_pytorch()
    _check_bound("max_batch", max_batch)
    if max_length is not None:
        _check_bound("max_length", max_length)
    _check_options(options)
    if isinstance(model, StandIn):
        raise TypeError("the model is compiled already, and has no weights; pass the original")
    program, layout = compile_program(
        model, batches, weight_bits, group_size, max_batch, max_length, options
    )
    return make_stand_in(type(model), model.config, model.generation_config, program, layout)


def load(folder: PathLike, threads: int | None = None) -> Any:
    """Opens what a compiled model's `save_pretrained` wrote. It is code, so you must trust it."""
    return load_stand_in(Path(folder), threads)
