"""Checks that what was captured of a live model holds for every size of its dynamic axes.

A trace is compared with traces at other sizes. Those are few and small, since each runs the model:
for each axis a nearby size and 1, and then the sizes at which a value that escaped would change.
"""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from .._errors import CompileError
from .escapes import Escape, EscapeWatch
from .outlines import Outline
from .places import Place, describe_error
from .programs import Program
from .tracing import Captured, LiveModel

Sizes = Mapping[str, int]
_Key = tuple[Place, int]

# A formula is worked out for this many sizes of an axis, and for its bound.
_MAX_PREDICTED_SIZES = 2**16
# Sizes that are only samples stop growing once a tensor has this many elements.
_MAX_SAMPLED_ELEMENTS = 2**26


class BakedSize(Exception):
    """A trace is right for the sizes of its example, but not for `sizes`."""

    def __init__(self, message: str, sizes: Sizes, may_export: bool) -> None:
        super().__init__(message)
        self.sizes = sizes
        self.may_export = may_export


@dataclass(frozen=True)
class _Probe:
    sizes: Sizes
    outline: Outline
    watch: EscapeWatch

    @property
    def escapes(self) -> Mapping[_Key, Escape]:
        return self.watch.escapes


def _nearby(size: int, bound: int) -> list[int]:
    """Returns other sizes to try, the cheapest first. Many models take only some multiples."""
    steps = [size + sign * 2**power for power in range(7) for sign in (-1, 1)]
    sizes = [size // 2 + (size // 2 + size + 1) % 2, *steps[:2], size // 2, 2 * size, *steps[2:]]
    usable = [n for n in dict.fromkeys([*sizes, bound]) if 2 <= n <= bound]
    return [n for n in (*usable, 1, *([0] if bound == 1 else [])) if n != size and n <= bound]


def _is_predictable(base: _Probe, near: _Probe, axis: str) -> bool:
    """Whether two probes tell at which sizes of `axis` the model does something else."""
    if not base.escapes:
        return True
    # What Python does with a number is out of sight.
    for key, own in base.escapes.items():
        if not isinstance(own.value, bool) and near.escapes.get(key, own).value != own.value:
            return False
    # The rest looks for sizes that grow in steps.
    for place, sizes in base.watch.windows.items():
        pairs = zip(sizes, near.watch.windows.get(place, ()), strict=False)
        if any(own[0] != theirs[0] and own[1] == theirs[1] for own, theirs in pairs):
            return False
    distance = near.sizes[axis] - base.sizes[axis]
    shapes = zip(base.outline.shapes, near.outline.shapes, strict=True)
    return not any((a - b) % distance for pair in shapes for a, b in zip(*pair, strict=False))


def _find_slopes(key: _Key, base: _Probe, near: _Probe, axis: str) -> list[float]:
    """Returns how fast each of the sizes behind an escape grows with `axis`."""
    own = base.escapes[key].formula.queries
    theirs = near.escapes[key].formula.queries if key in near.escapes else ()
    if len(own) != len(theirs):
        return [float(query.answer == base.sizes[axis]) for query in own]
    distance = near.sizes[axis] - base.sizes[axis]
    return [(b.answer - a.answer) / distance for a, b in zip(own, theirs, strict=True)]


def _predict(
    escape: Escape, base: Sizes, slopes: Mapping[str, list[float]], path: Mapping[str, torch.Tensor]
) -> list[float]:
    """Returns the values of `escape` along a path, with each size a product of linear factors."""
    answers = {}
    for index, query in enumerate(escape.formula.queries):
        unit = max(query.answer, 1)
        growth = math.prod(1 + slopes[a][index] * (path[a] - base[a]).double() / unit for a in path)
        answers[query] = torch.as_tensor(query.answer + unit * (growth - 1)).round().long()
    values = escape.formula.compute(answers)
    return (values.bool() if isinstance(escape.value, bool) else values).tolist()


def _paths(base: Sizes, bounds: Sizes) -> Iterator[dict[str, torch.Tensor]]:
    """Yields lines from `base` outwards: along each axis, and then along all of them at once."""
    for axis, bound in bounds.items():
        ahead = range(base[axis] + 1, bound)[:_MAX_PREDICTED_SIZES]
        yield {axis: torch.tensor([*ahead, bound])}
        yield {axis: torch.tensor([*range(base[axis], 0, -1)[:_MAX_PREDICTED_SIZES], 0])}
    if len(bounds) > 1:
        for ends in (bounds, dict.fromkeys(bounds, 1)):
            yield {a: torch.linspace(base[a], end, 1024).round().long() for a, end in ends.items()}


def _blame(base: _Probe, other: _Probe, difference: Place) -> BakedSize:
    axes = [axis for axis, size in base.sizes.items() if other.sizes[axis] != size]
    changed = [
        (key[0], own.value, other.escapes[key].value)
        for key, own in base.escapes.items()
        if key in other.escapes and own.value != other.escapes[key].value
    ]
    # A library may test a size to no effect, so the likeliest is the last before the difference.
    before = [c for c in changed if c[0].file == difference.file and c[0].line <= difference.line]
    here, there = (", ".join(f"{a} = {p.sizes[a]}" for a in axes) for p in (base, other))
    if not changed:
        place, cause = difference, f"this is traced one way for {here}, and another for {there}"
    else:
        place, first, second = before[-1] if before else changed[0]
        if isinstance(first, bool):
            cause = f"this condition is {first} for {here}, but {second} for {there}"
            cause += ", and a trace keeps only one side"
        else:
            cause = f"this takes the Python number {first} for {here}, but {second} for {there}"
            cause += "; pass on x.size(i) as it is, with no int(), len() or loop over it"
    names = " and ".join(map(repr, axes))
    noun = "axis" if len(axes) == 1 else "axes"
    # The exporter takes every size to be at least 2, so it would miss such a branch too.
    singles_out_one = any(isinstance(first, bool) for _, first, _ in changed) and (
        min(*base.sizes.values(), *other.sizes.values()) < 2
    )
    return BakedSize(
        f"{place.prefix}error: the trace bakes in the size of the dynamic {noun} {names}: {cause}",
        other.sizes,
        may_export=not singles_out_one,
    )


class _Search:
    def __init__(self, live: LiveModel, example: _Probe) -> None:
        self._live = live
        self._outline = example.outline
        self._bounds = live.signature.dynamic
        self._probes: dict[tuple[int, ...], _Probe | Exception] = {
            tuple(example.sizes.values()): example
        }
        self._seen = {(key, own.value) for key, own in example.escapes.items()}
        self._places = {place for place, _ in example.escapes}
        self._sampled: set[str] = set()
        # A probe that has reached new code is a base for more.
        self.bases = [example]

    def _trace(self, sizes: Sizes) -> _Probe | Exception:
        inputs = self._live.make_inputs(sizes)
        attempts = [inputs]
        if not all(x.is_floating_point() for x in inputs):
            # Integers may be indices into an axis that is now shorter.
            attempts.append([x.clone() if x.is_floating_point() else x * False for x in inputs])
        failures = []
        for attempt in attempts:
            watch = EscapeWatch()
            try:
                return _Probe(sizes, Outline(*self._live.trace(attempt, watch)), watch)
            except Exception as error:
                failures.append(error)
        return failures[0]

    def _probe(self, base: _Probe, changes: Sizes) -> _Probe | Exception:
        """Returns the model's own error for sizes that it rejects, and raises if traces differ."""
        sizes = {**base.sizes, **changes}
        key = tuple(sizes.values())
        if key not in self._probes:
            self._probes[key] = probe = self._trace(sizes)
            if isinstance(probe, _Probe):
                if (difference := self._outline.find_difference(probe.outline)) is not None:
                    raise _blame(base, probe, difference)
                self._seen |= {(own_key, own.value) for own_key, own in probe.escapes.items()}
                if places := {place for place, _ in probe.escapes} - self._places:
                    self._places |= places
                    self.bases.append(probe)
        return self._probes[key]

    def _probe_one_of(self, base: _Probe, choices: Iterable[Sizes]) -> _Probe | Exception | None:
        failures = []
        for changes in choices:
            if isinstance(probe := self._probe(base, changes), _Probe):
                return probe
            failures.append(probe)
        return failures[0] if failures else None

    def _follow(self, base: _Probe, key: _Key, nearby: Mapping[str, _Probe]) -> None:
        """Probes the nearest sizes at which an escape would have a value that it has not had."""
        escape = base.escapes[key]
        slopes = {axis: _find_slopes(key, base, near, axis) for axis, near in nearby.items()}
        bounds = {axis: self._bounds[axis] for axis in nearby if any(slopes[axis])}
        for path in _paths(base.sizes, bounds):
            try:
                values = _predict(escape, base.sizes, slopes, path)
                fresh = {value for value in set(values) if (key, value) not in self._seen}
                indices = [index for index, value in enumerate(values) if value in fresh]
            except (RuntimeError, TypeError, ValueError):
                self._sample(base, bounds)
                return
            points = [{a: int(sizes[i]) for a, sizes in path.items()} for i in indices[:1024]]
            whole = [p for p in points if all(p[a] % max(base.sizes[a], 1) == 0 for a in p)]
            self._probe_one_of(base, points[:1] + whole[:1] + points[-1:])

    def _sample(self, base: _Probe, axes: Iterable[str]) -> None:
        """Probes a spread of sizes, for want of a way to tell which matter."""
        literals = {
            n + d for own in base.escapes.values() for n in own.literals for d in (-1, 0, 1)
        }
        for axis in sorted({*axes} - self._sampled):
            self._sampled.add(axis)
            bound = self._bounds[axis]
            powers = (2**power for power in range(bound.bit_length()))
            for size in sorted(n for n in {*literals, *powers, 0, 3, bound} if 0 <= n <= bound):
                probe = self._probe(base, {axis: size})
                shapes = probe.outline.shapes if isinstance(probe, _Probe) else []
                if max(map(math.prod, shapes), default=0) > _MAX_SAMPLED_ELEMENTS:
                    break

    def explore(self, base: _Probe) -> dict[str, Exception]:
        """Returns the axes that the model takes no other size of, each with its objection."""
        nearby, fixed = {}, {}
        for axis, size in base.sizes.items():
            others = [{axis: n} for n in _nearby(size, self._bounds[axis])]
            if isinstance(near := self._probe_one_of(base, others), _Probe):
                nearby[axis] = near
            elif near is not None and self._bounds[axis] > 1:
                fixed[axis] = near
        self._sample(base, [a for a, near in nearby.items() if not _is_predictable(base, near, a)])
        for key in base.escapes:
            self._follow(base, key, nearby)
        for axis in nearby:
            self._probe(base, {axis: 1})
        return fixed


def check_trace(live: LiveModel, traced: Captured, watch: EscapeWatch) -> CompileError | None:
    """Raises BakedSize if the trace of the example differs from that at other sizes.

    If the model runs at no other size of an axis, this returns an error. The importer often has a
    more exact one.
    """
    example = _Probe(live.signature.sizes, Outline(*traced), watch)
    search = _Search(live, example)
    with warnings.catch_warnings(action="ignore"):
        fixed = search.explore(search.bases.pop())
        while search.bases:
            search.explore(search.bases.pop())
    for axis, error in fixed.items():
        message = (
            f"the axis {axis!r} is dynamic, but the model runs only for {axis} = "
            f"{example.sizes[axis]}: {error}"
        )
        return CompileError(describe_error(error, message))
    return None


def check_export(live: LiveModel, program: Program, suspects: Sequence[Sizes]) -> None:
    """Refuses an export that is wrong at some size. `suspects` are sizes at which a trace was.

    The exporter takes an axis to be at least 2, and keeps no guard for that. So for 1 and 0, its
    results are compared with the model's.
    """
    program.check(live.signature, suspects)
    generator = torch.Generator().manual_seed(0)
    least = [{axis: size} for size in (1, 0) for axis in live.signature.sizes]
    for sizes in (*least, *suspects):
        inputs = [
            x + torch.randn(x.shape, generator=generator) if x.is_floating_point() else x
            for x in live.make_inputs(sizes)
        ]
        results = None
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            results = live.run([x.clone() for x in inputs]), program.run(live.signature, inputs)
        try:
            torch.testing.assert_close(*results or (0, 0), rtol=1e-4, atol=1e-4, equal_nan=True)
        except (AssertionError, TypeError):
            axis, size = min(sizes.items(), key=lambda item: item[1])
            raise CompileError(
                f"error: the export bakes in that the dynamic axis {axis!r} is at least 2, but the "
                f"model does something else for {axis} = {size}"
            ) from None
