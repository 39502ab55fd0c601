"""Checks that the trace of a live model holds for every size of its dynamic axes.

A trace is compared with traces at other sizes. Those are few and small, since each runs the model:
for each axis a nearby size and 1, and then the sizes at which a value that escaped would change.

The search need not be complete. A condition on sizes stays a run-time check unless both of its
sides have been seen to give the same trace, and so does a number, for all values but those seen.
"""

import itertools
import math
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch

from .._errors import CompileError
from .escapes import Allowed, Escape, Key
from .numbers import Formula
from .outlines import Outline
from .places import Place, describe_error, place_of, summarize
from .tracing import LiveModel, Trace

Sizes = Mapping[str, int]

# A formula is worked out for this many sizes of an axis, and for its bound.
_MAX_PREDICTED_SIZES = 2**16
# Sizes that are only samples stop growing once a tensor has this many elements.
_MAX_SAMPLED_ELEMENTS = 2**26
# A model is traced at every size only if that takes at most this many ops, and elements.
_MAX_EXHAUSTIVE_OPS = 2**15
_MAX_EXHAUSTIVE_ELEMENTS = 2**30
# What starting a trace costs, in ops.
_OPS_PER_TRACE = 16


class BakedSize(Exception):
    """A trace is right for the sizes of its example, but not for `sizes`."""

    def __init__(self, message: str, sizes: Sizes, singles_out_one: bool) -> None:
        super().__init__(message)
        self.sizes = sizes
        # Whether the model tests for a size of 1, which the exporter would miss too.
        self.singles_out_one = singles_out_one


@dataclass(frozen=True)
class _Probe:
    sizes: Sizes
    outline: Outline
    windows: Mapping[Place, list[tuple[int, int]]]
    # Those of sizes, and those of data.
    escapes: Mapping[Key, Escape]
    data: Mapping[Key, Escape]

    @classmethod
    def of(cls, sizes: Sizes, trace: Trace) -> Self:
        seen = trace.watch.escapes.seen.items()
        return cls(
            sizes,
            Outline(trace.graph, trace.result_tree),
            trace.watch.windows,
            {key: escape for key, escape in seen if not escape.is_data},
            {key: escape for key, escape in seen if escape.is_data},
        )


def _nearby(size: int, bound: int) -> list[int]:
    """Returns other sizes to try, the cheapest first. Many models take only some multiples."""
    steps = [size + sign * 2**power for power in range(7) for sign in (-1, 1)]
    sizes = [size // 2 + (size // 2 + size + 1) % 2, *steps[:2], size // 2, 2 * size, *steps[2:]]
    usable = [n for n in dict.fromkeys([*sizes, bound]) if 2 <= n <= bound]
    return [n for n in (*usable, 1, *([0] if bound == 1 else [])) if n != size and n <= bound]


def _is_predictable(base: _Probe, near: _Probe, axis: str) -> bool:
    """Whether two probes tell at which sizes of `axis` the model does something else."""
    if not base.escapes or len(base.outline.shapes) != len(near.outline.shapes):
        return True
    # This looks for sizes that grow in steps.
    for place, sizes in base.windows.items():
        pairs = zip(sizes, near.windows.get(place, ()), strict=False)
        if any(own[0] != theirs[0] and own[1] == theirs[1] for own, theirs in pairs):
            return False
    distance = near.sizes[axis] - base.sizes[axis]
    shapes = zip(base.outline.shapes, near.outline.shapes, strict=True)
    return not any((a - b) % distance for pair in shapes for a, b in zip(*pair, strict=False))


def _find_slopes(key: Key, base: _Probe, near: _Probe, axis: str) -> list[float]:
    """Returns how fast each of the sizes behind an escape grows with `axis`."""
    formulas = (
        probe.escapes[key].formula if key in probe.escapes else None for probe in (base, near)
    )
    own, theirs = (formula.queries if formula else () for formula in formulas)
    if len(own) != len(theirs):
        return [float(query.answer == base.sizes[axis]) for query in own]
    distance = near.sizes[axis] - base.sizes[axis]
    return [(b.answer - a.answer) / distance for a, b in zip(own, theirs, strict=True)]


def _predict(
    formula: Formula,
    base: Sizes,
    slopes: Mapping[str, list[float]],
    path: Mapping[str, torch.Tensor],
) -> torch.Tensor:
    """Returns the values of `formula` along a path, with each size a product of linear factors."""
    answers = {}
    for index, query in enumerate(formula.queries):
        unit = max(query.answer, 1)
        growth = math.prod(1 + slopes[a][index] * (path[a] - base[a]).double() / unit for a in path)
        answers[query] = torch.as_tensor(query.answer + unit * (growth - 1)).round().long()
    return formula.compute(answers)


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
            cause += "; pass on x.size(i) as it is, with no int() or loop over it"
    names = " and ".join(map(repr, axes))
    noun = "axis" if len(axes) == 1 else "axes"
    singles_out_one = any(isinstance(first, bool) for _, first, _ in changed) and (
        min(*base.sizes.values(), *other.sizes.values()) < 2
    )
    return BakedSize(
        f"{place.prefix}error: the trace bakes in the size of the dynamic {noun} {names}: {cause}",
        other.sizes,
        singles_out_one,
    )


class _Search:
    def __init__(self, live: LiveModel, example: _Probe) -> None:
        self._live = live
        self._example = example
        self._bounds = live.signature.dynamic
        self._probes: dict[tuple[int, ...], _Probe | Exception] = {
            tuple(example.sizes.values()): example
        }
        self._seen = {(key, own.value) for key, own in example.escapes.items()}
        self._keys = set(example.escapes)
        self._distrusted: set[tuple[Key, Any]] = set()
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
            try:
                probe = _Probe.of(sizes, self._live.trace(attempt, None))
                self._require_same_branches(probe)
            except Exception as error:
                failures.append(error)
            else:
                return probe
        return failures[0]

    def _require_same_branches(self, probe: _Probe) -> None:
        """A probe says nothing about sizes if its values have led it elsewhere."""
        for key, escape in self._example.data.items():
            if probe.data.get(key, escape).value != escape.value:
                raise ValueError(f"{key[0].prefix}this takes other values from the data")

    def _probe(self, base: _Probe, changes: Sizes) -> _Probe | Exception:
        """Returns the model's own error for sizes that it rejects, and raises if traces differ."""
        sizes = {**base.sizes, **changes}
        key = tuple(sizes.values())
        if key not in self._probes:
            self._probes[key] = probe = self._trace(sizes)
            if isinstance(probe, Exception):
                self._distrust_path_to(base, probe)
            if isinstance(probe, _Probe):
                if (difference := self._example.outline.find_difference(probe.outline)) is not None:
                    self._on_difference(base, probe, difference)
                self._seen |= {(own_key, own.value) for own_key, own in probe.escapes.items()}
                if keys := probe.escapes.keys() - self._keys:
                    self._keys |= keys
                    self.bases.append(probe)
        return self._probes[key]

    def _on_difference(self, base: _Probe, probe: _Probe, difference: Place) -> None:
        raise _blame(base, probe, difference)

    def _distrust_path_to(self, base: _Probe, error: Exception) -> None:
        """Keeps the checks that lead to an assertion which the example's trace cannot hold."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        unreached = base.escapes.keys() - self._example.escapes.keys()
        lines = {line for _, _, line in frame.f_code.co_lines()}
        file = place_of(frame).file
        if isinstance(error, AssertionError | ValueError) and any(
            place.file == file and place.line in lines for place, _ in unreached
        ):
            self._distrusted |= {(key, escape.value) for key, escape in base.escapes.items()}

    def _probe_one_of(self, base: _Probe, choices: Iterable[Sizes]) -> _Probe | Exception | None:
        failures = []
        for changes in choices:
            if isinstance(probe := self._probe(base, changes), _Probe):
                return probe
            failures.append(probe)
        return failures[0] if failures else None

    def _follow(self, base: _Probe, key: Key, nearby: Mapping[str, _Probe]) -> None:
        """Probes the nearest sizes at which an escape would have a value that it has not had."""
        escape = base.escapes[key]
        if escape.formula is None:
            return
        slopes = {axis: _find_slopes(key, base, near, axis) for axis, near in nearby.items()}
        bounds = {axis: self._bounds[axis] for axis in nearby if any(slopes[axis])}
        for path in _paths(base.sizes, bounds):
            try:
                numbers = _predict(escape.formula, base.sizes, slopes, path)
                kind: Any = type(escape.value)
                values = numbers.to(kind).tolist()
                fresh = {value for value in set(values) if (key, value) not in self._seen}
                indices = [index for index, value in enumerate(values) if value in fresh]
            except (RuntimeError, TypeError, ValueError):
                self._sample(base, bounds)
                return
            points = [{a: int(sizes[i]) for a, sizes in path.items()} for i in indices[:1024]]
            whole = [p for p in points if all(p[a] % max(base.sizes[a], 1) == 0 for a in p)]
            probe = self._probe_one_of(base, points[:1] + whole[:1] + points[-1:])
            # Where the model does not get this far, the other side makes no difference either.
            if isinstance(probe, _Probe) and key not in probe.escapes and len(fresh) == 1:
                self._seen.add((key, *fresh))

    def _sample(self, base: _Probe, axes: Iterable[str]) -> None:
        """Probes a spread of sizes, for want of a way to tell which matter."""
        for axis in sorted({*axes} - self._sampled):
            self._sampled.add(axis)
            bound = self._bounds[axis]
            powers = (2**power for power in range(bound.bit_length()))
            for size in sorted(n for n in {*powers, 0, 3, bound} if 0 <= n <= bound):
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

    def _successes(self) -> list[_Probe]:
        return [probe for probe in self._probes.values() if isinstance(probe, _Probe)]

    def _find_varying_number(self, axis: str) -> tuple[_Probe, _Probe, Key] | None:
        """Returns two probes that differ in `axis` alone, and in a number that has escaped."""
        firsts: dict[tuple[Key, tuple[int, ...]], _Probe] = {}
        for probe in self._successes():
            others = tuple(size for name, size in probe.sizes.items() if name != axis)
            for key, escape in probe.escapes.items():
                first = firsts.setdefault((key, others), probe)
                if not isinstance(escape.value, bool) and first.escapes[key].value != escape.value:
                    return first, probe, key
        return None

    def exhaust_numbers(self) -> None:
        """What Python does with a number is out of sight, so this tries every size behind one."""
        while self.bases:
            self.explore(self.bases.pop())
        varying = {a: found for a in self._bounds if (found := self._find_varying_number(a))}
        if not varying:
            return
        example, bounds = self._example, {axis: self._bounds[axis] for axis in varying}
        count = math.prod(bound + 1 for bound in bounds.values())
        growth = math.prod(bound / 2 / max(example.sizes[a], 1) for a, bound in bounds.items())
        if (
            count * (len(example.outline.shapes) + _OPS_PER_TRACE) > _MAX_EXHAUSTIVE_OPS
            or count * growth * sum(map(math.prod, example.outline.shapes))
            > _MAX_EXHAUSTIVE_ELEMENTS
        ):
            first, second, (place, _) = next(iter(varying.values()))
            blamed = _blame(first, second, place)
            message = f"{blamed}, since there are too many sizes to try each"
            raise BakedSize(message, blamed.sizes, blamed.singles_out_one)
        for sizes in itertools.product(*(range(bound + 1) for bound in bounds.values())):
            self._probe(example, dict(zip(bounds, sizes, strict=True)))
        if self.bases:
            self.exhaust_numbers()

    def find_allowed(self) -> Allowed:
        """Returns the values that each escape of the example has had in traces that are alike."""
        allowed: dict[Key, set[float] | None] = {}
        trusted = self._seen - self._distrusted
        for key, escape in self._example.escapes.items():
            values: set[Any] = {escape.value} | {value for seen, value in trusted if seen == key}
            is_free = len(values) > 1 and isinstance(escape.value, bool | tuple)
            allowed[key] = None if is_free else values
        return allowed


class _Survey(_Search):
    """Goes on past the traces that differ, unless a run could not tell that those do the same."""

    def __init__(self, live: LiveModel, example: _Probe) -> None:
        super().__init__(live, example)
        self.other_ways: list[Sizes] = []

    def _on_difference(self, base: _Probe, probe: _Probe, difference: Place) -> None:
        example = self._example
        if probe.data or probe.outline.result_tree != example.outline.result_tree:
            raise _blame(base, probe, difference)
        # An axis that is empty or of size 1 only because the example's is would hide much.
        lifted = {
            a: min(2, self._bounds[a]) for a, n in example.sizes.items() if n == probe.sizes[a] < 2
        }
        self.other_ways += [probe.sizes, *[{**probe.sizes, **lifted}] * bool(lifted)]


def find_other_ways(live: LiveModel, trace: Trace) -> list[Sizes]:
    """Returns sizes for each of the ways in which the model is traced otherwise."""
    survey = _Survey(live, _Probe.of(live.signature.sizes, trace))
    survey.exhaust_numbers()
    return survey.other_ways


def check_trace(live: LiveModel, trace: Trace) -> tuple[Allowed, CompileError | None]:
    """Raises BakedSize if the trace of the example differs from that at other sizes.

    Returns the values of its escapes for which the trace holds. If the model runs at no other size
    of an axis, this also returns an error. The importer often has a more exact one.
    """
    example = _Probe.of(live.signature.sizes, trace)
    search = _Search(live, example)
    with warnings.catch_warnings(action="ignore"):
        fixed = search.explore(search.bases.pop())
        search.exhaust_numbers()
    for axis, error in fixed.items():
        message = (
            f"the axis {axis!r} is dynamic, but the model runs only for {axis} = "
            f"{example.sizes[axis]}: {summarize(error)}"
        )
        return {}, CompileError(describe_error(error, message))
    return search.find_allowed(), None
