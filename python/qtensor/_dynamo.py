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

from ._compile import compile
from ._errors import CompileError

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


def _count_writes(x: torch.Tensor) -> int:
    return 0 if x.is_inference() else x._version


def _without_tensors(values: Sequence[Any]) -> list[Any]:
    return [None if isinstance(own, torch.Tensor) else own for own in values]


class _Layout(NamedTuple):
    """The places, among a graph's arguments and results, of the tensors that are not constant."""

    inputs: list[int]
    written: list[int]
    results: list[int]


class _Bound(nn.Module):
    """A graph with its constants in place. It returns its tensors, then the inputs it changed."""

    def __init__(self, graph: fx.GraphModule, arguments: Sequence[Any], layout: _Layout) -> None:
        super().__init__()
        self.model, self.layout, self.numbers = graph, layout, _without_tensors(arguments)
        for index, own in enumerate(arguments):
            if isinstance(own, nn.Parameter):
                self.register_parameter(f"argument{index}", own)
            elif isinstance(own, torch.Tensor) and index not in layout.inputs:
                self.register_buffer(f"argument{index}", own.detach())

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = dict(zip(self.layout.inputs, tensors, strict=True))
        given |= {index: given[index].clone() for index in self.layout.written}
        arguments = [
            given.get(index, getattr(self, f"argument{index}", number))
            for index, number in enumerate(self.numbers)
        ]
        results = self.model(*arguments)
        changed = (given[index] for index in self.layout.written)
        return *(results[index] for index in self.layout.results), *changed


class _NoBackward(torch.autograd.Function):
    """Makes `backward` an error, where it would otherwise leave gradients out in silence."""

    @staticmethod
    def forward(ctx: Any, results: list[torch.Tensor], source: torch.Tensor) -> Any:
        ctx.mark_non_differentiable(*(own for own in results if not own.is_floating_point()))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("the qtensor backend is for inference, and computes no gradients")


class _Variant:
    """A graph, compiled for one set of constants and shapes."""

    def __init__(
        self,
        graph: fx.GraphModule,
        arguments: Sequence[Any],
        inputs: list[int],
        options: Mapping[str, Any],
    ) -> None:
        # A run on copies shows which inputs are written, and the results that are not tensors.
        with torch.inference_mode(False), torch.no_grad():
            copies = [own.clone() if isinstance(own, torch.Tensor) else own for own in arguments]
            results = graph(*copies)
        if any(getattr(own, "is_quantized", False) for own in results):
            raise CompileError(
                "error: Dynamo cannot capture the layers of a model that torch.ao has converted; "
                "give the model to qtensor.compile"
            )
        self._numbers = _without_tensors(results)
        self._layout = _Layout(
            inputs,
            [index for index in inputs if copies[index]._version],
            [index for index, own in enumerate(results) if isinstance(own, torch.Tensor)],
        )
        bound = _Bound(graph, arguments, self._layout)
        self._fast = compile(bound, tuple(arguments[index] for index in inputs), **options)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        inputs, written, places = self._layout
        tensors = self._fast(*(arguments[index] for index in inputs))
        if torch.is_grad_enabled():
            sources = (own for own in arguments if getattr(own, "requires_grad", False))
            if (source := next(sources, None)) is not None:
                tensors = _NoBackward.apply(list(tensors), source)
        results = list(self._numbers)
        for place, tensor in zip(places, tensors, strict=False):
            results[place] = tensor
        for index, tensor in zip(written, tensors[len(places) :], strict=True):
            arguments[index].copy_(tensor)
        return results


class _Graph:
    def __init__(self, graph: fx.GraphModule, options: Mapping[str, Any]) -> None:
        self._graph, self._options = graph, options
        nodes = list(graph.graph.find_nodes(op="placeholder"))
        tensors = [n for n, node in enumerate(nodes) if node.meta["grapharg"].is_tensor]
        self._boxed = [n for n in tensors if nodes[n].meta["grapharg"].pass_arg_as_tensor]
        self._inputs = [n for n in tensors if not _is_constant(nodes[n])]
        self._weights = [n for n in tensors if n not in self._inputs + self._boxed]
        self._numbers = [n for n in range(len(nodes)) if n not in tensors]
        # By the ids of the weights, and then by all else that is compiled in, the newest last.
        self._variants: dict[tuple[int, ...], OrderedDict[Hashable, _Variant]] = {}
        _restore_module_paths(graph.graph)

    def _variants_of(self, weights: list[torch.Tensor]) -> OrderedDict[Hashable, _Variant]:
        ids = tuple(map(id, weights))
        if ids not in self._variants:
            self._variants[ids] = OrderedDict()
            for weight in weights:
                weakref.finalize(weight, self._variants.pop, ids, None)
        return self._variants[ids]

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if not self._inputs:
            # There is nothing for compiled code to read.
            return self._graph(*arguments)  # type: ignore[no-any-return]
        weights = [arguments[n] for n in self._weights]
        key = (
            *((_count_writes(own), own.data_ptr()) for own in weights),
            *(arguments[n].shape for n in self._inputs),
            *(arguments[n].item() for n in self._boxed),
            *(arguments[n] for n in self._numbers),
        )
        variants = self._variants_of(weights)
        variant = variants.pop(key, None)
        variants[key] = variant = variant or _Variant(
            self._graph, arguments, self._inputs, self._options
        )
        if len(variants) > _MAX_VARIANTS:
            variants.popitem(last=False)
        return variant(arguments)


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
    return _Graph(graph, options or {})
