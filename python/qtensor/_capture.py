"""Captures a PyTorch model, and imports it as MLIR."""

import copy
import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

# Scripted reference models name the ops that this defines.
import torch.ao.quantization.fx._decomposed
from torch.ao.quantization import FakeQuantizeBase, ObserverBase

from . import _torchscript
from ._arrays import to_numpy
from ._errors import CompileError
from ._results import flatten

AxisNames = Sequence[Sequence[str | None] | None]


@dataclass(frozen=True)
class Archive:
    """What `torch.jit.save` wrote."""

    contents: bytes
    name: str
    # How the results nested, if they were flattened for tracing.
    result_tree: str | None = None


def _check_observers(model: torch.nn.Module) -> None:
    """Tracing runs the model, and some observers cannot even be traced."""
    owned = {m.activation_post_process for m in model.modules() if isinstance(m, FakeQuantizeBase)}
    observing = [
        name
        for name, module in model.named_modules()
        if (isinstance(module, FakeQuantizeBase) and bool(module.observer_enabled))
        or (isinstance(module, ObserverBase) and module not in owned)
    ]
    if observing:
        others = f" and {len(observing) - 1} more" if len(observing) > 1 else ""
        raise CompileError(
            f"error: an observer is still on (in module {observing[0]}{others}), so the model's "
            "scales change with every input; convert the model, or apply "
            "torch.ao.quantization.disable_observer to it (eval() is not enough)"
        )


def _trace(model: Any, inputs: Sequence[torch.Tensor]) -> tuple[Any, str | None]:
    """Returns a trace with flat results, since the tracer refuses most dicts, and their tree."""
    tree: Any = None

    def flatten_result(result: Any) -> Any:
        nonlocal tree
        if isinstance(result, torch.Tensor):
            return result
        leaves: list[Any] = []
        tree = flatten(result, leaves)
        return tuple(leaves)

    def call_function(*arguments: torch.Tensor) -> Any:
        return flatten_result(model(*arguments))

    traceable: Any = call_function
    if isinstance(model, torch.nn.Module):
        _check_observers(model)
        # Running a model can move its scales and statistics.
        traceable = copy.deepcopy(model)
        traceable.register_forward_hook(lambda _module, _inputs, result: flatten_result(result))
    try:
        traced = torch.jit.trace(traceable, tuple(inputs), check_trace=False)
    except Exception as error:
        raise CompileError(f"error: PyTorch cannot trace the model: {error}") from error
    return traced, None if tree is None else json.dumps(tree)


def to_archive(model: Any, example_inputs: Sequence[Any]) -> Archive:
    """Saves `model`, tracing it first if need be."""
    if isinstance(model, Mapping):
        raise CompileError(
            "error: this is a state dict, not a model; build the model, call load_state_dict "
            "on it, and compile that"
        )
    if not callable(model):
        raise TypeError(f"cannot compile a {type(model).__name__}")
    archive, result_tree = io.BytesIO(), None
    with warnings.catch_warnings(), torch.no_grad():
        # PyTorch deprecates TorchScript, which is our choice and not the caller's.
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+. is deprecated")
        if not isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            inputs = [torch.tensor(to_numpy(x, i)) for i, x in enumerate(example_inputs)]
            model, result_tree = _trace(model, inputs)
        try:
            torch.jit.save(model, archive)
        except RuntimeError as error:
            raise CompileError(f"error: PyTorch cannot serialize the model: {error}") from error
    return Archive(archive.getvalue(), "<model>", result_tree)


def import_archive(
    archive: Archive,
    example_inputs: Sequence[Any],
    names: AxisNames | None,
    dynamic: Mapping[str, int] | None,
) -> bytes:
    """Returns the MLIR bytecode of a TorchScript archive."""
    shapes = [to_numpy(x, i).shape for i, x in enumerate(example_inputs)]
    if names is not None and (
        len(names) != len(shapes) or any(isinstance(own, str) for own in names)
    ):
        raise ValueError(f"names must hold a tuple of axis names for each of {len(shapes)} inputs")
    spelled = [
        [""] * len(shape) if own is None else [axis or "" for axis in own]
        for own, shape in zip(names or [None] * len(shapes), shapes, strict=True)
    ]
    if not all(isinstance(axis, str) for own in spelled for axis in own):
        raise TypeError(f"an axis name must be a string or None, but names is {names!r}")
    if not all(isinstance(k, str) and isinstance(v, int) for k, v in (dynamic or {}).items()):
        raise TypeError(f"dynamic must map axis names to integers, but is {dynamic!r}")
    return _torchscript.import_archive(
        archive.contents,
        os.fsencode(archive.name),
        shapes,
        spelled,
        dict(dynamic or {}),
        archive.result_tree,
    )
