"""What `qtensor.quantize` returns: an exported module that acts as any other module does."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any, Self

import torch

# This defines the ops of the graph, which a process that only loads a model needs too.
import torch.ao.quantization.fx._decomposed
from torch import fx, nn
from torch.fx.graph_module import _assign_attr
from torch.utils import _pytree as pytree

from .._batch import Batch, widen_halves
from .._capture.guards import Guards
from .editing import add_buffer
from .pickling import StoredGraph, StoredInterface, find_attributes
from .structure import read_structure, write_structure

_QUANTIZED = torch.ops.quantized_decomposed
_STRUCTURE = "structure"


def _move_steps_to_buffers(model: fx.GraphModule) -> None:
    """A quantizer and the op that undoes it share a scale and a zero point."""
    buffers: dict[tuple[Any, ...], tuple[fx.Node, fx.Node]] = {}
    for node in list(model.graph.nodes):
        for packet in (_QUANTIZED.quantize_per_tensor, _QUANTIZED.dequantize_per_tensor):
            if node.target is packet.default:
                x, scale, zero_point, *rest = node.args
                key = node if packet is _QUANTIZED.quantize_per_tensor else x, scale, zero_point
                if key not in buffers:
                    buffers[key] = (
                        add_buffer(model, node, "input_scale", torch.tensor(scale)),
                        add_buffer(model, node, "input_zero_point", torch.tensor(zero_point)),
                    )
                node.target, node.args = packet.tensor, (x, *buffers[key], *rest)


def _identify_origin(model: nn.Module, exported: fx.GraphModule) -> str:
    weights = [(name, tuple(weight.shape)) for name, weight in model.named_parameters()]
    inputs = [node.target for node in exported.graph.find_nodes(op="placeholder")]
    results = pytree.tree_leaves(exported.graph.output_node().args)
    guards = sorted(Guards.of(exported).conditions)
    return hashlib.sha256(repr([weights, inputs, len(results), guards]).encode()).hexdigest()


def _prepare_call(model: Any, arguments: Any, keywords: Any) -> Any:
    from torch.export._unlift import _check_inputs_match

    parameters = model.graph._codegen.pytree_info.orig_args[: model._in_spec.child(0).num_children]
    arguments, keywords = Batch(arguments, keywords).by_position(parameters)
    _check_inputs_match(arguments, keywords, model._in_spec)
    return widen_halves((arguments, keywords))


class QuantizedModel(fx.GraphModule):
    """A quantized model in eval mode. It runs in PyTorch, and goes to `compile`.

    It can be pickled and copied. Its state dict holds its codes, its scales and zero points, and
    under "structure" its graph, so the state of any calibration of the same model can be loaded.
    """

    # What `compile` says of an axis whose size the export has fixed.
    cure_for_fixed_size = (
        "quantize it on a first batch of the size that it is to take, or with that axis above 1 if "
        "the model leaves it open"
    )

    def __init__(self, attributes: dict[str, Any], graph: fx.Graph, origin: str, summary: Any):
        super().__init__(attributes, graph, type(self).__name__)
        self._origin = origin
        # What was done to each layer. It is None once the state of another calibration is loaded.
        self.summary = summary
        self.register_buffer(_STRUCTURE, write_structure(graph, origin))
        self.register_forward_pre_hook(_prepare_call, with_kwargs=True)
        self.eval()

    @classmethod
    def of(cls, quantized: fx.GraphModule, model: nn.Module, summary: Any) -> Self:
        """Takes over the graph of `quantized`, which was made from the float `model`."""
        _move_steps_to_buffers(quantized)
        origin = _identify_origin(model, quantized)
        return cls(find_attributes(quantized), quantized.graph, origin, summary)

    def __deepcopy__(self, memo: dict[int, Any]) -> "QuantizedModel":
        graph = fx.Graph()
        graph.output(graph.graph_copy(self.graph, {}))
        graph.set_codegen(self.graph._codegen)
        attributes = copy.deepcopy(find_attributes(self), memo)
        return QuantizedModel(attributes, graph, self._origin, self.summary)

    def __copy__(self) -> "QuantizedModel":
        return self.__deepcopy__({id(own): own for own in find_attributes(self).values()})

    def __reduce__(self) -> tuple[Any, ...]:
        stored = StoredGraph.of(self), StoredInterface.of(self.graph)
        return _restore, (*stored, self._origin, self.summary)

    def _load_from_state_dict(self, state: Any, prefix: str, *options: Any) -> None:
        own = {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}
        if _STRUCTURE in own:
            try:
                self._adopt_graph(own)
            except ValueError as error:
                raise RuntimeError(f"cannot load this state dict: {error}") from None
        super()._load_from_state_dict(state, prefix, *options)

    def _adopt_graph(self, state: Mapping[str, torch.Tensor]) -> None:
        """Takes the graph of `state`, and makes room for its tensors."""
        if torch.equal(state[_STRUCTURE], self.get_buffer(_STRUCTURE)):
            return
        graph = read_structure(state[_STRUCTURE], self, self._origin, state.keys())
        old = find_attributes(self)
        for name in {path.partition(".")[0] for path, x in old.items() if torch.is_tensor(x)}:
            delattr(self, name)
        for name in {_STRUCTURE, *(node.target for node in graph.find_nodes(op="get_attr"))}:
            if name in state:
                value = state[name].detach().clone()
                is_parameter = isinstance(old.get(name), nn.Parameter)
                _assign_attr(nn.Parameter(value) if is_parameter else value, self, name)
        self.graph, self.summary = graph, None


def _restore(
    stored: StoredGraph, interface: StoredInterface, origin: str, summary: Any
) -> QuantizedModel:
    attributes, graph = stored.restore()
    interface.restore(graph)
    return QuantizedModel(attributes, graph, origin, summary)
