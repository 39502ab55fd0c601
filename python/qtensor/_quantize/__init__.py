"""`qtensor.quantize`: post-training quantization."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any, Literal

import torch
from torch import fx, nn

from .._batch import Batch
from .._capture.lock import exclusive_capture
from .._capture.programs import is_exported
from .._progress import Stages, show_progress
from .batches import read_batches
from .graph import find_modules
from .options import Options
from .quantizer import Quantizer
from .result import QuantizedModel
from .stateful import StatefulQuantizedModel, export_any
from .summary import QuantizationSummary
from .uncalibrated import UncalibratedQuantizer

__all__ = ["quantize", "quantize_exported"]


def quantize(
    model: nn.Module,
    batches: Iterable[Any],
    *,
    activations: Literal["auto", "static", "per_token", "per_block"] = "auto",
    ranges: Literal["auto", "minmax", "percentile", "mse"] = "auto",
    weight_bits: int = 8,
    group_size: int | None = None,
    keep_float: str | Iterable[str] = (),
    progress: bool = True,
) -> QuantizedModel | StatefulQuantizedModel:
    """Returns an integer form of a float model in eval mode, and leaves the model itself unchanged.

    The result runs in PyTorch and goes to `compile`, at any sizes that the model allows. Its
    `summary` says what was done to each layer.

    Args:
        batches: Typical inputs, which are read once. Each is what `compile` takes for
            `example_inputs`: a tensor, a tuple of arguments, or a mapping of keyword arguments.
            For a model that keeps state, they are one call after another.
        activations: "static" fixes the step of every activation. "per_token" has linear layers
            choose one for each row at run time, and "per_block" one for each group of a row's
            channels. "auto" does that in a transformer, by block if the weights have groups, and
            also widens the activations that lose too much in 8 bits.
        ranges: How a static range is estimated. "minmax" clips nothing that it has seen,
            "percentile" clips 0.01% at each end, and "mse" seeks the least squared error. "auto"
            leaves room for larger values, where that loses less than clipping them would.
        weight_bits: From 2 to 8. Below 7, linear layers and tables have a step for each group of
            a row, and the few weights that lose the most for their size get 8 bits. Other weights
            have a step for each output channel.
        group_size: A multiple of 8, and 32 by default. A row that it does not divide gets the
            nearest size that does. With it, weights of 7 or 8 bits have groups too.
        keep_float: The names of modules to leave in float with all that they hold. Names may
            have wildcards, as in "encoder.layer.*.output".
        progress: Whether to show a progress bar and then a summary, in a terminal or a notebook.

    Raises:
        ValueError: If the data is empty, all zeros or not finite, or the model makes it so.
        CompileError: If PyTorch cannot export the model faithfully, or its state is not tensors.
    """
    _check_model(model)
    options = Options(activations, ranges, weight_bits, group_size, find_modules(model, keep_float))
    count = length_hint(batches) or None
    first, all_batches = read_batches(model, batches)

    # Measuring needs gradients, which tensors made in inference mode cannot have.
    with show_progress(progress) as stages, torch.inference_mode(False), torch.no_grad():
        stages.begin("Exporting")
        with _tracing():
            quantized, stream = export_any(model, first)
        calls = stream.feed(all_batches) if stream else all_batches
        summary = Quantizer(quantized, options).run(calls, count, stages)
    stages.leave(str(summary))
    result = QuantizedModel.of(quantized, model, summary)
    return stream.wrap(result) if stream else result


def quantize_exported(
    exported: fx.GraphModule,
    example: Batch,
    batches: Iterable[Any] | None,
    options: Options,
    stages: Stages,
) -> QuantizationSummary:
    """Quantizes a model that is exported already, in place. Its float weights stay unchanged.

    Args:
        example: The inputs of one short call.
        batches: Calibration data, each like `example`. Without any, every step of an activation is
            chosen at run time, and weights are rounded to the nearest code.
    """
    if batches is None:
        return UncalibratedQuantizer(exported, options).run([example], 1, stages)
    read = (Batch.read(exported, own) for own in batches)
    return Quantizer(exported, options).run(read, length_hint(batches) or None, stages)


@contextmanager
def _tracing() -> Iterator[None]:
    """Surrounds a step that uses PyTorch's tracers. Waiting for data must stay outside."""
    with exclusive_capture(), warnings.catch_warnings():
        # PyTorch's exporter uses parts of PyTorch that are deprecated.
        warnings.filterwarnings("ignore", message=r".*LeafSpec.* is deprecated")
        yield


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"quantize() takes an nn.Module, but got a {type(model).__name__}")
    if is_exported(model) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError("quantize() takes the float model before it is exported or scripted")
    for name, weight in model.named_parameters():
        if weight.is_floating_point() and (weight.dtype == torch.float64 or not weight.is_cpu):
            raise TypeError(
                f"the model must be float32, float16 or bfloat16 on the CPU, but {name!r} is "
                f"{weight.dtype} on {weight.device}; pass model.float().cpu()"
            )
