"""The graph of a quantized model, as an entry of its state dict.

Calibration chooses which ops there are, and not only their numbers. So another calibration's state
can take effect only if it brings its graph. A state dict need not be trusted, so that graph may
hold only ops that compute.
"""

import json
import pkgutil
import re
import zlib
from collections.abc import Collection
from typing import Any

import torch
from torch import fx

from .records import from_records, name_function, to_records

_ARITHMETIC = re.compile(r"_operator:(getitem|add|sub|mul|floordiv|truediv|neg)")
_OP = re.compile(r"torch:ops\.(aten|quantized_decomposed|qtensor)\.\w+\.\w+")
_PATH = re.compile(r"\w+(\.\w+)*")


def write_structure(graph: fx.Graph, origin: str) -> torch.Tensor:
    """`origin` identifies the float model and the inputs that it was exported for."""
    text = json.dumps([origin, to_records(graph)])
    return torch.frombuffer(bytearray(zlib.compress(text.encode())), dtype=torch.uint8).clone()


def read_structure(
    structure: torch.Tensor, model: fx.GraphModule, origin: str, tensors: Collection[str]
) -> fx.Graph:
    """Returns a graph to put in the place of that of `model`, or raises ValueError.

    `tensors` has the names of what the state dict holds.
    """
    try:
        their_origin, records = json.loads(zlib.decompress(structure.numpy(force=True).tobytes()))
    except (zlib.error, TypeError, ValueError):
        raise ValueError("its entry 'structure' is damaged") from None
    if their_origin != origin:
        raise ValueError("it is of another model, or of one that was quantized for other inputs")

    own = model.graph
    subgraphs = {name for name, x in model.named_modules() if isinstance(x, fx.GraphModule)}
    functions = {name_function(x.target): x.target for x in own.nodes if x.op == "call_function"}
    # The names of tensors are a state's to choose, but not those of inputs, guards and subgraphs.
    named = {(x.op, x.target) for x in own.nodes if x.op != "get_attr" or x.target in subgraphs}
    for op, target, _, keywords, *_ in records:
        is_tensor = op == "get_attr" and target in tensors and _PATH.fullmatch(target)
        is_known = op == "call_function" or is_tensor or (op, target) in named
        if not is_known or not all(map(str.isidentifier, keywords)):
            raise ValueError(f"its graph needs {target!r}, which is not in it or in the model")

    def find_function(name: str) -> Any:
        if name in functions or _ARITHMETIC.fullmatch(name):
            return functions.get(name) or pkgutil.resolve_name(name)
        if _OP.fullmatch(name):
            op = pkgutil.resolve_name(name)
            # An op that reads or writes a file takes its name.
            if not any("str" in str(argument.type) for argument in op._schema.arguments):
                return op
        raise ValueError(f"its graph calls {name!r}, which quantizing never adds")

    graph = from_records(records, find_function)
    graph.set_codegen(own._codegen)
    for theirs, ours in zip(*(x.find_nodes(op="placeholder") for x in (graph, own)), strict=True):
        theirs.meta = dict(ours.meta)
    return graph
