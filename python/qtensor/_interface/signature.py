"""The inputs that a model is compiled for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .arrays import HALF_DTYPES, dtype_of
from .calls import CallTree
from .trees import Leaf

_Axes = Sequence[str | None] | None
AxisNames = Sequence[_Axes] | Mapping[str, _Axes]

INPUT_DTYPES = ("float32", *HALF_DTYPES, "uint8", "int8", "int16", "int32", "int64", "bool")


class UnknownInput(ValueError):
    """`names` has a key that is not the name of an input."""


@dataclass(frozen=True)
class Examples:
    """A call of a model."""

    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    # The names of the model's positional parameters, as far as they are known.
    parameters: Sequence[str]
    # If the last tensors are states, what those hold in later calls.
    later_states: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True)
class Input:
    """One tensor among the arguments."""

    label: str
    # What the model calls it, such as `input_ids` or `frames[0]`, or else the empty name.
    name: str
    example: Any
    dtype: str
    # An unnamed axis has the empty name.
    names: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.example.shape)


def _name_of(leaf: Leaf, parameters: Sequence[str]) -> str:
    slot, *keys = leaf.path
    if isinstance(slot, int):
        if slot >= len(parameters):
            return ""
        slot = parameters[slot]
    return slot + "".join(f"[{key!r}]" for key in keys)


def _list_axes(names: AxisNames | None, leaves: list[Leaf], called: list[str]) -> list[_Axes]:
    """Returns what `names` gives for each of the leaves, which have the names in `called`."""
    if names is None:
        return [None] * len(leaves)
    if isinstance(names, str) or not isinstance(names, Mapping | Sequence):
        raise TypeError(
            f"names must be a list or a dict with the axis names of each input, as in "
            f'[("batch", "length")], but is {names!r}'
        )
    if isinstance(names, Mapping):
        # A tensor in a dict also goes by its key.
        keys = [
            name if name in names else str(leaf.path[-1])
            for leaf, name in zip(leaves, called, strict=True)
        ]
        if unknown := [key for key in names if key not in keys]:
            known = ", ".join(filter(None, called)) or "unnamed, so give a list"
            raise UnknownInput(
                f"names has the key {unknown[0]!r}, but the input tensors are {known}"
            )
        names = [names.get(key) for key in keys]
    if len(names) != len(leaves) or any(isinstance(own, str) for own in names):
        raise ValueError(
            f"names must hold a tuple of axis names for each of {len(leaves)} input tensors"
        )
    return list(names)


def _describe(label: str, name: str, example: Any, names: _Axes, leaf: Leaf) -> Input:
    own_names = leaf.axis_names
    if own_names is not None:
        if names is not None and list(names) != own_names:
            raise ValueError(f"{label} has the axes {tuple(own_names)}, but names gives {names!r}")
        names = own_names
    dtype = dtype_of(example, label)
    if dtype not in INPUT_DTYPES:
        raise TypeError(
            f"{label} must have one of the dtypes {', '.join(INPUT_DTYPES)}, but has {dtype}"
        )
    dtype = "float32" if dtype in HALF_DTYPES else dtype
    spelled = [""] * len(example.shape) if names is None else [axis or "" for axis in names]
    if not all(isinstance(axis, str) for axis in spelled):
        raise TypeError(f"an axis name must be a string or None, but {label} has {names!r}")
    if len(spelled) != len(example.shape):
        raise ValueError(f"{label} has {len(example.shape)} axes, but {len(spelled)} names")
    return Input(label, name, example, dtype, spelled)


def read_bounds(dynamic: Mapping[str, int] | None) -> dict[str, int]:
    bounds = {} if dynamic is None else dynamic
    if not isinstance(bounds, Mapping) or not all(
        isinstance(name, str) and type(bound) is int for name, bound in bounds.items()
    ):
        raise TypeError(
            f"dynamic must map axis names to integers, but is {dynamic!r}; name the axes, and give "
            'each its largest size, as in names=[("batch", None)], dynamic={"batch": 64}'
        )
    return dict(bounds)


@dataclass(frozen=True)
class Signature:
    inputs: list[Input]
    tree: CallTree
    # The bound of each axis name whose size is chosen at run time.
    dynamic: dict[str, int]
    # The least size of those that the model does not hold for from 0.
    least: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, call: Examples, names: AxisNames | None, dynamic: Mapping[str, int] | None) -> Self:
        tree = CallTree.of(call.arguments, call.keywords, call.parameters if call.keywords else ())
        examples = tree.match(call.arguments, call.keywords)
        if (call.arguments or call.keywords) and not examples:
            hint = '; a tokenizer gives them with return_tensors="pt"' if call.keywords else ""
            raise TypeError(f"example_inputs holds no torch tensor or NumPy array{hint}")
        leaves = tree.leaves()
        called = [_name_of(leaf, call.parameters) for leaf in leaves]
        axes = _list_axes(names, leaves, called)
        inputs = map(_describe, examples, called, examples.values(), axes, leaves)
        return cls(list(inputs), tree, read_bounds(dynamic))

    def find_input(self, name: str) -> int | None:
        """Returns the index of the input of this name. A tensor in a dict also goes by its key."""
        for names in (
            [own.name for own in self.inputs],
            [leaf.path[-1] for leaf in self.tree.leaves()],
        ):
            if name and names.count(name) == 1:
                return names.index(name)
        return None

    @property
    def sizes(self) -> dict[str, int]:
        """The size that each dynamic axis has in the examples."""
        return self.sizes_of([own.shape for own in self.inputs])

    def sizes_of(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """Returns the size that each dynamic axis has in inputs of these shapes."""
        return {
            name: size
            for own, shape in zip(self.inputs, shapes, strict=True)
            for name, size in zip(own.names, shape, strict=True)
            if name in self.dynamic
        }

    def to_importer(
        self,
    ) -> tuple[list[tuple[int, ...]], list[str], list[list[str]], dict[str, int], list[str]]:
        """Returns the shapes, dtypes, axis names, bounds and names, as both readers take them."""
        return (
            [own.shape for own in self.inputs],
            [own.dtype for own in self.inputs],
            [own.names for own in self.inputs],
            self.dynamic,
            [own.name for own in self.inputs],
        )
