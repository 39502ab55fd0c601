"""Tries a calibrated model on a batch, and applies the remedies that its results need.

Every remedy costs time, so one is applied only if a result, or a small part of one, is far worse
without it. An ordinary network needs none.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import fx
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._parts import find_small_parts, root_mean_square
from .calibration import Calibration
from .observers import PerChannelObserver, PerTokenObserver, find_observers
from .remedies import Remedy, find_bypasses, find_equalizations
from .torchao import pt2e

# A relative error below this needs no remedy.
_TOLERANCE = 0.02
# A part that has this error in spite of all remedies is noise, and says nothing about them.
_HOPELESS = 0.25
# How many times smaller an error must become. An equalization may also clip more, and adds a
# quantizer where the input has other readers.
_BYPASS_GAIN, _EQUALIZATION_GAIN = 2, 4
# A larger batch is cut to about this size, for speed.
_SAMPLE_ELEMENTS = 2**16


def _apply(model: fx.GraphModule, remedies: Sequence[Remedy]) -> fx.Graph:
    """Returns a copy of the graph of `model`, with the remedies."""
    graph, nodes = fx.Graph(), dict[fx.Node, fx.Node]()
    graph.output(graph.graph_copy(model.graph, nodes))
    nodes[model.graph.output_node()] = graph.output_node()
    for remedy in remedies:
        remedy.apply(model, nodes)
    return graph


class _Simulation(fx.Interpreter):
    """Runs a graph with each observer rounding as its quantizer will."""

    def __init__(self, model: fx.GraphModule, graph: fx.Graph, cache: dict[str, Any]) -> None:
        """`cache` has each observer's grid or, if it is that of weights, their rounded values."""
        super().__init__(model, graph=graph)
        self._cache = cache
        # The operands of the likes of `argmax` and `>`. Their errors count as those of results.
        self.deciders: list[Any] = []

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        result = super().call_function(target, args, kwargs)
        if isinstance(result, torch.Tensor) and not result.is_floating_point():
            self.deciders.append(args)
        return result

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        observer = self.fetch_attr(target)
        if not isinstance(observer, pt2e.ObserverBase):
            return observer(*args, **kwargs)
        (x,) = args
        if isinstance(observer, PerTokenObserver):
            return observer.round(x)
        codes = observer.quant_min, observer.quant_max
        if isinstance(observer, PerChannelObserver):
            if target not in self._cache:
                observer(x)  # That of an equalization has seen nothing yet.
                steps, zero_points = observer.calculate_qparams()
                self._cache[target] = torch.fake_quantize_per_channel_affine(
                    x, steps, zero_points.int(), observer.ch_axis, *codes
                )
            return self._cache[target]
        if target not in self._cache:
            self._cache[target] = [value.item() for value in observer.calculate_qparams()]
        step, zero_point = self._cache[target]
        return torch.fake_quantize_per_tensor_affine(x, step, zero_point, *codes)


class _Unrounded(_Simulation):
    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        module = self.fetch_attr(target)
        return args[0] if isinstance(module, pt2e.ObserverBase) else module(*args, **kwargs)


class _Errors:
    """Measures the relative error of each float result, and of each small part of one."""

    def __init__(self, model: fx.GraphModule, sample: Batch) -> None:
        self._model, self._sample = model, sample
        self._cache: dict[str, Any] = {}
        self._measured: dict[frozenset[Remedy], NDArray[np.float64]] = {}
        self._expected = self._run(_Unrounded, [])
        self._measures = [
            [root_mean_square, *(part.measure for part in find_small_parts(x))]
            for x in self._expected
        ]

    def _run(self, kind: type[_Simulation], remedies: Sequence[Remedy]) -> list[NDArray[Any]]:
        model = self._model
        arguments, keywords = self._sample.copy()
        names = model._in_spec.child(1).context
        inputs = pytree.tree_leaves((arguments, [keywords[name] for name in names]))
        simulation = kind(model, _apply(model, remedies), self._cache)
        results = simulation.run(*inputs), simulation.deciders
        return [
            x.nan_to_num(0, 0, 0).double().numpy()
            for x in pytree.tree_leaves(results)
            if isinstance(x, torch.Tensor) and x.is_floating_point()
        ]

    def __call__(self, remedies: Sequence[Remedy]) -> NDArray[np.float64]:
        if (key := frozenset(remedies)) not in self._measured:
            results = zip(self._run(_Simulation, remedies), self._expected, strict=True)
            self._measured[key] = np.array(
                [
                    _measure_error(measure, actual, expected)
                    for (actual, expected), measures in zip(results, self._measures, strict=True)
                    for measure in measures
                ]
            )
        return self._measured[key]


def _measure_error(
    measure: Callable[[Any], float], actual: NDArray[Any], expected: NDArray[Any]
) -> float:
    # The size of a result may depend on values.
    if actual.shape != expected.shape or not expected.any():
        return 0.0
    return measure(actual - expected) / measure(expected)


def _find_needed(
    candidates: Sequence[Remedy], is_enough: Callable[[Sequence[Remedy]], bool]
) -> list[Remedy]:
    """Drops all that it can of `candidates`, which together are enough, by bisection."""
    kept = list(candidates)
    pending = [kept] if kept else []
    while pending:
        group = pending.pop()
        if is_enough(rest := [remedy for remedy in kept if remedy not in group]):
            kept = rest
        elif half := len(group) // 2:
            pending += [group[half:], group[:half]]
    return kept


def _is_worse(errors: NDArray[np.float64], best: NDArray[np.float64], gain: float) -> bool:
    return bool(((errors > np.maximum(gain * best, _TOLERANCE)) & (best < _HOPELESS)).any())


def _choose(
    errors: _Errors, candidates: Sequence[Remedy], given: Sequence[Remedy], gain: float
) -> list[Remedy]:
    """Returns those of `candidates` that are needed beside the `given` remedies."""
    best = errors([*given, *candidates])
    if not _is_worse(errors(given), best, gain):
        return []
    # Once the model has a fault, it is mended well.
    return _find_needed(
        candidates, lambda some: not _is_worse(errors([*given, *some]), best, _BYPASS_GAIN)
    )


def _start_measuring(model: fx.GraphModule, sample: Batch) -> _Errors:
    row = sum(x[0].numel() if x.dim() else 1 for x in sample.tensors.values())
    head = sample.head(max(_SAMPLE_ELEMENTS // row, 2))
    # The model may take no other number of rows.
    with contextlib.suppress(Exception):
        return _Errors(model, head)
    return _Errors(model, sample)


def refine(model: fx.GraphModule, calibration: Calibration) -> None:
    bypasses: list[Remedy] = [*find_bypasses(model)]
    equalizations: list[Remedy] = [*find_equalizations(model, calibration)]
    if not bypasses and not equalizations:
        return
    errors = _start_measuring(model, calibration.sample)
    if (errors([]) <= _TOLERANCE).all() or not _is_worse(
        errors([]), errors(bypasses + equalizations), _BYPASS_GAIN
    ):
        return
    chosen = _choose(errors, equalizations, bypasses, _EQUALIZATION_GAIN)
    chosen += _choose(errors, bypasses, chosen, _BYPASS_GAIN)
    for remedy in chosen:
        remedy.apply(model, {node: node for node in model.graph.nodes})
    for node in find_observers(model):
        if not node.users:
            model.graph.erase_node(node)
    model.delete_all_unused_submodules()
    model.recompile()
