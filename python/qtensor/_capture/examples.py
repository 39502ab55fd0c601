"""The example call of a model, and the names of the model's parameters."""

import contextlib
import inspect
import io
from collections.abc import Mapping, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Any, cast

import torch

from .._interface.signature import Examples
from .exporter import name_positions
from .programs import Program, is_exported

_UNKNOWN = inspect.Signature([Parameter("arguments", Parameter.VAR_POSITIONAL)])


def _from_schema(arguments: Sequence[Any]) -> inspect.Signature:
    return inspect.Signature(
        [
            Parameter(
                own.name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=own.default_value if own.has_default_value() else Parameter.empty,
            )
            for own in arguments
        ]
    )


def _signature_of(model: Any, needs_keywords: bool) -> inspect.Signature:
    if isinstance(model, Program) or is_exported(model):
        return (model if isinstance(model, Program) else Program(model)).python_signature
    # A builtin has no signature, and what is wrong with a file is for its reader to say.
    with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):
        if isinstance(model, Path) and needs_keywords:
            model = torch.jit.load(io.BytesIO(model.read_bytes()), map_location="cpu")
        if isinstance(model, torch.jit.ScriptModule):
            return _from_schema(model._c._get_method("forward").schema.arguments[1:])
        if isinstance(model, torch.jit.ScriptFunction):
            return _from_schema(cast(Any, model).schema.arguments)
        return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    return _UNKNOWN


def takes(signature: inspect.Signature, /, *arguments: Any, **keywords: Any) -> bool:
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def read_examples(model: Any, inputs: Any, keywords: Mapping[str, Any] | None) -> list[Examples]:
    """Returns the calls that `example_inputs` and `example_keywords` may mean, the likelier first.

    A lone mapping holds keywords if the model takes its keys, and is otherwise one argument.
    """
    if keywords is not None and not (
        isinstance(keywords, Mapping) and all(isinstance(key, str) for key in keywords)
    ):
        raise TypeError("example_keywords must map the names of parameters to examples")
    may_be_keywords = (
        keywords is None
        and isinstance(inputs, Mapping)
        and all(isinstance(key, str) for key in inputs)
    )
    signature = _signature_of(model, may_be_keywords or bool(keywords))
    names = name_positions(signature)
    arguments = inputs if isinstance(inputs, tuple | list) else () if inputs is None else (inputs,)
    as_given = Examples(arguments, dict(keywords or {}), names)
    if not may_be_keywords:
        return [as_given]

    as_keywords = Examples((), dict(inputs), names)
    named = inputs.keys() & signature.parameters.keys()
    if not takes(signature, inputs) or (len(named) > 1 and named >= set(names[:1])):
        return [as_keywords]
    if named or takes(signature, **inputs):
        # As with `forward(x)` and the key "x", or `forward(*args, **kwargs)`, only a run tells.
        return [as_keywords, as_given]
    return [as_given]
