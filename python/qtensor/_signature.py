"""The inputs that a model is compiled for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ._arrays import dtype_of
from ._trees import CallTree

AxisNames = Sequence[Sequence[str | None] | None]

_INPUT_DTYPES = ("float32", "uint8", "int8", "int16", "int32")


@dataclass(frozen=True)
class Input:
    """One tensor among the arguments."""

    label: str
    example: Any
    dtype: str
    # An unnamed axis has the empty name.
    names: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.example.shape)


def _describe(
    label: str, example: Any, names: Sequence[str | None] | None, own_names: list[str] | None
) -> Input:
    if own_names is not None:
        if names is not None and list(names) != own_names:
            raise ValueError(f"{label} has the axes {tuple(own_names)}, but names gives {names!r}")
        names = own_names
    dtype = dtype_of(example, label)
    if dtype not in _INPUT_DTYPES:
        raise TypeError(
            f"{label} must have one of the dtypes {', '.join(_INPUT_DTYPES)}, but has {dtype}"
        )
    spelled = [""] * example.ndim if names is None else [name or "" for name in names]
    if not all(isinstance(name, str) for name in spelled):
        raise TypeError(f"an axis name must be a string or None, but {label} has {names!r}")
    if len(spelled) != example.ndim:
        raise ValueError(f"{label} has {example.ndim} axes, but {len(spelled)} names")
    return Input(label, example, dtype, spelled)


@dataclass(frozen=True)
class Signature:
    inputs: list[Input]
    tree: CallTree
    # The bound of each axis name whose size is chosen at run time.
    dynamic: dict[str, int]

    @classmethod
    def of(
        cls,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        names: AxisNames | None,
        dynamic: Mapping[str, int] | None,
    ) -> Self:
        tree = CallTree.of(arguments, keywords)
        examples = tree.match(arguments, keywords)
        if arguments and not examples:
            raise TypeError("example_inputs holds no torch tensor or NumPy array")
        if names is None:
            names = [None] * len(examples)
        if len(names) != len(examples) or any(isinstance(own, str) for own in names):
            raise ValueError(
                f"names must hold a tuple of axis names for each of {len(examples)} input tensors"
            )
        bounds = dict(dynamic or {})
        if not all(isinstance(k, str) and isinstance(v, int) for k, v in bounds.items()):
            raise TypeError(f"dynamic must map axis names to integers, but is {dynamic!r}")
        inputs = map(_describe, examples, examples.values(), names, tree.axis_names())
        return cls(list(inputs), tree, bounds)

    def to_importer(
        self,
    ) -> tuple[list[tuple[int, ...]], list[str], list[list[str]], dict[str, int]]:
        """Returns the shapes, dtypes, names and bounds, in the order that both readers take."""
        return (
            [own.shape for own in self.inputs],
            [own.dtype for own in self.inputs],
            [own.names for own in self.inputs],
            self.dynamic,
        )
