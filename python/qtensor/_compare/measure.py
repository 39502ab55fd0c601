"""Measures each layer and quantizer of a compiled model, and gathers them by module."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .. import array as qa
from .._interface.arrays import Array
from .comparison import LayerError
from .compiled import CompiledGraph, Quantizer
from .reference import ReferenceLayer, match_layers
from .statistics import find_damage, magnitude, match_channels, ratio, relative_error, share_outside

# Well above the error of weights that are only rounded.
_MAX_MISFIT = 0.25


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
    def __init__(self, graph: CompiledGraph, inputs: Sequence[Array]) -> None:
        self._graph = graph
        self._inputs = inputs
        self._modules: dict[str, _Parts] = defaultdict(_Parts)
        # The error of each value that the reference has too.
        self._accumulated: dict[int, float] = {}
        # The size of each product over that of the reference's.
        self._levels: dict[int, float] = {}
        self._damaged: set[int] = set()

    def add_results(self, errors: Sequence[float], damaged: Collection[int]) -> None:
        """`damaged` has the indices of the results that have a damaged part."""
        self._accumulated.update(zip(self._graph.results, errors, strict=True))
        self._damaged = {self._graph.results[index] for index in damaged}

    def add_products(self, layers: Sequence[ReferenceLayer]) -> None:
        products = self._graph.find_products()
        taps = (number for own in products for number in (own.input, own.result))
        values = self._graph.run(taps, self._inputs)
        pairs = match_layers(products, values, layers)
        for product in products:
            x, result, error = values[product.input], values[product.result], None
            if layer := pairs.get(product):
                x = _undo_equalization(x, result, layer)
                self._accumulated[product.input] = relative_error(x, layer.input)
                error = self._compare_product(product.result, result, x, layer)
            self._modules[product.module].weights[product.result] = error

    def _compare_product(
        self, number: int, result: qa.Tensor, x: qa.Tensor, layer: ReferenceLayer
    ) -> float | None:
        """Returns the error that comes from the weights: both sides multiply the same `x`."""
        if layer.multiply is None or (exact := layer.multiply(x)).shape != result.shape:
            return None
        errors = [relative_error(result, exact * gain) for gain in layer.gains]
        expected = layer.multiply(layer.input) * layer.gains[errors.index(min(errors))]
        self._accumulated[number] = relative_error(result, expected)
        self._levels[number] = ratio(magnitude(result), magnitude(expected))
        return min(errors)

    def add_quantizers(self, leaves: Collection[str]) -> None:
        """Call it after `add_products`. A quantizer inside one of `leaves` counts for that."""
        quantizers = self._graph.find_quantizers()
        # In a run of their own, since reading a quantizer's input can change how it is fused.
        values = self._graph.run((n for own in quantizers for n in own.values), self._inputs)
        holders = {*leaves, *self._modules} - {""}
        for quantizer in quantizers:
            error, clipped = _measure_quantizer(quantizer, values)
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


def _undo_equalization(x: qa.Tensor, result: qa.Tensor, layer: ReferenceLayer) -> qa.Tensor:
    """`quantize` may scale the channels of a layer's input, and its weights the other way."""
    if layer.multiply is None:
        return x
    unscaled = match_channels(x, layer.input, layer.input_axis)
    if relative_error(unscaled, x) == 0:
        return x

    def misfit(candidate: qa.Tensor) -> float:
        assert layer.multiply is not None
        if (exact := layer.multiply(candidate)).shape != result.shape:
            return math.inf
        return min(relative_error(result, exact * gain) for gain in layer.gains)

    # A fault in the weights leaves a misfit either way.
    return unscaled if misfit(unscaled) < min(misfit(x), _MAX_MISFIT) else x


def _get_input(quantizer: Quantizer, values: Mapping[int, qa.Tensor]) -> qa.Tensor:
    x = values[quantizer.input]
    return qa.maximum(x, 0.0) if quantizer.includes_relu else x


def _measure_quantizer(
    quantizer: Quantizer, values: Mapping[int, qa.Tensor]
) -> tuple[float, float | None]:
    """Returns its relative error, and the share of the values that it clips."""
    x, signal = _get_input(quantizer, values), values[quantizer.signal]
    if quantizer.includes_relu:
        signal = qa.where(x > 0, signal, 0.0)
    error = values[quantizer.result] - x
    if quantizer.earlier_rounding:
        before, after = (values[number] for number in quantizer.earlier_rounding)
        error += (after - before).reshape(error.shape)
    clipped = share_outside(x, *quantizer.bounds) if quantizer.bounds else None
    return ratio(magnitude(error), magnitude(signal)), clipped
