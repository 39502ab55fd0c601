"""Measures how much each tensor's errors move the model's results, in one backward pass.

To first order, rounding errors `d` of a tensor with gradients `g` add `sum((g * d)**2)` to the
squared error of the results. So any way to quantize a tensor is judged without running the model.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._layers import packet_of
from .calibration import KeptBatch, Runner
from .graph import find_readers
from .importance import Importance
from .probes import make_probes
from .sampling import take_rows
from .sites import Site

_ATEN = torch.ops.aten
_STAIRCASES = (_ATEN.round, _ATEN.floor, _ATEN.ceil, _ATEN.trunc, _ATEN.sign, _ATEN.floor_divide)
# The batches are cut to about this many multiplies, which bounds both time and memory.
_MULTIPLIES = 3e10
_ROWS = 256


class Exposure(NamedTuple):
    """Some rows of a tensor, with gradients that are scaled to stand for all of its rows."""

    rows: Tensor
    gradients: Tensor


@dataclass
class Sensitivity:
    """What has no entry has no effect on the results."""

    through_layers: dict[Site, Exposure] = field(default_factory=dict)
    through_others: dict[Site, Exposure] = field(default_factory=dict)
    importance: dict[Site, Importance] = field(default_factory=lambda: defaultdict(Importance))
    # For each channel of the result of a layer or a lookup, the norm of its gradients.
    of_results: dict[fx.Node, Tensor] = field(default_factory=dict)
    # For each lookup, the sum of its squared gradients, each times the squared peak of its row.
    of_rows: dict[fx.Node, float] = field(default_factory=lambda: defaultdict(float))


class _Tape(Runner):
    """Runs a model under autograd, with hooks that fill in `sensitivity`."""

    def __init__(
        self,
        model: fx.GraphModule,
        sites: Sequence[Site],
        lookups: Iterable[fx.Node],
        is_local: bool,
    ) -> None:
        """With `is_local`, the result of each op that reads a site is one of the model's."""
        super().__init__(model)
        self.sensitivity = Sensitivity()
        # By node, on each batch. An operand of the likes of `argmax` and `>` counts as a result.
        self.results: dict[fx.Node, list[Tensor]] = defaultdict(list)
        self._is_local = is_local
        self._generator = torch.Generator().manual_seed(0)
        self._rows = _ROWS
        self._axes = dict.fromkeys(lookups, -1)
        self._sites: dict[fx.Node, list[tuple[Site, bool]]] = defaultdict(list)
        self._views: dict[tuple[Site, bool], Tensor] = {}
        for site in sites:
            for layer in site.layers:
                self._axes[layer.node] = layer.axis
                self._sites[layer.node].append((site, True))
            for reader in site.others:
                self._sites[reader].append((site, False))

    def record(self, batches: Iterable[tuple[Batch, Batch]]) -> None:
        """Runs the first of each pair, or the second if the model takes no fewer rows."""
        pairs = list(batches)
        self._rows = _ROWS // len(pairs)
        for head, whole in pairs:
            with contextlib.suppress(Exception):
                self._views = {}
                head.run(self)
                continue
            self._views = {}
            whole.run(self)

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        value = super().get_attr(target, args, kwargs)
        return value.detach() if isinstance(value, Tensor) else value

    def run_node(self, node: fx.Node) -> Any:
        # The layers and the other readers of a site get a view each, which has its own gradient.
        views = {key[0].tensor: self._view(*key) for key in self._sites.get(node, ())}
        originals = {tensor: self.env[tensor] for tensor in views}
        self.env.update(views)
        is_differentiable = packet_of(node.target) not in _STAIRCASES and (
            getattr(node.target, "namespace", "aten") == "aten"
        )
        with torch.set_grad_enabled(is_differentiable):
            result = super().run_node(node)
        if node.op == "output" or not any(map(_has_gradient, pytree.tree_leaves(result))):
            for source in node.all_input_nodes:
                if node.op == "output" or node in find_readers(source):
                    self._add_result(source, self.env[source])
        self.env.update(originals)

        if node in self._axes:
            result = _track(result)
            result.register_hook(partial(self._on_result_gradient, node))
            if packet_of(node.target) is _ATEN.embedding:
                peaks = result.detach().abs().amax(-1, keepdim=True)
                result.register_hook(partial(self._on_lookup_gradient, node, peaks))
        if self._is_local:
            if views or node in self._axes:
                self._add_result(node, result)
            result = pytree.tree_map_only(Tensor, Tensor.detach, result)
        return result

    def _add_result(self, node: fx.Node, x: Any) -> None:
        if _has_gradient(x) and not any(own is x for own in self.results[node]):
            self.results[node].append(x)

    def _view(self, site: Site, is_for_layers: bool) -> Tensor:
        if (key := (site, is_for_layers)) not in self._views:
            x, found = self.env[site.tensor], self.sensitivity
            exposures = found.through_layers if is_for_layers else found.through_others
            self._views[key] = _track(x)
            self._views[key].register_hook(partial(self._on_gradient, exposures, site, x.detach()))
        return self._views[key]

    def _on_result_gradient(self, node: fx.Node, gradient: Tensor | None) -> None:
        if gradient is not None:
            rows = gradient.nan_to_num(0, 0, 0).movedim(self._axes[node], -1)[None]
            norms = _norms(rows, list(range(rows.dim() - 1)))
            found = self.sensitivity.of_results
            found[node] = torch.hypot(found[node], norms) if node in found else norms

    def _on_lookup_gradient(self, node: fx.Node, peaks: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.sensitivity.of_rows[node] += float((gradient * peaks).square().nansum())

    def _on_gradient(
        self, exposures: dict[Site, Exposure], site: Site, x: Tensor, gradient: Tensor | None
    ) -> None:
        if gradient is None or not x.numel():
            return
        rows, gradients = map(site.put_channels_last, (x, gradient.nan_to_num(0, 0, 0)))
        # Importance sampling: a row matters by its gradient, and by its step if it has its own.
        sizes = rows.abs().amax(-1).flatten().double()
        norms = _norms(gradients, [-1]).flatten()
        if exposures is self.sensitivity.through_layers:
            self.sensitivity.importance[site].add(rows, norms)
        shares = (norms * (sizes + sizes.mean())).square()
        if not (total := float(shares.sum())):
            return
        start = torch.rand(1, generator=self._generator, dtype=torch.float64)
        marks = (start + torch.arange(self._rows)) * (total / self._rows)
        drawn = torch.searchsorted(shares.cumsum(0), marks).clamp(max=len(shares) - 1)
        chosen, counts = drawn.unique(return_counts=True)
        gains = (counts * total / (self._rows * shares[chosen])).sqrt().float()
        new = Exposure(take_rows(rows, chosen), take_rows(gradients, chosen) * gains[:, None])
        if site in exposures:
            new = Exposure(*map(torch.cat, zip(exposures[site], new, strict=True)))
        exposures[site] = new


def _has_gradient(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def _track(x: Tensor) -> Tensor:
    return x.view_as(x) if x.requires_grad else x.detach().requires_grad_()


def _norms(x: Tensor, axes: list[int]) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(x, dim=axes, dtype=torch.float64)
    return norms


def _cut(batches: Iterable[KeptBatch]) -> Iterator[tuple[Batch, Batch]]:
    left = _MULTIPLIES
    for index, (_, multiplies, batch) in enumerate(batches):
        rows = max(len(x) if x.dim() else 1 for x in batch.tensors.values())
        affordable = int(left * rows / max(multiplies, 1))
        if affordable < 1 and index > 0:
            return
        yield batch.head(max(affordable, 1)), batch
        left -= multiplies


def measure_sensitivity(
    model: fx.GraphModule,
    sites: Sequence[Site],
    lookups: Sequence[fx.Node],
    batches: Sequence[KeptBatch],
) -> Sensitivity:
    def measure(is_local: bool) -> Sensitivity:
        tape = _Tape(model, sites, lookups, is_local)
        with torch.enable_grad():
            tape.record(_cut(batches))
        results = [x for own in tape.results.values() for x in own]
        probes = make_probes(list(tape.results.values()))
        torch.autograd.backward(
            results, [p.to(x.dtype) for p, x in zip(probes, results, strict=True)]
        )
        return tape.sensitivity

    # PyTorch has no derivative of a few ops. Each layer is then judged by its own result.
    with contextlib.suppress(RuntimeError):
        return measure(is_local=False)
    return measure(is_local=True)
