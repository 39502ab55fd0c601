"""The steps that take an exported float model to a quantized one, in order."""

import math
from collections.abc import Iterable, Mapping

import torch
from torch import fx

from .._batch import Batch
from .._progress import Stages
from .attention import quantize_product
from .calibration import Calibration, calibrate
from .choices import Choice
from .editing import remove_unread
from .formats import BYTES, Format
from .graph import find_activations, find_inexact, is_within, module_of
from .grids import PerToken
from .joins import drop_eps_at_joins
from .layers import Weights, find_weights, select_weights
from .noise import estimate_table_noise
from .options import Options
from .planning import Planner
from .recurrent import find_recurrent, quantize_recurrent
from .remedies import HOPELESS
from .rewriting import WeightWriter, write_quantizer, write_windows
from .sensitivity import Sensitivity, measure_sensitivity
from .sites import Site, find_sites, has_tokens
from .spelling import respell
from .summary import QuantizationSummary, QuantizedLayer

# Products of activations stay in float while they are a smaller share of the multiplies.
_LEAST_ATTENTION_SHARE = 0.01
_ASKED_FOR_FLOAT, _NEEDS_FLOAT = ("kept in float",), ("left in float",)


class Quantizer:
    """Rewrites `model` in place."""

    def __init__(self, model: fx.GraphModule, options: Options) -> None:
        self._model, self._options = model, options
        respell(model)
        graph, found = model.graph, find_weights(model)
        self._in_float = {node for node in graph.nodes if is_within(node, options.keep_float)}
        self._layers = sorted((x for own in found for x in own.layers), key=lambda x: x.node)
        self._weights = select_weights(found, self._in_float)
        self._recurrent = find_recurrent(model)
        self._check_weights()
        for own in self._weights:
            own.format = self._choose_format(own)
        readers = [node for own in found for node in own.readers]
        self._inexact = find_inexact(graph, [*readers, *self._recurrent])
        self._is_per_token = options.activations in ("per_token", "per_block") or (
            options.activations == "auto" and has_tokens(graph, self._layers)
        )
        self._sites = find_sites(graph, self._layers, self._in_float, self._is_per_token)
        self._cut_into_blocks()
        self._calibration = Calibration()
        self._rows: dict[fx.Node, QuantizedLayer] = {}

    def _check_weights(self) -> None:
        if not self._weights and self._in_float.issuperset(self._recurrent):
            outside = " outside keep_float" if self._options.keep_float else ""
            raise ValueError(f"the model has no float convolution or linear layer{outside}")
        for own in self._weights:
            if not torch.stack(own.values.aminmax()).isfinite().all():
                module = module_of(own.readers[0]) or "(model)"
                raise ValueError(f"the weights of module {module} are not finite")

    def _choose_format(self, weights: Weights) -> Format:
        return self._options.choose_format(weights)

    def _cut_into_blocks(self) -> None:
        options = self._options
        if options.activations == "per_block" or (options.may_widen and options.has_groups):
            for site in self._sites:
                if site.is_per_token and all(x.weights.is_matrix for x in site.layers):
                    site.block = options.fit_block(site.layers[0].depth)

    def run(
        self, batches: Iterable[Batch], count: int | None, stages: Stages
    ) -> QuantizationSummary:
        model = self._model
        noise = self._quantize_layers(batches, count, stages)
        self._record_recurrent()
        self._rewrite_products()
        rows = tuple(self._rows[node] for node in sorted(self._rows))
        for node in self._recurrent:
            if self._rows[node].is_integer:
                quantize_recurrent(model, node, self._options.weight_top)
        model.graph.eliminate_dead_code()
        drop_eps_at_joins(model.graph)
        remove_unread(model)
        return QuantizationSummary(rows, None if noise is None else math.sqrt(noise))

    def _quantize_layers(
        self, batches: Iterable[Batch], count: int | None, stages: Stages
    ) -> float | None:
        """Returns the noise of the layers and the tables, if that is known."""
        model = self._model
        stages.begin("Calibrating", count)
        self._calibration = calibrate(model, self._sites, self._layers, batches, stages.advance)

        stages.begin("Measuring")
        lookups = [node for own in self._weights for node in own.lookups]
        sensitivity = measure_sensitivity(model, self._sites, lookups, self._calibration.batches)
        choices = self._choose_for_sites(sensitivity, stages)
        self._record_layers(choices)
        noise = sum(own.noise for own in choices.values()) + self._choose_tables(sensitivity)
        self._rewrite_layers(choices, sensitivity, stages)
        return noise

    def _choose_for_sites(self, sensitivity: Sensitivity, stages: Stages) -> dict[Site, Choice]:
        planner = Planner(self._calibration, sensitivity, self._options, self._is_per_token)
        for site in stages.track("Choosing remedies", self._sites):
            planner.add(site)
        if self._options.is_narrow:
            planner.promote(self._weights)
        return planner.choose()

    def _choose_tables(self, sensitivity: Sensitivity) -> float:
        """Returns the noise of the tables. That of a tied one counts as its layer's."""
        total = 0.0
        for own in [x for x in self._weights if x.lookups]:
            noise = 0.0 if own.layers else estimate_table_noise(own, sensitivity)
            if noise > HOPELESS**2 and own.format == BYTES:
                while own.lookups:
                    self._record(own.lookups.pop(), "table", False, _NEEDS_FLOAT)
            for node in own.lookups:
                self._record(node, "table", True, self._name_format(own), noise / len(own.lookups))
                total += noise / len(own.lookups)
        return total

    def _rewrite_layers(
        self, choices: Mapping[Site, Choice], sensitivity: Sensitivity, stages: Stages
    ) -> None:
        for site, choice in choices.items():
            write_quantizer(self._model, site, choice)
        writer = WeightWriter(self._model, self._calibration, sensitivity, choices)
        for own in stages.track("Rounding weights", [x for x in self._weights if x.readers]):
            writer.write(own)
        write_windows(choices)

    def _rewrite_products(self) -> None:
        multiplies, activations = self._calibration.multiplies, find_activations(self._model.graph)
        products = [node for node in multiplies if node in activations and node not in self._rows]
        share = sum(multiplies[node] for node in products) / (multiplies.total() or 1)
        if (is_wanted := self._options.integer_attention) is None:
            is_wanted = self._options.activations != "static" and share >= _LEAST_ATTENTION_SHARE
        # A product of masks, counts or positions is exact, and later ops may rely on that.
        roundable = self._inexact - self._in_float - self._calibration.fragile
        for node in products:
            is_chosen = is_wanted(node) if callable(is_wanted) else is_wanted
            is_integer = is_chosen and node in roundable and quantize_product(node)
            self._record(node, "attention", is_integer)

    def _record_layers(self, choices: Mapping[Site, Choice]) -> None:
        for node in (layer.node for layer in self._layers):
            why = _ASKED_FOR_FLOAT if node in self._in_float else _NEEDS_FLOAT
            self._record(node, "layer", False, why)
        for site, choice in choices.items():
            for layer in site.layers:
                noise = choice.noise / len(site.layers)
                remedies = _name_remedies(choice) + self._name_format(layer.weights)
                self._record(layer.node, "layer", True, remedies, noise)

    def _name_format(self, weights: Weights) -> tuple[str, ...]:
        is_promoted = weights.format != self._options.choose_format(weights)
        return ("8-bit weights",) if is_promoted else ()

    def _record_recurrent(self) -> None:
        for node in self._recurrent:
            is_kept = node in self._in_float
            self._record(node, "layer", not is_kept, _ASKED_FOR_FLOAT if is_kept else ())

    def _record(
        self,
        node: fx.Node,
        kind: str,
        is_integer: bool,
        remedies: tuple[str, ...] = (),
        noise: float = 0.0,
    ) -> None:
        multiplies = self._calibration.multiplies[node]
        self._rows[node] = QuantizedLayer(
            module_of(node), kind, is_integer, remedies, math.sqrt(noise), multiplies
        )


def _name_remedies(choice: Choice) -> tuple[str, ...]:
    grid = choice.grid
    applied = {
        "equalized": choice.equalization.factors is not None,
        "centered": choice.equalization.shifts is not None,
        "zero point for each token": isinstance(grid, PerToken) and grid.has_zero_point,
        "step for each window": choice.is_per_window,
        "unrounded for other readers": not choice.rounds_others,
        "wide input": grid.codes.bits > 8,
    }
    return tuple(name for name, is_applied in applied.items() if is_applied)
