"""The methods of a module that become entry points, with their examples and axis names."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import nn

from .._capture.examples import read_examples
from .._capture.models import Capture
from .._capture.programs import Program, is_exported
from .._capture.tracing import make_inputs, nest_like
from .._entries import check_entry_name
from .._interface.signature import Examples, Signature
from .discovery import Call
from .pure import find_method
from .stepping import StatefulModel


class ExampleCall(NamedTuple):
    """A method's example, which has no state in it."""

    examples: Examples
    signature: Signature
    call: Call
    # Those of `names` that are for its inputs.
    keys: set[str]


def _find_keys(names: Mapping[str, Any], method: str, examples: Examples) -> dict[str, str]:
    """Returns the input of `method` that each key means. "encode.x" comes last, and so wins."""
    signature, prefix = Signature.of(examples, None, None), f"{method}."
    keys = sorted(map(str, names), key=lambda key: key.startswith(prefix))
    inputs = {key: key.removeprefix(prefix) for key in keys}
    return {key: own for key, own in inputs.items() if signature.find_input(own) is not None}


def _read_call(
    capture: Capture, model: nn.Module, method: str, inputs: Any, keywords: Any, is_first: bool
) -> ExampleCall:
    function = find_method(model, method)
    described = function.pure if isinstance(function, StatefulModel) else function
    examples, *_ = read_examples(described, inputs, keywords)
    if is_exported(function):
        examples = Program(function).complete(examples)
    names, keys = capture.names if is_first else None, {}
    if isinstance(capture.names, Mapping):
        keys = _find_keys(capture.names, method, examples)
        names = {name: capture.names[key] for key, name in keys.items()}
    signature = Signature.of(examples, names, capture.dynamic)
    call = Call(method, make_inputs(signature, {}), lambda leaves: nest_like(examples, leaves))
    return ExampleCall(examples, signature, call, set(keys))


def read_calls(
    capture: Capture, model: nn.Module, inputs: Any, keywords: Any, methods: Mapping[str, Any]
) -> list[ExampleCall]:
    """Takes the arguments of `qtensor.compile`. Without examples, `forward` is left out."""
    has_forward = inputs is not None or keywords or not methods
    given = {"forward": (inputs, keywords)} if has_forward else {}
    for name, examples in methods.items():
        check_entry_name(name)
        if name in given:
            raise ValueError(f"methods has the key {name!r}, but example_inputs is for that")
        if not callable(getattr(model, name, None)):
            raise ValueError(f"methods has the key {name!r}, but the model has no such method")
        given[name] = examples, None
    return [
        _read_call(capture, model, name, *example, is_first=not index)
        for index, (name, example) in enumerate(given.items())
    ]
