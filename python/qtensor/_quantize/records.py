"""An FX graph of ATen ops as plain data, which JSON can hold.

FX itself saves only a graph's code and traces that again, which loses the user's lines and modules.
"""

import os
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

from .._capture.places import Place, recorded_place

# The kind of a node, its target, its arguments and keywords, and the file, line and module of it.
Record = list[Any]

_ENUMERATIONS = torch.dtype, torch.layout, torch.memory_format


def name_function(function: Any) -> str:
    """Returns a name that `pkgutil.resolve_name` takes."""
    if isinstance(function, OpOverload):
        return f"torch:ops.{function}"
    if isinstance(function, HigherOrderOperator):
        return f"torch:ops.higher_order.{function.name()}"
    return f"{function.__module__}:{function.__name__}"


def _encode(value: Any, numbers: dict[fx.Node, int]) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            items = [_encode(item, numbers) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        case fx.Node():
            return {"node": numbers[value]}
        case complex():
            return {"complex": [value.real, value.imag]}
        case torch.device():
            return {"device": str(value)}
    if isinstance(value, _ENUMERATIONS):
        return {"torch": str(value).removeprefix("torch.")}
    return {"function": name_function(value)}


def to_records(graph: fx.Graph) -> list[Record]:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    records = []
    for node in graph.nodes:
        target = node.target if isinstance(node.target, str) else name_function(node.target)
        keywords = {key: _encode(value, numbers) for key, value in node.kwargs.items()}
        file, line, module = recorded_place(node) or Place()
        arguments = _encode(list(node.args), numbers)
        records.append([node.op, target, arguments, keywords, os.fsdecode(file), line, module])
    return records


def from_records(
    records: Iterable[Record], find_function: Callable[[str], Any] = pkgutil.resolve_name
) -> fx.Graph:
    graph, nodes = fx.Graph(), list[fx.Node]()

    def decode(value: Any) -> Any:
        match value:
            case list():
                return list(map(decode, value))
            case {"tuple": items}:
                return tuple(map(decode, items))
            case {"node": number}:
                return nodes[number]
            case {"complex": parts}:
                return complex(*parts)
            case {"device": name}:
                return torch.device(name)
            case {"torch": name} if isinstance(getattr(torch, name), _ENUMERATIONS):
                return getattr(torch, name)
            case dict():
                return find_function(value["function"])
        return value

    for op, target, arguments, keywords, file, line, module in records:
        target = find_function(target) if op == "call_function" else target
        keywords = {key: decode(value) for key, value in keywords.items()}
        node = graph.create_node(op, target, tuple(decode(arguments)), keywords)
        if file or module:
            node.stack_trace = f'File "{file}", line {line}' if file else "unknown"
            node.meta["nn_module_stack"] = {module: (module, "")}
        nodes.append(node)
    return graph
