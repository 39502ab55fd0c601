"""Measures each layer and quantizer of a compiled model, and gathers them by module."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .. import array as qa
from .._interface.arrays import Array
from .._progress import Stages
from .comparison import LayerError
from .compiled import CompiledGraph, Product, Quantizer
from .padding import Padding
from .reference import Reference, ReferenceLayer, match_layers
from .results import ResultError
from .smoothing import undo_smoothing
from .statistics import (
    find_damage,
    magnitude,
    ratio,
    relative_error,
    remove_offsets,
    share_outside,
)


@dataclass
class _Parts:
    """What has been measured in one module, by the number of the value."""

    weights: dict[int, float | None] = field(default_factory=dict)
    quantizers: dict[int, float] = field(default_factory=dict)
    clipped: list[float] = field(default_factory=list)

    @property
    def numbers(self) -> list[int]:
        return sorted([*self.weights, *self.quantizers])


def _combine(errors: Collection[float | None]) -> float | None:
    """Independent errors add as squares."""
    known = [error for error in errors if error is not None]
    return math.hypot(*known) if known else None


class Measurement:
    def __init__(self, graph: CompiledGraph, inputs: Sequence[Array], padding: Padding) -> None:
        self._graph = graph
        self._inputs = inputs
        self._padding = padding
        self._modules: dict[str, _Parts] = defaultdict(_Parts)
        # The error of each value that the reference has too.
        self._accumulated: dict[int, float] = {}
        # The size of each product over that of the reference's.
        self._levels: dict[int, float] = {}
        # The axis of the channels of each layer's input, and its shape.
        self._layouts: dict[int, tuple[int, Sequence[int]]] = {}
        self._damaged: set[int] = set()

    def add_results(self, results: Sequence[ResultError]) -> None:
        for number, result in zip(self._graph.results, results, strict=True):
            self._accumulated[number] = result.error
            if result.damaged_part:
                self._damaged.add(number)

    def _compare(self, actual: qa.Tensor, expected: qa.Tensor, axis: int) -> float:
        rows = (self._padding.to_rows(x.data, axis) for x in (actual, expected))
        return relative_error(*remove_offsets(*rows))

    def add_layers(self, reference: Reference, stages: Stages) -> None:
        stages.begin("Compiling to read the layers")
        products, lookups = self._graph.find_products(), self._graph.find_lookups()
        lookups = {name: number for name, number in lookups.items() if name in reference.lookups}
        taps = [number for own in products for number in (own.input, own.result)]
        taps += [adjustment.constant for own in products for adjustment in own.adjustments]
        values = self._graph.run([*taps, *lookups.values()], self._inputs)
        for name, number in lookups.items():
            self._add_lookup(name, number, values[number], reference.lookups[name])
        pairs = match_layers(products, values, reference.layers)
        for product in stages.track("Measuring the layers", products):
            layer = pairs.get(product)
            error = self._compare_product(product, values, layer) if layer else None
            self._modules[product.module].weights[product.result] = error

    def _add_lookup(self, name: str, number: int, actual: qa.Tensor, expected: qa.Tensor) -> None:
        if actual.shape == expected.shape and (error := self._compare(actual, expected, -1)):
            self._modules[name].weights[number] = self._accumulated[number] = error

    def _compare_product(
        self, product: Product, values: Mapping[int, qa.Tensor], layer: ReferenceLayer
    ) -> float | None:
        """Returns the error that comes from the weights: both sides multiply the same input."""
        result, axis = values[product.result], layer.input_axis
        self._layouts[product.input] = axis, layer.input.shape
        x, shift = undo_smoothing(product, values, layer)
        self._accumulated[product.input] = self._compare(x + shift, layer.input, axis)
        if layer.multiply is None or (exact := layer.multiply(x)).shape != result.shape:
            return None
        # A product with a vector has no channels.
        if len(result.shape) < -axis:
            return relative_error(result, exact)
        errors = [self._compare(result, exact * gain, axis) for gain in layer.gains]
        expected = layer.multiply(layer.input - shift) * layer.gains[errors.index(min(errors))]
        self._accumulated[product.result] = self._compare(result, expected, axis)
        self._levels[product.result] = ratio(magnitude(result), magnitude(expected))
        return min(errors)

    def add_quantizers(self, leaves: Collection[str], stages: Stages) -> None:
        """Call it after `add_layers`. A quantizer inside one of `leaves` counts for that."""
        stages.begin("Compiling to read the quantizers")
        quantizers = self._graph.find_quantizers()
        # In a run of their own, since reading a quantizer's input can change how it is fused.
        values = self._graph.run((n for own in quantizers for n in own.values), self._inputs)
        holders = {*leaves, *self._modules} - {""}
        for quantizer in stages.track("Measuring the quantizers", quantizers):
            error, clipped = self._measure_quantizer(quantizer, values)
            if error == 0:
                continue  # It only copies its input, like the bounds on an embedding's indices.
            # Most inner tensors have channels that are nearly dead, which matter only if a result
            # shows it.
            if self._graph.find_after(quantizer.result, self._damaged, ()) is not None and (
                damage := find_damage(values[quantizer.result], _get_input(quantizer, values))
            ):
                error = damage.error
            # A signal that an earlier fault has shrunk is rounded away, through no fault here.
            if (before := self._graph.find_before(quantizer.result, self._levels)) is not None:
                error *= min(self._levels[before], 1.0)
            around = (name for name in holders if f"{quantizer.module}.".startswith(f"{name}."))
            parts = self._modules[max(around, key=len, default=quantizer.module)]
            parts.quantizers[quantizer.result] = error
            parts.clipped += [] if clipped is None else [clipped]

    def _measure_quantizer(
        self, quantizer: Quantizer, values: Mapping[int, qa.Tensor]
    ) -> tuple[float, float | None]:
        """Returns its relative error, and the share of the values that it clips."""
        x = _get_input(quantizer, values)
        signal = values[quantizer.signal].reshape(x.shape)
        if quantizer.includes_relu:
            signal = qa.where(x > 0, signal, 0.0)
        error = values[quantizer.result] - x
        if quantizer.earlier_rounding:
            before, after = (values[number] for number in quantizer.earlier_rounding)
            error += (after - before).reshape(error.shape)

        reader = self._graph.find_after(quantizer.result, self._layouts, ())
        axis, shape = (0, None) if reader is None else self._layouts[reader]
        if shape == x.shape:
            x, error, signal = (
                qa.Tensor(self._padding.to_rows(own.data, axis)) for own in (x, error, signal)
            )
            (signal,) = remove_offsets(signal.data)
        else:
            is_real = self._padding.find_real(x.shape)
            x, error, signal = (qa.Tensor(own.data[is_real]) for own in (x, error, signal))
        clipped = share_outside(x, *quantizer.bounds) if quantizer.bounds else None
        return ratio(magnitude(error), magnitude(signal)), clipped

    def to_rows(self) -> list[LayerError]:
        """Returns the modules in the order in which they first run."""
        every = {n for parts in self._modules.values() for n in parts.numbers}
        rows = []
        for name, parts in sorted(self._modules.items(), key=lambda item: item[1].numbers):
            weights, activations = (_combine(x.values()) for x in (parts.weights, parts.quantizers))
            # The next module's errors must not count, so the search stops in front of it.
            found = (self._graph.find_after(n, self._accumulated, every) for n in parts.numbers)
            last = max((n for n in found if n is not None), default=None)
            rows.append(
                LayerError(
                    module=name,
                    own=_combine([weights, activations]) or 0.0,
                    weights=weights,
                    activations=activations,
                    accumulated=None if last is None else self._accumulated[last],
                    clipped=max(parts.clipped, default=None),
                )
            )
        return rows


def _get_input(quantizer: Quantizer, values: Mapping[int, qa.Tensor]) -> qa.Tensor:
    x = values[quantizer.input]
    return qa.maximum(x, 0.0) if quantizer.includes_relu else x
