"""The backend of `torch.compile(model, backend="qtensor")`.

Dynamo passes weights and sizes as arguments, and shares a graph among modules of one class. The
compiler needs both as constants, so a graph is compiled when it is called, for what it is given.
"""

import re
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from .layouts import Overlap, find_overlaps
from .splitting import split_graph
from .trial import addresses_storage, name_of
from .variant import Variant
from .weights import Watch, get_watch

_OPTIONS = ("target", "threads", "strict", "requantize", "cache")
# Each holds its own packed weights. One that is dropped comes back from the disk cache.
_MAX_VARIANTS = 8
_PATH_SYNTAX = re.compile(r"\b[LG]\['\w+'\]|\bgetattr\(|\._modules\b")


def _is_constant(node: fx.Node) -> bool:
    """Whether an argument is part of a module, or a Python number that Dynamo has boxed."""
    argument = node.meta["grapharg"]
    source = argument.source.guard_source
    is_held = source.is_unspecialized_nn_module() or source.is_specialized_nn_module()
    return bool(is_held or argument.pass_arg_as_tensor) or isinstance(
        argument.example, nn.Parameter
    )


def _restore_module_paths(graph: fx.Graph) -> None:
    """Turns the likes of `L['self']._modules['body'].conv` into `body.conv`."""
    for node in graph.nodes:
        stack = node.meta.get("nn_module_stack", {})
        node.meta["nn_module_stack"] = {
            key: (".".join(re.findall(r"\w+", _PATH_SYNTAX.sub("", path))), kind)
            for key, (path, kind) in stack.items()
        }


def _replace_data_by_detach(graph: fx.Graph) -> None:
    """The two give the same view, but a write through `.data` is not counted."""
    for node in graph.nodes:
        if name_of(node) == "_get_data_attr":
            node.target = torch.detach


class _Model(NamedTuple):
    """What a graph keeps for one set of weights."""

    watches: list[Watch]
    # By all that is compiled in, the last used at the end.
    variants: OrderedDict[Hashable, Variant]


class _Graph:
    def __init__(self, graph: fx.GraphModule, options: Mapping[str, Any]) -> None:
        self._graph, self._options = graph, options
        nodes = list(graph.graph.find_nodes(op="placeholder"))
        tensors = [n for n, node in enumerate(nodes) if node.meta["grapharg"].is_tensor]
        self._boxed = [n for n in tensors if nodes[n].meta["grapharg"].pass_arg_as_tensor]
        self._inputs = [n for n in tensors if not _is_constant(nodes[n])]
        self._weights = [n for n in tensors if n not in self._inputs + self._boxed]
        self._numbers = [n for n in range(len(nodes)) if n not in tensors]
        self._written: set[int] = set()
        self._reads_offsets = any(map(addresses_storage, graph.graph.nodes))
        # By the ids of the weights.
        self._models: dict[tuple[int, ...], _Model] = {}
        _restore_module_paths(graph.graph)
        _replace_data_by_detach(graph.graph)

    def _get_model(self, weights: list[torch.Tensor]) -> _Model:
        ids = tuple(map(id, weights))
        if ids not in self._models:
            self._models[ids] = _Model(list(map(get_watch, weights)), OrderedDict())
            for weight in weights:
                weakref.finalize(weight, self._models.pop, ids, None)
        return self._models[ids]

    def _find_variant(self, arguments: tuple[Any, ...]) -> Variant:
        overlaps: tuple[Overlap, ...] = ()
        if self._written:
            tensors = {n: arguments[n] for n in self._inputs + self._weights}
            overlaps = find_overlaps(tensors, self._written)
        weights = [arguments[n] for n in self._weights]
        watches, variants = self._get_model(weights)
        key = (
            overlaps,
            *map(Watch.get_revision, watches, weights),
            *((arguments[n].shape, arguments[n].stride()) for n in self._inputs),
            *(arguments[n].storage_offset() > 0 for n in self._inputs if self._reads_offsets),
            *(repr(arguments[n].item()) for n in self._boxed),
            *(arguments[n] for n in self._numbers),
        )
        if (variant := variants.pop(key, None)) is None:
            split = split_graph(self._graph, arguments)
            changing = {*split.written, *(n for overlap in overlaps for n, _ in overlap)}
            if not self._written.issuperset(split.written) or changing.intersection(self._weights):
                # A tensor that the graph changes is an input, even if a module holds it.
                self._written.update(split.written)
                self._inputs = sorted(changing.union(self._inputs))
                self._weights = [n for n in self._weights if n not in changing]
                self._models.clear()
                return self._find_variant(arguments)
            variant = Variant(split, arguments, self._inputs, overlaps, self._options)
        variants[key] = variant
        if len(variants) > _MAX_VARIANTS:
            variants.popitem(last=False)
        return variant

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if not self._inputs:
            # There is nothing for compiled code to read.
            return self._graph(*arguments)  # type: ignore[no-any-return]
        return self._find_variant(arguments)(arguments)


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    """Takes the `options` of `torch.compile` for keywords of `qtensor.compile`."""
    if unknown := [*(options or {}).keys() - {*_OPTIONS}] + ["mode"] * (mode is not None):
        raise ValueError(
            f"the qtensor backend takes no {unknown[0]!r}; its options are {', '.join(_OPTIONS)}"
        )
    for x in example_inputs:
        if isinstance(x, torch.Tensor) and not x.is_cpu:
            raise ValueError(f"the qtensor backend takes CPU tensors, but one is on {x.device}")
    return _Graph(graph, options or {})
