"""`qtensor.compare`: where a compiled model's error comes from."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from .._batch import Batch, check_values
from .._interface.arrays import to_numpy
from .._model import CompiledModel
from .comparison import Comparison, LayerError
from .compiled import CompiledGraph
from .measure import Measurement
from .reference import flatten_outputs, run_reference
from .statistics import find_damage, relative_error

__all__ = ["Comparison", "LayerError", "compare"]


def compare(
    model: nn.Module,
    fast: CompiledModel,
    inputs: Any,
    *,
    keywords: Mapping[str, Any] | None = None,
    tolerance: float = 0.05,
) -> Comparison:
    """Runs both models on one batch, and measures the error of each of `fast`'s layers.

    Args:
        model: The float model, or else the quantized one that `fast` was compiled from.
        fast: From `compile`. It is compiled again, to return the values inside it.
        inputs: A tensor, a tuple of arguments, or a mapping of keyword arguments.
        keywords: Keyword arguments, to go with positional `inputs`.
        tolerance: The accumulated error above which a layer is said to differ.
    """
    if not isinstance(model, nn.Module) or not isinstance(fast, CompiledModel):
        given = " and a ".join(type(own).__name__ for own in (model, fast))
        raise TypeError(f"compare() takes an nn.Module and a CompiledModel, but got a {given}")
    if fast._source is None:
        raise ValueError("a .qtm file holds no IR; only a model from compile() can be compared")
    if not tolerance >= 0:
        raise ValueError(f"tolerance must be at least 0, but is {tolerance!r}")

    batch = Batch.read(model, inputs, keywords)
    actual = flatten_outputs(batch.run(fast))
    tensors = fast._flatten(*batch)
    check_values(tensors, "the batch")
    layers, expected = run_reference(model, batch)
    ours, theirs = ([x.shape for x in results] for results in (actual, expected))
    if ours != theirs:
        raise ValueError(
            f"the models are not the same network: their results have shapes {theirs} and {ours}"
        )

    arrays = list(map(to_numpy, tensors.values(), fast._dtypes, tensors))
    measurement = Measurement(CompiledGraph(fast._source), arrays)
    errors, parts = list(map(relative_error, actual, expected)), {}
    for index, damage in enumerate(map(find_damage, actual, expected)):
        if damage:
            errors[index] = damage.error
            parts[index] = damage.part.describe("result" + f"[{index}]" * (len(actual) > 1))
    measurement.add_results(errors, parts)
    measurement.add_products(layers)
    measurement.add_quantizers([name for name, own in model.named_modules() if _is_leaf(own)])
    worst = errors.index(max(errors))
    return Comparison(measurement.to_rows(), errors[worst], tolerance, parts.get(worst))


def _is_leaf(module: nn.Module) -> bool:
    return next(module.children(), None) is None
