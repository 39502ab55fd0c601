"""A comparison's layers as a figure, whose size does not grow with their number."""

import math
from collections.abc import Sequence

from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .comparison import LayerError
from .tables import format_name

# Up to this many layers each have their name. Of more, only the worst do.
_MAX_NAMES = 30
_NUM_WORST = 12
_MAX_NAME_WIDTH = 44
# Each axis reaches at least this far, so that a harmless share makes a short bar.
_LEAST_EXTENT = 0.05


def _choose_named(layers: Sequence[LayerError]) -> list[int]:
    """Returns the positions of the worst layers, as far as their names do not overlap."""
    if len(layers) <= _MAX_NAMES:
        return list(range(len(layers)))
    chosen: list[int] = []
    for position in sorted(range(len(layers)), key=lambda index: -layers[index].own):
        if all(abs(position - other) >= len(layers) / _MAX_NAMES for other in chosen):
            chosen.append(position)
    return sorted(chosen[:_NUM_WORST])


def plot_layers(layers: Sequence[LayerError]) -> Figure:
    size = (10, 1.5 + 0.2 * min(len(layers), _MAX_NAMES))
    figure, (own, accumulated, clipping) = pyplot.subplots(
        1, 3, sharey=True, width_ratios=(2, 2, 1), figsize=size, layout="constrained"
    )
    positions = range(len(layers))
    panels = [
        (own, "own", "Own error", "C1"),
        (accumulated, "accumulated", "Accumulated error", "C0"),
        (clipping, "clipped", "Clipped values", "C3"),
    ]
    for axes, measure, title, color in panels:
        shares = (getattr(row, measure) for row in layers)
        lengths = [x if x is not None and math.isfinite(x) else math.nan for x in shares]
        # Gaps between thin bars would shimmer.
        axes.barh(positions, lengths, height=0.8 if len(layers) <= _MAX_NAMES else 1, color=color)
        extent = max([_LEAST_EXTENT, *(1.05 * x for x in lengths if not math.isnan(x))])
        axes.set(xlabel=title, xlim=(0, extent))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])

    named = _choose_named(layers)
    names = [format_name(layers[position].module, _MAX_NAME_WIDTH) for position in named]
    own.set_yticks(named, names, parse_math=False)
    own.set_ylim(max(len(layers), 1) - 0.5, -0.5)
    if len(named) < len(layers):
        figure.suptitle(f"{len(layers)} layers from input to output, with the worst ones named")
    return figure
