"""Trees, which say how a model's flat inputs or outputs nest in tuples, lists and dicts.

A tree is the number of a leaf, `{"constant": value}`, or `{kind: children}`. The children of a
"dict", and of the "output" and "namedtuple" that only results have, are pairs. A NamedTensor is
`{"named": [leaf, names, hidden names]}`, and an input with an eps is `{"eps": [tree, steps]}`.
Compiled models store trees as JSON.
"""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .outputs import ModelOutput, make_named_tuple

Tree = Any

MAX_DEPTH = 64
# Steps agree if they differ by a few float32 ulps at most.
_STEP_TOLERANCE = 2.0**-21


class Leaf(NamedTuple):
    # The indices and keys that lead to it.
    path: tuple[int | str, ...]
    # Those of a NamedTensor.
    axis_names: list[str] | None


def is_plain(value: object) -> bool:
    """Whether `value` is an argument that can be compiled in."""
    return value is None or isinstance(value, int | float | str)


def is_named(value: object) -> bool:
    # Whoever holds one has imported the package, so there is no need to.
    named = sys.modules.get("qtensor.named")
    return named is not None and isinstance(value, named.NamedTensor)


def _steps_of(value: Any) -> Any:
    """Returns the eps of a float QTensor as a NumPy array, and otherwise None."""
    tensor = value._tensor if is_named(value) else value
    eps = sys.modules.get("qtensor._eps")
    is_qtensor = eps is not None and isinstance(tensor, eps.QTensor)
    return tensor._get_steps() if is_qtensor and tensor.is_floating_point() else None


def is_same_constant(first: object, second: object) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and True, and finds NaN equal to itself."""
    return is_plain(first) and is_plain(second) and json.dumps(first) == json.dumps(second)


def flatten(
    value: Any,
    leaves: list[Any],
    is_constant: Callable[[object], bool],
    fields_of: Callable[[Any], tuple[str, Mapping[str, Any]] | None] = lambda value: None,
    depth: int = 0,
    keeps_eps: bool = False,
) -> Tree:
    """Appends what `value` holds to `leaves`, and returns its tree."""
    if depth > MAX_DEPTH:
        raise ValueError(f"inputs and results may nest at most {MAX_DEPTH} deep")

    def descend(item: Any) -> Tree:
        return flatten(item, leaves, is_constant, fields_of, depth + 1, keeps_eps)

    kind, fields = fields_of(value) or ("dict", value)
    if isinstance(fields, Mapping) and all(isinstance(key, str) for key in fields):
        return {kind: [[key, descend(item)] for key, item in fields.items()]}
    if isinstance(value, tuple | list):
        return {"tuple" if isinstance(value, tuple) else "list": list(map(descend, value))}
    if is_constant(value):
        return {"constant": value}
    if keeps_eps and (steps := _steps_of(value)) is not None:
        return {"eps": [flatten(value, leaves, is_constant), steps.tolist()]}
    if is_named(value):
        leaves.append(value._tensor)
        return {"named": [len(leaves) - 1, list(value.dims), list(value._hidden)]}
    leaves.append(value)
    return len(leaves) - 1


def _fields_of(result: Any) -> tuple[str, Mapping[str, Any]] | None:
    """Returns the kind and the contents of a result that has fields."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        return "namedtuple", result._asdict()
    if isinstance(result, ModelOutput):
        return "output", dict(result) | {key: None for key in sorted(result._fields - {*result})}
    if not dataclasses.is_dataclass(result) or isinstance(result, type):
        return None
    fields = {own.name: getattr(result, own.name) for own in dataclasses.fields(result)}
    # The items of a transformers ModelOutput give its order, and may be more than its fields.
    items = dict(result) if isinstance(result, Mapping) else {}
    return "output", items | {key: value for key, value in fields.items() if key not in items}


def flatten_result(result: Any, leaves: list[Any]) -> Tree:
    """Like `flatten`, but keeps the fields of dataclasses and named tuples."""
    return flatten(result, leaves, lambda value: value is None, _fields_of)


def nest(tree: Tree, leaves: Sequence[Any]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(tree, int):
        return leaves[tree]
    ((kind, contents),) = tree.items()
    if kind == "constant":
        return contents
    if kind == "eps":
        return nest(contents[0], leaves)
    if kind == "named":
        from ..named._tensor import from_leaf

        return from_leaf(leaves[contents[0]], *contents[1:])
    if kind in ("tuple", "list"):
        nested = [nest(child, leaves) for child in contents]
        return tuple(nested) if kind == "tuple" else nested
    fields = {key: nest(child, leaves) for key, child in contents}
    if kind == "namedtuple":
        return make_named_tuple(tuple(fields), list(fields.values()))
    return ModelOutput(fields) if kind == "output" else fields


def find_leaves(tree: Tree, path: tuple[int | str, ...]) -> Iterator[Leaf]:
    """Yields the leaves of an argument, which itself is at `path`."""
    if isinstance(tree, int):
        yield Leaf(path, None)
        return
    ((kind, contents),) = tree.items()
    if kind == "named":
        yield Leaf(path, contents[1])
    elif kind == "eps":
        yield from find_leaves(contents[0], path)
    elif kind != "constant":
        for key, child in contents if kind == "dict" else enumerate(contents):
            yield from find_leaves(child, (*path, key))


def _in_order(value: Any, names: list[str], label: str) -> Any:
    """Returns the tensor of a NamedTensor with its axes in the order of `names`."""
    if set(value.dims) != set(names):
        raise ValueError(f"{label} must have the axes {tuple(names)}, but has {value.dims}")
    return value._aligned(tuple(names))


def _check_eps(value: Any, expected: Any, label: str) -> None:
    """The model may have read the eps of its example. Any other array is taken to have that eps."""
    if (steps := _steps_of(value)) is None:
        return
    with contextlib.suppress(ValueError):
        if np.allclose(steps, expected, rtol=_STEP_TOLERANCE, atol=0):
            return
    raise ValueError(f"{label} was compiled for the eps {np.asarray(expected)}, but has {steps}")


def match(tree: Tree, label: str, value: Any) -> Iterator[tuple[int, str, Any]]:
    """Yields the number, label and value of each leaf, if `value` has the form of `tree`."""
    if isinstance(tree, int):
        yield tree, label, value
        return
    ((kind, contents),) = tree.items()
    if kind == "constant":
        if not is_same_constant(value, contents):
            actual = repr(value) if is_plain(value) else f"of type {type(value).__name__}"
            raise TypeError(f"{label} was compiled in as {contents!r}, but is {actual}")
        return
    if kind == "eps":
        (leaf,) = match(contents[0], label, value)
        _check_eps(leaf[2], contents[1], label)
        yield leaf
        return
    if kind == "named":
        yield contents[0], label, _in_order(value, contents[1], label) if is_named(value) else value
        return
    if not isinstance(value, Mapping if kind == "dict" else (tuple, list)):
        raise TypeError(f"{label} must be a {kind}, but is of type {type(value).__name__}")
    children = dict(contents if kind == "dict" else enumerate(contents))
    if isinstance(value, Mapping) and children.keys() != value.keys():
        raise TypeError(f"{label} must have the keys {list(children)}, but has {list(value)}")
    if len(value) != len(children):
        raise TypeError(f"{label} must have {len(children)} elements, but has {len(value)}")
    for key, child in children.items():
        yield from match(child, f"{label}[{key!r}]", value[key])
