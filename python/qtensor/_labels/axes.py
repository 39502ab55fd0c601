"""Alignment, regrouping and contraction of labelled axes, in plain PyTorch."""

import math
import string
from collections.abc import Hashable, Iterable, Sequence

import torch

from .capture import Size, static_shape, static_size

type Label = Hashable
type Labels = tuple[Label, ...]


class LabelError(RuntimeError):
    """The base of the errors in the use of names and dims."""


def union[T](first: tuple[T, ...], *others: Iterable[T]) -> tuple[T, ...]:
    """Every label once, in order of first appearance."""
    for labels in others:
        for label in labels:
            if label not in first:
                first += (label,)
    return first


def wrap_axis(axis: int, rank: int) -> int:
    """The position of an axis that may be counted from the end."""
    if not -rank <= axis < rank:
        raise IndexError(f"axis {axis} is out of range for a tensor with {rank} positional axes")
    return axis % rank


def joint_sizes[T](
    *operands: tuple[torch.Tensor, Sequence[T]], error: type[Exception] = LabelError
) -> dict[T, int]:
    """The size of each label, in order of first appearance. Shared labels must agree."""
    sizes: dict[T, int] = {}
    for x, labels in operands:
        for label, size in zip(labels, static_shape(x), strict=True):
            if sizes.setdefault(label, size) != size:
                shapes = " and ".join(_describe(*operand) for operand in operands)
                raise error(f"{label!r} has sizes {sizes[label]} and {size}, in {shapes}")
    return sizes


def _describe(x: torch.Tensor, labels: Sequence[Label]) -> str:
    axes = zip(labels, static_shape(x), strict=True)
    return "[" + ", ".join(f"{label}: {size}" for label, size in axes) + "]"


def infer_sizes(
    total: Size,
    labels: Sequence[Label],
    sizes: Sequence[Size | None],
    error: type[Exception] = LabelError,
) -> list[Size]:
    """The sizes of the parts that an axis splits into, of which one may be given as None."""
    known = [size for size in sizes if size is not None]
    whole, part = static_size(total), math.prod(map(static_size, known))
    unknown = len(sizes) - len(known)
    if unknown > 1:
        problem = "only one size can be inferred"
    elif unknown and (part == 0 or whole % part != 0):
        problem = f"it is no multiple of {part}" if part else "any size would do, or none"
    elif not unknown and whole != part:
        problem = f"their product is {part}"
    else:
        return [total // math.prod(known) if size is None else size for size in sizes]
    parts = ", ".join(
        f"{label}: {'?' if size is None else static_size(size)}"
        for label, size in zip(labels, sizes, strict=True)
    )
    raise error(f"cannot split an axis of size {whole} into ({parts}): {problem}")


def align(x: torch.Tensor, labels: Labels, target: Labels) -> torch.Tensor:
    """A view of `x` in the order of `target`, with an axis of size 1 for each label it lacks."""
    if labels == target:
        return x
    order = [labels.index(label) for label in target if label in labels]
    if order != sorted(order):
        x = x.permute(order)
    if len(order) < len(target):
        for axis, label in enumerate(target):
            if label not in labels:
                x = x.unsqueeze(axis)
    return x


def regrouped[T](labels: tuple[T, ...], old: tuple[T, ...], new: tuple[T, ...]) -> tuple[T, ...]:
    """`labels` with `new` in the place of the earliest of `old`, and without the rest of them."""
    start = min(map(labels.index, old), default=0)
    return labels[:start] + new + tuple(label for label in labels[start:] if label not in old)


def regroup(x: torch.Tensor, labels: Labels, old: Labels, sizes: Sequence[int]) -> torch.Tensor:
    """Merges the axes `old`, and splits them row-major. It copies only if no view can do that."""
    start = min(map(labels.index, old), default=0)
    x = align(x, labels, regrouped(labels, old, old))
    before, merged, after = (
        x.shape[:start],
        x.shape[start:][: len(old)],
        x.shape[start + len(old) :],
    )
    # Unlike reshape, this infers a size even if another axis is empty.
    sizes = [math.prod(merged) // -math.prod(sizes) if size == -1 else size for size in sizes]
    return x.reshape((*before, *sizes, *after))


def dot(
    lhs: torch.Tensor, lhs_labels: Labels, rhs: torch.Tensor, rhs_labels: Labels, over: Labels
) -> torch.Tensor:
    """The product summed over `over`, with the other labels in order of first appearance."""
    letters = dict(zip(union(lhs_labels, rhs_labels), string.ascii_letters, strict=False))
    left, right = ("".join([letters[label] for label in own]) for own in (lhs_labels, rhs_labels))
    result = "".join([letter for label, letter in letters.items() if label not in over])
    equation, dtype = f"{left},{right}->{result}", lhs.dtype
    if dtype != rhs.dtype:
        dtype = torch.result_type(lhs, rhs)
        lhs, rhs = lhs.to(dtype), rhs.to(dtype)
    if is_wide(dtype) or all(label in lhs_labels and label in rhs_labels for label in over):
        return torch.einsum(equation, lhs, rhs)
    # einsum widens an operand that it sums alone, and then finds that the two differ.
    return torch.einsum(equation, lhs.long(), rhs.long()).to(dtype)


def is_wide(dtype: torch.dtype) -> bool:
    """Whether a sum has the dtype of its terms."""
    return dtype.is_floating_point or dtype.is_complex or dtype == torch.int64
