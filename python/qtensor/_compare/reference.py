"""Runs the model that is compared with in PyTorch, and records its layers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .. import array as qa
from .._batch import Batch
from .._capture.copying import copy_model
from .._capture.lock import exclusive_capture
from .._capture.programs import is_exported
from .._capture.tracing import unwrap
from .._interface.trees import Tree, flatten_result
from .._layers import BATCH_NORMS, LAYER_OPS, LayerOp, name_arguments, packet_of
from .compiled import Product


@dataclass
class ReferenceLayer:
    module: str | None
    input: qa.Tensor
    # The layer without its bias. A converted torch.ao layer has none, as it also requantizes.
    multiply: Callable[[qa.Tensor], qa.Tensor] | None = None
    # The axis of `input` that has the channels, counted from the end.
    input_axis: int = -1
    # What the batch norm after it multiplies each channel by.
    gain: qa.Tensor | None = None

    @property
    def gains(self) -> list[float | qa.Tensor]:
        """The batch norm may or may not have been folded into the weights."""
        return [1.0] if self.gain is None else [1.0, self.gain]


def _copy_out(x: torch.Tensor) -> qa.Tensor:
    return qa.Tensor((x.dequantize() if x.is_quantized else x).numpy(force=True).copy())


def _without_bias(op: Any, form: LayerOp, args: Sequence[Any]) -> Callable[[qa.Tensor], qa.Tensor]:
    @torch.inference_mode()
    def multiply(x: qa.Tensor) -> qa.Tensor:
        operands = list(args)
        operands[form.input] = torch.from_numpy(x.data).to(args[form.input].dtype)
        if form.bias is not None and form.bias < len(args) and args[form.bias] is not None:
            operands[form.bias] = torch.zeros_like(args[form.bias])
        return qa.Tensor(op(*operands).numpy())

    return multiply


def _gain_of(norm: Any, args: Sequence[Any]) -> qa.Tensor | None:
    given = name_arguments(norm, args)
    if given["running_var"] is None:
        return None
    gain = (given["running_var"] + given["eps"]).rsqrt()
    if given["weight"] is not None:
        gain = gain * given["weight"]
    return _copy_out(gain.reshape(-1, *[1] * (given["input"].dim() - 2)))


class _Recorder(TorchDispatchMode):
    def __init__(self, owners: Mapping[int, str]) -> None:
        """`owners` has the module of each parameter, by its id."""
        super().__init__()
        self.layers: list[ReferenceLayer] = []
        self._owners = owners
        self._last_result: torch.Tensor | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if (form := LAYER_OPS.get(packet_of(op))) and args[form.input].is_floating_point():
            module = self._owners.get(id(args[form.weight]))
            x, multiply = _copy_out(args[form.input]), _without_bias(op, form, args)
            axis = form.get_input_axis(args[form.weight].dim())
            self.layers.append(ReferenceLayer(module, x, multiply, axis))
            self._last_result = result
        elif packet_of(op) in BATCH_NORMS and args[0] is self._last_result:
            self.layers[-1].gain = _gain_of(op, args)
        elif op.name().startswith(("quantized::conv", "quantized::linear")) and (
            getattr(args[0], "is_quantized", False)
        ):
            self.layers.append(ReferenceLayer(None, _copy_out(args[0])))
        return result


def flatten_outputs(result: Any) -> dict[str, qa.Tensor]:
    """Returns the tensors by names such as "result[0]" and "result.logits"."""
    leaves: list[torch.Tensor] = []
    names = list(_name_leaves(flatten_result(unwrap(result), leaves), "result"))
    return dict(zip(names, map(_copy_out, leaves), strict=True))


def _name_leaves(tree: Tree, name: str) -> Iterator[str]:
    if isinstance(tree, int) or "named" in tree:
        yield name
    elif "constant" not in tree:
        ((kind, children),) = tree.items()
        for key, child in enumerate(children) if kind in ("tuple", "list") else children:
            is_field = kind in ("output", "namedtuple")
            yield from _name_leaves(child, f"{name}.{key}" if is_field else f"{name}[{key!r}]")


@dataclass
class Reference:
    # In the order of their calls.
    layers: list[ReferenceLayer]
    # What each embedding has given in its last call, by its module.
    lookups: dict[str, qa.Tensor]
    results: dict[str, qa.Tensor]


def _keep_lookup(
    lookups: dict[str, qa.Tensor], name: str, _module: nn.Module, _arguments: Any, result: Any
) -> None:
    if isinstance(result, torch.Tensor):
        lookups[name] = _copy_out(result)


def run_reference(model: nn.Module, batch: Batch) -> Reference:
    model = copy_model(model)
    if not is_exported(model):
        model.eval()
    recorder = _Recorder({id(x): name.rpartition(".")[0] for name, x in model.named_parameters()})
    lookups: dict[str, qa.Tensor] = {}
    for name, module in model.named_modules():
        if isinstance(module, nn.Embedding):
            module.register_forward_hook(partial(_keep_lookup, lookups, name))
    # Inference mode keeps layers whole, and any function mode turns off fused attention.
    with exclusive_capture(), torch.inference_mode(), BaseTorchFunctionMode(), recorder:
        result = batch.run(model)
    return Reference(recorder.layers, lookups, flatten_outputs(result))


def match_layers(
    products: Sequence[Product], values: Mapping[int, qa.Tensor], layers: Sequence[ReferenceLayer]
) -> dict[Product, ReferenceLayer]:
    """Pairs the layers that have inputs of one shape, in order, since fusing may rename them."""
    groups: dict[object, tuple[list[Product], list[ReferenceLayer]]] = defaultdict(lambda: ([], []))
    for product in products:
        groups[values[product.input].shape][0].append(product)
    for layer in layers:
        groups[layer.input.shape][1].append(layer)

    pairs: dict[Product, ReferenceLayer] = {}
    for ours, theirs in groups.values():
        if len(ours) != len(theirs):
            # Some are missing on one side, as when nothing uses their results.
            names = {own.module for own in ours} & {own.module for own in theirs}
            ours = [own for own in ours if own.module in names]
            theirs = [own for own in theirs if own.module in names]
        if len(ours) == len(theirs):
            pairs.update(zip(ours, theirs, strict=True))
    return pairs
