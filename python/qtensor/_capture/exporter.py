"""Calls torch.export, with what it needs to take a model as that was written."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._state.pure import find_code
from .places import summarize
from .silence import silenced
from .stand_in_ops import restore_ops
from .whole_recurrences import WholeRecurrences


def name_positions(signature: inspect.Signature) -> list[str]:
    """Returns the names of the parameters that can be passed by position."""
    return [x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]


def _declare_parameters(module: torch.nn.Module, count: int, keywords: Sequence[str]) -> None:
    """Gives `forward` a parameter for each argument. The exporter mishandles `**kwargs`."""
    original, kind = module.forward, inspect.Parameter
    names = name_positions(inspect.signature(find_code(module)))[:count]
    names += [f"args_{index}" for index in range(len(names), count)]

    def forward(*arguments: Any, **given: Any) -> Any:
        return original(*arguments, **given)

    vars(forward)["__signature__"] = inspect.Signature(
        [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in names]
        + [kind(name, kind.KEYWORD_ONLY) for name in keywords]
    )
    vars(module)["forward"] = forward


def export_program(
    module: torch.nn.Module,
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
    open_axes: Any,
    rewrite: Callable[[ExportedProgram], ExportedProgram] = lambda program: program,
) -> ExportedProgram:
    """Exports `module`, which must be a copy. `rewrite` may trace the program again."""
    own = vars(module).get("forward")
    if keywords:
        _declare_parameters(module, len(arguments), list(keywords))
    try:
        with silenced():
            with WholeRecurrences():
                program = torch.export.export(module, arguments, keywords, dynamic_shapes=open_axes)
            program = rewrite(program)
    finally:
        vars(module).pop("forward", None)
        if own is not None:
            vars(module)["forward"] = own
    restore_ops(program.graph_module)
    return program


def explain_failure(error: Exception) -> str:
    """Says in a line or two why an export has failed."""
    if isinstance(error, GuardOnDataDependentSymNode):
        return (
            "this branches on a tensor's values, or takes a size from them; use torch.where or "
            "torch.cond, or cut the model before this line"
        )
    if isinstance(error, AttributeError) and error.name == "eps" and torch.is_tensor(error.obj):
        return "an export has plain tensors, whose eps cannot be read; keep it in the module"
    return summarize(error)
