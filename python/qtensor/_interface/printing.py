"""The inputs and the results of an entry point, as text."""

import json
from collections.abc import Sequence
from typing import Any

from .._engines import Engine
from .calls import CallTree
from .trees import Tree


def _format_tensor(dtype: str, axes: Sequence[tuple[str | None, int, bool]]) -> str:
    """A dynamic axis shows its bound, as in `float32[batch<=64, 3]`."""
    sizes = (
        f"{name or ''}<={size}" if is_dynamic else f"{name}={size}" if name else str(size)
        for name, size, is_dynamic in axes
    )
    return f"{dtype}[{', '.join(sizes)}]"


def _format_tree(tree: Tree, tensors: Sequence[tuple[str, Any]]) -> str:
    if isinstance(tree, int):
        return _format_tensor(*tensors[tree])
    ((kind, contents),) = tree.items()
    if kind == "constant":
        return repr(contents)
    if kind in ("eps", "named"):
        return _format_tree(contents[0], tensors)
    if kind in ("tuple", "list"):
        items = ", ".join(_format_tree(child, tensors) for child in contents)
        return f"({items})" if kind == "tuple" else f"[{items}]"
    fields = (f"{key}: {_format_tree(child, tensors)}" for key, child in contents)
    return f"{{{', '.join(fields)}}}"


def format_call(engine: Engine, call: CallTree) -> str:
    """Returns the arguments in parentheses, an arrow, and the result."""
    inputs, outputs = engine.signature
    arguments = [_format_tree(tree, inputs) for tree in call.positional]
    arguments += [f"{key}={_format_tree(tree, inputs)}" for key, tree in call.keywords.items()]
    flat = 0 if len(outputs) == 1 else {"tuple": list(range(len(outputs)))}
    result = json.loads(engine.result_tree) if engine.result_tree else flat
    return f"({', '.join(arguments)}) -> {_format_tree(result, outputs)}"
