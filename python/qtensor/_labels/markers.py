"""The ops of `axes`, which under capture are recorded as markers that carry the axis names."""

from collections.abc import Sequence
from typing import Any

import torch

from . import axes
from .axes import Labels
from .capture import Size, is_capturing, retrace_sizes, static_size

library = torch.library.Library("qtensor", "FRAGMENT")


def _join(labels: Labels) -> str:
    return ",".join(label if isinstance(label, str) else "" for label in labels)


def split_names(names: str) -> Labels:
    """The inverse of `_join`. An unnamed axis is labelled by its place among the unnamed."""
    unnamed = iter(range(len(names) + 1))
    return tuple(item or next(unnamed) for item in names.split(",")) if names else ()


def _name_kernel(x: torch.Tensor, names: str) -> torch.Tensor:
    return torch.ops.aten.alias(x)  # type: ignore[no-any-return]


def _align_kernel(x: torch.Tensor, names: str, target: str) -> torch.Tensor:
    return _name_kernel(axes.align(x, split_names(names), split_names(target)), target)


def _regroup_kernel(
    x: torch.Tensor, names: str, old: str, new: str, sizes: list[int]
) -> torch.Tensor:
    return axes.regroup(x, split_names(names), split_names(old), sizes)


def _dot_kernel(
    lhs: torch.Tensor, lhs_names: str, rhs: torch.Tensor, rhs_names: str, over: str
) -> torch.Tensor:
    return axes.dot(lhs, split_names(lhs_names), rhs, split_names(rhs_names), split_names(over))


def _define(schema: str, kernel: Any) -> Any:
    op = library.define(schema)
    library.impl(op, kernel, "CompositeImplicitAutograd")
    return getattr(torch.ops.qtensor, op).default


# `torch.ops.qtensor.name` is taken: it is the name of the namespace.
_name = _define("set_names(Tensor(a) x, str names) -> Tensor(a)", _name_kernel)
_align = _define("align(Tensor(a) x, str names, str target) -> Tensor(a)", _align_kernel)
_regroup = _define(
    "regroup(Tensor(a) x, str names, str old, str new, SymInt[] sizes) -> Tensor(a)",
    _regroup_kernel,
)
_dot = _define(
    "dot(Tensor lhs, str lhs_names, Tensor rhs, str rhs_names, str over) -> Tensor", _dot_kernel
)


def name(x: torch.Tensor, labels: Labels) -> torch.Tensor:
    """Tells the compiler the names of the axes. A label that is not a string erases one."""
    return _name(x, _join(labels)) if is_capturing() else x


def align(x: torch.Tensor, labels: Labels, target: Labels) -> torch.Tensor:
    """See `axes.align`. Only labels that are names need a marker."""
    if labels == target or not is_capturing() or not any(isinstance(n, str) for n in target):
        return axes.align(x, labels, target)
    return _align(x, _join(labels), _join(target))  # type: ignore[no-any-return]


def regroup(
    x: torch.Tensor, labels: Labels, old: Labels, new: Labels, sizes: Sequence[Size]
) -> torch.Tensor:
    """See `axes.regroup`. The result has the labels `regrouped(labels, old, new)`."""
    if not is_capturing():
        return axes.regroup(x, labels, old, sizes)
    numbers = [static_size(size) for size in sizes]
    result: torch.Tensor = _regroup(x, _join(labels), _join(old), _join(new), numbers)
    retrace_sizes(result, list(sizes))
    return result


def dot(
    lhs: torch.Tensor, lhs_labels: Labels, rhs: torch.Tensor, rhs_labels: Labels, over: Labels
) -> tuple[torch.Tensor, Labels]:
    """See `axes.dot`. Returns the labels of the result too."""
    if is_capturing():
        result = _dot(lhs, _join(lhs_labels), rhs, _join(rhs_labels), _join(over))
    else:
        result = axes.dot(lhs, lhs_labels, rhs, rhs_labels, over)
    kept = [label for label in axes.union(lhs_labels, rhs_labels) if label not in over]
    return result, tuple(kept)
