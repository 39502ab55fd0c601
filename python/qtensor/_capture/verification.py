"""Holds what was captured of a live model against the model itself, on several inputs."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._eps import QTensor
from .._errors import CompileError
from .eager import EagerModel, Inputs, Results
from .memory import MemoryWatch, tensors_in
from .places import summarize
from .tracing import LiveModel

Sizes = Mapping[str, int]
Run = Callable[[Inputs], Results]

# Results agree if they are this near, relative to the largest of their elements.
_TOLERANCE = 1e-5
# Or else if rounding explains the difference: if this much noise in each op does about as much.
_NOISE = 2.0**-18
_NOISY_RUNS = 8
_NOISE_MARGIN = 4
# Powers of two, which keep a tensor on its grid.
_FAR_FACTORS = (256, -256)


class Mismatch(CompileError):
    """The graph gives other results than the model."""


def _noisy(seed: int) -> type[MemoryWatch]:
    generator = torch.Generator().manual_seed(seed // 2)

    class Noisy(MemoryWatch):
        def on_result(self, op: Any, args: Any, result: Any) -> None:
            operands = {x.untyped_storage() for x in tensors_in(args)}
            for x in tensors_in(result):
                memory = x.untyped_storage()
                if x.is_floating_point() and self.is_data(memory) and memory not in operands:
                    # Each draw is used in both directions, and whole numbers are exact.
                    signs = torch.randint(2, x.shape, generator=generator) * 2 - 1
                    x.mul_(1 + signs * (x != x.round()) * (-1) ** seed * _NOISE)

    return Noisy


def _distance(first: torch.Tensor, second: torch.Tensor) -> float:
    """The norm of the difference, which is infinite unless the special values are the same."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return math.inf
    first, second = (x.dequantize() if x.is_quantized else x for x in (first, second))
    is_same = (first == second) | (first.isnan() & second.isnan())
    gaps = (first[~is_same].double() - second[~is_same].double()).abs()
    return float(gaps.nan_to_num(math.inf, math.inf).norm())


def _is_near(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    if (distance := _distance(actual, expected)) == 0 or not expected.is_floating_point():
        return distance == 0
    return distance <= _TOLERANCE * float(expected.double().nan_to_num(0, 0, 0).norm())


def are_near(actual: Results, expected: Results) -> bool:
    return len(actual) == len(expected) and all(map(_is_near, actual, expected))


def _is_within_noise(actual: torch.Tensor, expected: torch.Tensor, noisy: torch.Tensor) -> bool:
    return _distance(actual, expected) <= _NOISE_MARGIN * _distance(noisy, expected) < math.inf


def _find_difference(
    eager: EagerModel, inputs: Inputs, actual: Results, expected: Results
) -> str | None:
    if len(actual) != len(expected):
        return f"it has {len(actual)} results, and not {len(expected)}"
    far = [i for i, pair in enumerate(zip(actual, expected, strict=True)) if not _is_near(*pair)]
    # A model may take another path when it is captured, and one flipped rounding spreads.
    with contextlib.suppress(Exception):
        if far and are_near(eager.run(inputs), expected):
            for seed in range(_NOISY_RUNS):
                noisy = eager.run(inputs, _noisy(seed))
                far = [i for i in far if not _is_within_noise(actual[i], expected[i], noisy[i])]
                if not far:
                    break
    return f"result {far[0]} differs" if far else None


def redraw(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Returns other values of about the range of those in `x`."""
    if x.is_floating_point():
        finite = x.nan_to_num(0, 0, 0)
        spread = float(finite.abs().max()) or 1
        return finite / 2 + spread / 2 * torch.randn(x.shape, generator=generator)
    low, high = int(x.min()), int(x.max())
    low, high = (low, high) if low < high else (min(low, 0), max(high, int(low == 0)))
    return torch.randint(low, high + 1, x.shape, generator=generator).to(x.dtype)


def _rearrange(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Returns values so much like those in `x` that they are likely to take the same branches."""
    shuffled = x.flatten()[torch.randperm(x.numel(), generator=generator)].view(x.shape)
    return shuffled * 1.0625 if x.is_floating_point() else shuffled


def _nudge(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    return x * 1.0625 if x.is_floating_point() else x


def _vary(live: LiveModel, sizes: Sizes, may_loop: bool) -> Iterator[Inputs]:
    """Yields inputs of these sizes with other values than the example's, the boldest first."""
    generator = torch.Generator().manual_seed(0)
    example = live.make_inputs(sizes)
    # A loop need not end on values that the model was not written for.
    for change in (_nudge,) if may_loop else (redraw, _rearrange, _nudge):
        inputs = [change(x, generator) if x.numel() else x for x in example]
        for index, described in enumerate(live.signature.inputs):
            if isinstance(described.example, QTensor) and described.example.eps is not None:
                eps = torch.as_tensor(described.example.eps)
                inputs[index] = ((inputs[index] / eps).round() * eps).to(example[index].dtype)
        yield inputs


def _compare_once(eager: EagerModel, run: Run, trials: Iterator[Inputs]) -> tuple[bool, str | None]:
    """Tries the first of `trials` that both take. Returns whether there is one, and the fault."""
    for inputs in trials:
        try:
            # The graph goes first, since its checks keep the model from branches that it lacks.
            actual = run([x.clone() for x in inputs])
            expected = eager.run(inputs)
        except Exception:
            continue
        return True, _find_difference(eager, inputs, actual, expected)
    return False, None


def verify_least_sizes(
    live: LiveModel, eager: EagerModel, run: Run, may_loop: bool, suspects: Sequence[Sizes]
) -> None:
    """Raises Mismatch if an export is wrong at a size of 1 or 0, or at one of `suspects`.

    The exporter takes an axis to be at least 2, and keeps no guard for that.
    """
    least = [{axis: size} for size in (1, 0) for axis in live.signature.sizes]
    for sizes in (*least, *suspects):
        if _compare_once(eager, run, _vary(live, sizes, may_loop))[1]:
            axis, size = min(sizes.items(), key=lambda item: item[1])
            raise Mismatch(
                f"error: the export bakes in that the dynamic axis {axis!r} is at least 2, but the "
                f"model does something else for {axis} = {size}"
            )


def verify(
    live: LiveModel, eager: EagerModel, run: Run, may_loop: bool, suspects: Sequence[Sizes] = ()
) -> None:
    """Raises Mismatch unless `run` does what the model does, on the example and on other values."""

    def refuse(inputs: str, fault: str, causes: str) -> Mismatch:
        if eager.changed:
            causes = f"it has changed {eager.changed}, and may keep state there"
        return Mismatch(
            f"{live.place.prefix}error: what PyTorch captures of the model does not agree with the "
            f"model {inputs}: {fault}; {causes}"
        )

    try:
        actual = run([x.clone() for x in eager.example])
    except Exception as error:
        fault: str | None = f"it fails with {summarize(error)}"
    else:
        fault = _find_difference(eager, eager.example, actual, eager.result)
    if fault:
        causes = "it may be random, keep state, use autocast, or act otherwise when it is captured"
        raise refuse("on the example", fault, causes)

    for inputs in live.make_later_inputs():
        try:
            run(inputs)
        except Exception as error:
            raise Mismatch(
                f"{live.place.prefix}error: what PyTorch captures of the model holds only for its "
                f"first state, and fails in the next call with {summarize(error)}"
            ) from None

    own_sizes = live.signature.sizes
    other_sizes = {axis: n // 2 + 1 if n > 2 else n + 1 for axis, n in own_sizes.items()}
    other_sizes = {axis: min(n, live.signature.dynamic[axis]) for axis, n in other_sizes.items()}
    for sizes in (other_sizes, own_sizes)[other_sizes == own_sizes :]:
        was_tried, fault = _compare_once(eager, run, _vary(live, sizes, may_loop))
        if fault:
            causes = "it may keep state, or compute outside of PyTorch, as with NumPy or ctypes"
            raise refuse("on other inputs than the example", fault, causes)
        if was_tried:
            break
    # Its Python may test a value only when it is not being captured.
    example = eager.example
    if eager.has_read(bool, float) and not may_loop and any(map(torch.is_floating_point, example)):
        for factor in _FAR_FACTORS:
            far = [x * factor if x.is_floating_point() else x for x in example]
            if fault := _compare_once(eager, run, iter([far]))[1]:
                causes = "it may act otherwise when it is captured"
                raise refuse(f"on {factor} times the example", fault, causes)
    for suspect in suspects:
        if fault := _compare_once(eager, run, _vary(live, suspect, may_loop))[1]:
            described = ", ".join(f"{axis} = {size}" for axis, size in suspect.items())
            raise refuse(f"for {described}", fault, "it looks a size up in a set or a dict")
    # The example may leave state as it was, which the other values have not.
    if fault := _find_difference(eager, eager.example, actual, eager.run(eager.example)):
        raise refuse("after other inputs than the example", fault, "it may keep state")
