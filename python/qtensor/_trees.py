"""Trees, which say how a model's flat inputs or outputs nest in tuples, lists and dicts.

A tree is the number of a leaf, `{"constant": value}`, or `{kind: children}`, where a dict's
children are pairs. A NamedTensor is `{"named": [leaf, names, hidden names]}`. Leaves are numbered
in order. Compiled models store trees as JSON.
"""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

Tree = Any


def is_plain(value: object) -> bool:
    """Whether `value` is an argument that can be compiled in."""
    return value is None or isinstance(value, int | float | str)


def is_none(value: object) -> bool:
    return value is None


def is_named(value: object) -> bool:
    # Whoever holds one has imported the package, so there is no need to.
    named = sys.modules.get(f"{__package__}.named")
    return named is not None and isinstance(value, named.NamedTensor)


def is_same_constant(first: object, second: object) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and True, and finds NaN equal to itself."""
    return is_plain(first) and is_plain(second) and json.dumps(first) == json.dumps(second)


def flatten(value: Any, leaves: list[Any], is_constant: Callable[[object], bool]) -> Tree:
    """Appends what `value` holds to `leaves`, and returns its tree."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": [[key, flatten(item, leaves, is_constant)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return {kind: [flatten(item, leaves, is_constant) for item in value]}
    if is_constant(value):
        return {"constant": value}
    if is_named(value):
        leaves.append(value._tensor)
        return {"named": [len(leaves) - 1, list(value.dims), list(value._hidden)]}
    leaves.append(value)
    return len(leaves) - 1


def nest(tree: Tree, leaves: Sequence[Any]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(tree, int):
        return leaves[tree]
    ((kind, contents),) = tree.items()
    if kind == "constant":
        return contents
    if kind == "named":
        from .named._tensor import from_leaf

        return from_leaf(leaves[contents[0]], *contents[1:])
    if kind == "dict":
        return {key: nest(child, leaves) for key, child in contents}
    nested = [nest(child, leaves) for child in contents]
    return tuple(nested) if kind == "tuple" else nested


def _axis_names(tree: Tree) -> Iterator[list[str] | None]:
    if isinstance(tree, int):
        yield None
        return
    ((kind, contents),) = tree.items()
    if kind == "named":
        yield contents[1]
    elif kind != "constant":
        for child in contents:
            yield from _axis_names(child[1] if kind == "dict" else child)


def _in_order(value: Any, names: list[str], label: str) -> Any:
    """Returns the tensor of a NamedTensor with its axes in the order of `names`."""
    if set(value.dims) != set(names):
        raise ValueError(f"{label} must have the axes {tuple(names)}, but has {value.dims}")
    return value._aligned(tuple(names))


def _match(tree: Tree, value: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Yields the leaves of `value`, each after its label, if `value` has the form of `tree`."""
    if isinstance(tree, int):
        yield label, value
        return
    ((kind, contents),) = tree.items()
    if kind == "constant":
        if not is_same_constant(value, contents):
            actual = repr(value) if is_plain(value) else f"of type {type(value).__name__}"
            raise TypeError(f"{label} was compiled in as {contents!r}, but is {actual}")
        return
    if kind == "named":
        yield label, _in_order(value, contents[1], label) if is_named(value) else value
        return
    if not isinstance(value, Mapping if kind == "dict" else (tuple, list)):
        raise TypeError(f"{label} must be a {kind}, but is of type {type(value).__name__}")
    children = dict(contents if kind == "dict" else enumerate(contents))
    if isinstance(value, Mapping) and children.keys() != value.keys():
        raise TypeError(f"{label} must have the keys {list(children)}, but has {list(value)}")
    if len(value) != len(children):
        raise TypeError(f"{label} must have {len(children)} elements, but has {len(value)}")
    for key, child in children.items():
        yield from _match(child, value[key], f"{label}[{key!r}]")


@dataclass(frozen=True)
class CallTree:
    """The trees of a model's arguments."""

    positional: list[Tree]
    keywords: dict[str, Tree]

    @classmethod
    def of(cls, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        leaves: list[Any] = []
        return cls(
            [flatten(value, leaves, is_plain) for value in arguments],
            {key: flatten(value, leaves, is_plain) for key, value in keywords.items()},
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        tree = json.loads(text)
        positional, keywords = tree.get("call", (tree, {"dict": []}))
        return cls(positional["tuple"], dict(keywords["dict"]))

    def to_json(self) -> str | None:
        """Returns None if the arguments are a flat row of tensors."""
        tree = {"tuple": self.positional}
        if self.keywords:
            return json.dumps({"call": [tree, {"dict": list(self.keywords.items())}]})
        return None if all(isinstance(own, int) for own in self.positional) else json.dumps(tree)

    def axis_names(self) -> list[list[str] | None]:
        """Returns the names of each leaf that is a NamedTensor, and None for each other."""
        return list(_axis_names({"tuple": [*self.positional, *self.keywords.values()]}))

    def nest(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments and keywords that hold `leaves`."""
        arguments = [nest(tree, leaves) for tree in self.positional]
        return arguments, {key: nest(tree, leaves) for key, tree in self.keywords.items()}

    def match(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the leaves of a call by their labels, or raises TypeError with what differs."""
        if len(arguments) != len(self.positional):
            raise TypeError(
                f"the model takes {len(self.positional)} inputs, but {len(arguments)} were given"
            )
        if keywords.keys() != self.keywords.keys():
            raise TypeError(
                f"the model takes the keywords {list(self.keywords)}, but got {list(keywords)}"
            )
        leaves: dict[str, Any] = {}
        for position, tree in enumerate(self.positional):
            leaves.update(_match(tree, arguments[position], f"input {position}"))
        for key, tree in self.keywords.items():
            leaves.update(_match(tree, keywords[key], f"input {key!r}"))
        return leaves
