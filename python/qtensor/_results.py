"""Result trees, which say how a model's flat outputs nest in tuples, lists and dicts.

A tree is the number of an output, or `{kind: children}`, where a dict's children are pairs.
"""

from collections.abc import Mapping, Sequence
from typing import Any


def flatten(result: Any, leaves: list[Any]) -> Any:
    """Appends what `result` holds to `leaves`, and returns its tree."""
    if isinstance(result, Mapping) and all(isinstance(key, str) for key in result):
        return {"dict": [[key, flatten(value, leaves)] for key, value in result.items()]}
    if isinstance(result, tuple | list):
        kind = "tuple" if isinstance(result, tuple) else "list"
        return {kind: [flatten(value, leaves) for value in result]}
    leaves.append(result)
    return len(leaves) - 1


def nest(tree: Any, leaves: Sequence[Any]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(tree, int):
        return leaves[tree]
    ((kind, children),) = tree.items()
    if kind == "dict":
        return {key: nest(child, leaves) for key, child in children}
    nested = [nest(child, leaves) for child in children]
    return tuple(nested) if kind == "tuple" else nested
