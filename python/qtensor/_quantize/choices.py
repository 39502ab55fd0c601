"""Lists the ways to quantize a site, with the noise and the run time that each would add."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import torch
from torch import Tensor

from .calibration import Statistics
from .equalization import Equalization, propose_factors
from .grids import SIGNED_BYTES, UNSIGNED_BYTES, Codes, Grid, PerBlock, PerToken, Static
from .layers import Layer
from .noise import (
    Sample,
    WeightNoise,
    equalize,
    estimate_rounding_noise,
    estimate_window_noise,
)
from .options import Options
from .ranges import bound_channels, clip, cover
from .sensitivity import Sensitivity
from .sites import Site

# The time that each remedy adds, as a share of that of the site and its layers.
_COST_OF_ZERO_POINTS, _COST_OF_WINDOWS, _COST_OF_UNROUNDED, _COST_OF_WIDE = 0.1, 0.3, 0.5, 1.0
_COST_OF_WINOGRAD_WIDE = 0.7
# The share of a remedy's gain that may go for speed.
_NEGLIGIBLE = 0.02
# Factors, and then shifts, are worth their op if they leave at most this share of the noise.
_WORTHWHILE = 0.85
# They are also a risk on other data, above all for a static range. So they must remove this noise.
_LEAST_GAIN, _LEAST_STATIC_GAIN = 0.001**2, 0.004**2
# The size of a token's channels varies too much to leave more than half of it to the weights. A
# static range is known better, and with 1 each of its channels has a step of its own.
_STRENGTHS, _STATIC_STRENGTHS = (0.3, 0.5), (0.3, 0.5, 0.7, 1.0)
# Fewer rows do not show how a channel varies, and a range that is fitted to them clips all others.
_ROWS_TO_SCALE, _ROWS_TO_SHIFT = 2, 8
_NOISE = attrgetter("noise")


@dataclass(frozen=True, eq=False)
class Choice:
    grid: Grid
    equalization: Equalization
    # That of the layers' input and weights, and that of the readers which are not layers.
    layers_noise: float
    others_noise: float
    # Whether those other readers get the rounded values.
    rounds_others: bool = True
    # Whether convolutions apply the grid to each of their windows.
    is_per_window: bool = False
    cost: float = 0.0

    @property
    def noise(self) -> float:
        return self.layers_noise + self.others_noise * self.rounds_others


class Chooser:
    def __init__(
        self, site: Site, statistics: Statistics, sensitivity: Sensitivity, options: Options
    ) -> None:
        self._site, self._statistics, self._options = site, statistics, options
        self._exposure = sensitivity.through_layers.get(site)
        self._others_exposure = sensitivity.through_others.get(site)
        rows = statistics.sample.rows
        shares = sensitivity.importance[site].weigh(rows)
        self._center = shares @ rows
        self._sample = Sample(rows, shares).join(self._exposure)
        self._weight_noise = WeightNoise(
            site, sensitivity, self._sample, self._center, statistics.covariance
        )

    def list_choices(self, may_choose_steps: bool) -> list[Choice]:
        """The first costs nothing. With `may_choose_steps`, any step may be a run-time one."""
        site, start = self._site, self._equalize()
        choices = [start]
        if site.block:
            return choices
        if site.is_per_token:
            lopsided = self._judge(start.equalization, UNSIGNED_BYTES)
            choices.append(replace(lopsided, cost=_COST_OF_ZERO_POINTS))

        # A finer grid may need less equalization, which spares the weights.
        milder = start.equalization.list_parts()
        widths = {SIGNED_BYTES: 0.0}
        # Kernels for groups take only bytes.
        if self._options.may_widen and site.layers and not site.group:
            wide = Codes.wide(max(x.depth for x in site.layers), self._weight_top)
            best = min((self._judge(own, wide) for own in milder), key=_NOISE)
            choices.append(self._spare_bits(replace(best, cost=_COST_OF_WIDE), start))
            widths[wide] = _COST_OF_WIDE
        if site.others:
            choices += [
                replace(own, rounds_others=False, cost=own.cost + _COST_OF_UNROUNDED)
                for own in choices
            ]
        if may_choose_steps and site.can_round_windows:
            for codes, cost in widths.items():
                best = min((self._judge_windows(own, codes) for own in milder), key=_NOISE)
                cost += _COST_OF_WINDOWS + _COST_OF_UNROUNDED * bool(site.others)
                choices.append(replace(best, cost=cost))
        return choices

    def finish(self, choice: Choice) -> Choice:
        """Narrows the range of static bytes, if the user has asked for that."""
        ranges, grid = self._options.ranges, choice.grid
        if ranges in ("auto", "minmax") or not isinstance(grid, Static) or grid.codes.bits > 8:
            return choice
        return replace(choice, grid=clip(self._statistics, choice.equalization, ranges))

    def estimate_weight_noise(self, layer: Layer, choice: Choice) -> float:
        return self._weight_noise.estimate_layer(layer, choice.equalization.factors)

    @property
    def _weight_top(self) -> int:
        return max(layer.weights.format.codes.high for layer in self._site.layers)

    def _equalize(self) -> Choice:
        site = self._site
        codes = SIGNED_BYTES if site.is_per_token else UNSIGNED_BYTES
        can_shift = not site.others and all(layer.can_take_shift for layer in site.layers)
        best = self._judge(Equalization(), codes)
        if not self._has_seen(_ROWS_TO_SCALE):
            return best
        least_gain = _LEAST_GAIN if site.is_per_token else _LEAST_STATIC_GAIN
        for shifts in (
            [None, self._propose_shifts()]
            if can_shift and self._has_seen(_ROWS_TO_SHIFT)
            else [None]
        ):
            options = [] if shifts is None else [Equalization(shifts)]
            options += (Equalization(shifts, own) for own in self._propose_factors(shifts))
            own = min((self._judge(x, codes) for x in options), key=_NOISE, default=best)
            if own.noise < _WORTHWHILE * best.noise and best.noise - own.noise > least_gain:
                best = own
        return best

    def _spare_bits(self, wide: Choice, start: Choice) -> Choice:
        """Leaves 3x3 convolutions the bits for Winograd's method, if that loses next to nothing."""
        layers = self._site.layers
        if not all(layer.suits_winograd for layer in layers):
            return wide
        codes = Codes.wide_for_winograd(max(x.depth for x in layers), self._weight_top)
        own = replace(self._judge(wide.equalization, codes), cost=_COST_OF_WINOGRAD_WIDE)
        allowed = min(_NEGLIGIBLE * (start.noise - wide.noise), _LEAST_STATIC_GAIN)
        return own if own.noise - wide.noise < allowed else wide

    def _has_seen(self, rows: int) -> bool:
        """Whether a static range rests on this many distinct rows. Run-time steps need none."""
        return self._site.is_per_token or len(self._statistics.sample.rows.sum(1).unique()) >= rows

    def _propose_shifts(self) -> Tensor:
        """A static range keeps zero for a channel that never changed, such as a flag."""
        if self._site.is_per_token:
            return self._center
        return self._center.where(self._statistics.high > self._statistics.low, 0)

    def _propose_factors(self, shifts: Tensor | None) -> Iterator[Tensor]:
        site = self._site
        if site.axis is None or not site.owns_weights:
            return
        if not site.is_per_token:
            low, high = bound_channels(self._statistics, shifts)
            magnitudes = torch.maximum(-low, high)
        else:
            # A neuron that fires for a few examples is no outlier: others fire for the next.
            magnitudes = self._sample.measure_channels(shifts, 4)
            magnitudes = magnitudes.minimum(self._statistics.usual_peaks)
        strengths = _STRENGTHS if site.is_per_token else _STATIC_STRENGTHS
        if site.layers:
            yield from propose_factors(magnitudes, self._weight_noise.columns, strengths)
        # What else reads the site or the weights has no regard for those weights' sizes.
        if site.others or any(layer.weights.lookups for layer in site.layers):
            yield from propose_factors(magnitudes, torch.ones_like(magnitudes), strengths)

    def _judge(self, equalization: Equalization, codes: Codes) -> Choice:
        layers, others = (
            equalize(x, equalization) for x in (self._exposure, self._others_exposure)
        )
        grid: Grid
        if self._site.block:
            grid = PerBlock(self._site.block)
        elif self._site.is_per_token:
            grid = PerToken(codes, has_zero_point=codes == UNSIGNED_BYTES)
        else:
            exposure = (layers or others) if self._options.ranges == "auto" else None
            grid = cover(self._statistics, equalization, codes, exposure)
        noise = estimate_rounding_noise(layers, grid)
        noise += self._weight_noise.estimate(equalization.factors)
        return Choice(grid, equalization, noise, estimate_rounding_noise(others, grid))

    def _judge_windows(self, equalization: Equalization, codes: Codes) -> Choice:
        noise = estimate_window_noise(equalize(self._exposure, equalization), codes)
        noise += self._weight_noise.estimate(equalization.factors)
        rounds_others = not self._site.others
        return Choice(PerToken(codes), equalization, noise, 0, rounds_others, is_per_window=True)
