"""Quantizes without calibration data. Every step of an activation is chosen at run time."""

from collections.abc import Iterable

from .._batch import Batch
from .._progress import Stages
from .calibration import observe
from .choices import Choice
from .equalization import Equalization
from .formats import BYTES, Format
from .grids import PerBlock, PerToken
from .layers import Weights
from .outliers import tame_outliers
from .quantizer import Quantizer
from .rewriting import write_quantizer, write_windows
from .sites import Site
from .storing import Rounded, store


class UncalibratedQuantizer(Quantizer):
    """Its batches show only outliers and multiplies, so one short example will do."""

    def _quantize_layers(self, batches: Iterable[Batch], count: int | None, stages: Stages) -> None:
        observe(self._model, self._sites, self._layers, batches, stages.advance, self._calibration)
        choices = {}
        for site in self._sites:
            if site.is_per_token or site.can_round_windows:
                choices[site] = self._choose(site)
                write_quantizer(self._model, site, choices[site])
            else:
                site.release_weights()
        self._record_layers(choices)
        factors = {
            layer.weights: own.equalization.factors
            for site, own in choices.items()
            for layer in site.layers
        }
        for own in stages.track("Rounding weights", [x for x in self._weights if x.readers]):
            rounded = Rounded.nearest(own, factors.get(own))
            store(self._model, own, rounded, factors.get(own), is_by_block=bool(own.layers))
            for node in own.lookups:
                self._record(node, "table", True, self._name_format(own))
        write_windows(choices)

    def _choose(self, site: Site) -> Choice:
        rows = self._calibration.statistics[site].sample.rows
        equalization = Equalization(factors=tame_outliers(site, rows) if len(rows) else None)
        grid = PerBlock(site.block) if site.block else PerToken()
        return Choice(grid, equalization, 0, 0, not site.others, not site.is_per_token)

    def _choose_format(self, weights: Weights) -> Format:
        """Nothing makes up for the errors of narrow weights, so the most exposed get bytes."""
        format = super()._choose_format(weights)
        is_tied_head = bool(weights.layers and weights.lookups)
        return BYTES if self._options.is_narrow and (is_tied_head or not format.group) else format
