"""Quantizes without calibration data. Every step of an activation is chosen at run time."""

from collections.abc import Iterable

from .._batch import Batch
from .._progress import Stages
from .calibration import observe
from .choices import Choice
from .equalization import Equalization
from .grids import PerBlock, PerToken
from .layers import Weights
from .quantizer import Quantizer
from .rewriting import write_quantizer, write_windows
from .sites import Site
from .storing import Format, Rounded, store


class UncalibratedQuantizer(Quantizer):
    """Its batches only count the multiplies, so one short example will do."""

    def _quantize_layers(self, batches: Iterable[Batch], count: int | None, stages: Stages) -> None:
        self._calibration = observe(self._model, [], self._layers, batches, stages.advance)
        choices = {}
        for site in self._sites:
            if site.is_per_token or site.can_round_windows:
                choices[site] = self._choose(site)
                write_quantizer(self._model, site, choices[site])
            else:
                site.release_weights()
        self._record_layers(choices)
        for own in stages.track("Rounding weights", [x for x in self._weights if x.readers]):
            rounded = Rounded.nearest(own.values, own.axis, self._choose_format(own))
            store(self._model, own, own.layers, rounded, is_by_block=bool(own.layers))
            for node in own.lookups:
                self._record(node, "table", True)
        write_windows(choices)

    @staticmethod
    def _choose(site: Site) -> Choice:
        grid = PerBlock(site.block) if site.block else PerToken()
        return Choice(grid, Equalization(), 0, 0, not site.others, not site.is_per_token)

    def _choose_format(self, weights: Weights) -> Format:
        """Nothing makes up for the errors of narrow weights, so only groups get those."""
        format = self._options.choose_format(weights)
        is_head = bool(weights.layers and weights.lookups)
        if self._options.has_groups and (is_head or not format.group):
            return Format(8)
        return format
