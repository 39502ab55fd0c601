"""Draws the fastest peer's time over qtensor's, for each network and case."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.measure import Result


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    networks = list(dict.fromkeys(result.workload.title for result in results))
    cases: dict[str, dict[str, float]] = defaultdict(dict)
    for result in results:
        for threads in result.variants:
            if ratio := result.ratio(threads):
                label = f"batch {result.workload.batch}, {threads} thread{'s' * (threads > 1)}"
                cases[label][result.workload.title] = ratio

    figure = Figure(figsize=(max(10, 1.1 * len(networks)), 3.6), layout="constrained")
    axes = figure.subplots()
    width = 0.84 / max(len(cases), 1)
    for index, (label, ratios) in enumerate(cases.items()):
        shift = (index - (len(cases) - 1) / 2) * width
        places = [networks.index(network) + shift for network in ratios]
        bars = axes.bar(places, list(ratios.values()), width, label=label)
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(
        range(len(networks)), [name.replace(", ", "\n") for name in networks], fontsize=9
    )
    axes.set(title=title, ylabel="Fastest int8 peer's time / qtensor's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(cases), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
