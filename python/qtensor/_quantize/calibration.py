"""Runs the float model on the calibration data, and keeps what later steps need of that."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._capture.lock import exclusive_capture
from .._layers import packet_of
from .attention import count_multiplies, would_lose_channel
from .batches import run_batch
from .covariance import Covariance
from .graph import find_downstream, is_float, module_of
from .grids import LEAST_STEP
from .layers import Layer
from .recurrent import count_recurrent_multiplies
from .sampling import Reservoir
from .sites import Site

_ZEROS = (torch.ops.aten.zeros, torch.ops.aten.zeros_like, torch.ops.aten.new_zeros)
_BATCHES_KEPT = 4
# A channel that is silent in an example counts as this share of the median one.
_LEAST_PEAK_SHARE = 1e-3
# Rounding, storing and loading an element takes about as long as this many integer multiplies.
_MULTIPLIES_PER_ELEMENT = 64


@dataclass
class Statistics:
    """What a site has held: the extremes of each channel, and a sample of its rows."""

    low: Tensor = field(default_factory=lambda: torch.tensor(math.inf))
    high: Tensor = field(default_factory=lambda: torch.tensor(-math.inf))
    sample: Reservoir = field(default_factory=Reservoir)
    # Only for weights with groups.
    covariance: Covariance | None = None

    # The sums, over the examples, of the magnitude of each channel and of its logarithm.
    _log_peaks: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))
    _peaks: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))
    examples: int = 0
    elements: int = 0

    def add(self, rows: Tensor) -> None:
        """Takes [examples, ..., channels]."""
        positions = list(range(1, rows.dim()))
        low, high = rows[:, None].amin(positions), rows[:, None].amax(positions)
        self.low = torch.minimum(self.low, low.amin(0))
        self.high = torch.maximum(self.high, high.amax(0))
        peaks = torch.maximum(-low, high).double()
        self._peaks = self._peaks + peaks.sum(0)
        least = _LEAST_PEAK_SHARE * peaks.median(1, keepdim=True).values + LEAST_STEP
        self._log_peaks = self._log_peaks + peaks.maximum(least).log().sum(0)
        self.examples += len(rows)
        self.elements += rows.numel()
        self.sample.add_rows(rows)

    @property
    def usual_peaks(self) -> Tensor:
        """The magnitude of each channel in a typical example. A few large ones hardly move it."""
        return (self._log_peaks / self.examples).exp()

    @property
    def variability(self) -> float:
        """How many times a channel's magnitude is above that in a typical example."""
        magnitudes = torch.maximum(-self.low, self.high)
        shares = (self._peaks / self.examples / magnitudes)[magnitudes > 0]
        return 1 / float(shares.mean()) if len(shares) else 1.0


class KeptBatch(NamedTuple):
    norm: float
    multiplies: int
    batch: Batch


@dataclass
class Calibration:
    statistics: dict[Site, Statistics] = field(default_factory=lambda: defaultdict(Statistics))
    # The windows of each convolution that has more than one tap.
    windows: dict[Layer, Reservoir] = field(default_factory=lambda: defaultdict(Reservoir))
    # Of each layer and each product of activations, over all the batches.
    multiplies: Counter[fx.Node] = field(default_factory=Counter)
    # The products of activations that would lose a channel, as scores beside boxes in pixels.
    fragile: set[fx.Node] = field(default_factory=set)
    # The batches with the largest values, which fill the most of each range.
    batches: list[KeptBatch] = field(default_factory=list)

    def estimate_time(self, site: Site) -> int:
        """Returns the time of a site and its layers, in that of one multiply."""
        multiplies = sum(self.multiplies[layer.node] for layer in site.layers)
        return multiplies + _MULTIPLIES_PER_ELEMENT * self.statistics[site].elements


class Runner(fx.Interpreter):
    """Runs an exported model op by op, and is called as the model is."""

    def __init__(self, model: fx.GraphModule) -> None:
        super().__init__(model)
        self.extra_traceback = False
        self._in_spec: Any = model._in_spec

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        ordered = [keywords[name] for name in self._in_spec.child(1).context]
        inputs = pytree.tree_leaves((arguments, ordered))
        # While another thread exports, PyTorch intercepts every call of a module.
        with exclusive_capture():
            # The graph calls its guards too, but only after its inputs have been observed.
            self.module.get_submodule("_guards_fn")(*inputs)
            return self.run(*inputs, enable_io_processing=False)


class _NotFinite(Exception):
    """Holds the node that was about to read such a value."""


class _Observer(Runner):
    def __init__(
        self,
        model: fx.GraphModule,
        sites: Iterable[Site],
        layers: Iterable[Layer],
        calibration: Calibration,
    ) -> None:
        super().__init__(model)
        self.calibration = calibration
        self._layers = {layer.node: layer for layer in layers}
        self._sites: dict[fx.Node, list[Site]] = defaultdict(list)
        for site in sites:
            self._sites[site.tensor].append(site)

    def run_node(self, node: fx.Node) -> Any:
        result, calibration = super().run_node(node), self.calibration
        if layer := self._layers.get(node):
            calibration.multiplies[node] += layer.count_multiplies(self.env[layer.input], result)
        elif count := (
            count_multiplies(node, self.env, result) or count_recurrent_multiplies(node, self.env)
        ):
            calibration.multiplies[node] += count
            if would_lose_channel(node, self.env):
                calibration.fragile.add(node)
        for site in self._sites.get(node, ()):
            if result.numel():
                self._observe(site, result)
        return result

    def _observe(self, site: Site, x: Tensor) -> None:
        statistics = self.calibration.statistics[site]
        rows = site.put_channels_last(x)
        # A matrix of tokens does not tell where one example ends.
        statistics.add(rows[None] if site.is_per_token and rows.dim() == 2 else rows)
        if not (statistics.low.isfinite().all() and statistics.high.isfinite().all()):
            raise _NotFinite(site.readers[0])
        if statistics.covariance:
            statistics.covariance.add(rows.flatten(0, -2))
        for layer in site.layers:
            if layer.is_dense and math.prod(layer.kernel) > 1:
                self.calibration.windows[layer].add_windows(layer.windows.view(x))


def observe(
    model: fx.GraphModule,
    sites: Sequence[Site],
    layers: Collection[Layer],
    batches: Iterable[Batch],
    on_batch: Callable[[], None],
    calibration: Calibration,
) -> None:
    """Adds to `calibration` what the batches show."""
    observer: Any = _Observer(model, sites, layers, calibration)
    for index, batch in enumerate(batches):
        before = calibration.multiplies.total()
        try:
            run_batch(observer, batch, index)
        except _NotFinite as error:
            what = f"the input or the weights of module {module_of(error.args[0]) or '(model)'}"
            raise ValueError(f"on calibration batch {index}, {what} are not finite") from None
        norm = sum(float(x.double().nan_to_num(0, 0, 0).norm()) for x in batch.tensors.values())
        kept = KeptBatch(norm, calibration.multiplies.total() - before, batch.copy())
        largest = sorted([*calibration.batches, kept], key=lambda own: -own.norm)
        calibration.batches = largest[:_BATCHES_KEPT]
        on_batch()


def calibrate(
    model: fx.GraphModule,
    sites: Sequence[Site],
    layers: Collection[Layer],
    batches: Iterable[Batch],
    on_batch: Callable[[], None],
) -> Calibration:
    """Observes the batches, and refuses them if they show no range."""
    calibration = Calibration()
    for site in sites:
        if site.group:
            calibration.statistics[site].covariance = Covariance(site.layers[0].depth, site.group)
    observe(model, sites, layers, batches, on_batch, calibration)
    if calibration.batches[0].norm == 0:
        raise ValueError("the calibration data is all zeros, and so shows no range")
    _require_ranges(model.graph, layers, {site: calibration.statistics[site] for site in sites})
    return calibration


def _require_ranges(
    graph: fx.Graph, layers: Collection[Layer], statistics: Mapping[Site, Statistics]
) -> None:
    """Refuses an input that shows no range. A layer's zeros, or a first state, are the model's."""
    blanks = [node for node in graph.nodes if packet_of(node.target) in _ZEROS]
    explained = find_downstream(graph, [*blanks, *(layer.node for layer in layers)])
    for source in filter(is_float, graph.find_nodes(op="placeholder")):
        reached = find_downstream(graph, [source]) - explained
        for site, own in statistics.items():
            is_zero = not own.low.any() and not own.high.any()
            if is_zero and site.tensor in reached and not site.is_per_token:
                raise ValueError(
                    f"in every calibration batch, the input {source.name!r} reaches module "
                    f"{module_of(site.readers[0]) or '(model)'} as all zeros, and so shows no "
                    "range; if that is so in use too, name the module in keep_float, or pass "
                    'activations="per_token"'
                )
