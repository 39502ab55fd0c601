"""Settles how each site and each tensor of weights is quantized, from what was measured."""

from collections.abc import Collection

from .calibration import Calibration
from .choices import Choice, Chooser
from .formats import BYTES
from .layers import Weights
from .noise import estimate_table_noise
from .options import Options
from .promotion import choose_promotions
from .remedies import HOPELESS, choose_remedies
from .sensitivity import Sensitivity
from .sites import Site


class Planner:
    def __init__(
        self,
        calibration: Calibration,
        sensitivity: Sensitivity,
        options: Options,
        may_choose_steps: bool,
    ) -> None:
        """With `may_choose_steps`, any step may be a run-time one."""
        self._calibration, self._sensitivity, self._options = calibration, sensitivity, options
        self._may_choose_steps = may_choose_steps
        self._choosers: dict[Site, Chooser] = {}
        self._choices: dict[Site, list[Choice]] = {}
        self._times: dict[Site, int] = {}

    def add(self, site: Site) -> None:
        """Leaves out a site that is to stay in float, or that was always empty."""
        self._times[site] = self._calibration.estimate_time(site)
        # Narrow weights or activations are the user's wish, however much they lose.
        may_give_up = self._options.may_widen and self._options.weight_bits == 8
        if self._calibration.statistics[site].elements:
            self._judge(site)
            if not may_give_up or min(own.noise for own in self._choices[site]) <= HOPELESS**2:
                return
            del self._choosers[site], self._choices[site]
        site.release_weights()

    def promote(self, weights: Collection[Weights]) -> None:
        """Changes the format of the narrow weights that need a byte each."""
        noises = {x: 0 if x.layers else estimate_table_noise(x, self._sensitivity) for x in weights}
        for site, chooser in self._choosers.items():
            for layer in site.layers:
                noises[layer.weights] += chooser.estimate_weight_noise(
                    layer, self._choices[site][0]
                )
        promoted = choose_promotions(noises)
        for own in promoted:
            own.format = BYTES
        for site in self._choosers:
            if any(layer.weights in promoted for layer in site.layers):
                self._judge(site)

    def choose(self) -> dict[Site, Choice]:
        chosen = choose_remedies(self._choices, self._times)
        return {site: self._choosers[site].finish(choice) for site, choice in chosen.items()}

    def _judge(self, site: Site) -> None:
        statistics = self._calibration.statistics[site]
        self._choosers[site] = Chooser(site, statistics, self._sensitivity, self._options)
        self._choices[site] = self._choosers[site].list_choices(self._may_choose_steps)
