"""Shows the calibration data to the observers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import fx, nn

from .._batch import Batch
from .._capture.lock import exclusive_capture
from .batches import run_batch
from .graph import find_downstream, find_layers, is_float, module_of
from .observers import PerChannelObserver, PerTokenObserver, find_observers


class _NotFinite(Exception):
    """Holds the name of the module that was about to read such a value."""


def _require_finite(observer: nn.Module, reader: str) -> None:
    def check(_: nn.Module, arguments: tuple[torch.Tensor]) -> None:
        if not torch.stack(arguments[0].aminmax()).isfinite().all():
            raise _NotFinite(reader)

    observer.register_forward_pre_hook(check)


@dataclass
class ChannelRanges:
    """A hook that records the range of each channel of a tensor. Every range includes zero."""

    axis: int
    low: torch.Tensor = field(default_factory=lambda: torch.zeros(()))
    high: torch.Tensor = field(default_factory=lambda: torch.zeros(()))

    def __call__(self, _: nn.Module, arguments: tuple[torch.Tensor]) -> None:
        x = arguments[0][None]
        others = [axis for axis in range(-x.dim(), 0) if axis != self.axis]
        self.low = torch.minimum(self.low, x.amin(others))
        self.high = torch.maximum(self.high, x.amax(others))

    @property
    def magnitudes(self) -> torch.Tensor:
        """A channel that was always zero is left the most room."""
        magnitudes = torch.maximum(-self.low, self.high)
        return magnitudes.where(magnitudes > 0, magnitudes.max())


@dataclass
class Calibration:
    # By the node of an observer that layers read, and by their axis of channels.
    channels: dict[tuple[fx.Node, int], ChannelRanges]
    # By the node of their observer.
    weights: dict[fx.Node, torch.Tensor]
    # The batch with the largest values, which fills the most of each range.
    sample: Batch


def _keep_input(
    inputs: dict[fx.Node, torch.Tensor], node: fx.Node, _: nn.Module, arguments: tuple[torch.Tensor]
) -> None:
    inputs[node] = arguments[0]


def calibrate(
    observed: fx.GraphModule, batches: Iterable[Batch], on_batch: Callable[[], None]
) -> Calibration:
    observers = find_observers(observed)
    for node, observer in observers.items():
        _require_finite(observer, module_of(min(node.users)))
    layers = find_layers(observed.graph).values()
    inputs = dict.fromkeys((x.input, x.input_axis) for x in layers if x.input in observers)
    channels = {(node, axis): ChannelRanges(axis) for node, axis in inputs}
    hooks = [observers[node].register_forward_pre_hook(x) for (node, _), x in channels.items()]
    weights: dict[fx.Node, torch.Tensor] = {}
    hooks += [
        observer.register_forward_pre_hook(partial(_keep_input, weights, node))
        for node, observer in observers.items()
        if isinstance(observer, PerChannelObserver)
    ]

    sample, largest = None, -1.0
    for index, batch in enumerate(batches):
        # While another thread exports, PyTorch intercepts every call of a module.
        try:
            with exclusive_capture():
                run_batch(observed, batch, index)
        except _NotFinite as error:
            what = f"the input or the weights of module {error.args[0] or '(model)'}"
            raise ValueError(f"on calibration batch {index}, {what} are not finite") from None
        if (size := sum(float(x.double().norm()) for x in batch.tensors.values())) > largest:
            sample, largest = batch.copy(), size
        on_batch()
    assert sample is not None
    for hook in hooks:
        hook.remove()
    if largest == 0:
        raise ValueError("the calibration data is all zeros, and so shows no range")
    _require_ranges(observed, observers)
    return Calibration(channels, weights, sample)


def _require_ranges(observed: fx.GraphModule, observers: Mapping[fx.Node, Any]) -> None:
    """Refuses an input that shows no range. After a layer, zeros are that layer's doing."""
    static = {
        node: observer
        for node, observer in observers.items()
        if not isinstance(observer, PerTokenObserver | PerChannelObserver)
    }
    after_layers = find_downstream(observed.graph, find_layers(observed.graph))
    for source in filter(is_float, observed.graph.find_nodes(op="placeholder")):
        for node in sorted(find_downstream(observed.graph, [source]) - after_layers):
            if node in static and static[node].min_val == static[node].max_val == 0:
                raise ValueError(
                    f"in every calibration batch, the input {source.name!r} reaches module "
                    f"{module_of(min(node.users)) or '(model)'} as all zeros, and so shows no "
                    "range; if that is so in use too, name the module in keep_float, or pass "
                    'activations="per_token"'
                )
