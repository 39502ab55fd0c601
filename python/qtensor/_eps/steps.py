"""What the eager laws are built from. Steps are float64 NumPy arrays, which no tracer sees.

They broadcast against their tensor. A function that cannot give steps raises `Lost`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

type Steps = NDArray[np.float64]

ONE: Steps = np.ones(())
# These are the tolerances of `stepsAgree` and `snapToWhole` in the compiler.
_FEW_ULPS = 2.0**-21
_MAX_DISTANCE = 1 / 32


class Lost(Exception):
    """A result lies on no known grid. The message says why."""


class PlainWeights(Lost):
    """A layer has plain weights, whose grid its own code may know."""


@dataclass(frozen=True, slots=True)
class Operand:
    """A QTensor, as it was before an op. To the laws, any other tensor or number is a constant."""

    tensor: torch.Tensor
    shape: tuple[int, ...]
    steps: Steps | None

    def count_steps(self) -> float:
        """Returns a bound on `abs(n)`."""
        values = torch.func.debug_unwrap(self.tensor)
        if not values.numel() or values.is_meta:
            return 0
        return float(values.detach().float().abs().max() / steps_of(self).min())


def steps_of(x: object) -> Steps:
    if not isinstance(x, Operand) or x.steps is None:
        raise Lost("an operand has no eps")
    return x.steps


def with_rank(steps: Steps, rank: int) -> Steps:
    return steps.reshape((1,) * (rank - steps.ndim) + steps.shape)


def spread(x: Any) -> Steps:
    """Returns the steps of an operand, with as many axes as it has."""
    return with_rank(steps_of(x), len(x.shape))


def has_eps(x: object) -> bool:
    return isinstance(x, Operand) and x.steps is not None


def values_of(constant: Any) -> Steps:
    if isinstance(constant, torch.Tensor) and not constant.is_complex():
        try:
            constant = constant.detach().to("cpu", torch.float64).numpy(force=True)
        except (RuntimeError, TypeError):
            raise Lost("an operand has no eps, and its values cannot be read") from None
    if isinstance(constant, Operand | torch.Tensor | complex):
        raise Lost("an operand is not a real constant")
    return np.asarray(constant, dtype=np.float64)


def compact(steps: Steps) -> Steps:
    """Gives size 1 to each axis along which no step changes, and no axes to a single step."""
    if steps.size == 0:
        return ONE
    for axis, size in enumerate(steps.shape):
        if size > 1 and (steps == (first := steps.take([0], axis))).all():
            steps = first
    return steps.reshape(()) if steps.size == 1 else steps


def are_equal(first: Steps | None, second: Steps | None) -> bool:
    if first is None or second is None:
        return False
    rank = max(first.ndim, second.ndim)
    return np.array_equal(with_rank(compact(first), rank), with_rank(compact(second), rank))


def count_axes(steps: Steps) -> int:
    """Returns the number of axes along which compact steps vary."""
    return sum(size > 1 for size in steps.shape)


def describe(steps: Steps) -> str:
    least, greatest = steps.min(), steps.max()
    return f"{least:.7g}" if least == greatest else f"{least:.7g} to {greatest:.7g}"


def is_on_grid(values: Steps, steps: Steps) -> bool:
    with np.errstate(all="ignore"):
        counts = values / steps
        whole = np.rint(counts)
        slack = np.minimum(_FEW_ULPS * np.abs(whole), _MAX_DISTANCE)
        return bool((np.abs(counts - whole) <= slack).all())


def measure_distance(x: torch.Tensor, steps: Steps) -> float:
    """Returns how many steps from the grid an element lies at most, beyond its dtype's rounding."""
    if not x.numel() or x.is_meta or not x.is_floating_point() or not torch._C._has_storage(x):
        return 0
    counts = x.detach().double() / torch.tensor(steps, device=x.device)
    rounding = max(_FEW_ULPS, torch.finfo(x.dtype).eps) * counts.abs()
    distances = (counts - counts.round()).abs() - rounding
    return max(0, float(distances.nan_to_num(1).max()))


def agree(first: Steps, second: Steps, operands: Iterable[Operand]) -> bool:
    """Whether steps differ by a few f32 ulps at most, and no element can tell them apart."""
    difference = (np.abs(first - second) / np.maximum(first, second)).max()
    if difference == 0:
        return True
    if difference > _FEW_ULPS:
        return False
    return all(difference * own.count_steps() < 0.5 for own in operands)


def refines(fine: Steps, coarse: Operand) -> bool:
    """Whether each step of `coarse` is a whole number of `fine` ones."""
    steps = steps_of(coarse)
    return is_on_grid(steps, fine) and agree(steps, np.rint(steps / fine) * fine, [coarse])


def _is_whole(x: Any) -> bool:
    if isinstance(x, Operand):
        return steps_of(x).ndim == 0 and refines(ONE, x)
    return is_on_grid(values_of(x), ONE)


def join(parts: Sequence[Any]) -> Steps:
    """Returns the steps of a result whose elements are copied from `parts`."""
    try:
        return common_steps(parts)
    except Lost:
        if any(map(has_eps, parts)) and all(map(_is_whole, parts)):
            return ONE
        raise


def common_steps(parts: Sequence[Any]) -> Steps:
    """Returns the steps that the operands agree on, and that the constants are multiples of."""
    operands = [own for own in parts if isinstance(own, Operand)]
    steps = steps_of(operands[0] if operands else None)
    for own in parts:
        if not isinstance(own, Operand):
            if not is_on_grid(values_of(own), steps):
                raise Lost(f"a constant is not a multiple of eps {describe(steps)}")
        elif not agree(steps, steps_of(own), operands):
            raise disagreement(steps, steps_of(own))
    return steps


def disagreement(first: Steps, second: Steps) -> Lost:
    return Lost(f"the operands have eps {describe(first)} and {describe(second)}")


def reduce(steps: Steps, axes: Iterable[int], keepdim: bool = True) -> Steps:
    """Takes out axes along which elements are mixed. The steps must not vary along those."""
    if steps.size == 1:
        return steps.reshape(())
    axes = tuple(axes)
    least, greatest = steps.min(axes, keepdims=True), steps.max(axes, keepdims=True)
    if (greatest - least > _FEW_ULPS * greatest).any():
        raise Lost("eps varies along an axis whose elements are mixed")
    middle: Steps = (least + greatest) / 2
    return middle if keepdim else middle.squeeze(axes)


def axes_of(x: Operand, dim: Any) -> tuple[int, ...]:
    """Returns the axes that a `dim` argument stands for."""
    if dim is None or not x.shape:
        return tuple(range(len(x.shape)))
    if isinstance(dim, Sequence):
        return tuple(map(int, dim)) or axes_of(x, None)
    return (int(dim),)


def divide(steps: Steps, sizes: Iterable[int]) -> Steps:
    """Returns the steps of a mean over a window of these sizes."""
    if not (count := math.prod(sizes)):
        raise Lost("a mean has no terms")
    return steps / count
