"""Writes the chosen quantizers, and the codes of the weights, into the graph."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx

from .calibration import Calibration
from .choices import Choice
from .editing import add_buffer, insert
from .equalization import Equalization
from .group_feedback import Feedback, round_groups_with_feedback
from .layers import Layer, Weights
from .rounding import choose_steps, round_to_nearest, round_with_feedback
from .sensitivity import Sensitivity
from .sites import Site
from .storing import Rounded, store
from .windows import round_each_window

_ATEN = torch.ops.aten


def write_quantizer(model: fx.GraphModule, site: Site, choice: Choice) -> None:
    layers = [layer.node for layer in site.layers]
    others = site.others if choice.rounds_others else []
    if not layers and not others:
        return
    # In reports and comparisons, a quantizer belongs to the first layer that reads it.
    first, place = min(layers + others), min(layers, default=site.tensor)

    def add(role: str, values: Tensor | None) -> fx.Node | None:
        if values is None or site.axis is None:
            return None
        return add_buffer(model, place, role, values.view(-1, *[1] * (-1 - site.axis)))

    def quantize(x: Any, *equalization: Any) -> Any:
        x = Equalization(*equalization).apply(x)
        return x if choice.is_per_window else choice.grid.round(x)

    shifts = add("input_shifts", choice.equalization.shifts)
    factors = add("input_factors", choice.equalization.factors)
    rounded = insert(first, quantize, site.tensor, shifts, factors, like=site.tensor, place=place)
    for layer in site.layers:
        layer.node.update_arg(layer.op.input, rounded)
    if others and factors is not None:
        undo = _ATEN.div.Tensor
        rounded = insert(min(others), undo, rounded, factors, like=site.tensor, place=place)
    for node in others:
        node.replace_input_with(site.tensor, rounded)


def write_windows(choices: Mapping[Site, Choice]) -> None:
    """Comes last, since it replaces the convolutions that get a step for each window."""
    for site, choice in choices.items():
        if choice.is_per_window:
            for layer in site.layers:
                round_each_window(layer.node, layer.windows, choice.grid)


class WeightWriter:
    def __init__(
        self,
        model: fx.GraphModule,
        calibration: Calibration,
        sensitivity: Sensitivity,
        choices: Mapping[Site, Choice],
    ) -> None:
        self._model, self._calibration, self._choices = model, calibration, choices
        self._importance, self._gradients = sensitivity.importance, sensitivity.of_results
        self._sites = {layer: site for site in choices for layer in site.layers}

    def write(self, weights: Weights) -> None:
        """Gives all the readers of `weights` one buffer of codes."""
        layers, format = weights.layers, weights.format
        factors = self._get_equalization(layers[0]).factors if layers else None
        values = weights.equalize(factors)
        if not layers:
            rounded = Rounded.nearest(weights, None)
        elif format.group:
            feedback = self._plan_feedback(weights, format.group, factors)
            rounded = Rounded(format, *round_groups_with_feedback(values, feedback, format.codes))
        else:
            top = format.codes.high
            steps = choose_steps(values, weights.axis, top)
            rounded = Rounded(format, self._round(layers, values / steps, top), steps)
        is_by_block = any(self._sites[layer].block for layer in layers)
        store(self._model, weights, rounded, factors, is_by_block=is_by_block)
        for layer in layers:
            self._correct_bias(layer, rounded.values)

    def _get_equalization(self, layer: Layer) -> Equalization:
        return self._choices[self._sites[layer]].equalization

    def _get_inputs(self, layer: Layer) -> Tensor:
        """Returns what a row of the weights multiplies, as [samples, channels, taps]."""
        calibration = self._calibration
        sample = calibration.windows.get(layer) or calibration.statistics[self._sites[layer]].sample
        return torch.unflatten(sample.rows, 1, (-1, math.prod(layer.kernel)))

    def _weigh(self, layer: Layer, inputs: Tensor) -> Tensor:
        return self._importance[self._sites[layer]].weigh(inputs.flatten(1))

    def _equalize(self, layer: Layer, inputs: Tensor) -> Tensor:
        equalized: Tensor = self._get_equalization(layer).apply(inputs.mT).mT
        return equalized

    def _round(self, layers: list[Layer], weights: Tensor, top: int) -> Tensor:
        if any(not x.is_dense or x.groups != layers[0].groups for x in layers):
            return round_to_nearest(weights, top)
        samples = []
        for layer in layers:
            inputs = self._get_inputs(layer)
            rows, shares = self._equalize(layer, inputs).flatten(1), self._weigh(layer, inputs)
            if layer.bias is not None:
                rows = rows - shares @ rows
            samples.append(rows * shares.sqrt()[:, None])
        blocks = layers[0].to_blocks(weights).flatten(2)
        inputs = torch.cat(samples).unflatten(1, (len(blocks), -1)).transpose(0, 1)
        return round_with_feedback(blocks, inputs, top).reshape(weights.shape)

    def _plan_feedback(
        self, weights: Weights, group: int, factors: Tensor | None
    ) -> list[Feedback]:
        """Each reader of the weights counts by how far its errors move the results."""
        terms, count = [], 0.0
        for layer in weights.layers:
            covariance = self._calibration.statistics[self._sites[layer]].covariance
            assert covariance is not None
            gain = float(self._gradients.get(layer.node, torch.zeros(())).square().sum()) or 1
            terms.append([gain * x for x in covariance.estimate(factors, layer.bias is not None)])
            count += covariance.count
        # Errors that cancel in a layer do not in a lookup.
        for node in filter(self._gradients.__contains__, weights.lookups):
            gains = (self._gradients[node] * (1 if factors is None else factors)).square()
            terms.append([x.diag() for x in gains.split([len(x) for x in terms[0]])])
        pieces = (functools.reduce(torch.add, own) for own in zip(*terms, strict=True))
        return [Feedback.of(piece, count, group) for piece in pieces]

    def _correct_bias(self, layer: Layer, rounded: Tensor) -> None:
        """Makes the layer exact at the center of its inputs, which also undoes their shift."""
        if layer.bias is None:
            return
        inputs = self._get_inputs(layer)
        center = torch.tensordot(self._weigh(layer, inputs), inputs, 1)

        def multiply(weights: Tensor, x: Tensor) -> Tensor:
            blocks = layer.to_blocks(weights).flatten(2)
            return (blocks @ x.reshape(len(blocks), -1, 1)).flatten()

        exact = multiply(layer.weights.values, center)
        bias = layer.bias + (exact - multiply(rounded, self._equalize(layer, center)))
        node, arguments = layer.node, layer.node.args
        node.args = *arguments[:2], add_buffer(self._model, node, "bias", bias), *arguments[3:]
