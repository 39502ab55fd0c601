"""The form of a call: which arguments a model takes, by position or by keyword."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .trees import Leaf, Tree, find_leaves, flatten, is_plain, match, nest


def _quote(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


class _Binding:
    """Finds the leaves in the arguments of one form of call.

    Walking the trees takes longer than a small model does, so the walk is laid out flat, once. That
    serves plain tuples, lists and dicts; `match` takes the rest, and says what is wrong.
    """

    def __init__(self, arguments: list[tuple[str, Tree]]) -> None:
        self._arguments = arguments
        # These refer to values by number: the arguments, and then the items of each container.
        self._containers: list[tuple[int, tuple[type, ...], list[Any]]] = []
        self._constants: list[tuple[int, object]] = []
        self._is_plain = True
        leaves, nodes = [], list(arguments)
        for number, (label, tree) in enumerate(nodes):
            if isinstance(tree, int):
                leaves.append((tree, label, number))
                continue
            ((kind, contents),) = tree.items()
            if kind == "constant":
                self._constants.append((number, contents))
            elif kind in ("named", "eps"):
                self._is_plain = False
            else:
                children = dict(contents if kind == "dict" else enumerate(contents))
                types = (dict,) if kind == "dict" else (tuple, list)
                self._containers.append((number, types, list(children)))
                nodes += [(f"{label}[{key!r}]", child) for key, child in children.items()]
        self._leaves = [(label, number) for _, label, number in sorted(leaves)]

    def _read_plain(self, values: list[Any]) -> dict[str, Any] | None:
        for number, types, keys in self._containers:
            container = values[number]
            if type(container) not in types or len(container) != len(keys):
                return None
            try:
                values += [container[key] for key in keys]
            except KeyError:
                return None
        for number, constant in self._constants:
            if values[number] is not constant:
                return None
        return {label: values[number] for label, number in self._leaves}

    def read(self, values: list[Any]) -> dict[str, Any]:
        if self._is_plain and (leaves := self._read_plain(values.copy())) is not None:
            return leaves
        pairs = zip(self._arguments, values, strict=True)
        found = sorted(leaf for (label, tree), value in pairs for leaf in match(tree, label, value))
        return {label: value for _, label, value in found}


@dataclass(frozen=True)
class CallTree:
    """The trees of a model's arguments."""

    positional: list[Tree]
    keywords: dict[str, Tree]
    # The names of the first arguments, which a call may pass by position or by keyword.
    parameters: list[str] = field(default_factory=list)
    # By the number of positional arguments and the keywords, for each form of call so far.
    _bindings: dict[tuple[object, ...], _Binding] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def of(
        cls, arguments: Sequence[Any], keywords: Mapping[str, Any], parameters: Sequence[str] = ()
    ) -> Self:
        """`parameters` are the model's, in order. They count up to the first that is left out."""
        leaves: list[Any] = []
        count = len(arguments)
        while count < len(parameters) and parameters[count] in keywords:
            count += 1
        return cls(
            [flatten(value, leaves, is_plain, keeps_eps=True) for value in arguments],
            {
                key: flatten(value, leaves, is_plain, keeps_eps=True)
                for key, value in keywords.items()
            },
            list(parameters[:count]),
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        tree = json.loads(text)
        if "dict" in tree:
            return cls([], dict(tree["dict"]), [key for key, _ in tree["dict"]])
        positional, keywords, *parameters = tree.get("call", (tree, {"dict": []}))
        return cls(positional["tuple"], dict(keywords["dict"]), *parameters)

    def to_json(self) -> str | None:
        """Returns None if the arguments are a flat row of tensors."""
        tree = {"tuple": self.positional}
        if not self.keywords:
            return None if all(isinstance(x, int) for x in self.positional) else json.dumps(tree)
        if self.fits_positions:
            trees = dict(zip(self.parameters, self.positional, strict=False)) | self.keywords
            return json.dumps({"dict": [[name, trees[name]] for name in self.parameters]})
        return json.dumps({"call": [tree, {"dict": list(self.keywords.items())}, self.parameters]})

    @property
    def fits_positions(self) -> bool:
        """Whether every argument can be passed by position."""
        return self.keywords.keys() <= set(self.parameters)

    def _slots(self) -> Iterator[tuple[int | str, Tree]]:
        yield from enumerate(self.positional)
        yield from self.keywords.items()

    def leaves(self) -> list[Leaf]:
        """Returns the leaves, whose paths start with a position or a keyword."""
        return [leaf for slot, tree in self._slots() for leaf in find_leaves(tree, (slot,))]

    def nest(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments and keywords that hold `leaves`."""
        arguments = [nest(tree, leaves) for tree in self.positional]
        return arguments, {key: nest(tree, leaves) for key, tree in self.keywords.items()}

    def _bind(self, count: int, keywords: Sequence[str]) -> _Binding:
        """Gives each argument of a call its label and its tree."""
        by_position: list[int | str] = [*range(len(self.positional))]
        by_position += self.parameters[len(by_position) :]
        by_name = dict(zip(self.parameters, by_position, strict=False))
        by_name |= {key: key for key in self.keywords}
        if unknown := [key for key in keywords if key not in by_name]:
            known = _quote(list(by_name)) or "none, since its examples were all positional"
            raise TypeError(
                f"the model was not compiled for the keyword {_quote(unknown)}; it takes {known}"
            )
        least = len(self.positional) if len(self.positional) > len(self.parameters) else 0
        if not least <= count <= len(by_position):
            others = [key for key in self.keywords if key not in self.parameters]
            rest = f"; it takes {_quote(others)} by keyword only" if others else ""
            raise TypeError(
                f"the model takes {len(by_position)} inputs, but {count} were given{rest}"
            )
        labels = {by_position[index]: f"input {index}" for index in range(count)}
        for key in keywords:
            if by_name[key] in labels:
                raise TypeError(f"input {key!r} is given both by position and by keyword")
            labels[by_name[key]] = f"input {key!r}"
        if missing := [name for name, slot in by_name.items() if slot not in labels]:
            raise TypeError(f"the model was compiled for {_quote(missing)}, which the call lacks")
        trees = dict(self._slots())
        return _Binding([(label, trees[slot]) for slot, label in labels.items()])

    def match(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the leaves of a call by their labels, or raises TypeError with what differs."""
        form = len(arguments), *keywords
        if (binding := self._bindings.get(form)) is None:
            binding = self._bindings[form] = self._bind(len(arguments), list(keywords))
        return binding.read([*arguments, *keywords.values()])
