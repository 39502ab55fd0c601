"""`qtensor.compare`: whether a compiled model gives the same answers, and where it errs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from .. import array as qa
from .._batch import Batch, check_values
from .._interface.arrays import to_numpy
from .._model import CompiledModel
from .._progress import show_progress
from .._report import make_report
from .codes import to_codes, to_values
from .comparison import DEFAULT_TOLERANCE, Comparison, LayerError
from .compiled import CompiledGraph
from .measure import Measurement
from .padding import Padding
from .reference import flatten_outputs, run_reference
from .results import Result, ResultError

__all__ = ["Comparison", "LayerError", "ResultError", "compare"]


def compare(
    model: nn.Module,
    fast: CompiledModel,
    inputs: Any,
    *,
    keywords: Mapping[str, Any] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    logits: bool | None = None,
    progress: bool = True,
) -> Comparison:
    """Runs both models on one batch, and measures the error of each result and of each layer.

    Args:
        model: The float model, or else the quantized one that `fast` was compiled from.
        fast: From `compile`. It is compiled again, to return the values inside it.
        inputs: A tensor, a tuple of arguments, or a mapping of keyword arguments. They are
            `model`'s, even if `fast` takes codes.
        keywords: Keyword arguments, to go with positional `inputs`.
        tolerance: The accumulated error above which a layer is said to differ.
        logits: Whether the results are logits. By default, their names and values decide.
        progress: Whether to show each stage, in a terminal or a notebook.
    """
    if not isinstance(model, nn.Module) or not isinstance(fast, CompiledModel):
        given = " and a ".join(type(own).__name__ for own in (model, fast))
        raise TypeError(f"compare() takes an nn.Module and a CompiledModel, but got a {given}")
    if fast._source is None:
        raise ValueError("a .qtm file holds no IR; only a model from compile() can be compared")
    if fast._engine.states or len(fast.entries) > 1:
        raise ValueError("compare() takes a model with no state and one entry point")
    if not tolerance >= 0:
        raise ValueError(f"tolerance must be at least 0, but is {tolerance!r}")

    batch = Batch.read(model, inputs, keywords)
    tensors = fast._entry.flatten(*batch)
    check_values(tensors, "the batch")
    with show_progress(progress) as stages:
        stages.begin("Running both models")
        takes_codes = fast._source.codes
        call = to_codes(fast, batch) if takes_codes else batch
        actual = list(flatten_outputs(call.run(fast)).values())
        reference, graph = run_reference(model, batch), CompiledGraph(fast._source)
        if takes_codes:
            actual = list(to_values(fast, actual, reference.results.values()))
        padding = Padding.find(model, batch)
        pairs = _pair_results(actual, reference.results, graph)
        results = [result.judge(padding, logits) for result in pairs]

        dtypes = [
            "float32" if x.is_floating_point() else dtype
            for x, dtype in zip(tensors.values(), fast._entry.dtypes, strict=True)
        ]
        arrays = list(map(to_numpy, tensors.values(), dtypes, tensors))
        measurement = Measurement(graph, arrays, padding)
        measurement.add_results(results)
        measurement.add_layers(reference, stages)
        leaves = [name for name, own in model.named_modules() if _is_leaf(own)]
        measurement.add_quantizers(leaves, stages)

        stages.begin("Counting weights and multiplies")
        report = make_report(fast._source, None, [x.shape for x in arrays])
    worst = max(results, key=lambda result: result.error)
    return Comparison(
        measurement.to_rows(),
        worst.error,
        tolerance,
        worst.damaged_part,
        results,
        report,
        has_padding=bool(padding),
    )


def _pair_results(
    actual: Sequence[qa.Tensor], expected: Mapping[str, qa.Tensor], graph: CompiledGraph
) -> Iterator[Result]:
    ours, theirs = ([x.shape for x in results] for results in (actual, expected.values()))
    if ours != theirs:
        raise ValueError(
            f"the models are not the same network: their results have shapes {theirs} and {ours}"
        )
    for x, (name, exact), number in zip(actual, expected.items(), graph.results, strict=True):
        is_feature_map = len(x.shape) > 2 and graph.follows_convolution(number)
        yield Result(name, x.data, exact.data, 1 if is_feature_map else -1, graph.is_linear(number))


def _is_leaf(module: nn.Module) -> bool:
    return next(module.children(), None) is None
