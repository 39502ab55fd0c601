"""The layers and quantizers of a compiled model, and the values that it computes at them.

Values go by their numbers in the imported IR, which is in the order of the source model.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from .. import array as qa
from .._engines import open_contents
from .._interface.arrays import Array
from .._source import Source

_PRODUCTS = ("conv", "contract", "dot")
# What may come between a spelled-out quantizer's scaling and its rounding, or its codes' use.
_SHIFTS = ("add", "round", "reshape", "drop_eps")
# What a quantizer is made of, and what may smooth its input.
_IN_FRONT_OF_LAYERS = (*_SHIFTS, "mul", "div", "clamp", "quantize", "scale", "broadcast")
_MAX_OPS_IN_FRONT = 20


@dataclass(frozen=True)
class Adjustment:
    """An "add", a "mul" or a "div" of an activation and a constant."""

    op: str
    constant: int


@dataclass(frozen=True)
class Product:
    """A convolution or a matmul with weights, before its bias."""

    module: str
    input: int
    result: int
    # Those that its input has just been through, the last first.
    adjustments: tuple[Adjustment, ...]


@dataclass(frozen=True)
class Quantizer:
    module: str
    input: int
    result: int
    # What it represents. If it is spelled out, that is in steps, and without the zero point.
    signal: int
    # An operand and a result of a rounding that comes in front of the zero point.
    earlier_rounding: tuple[int, int] | None
    # The inputs beyond which it clips, unless they vary by channel.
    bounds: tuple[float, float] | None
    # A ReLU in front of a spelled-out quantizer is imported as part of it.
    includes_relu: bool

    @property
    def values(self) -> list[int]:
        return [self.input, self.result, self.signal, *(self.earlier_rounding or ())]


class CompiledGraph:
    def __init__(self, source: Source) -> None:
        # Every target gives the same bits, and a tap must not count as a lost eps.
        self._source = replace(source, targets=["cpu"], strict=False)
        if source.codes:
            # Taps are floats, and functions such as a softmax are then in float too.
            self._source = replace(self._source, codes=False, requantize="float")
        *self._values, terminator = self._source.lowered("imported").values()
        if any(value.op == "bind" for value in self._values):
            raise ValueError(
                "a model that binds dims cannot be compared: its values have no layout"
            )
        self.results = terminator.operands
        self._operands = [value.operands for value in self._values]
        self._users: list[list[int]] = [[] for _ in self._values]
        self._activations: set[int] = set()
        for number, value in enumerate(self._values):
            for operand in self._operands[number]:
                self._users[operand].append(number)
            if value.op in ("input", "while") or self._activations.intersection(value.operands):
                self._activations.add(number)

    def _find(self, *ops: str) -> list[int]:
        return [number for number in sorted(self._activations) if self._values[number].op in ops]

    def find_products(self) -> list[Product]:
        return [
            Product(self._values[number].module, x, number, tuple(self._find_adjustments(x)))
            for number in self._find(*_PRODUCTS)
            for x, weights in [self._operands[number]]
            if weights not in self._activations
        ]

    def _find_adjustments(self, number: int) -> Iterator[Adjustment]:
        for _ in range(_MAX_OPS_IN_FRONT):
            if (op := self._values[number].op) not in _IN_FRONT_OF_LAYERS:
                return
            number, *others = self._operands[number]
            if op in ("add", "mul", "div") and others[0] not in self._activations:
                yield Adjustment(op, others[0])

    def find_lookups(self) -> dict[str, int]:
        """Returns the last value of each module that reads a table."""
        modules = {self._values[number].module for number in self._find("gather")}
        values = ((self._values[number].module, number) for number in sorted(self._activations))
        return {module: number for module, number in values if module in modules}

    def is_linear(self, number: int) -> bool:
        """Whether a value is a matmul's result, but for a bias, a scale and rounding."""
        while (op := self._values[number].op) in (*_IN_FRONT_OF_LAYERS, "slice", "gather"):
            if op == "clamp" or (op != "scale" and self._count_activations(number) != 1):
                return False
            number = self._operands[number][0]
        return op in ("contract", "dot")

    def _count_activations(self, number: int) -> int:
        return sum(operand in self._activations for operand in self._operands[number])

    def follows_convolution(self, number: int) -> bool:
        last = self.find_before(number, set(self._find(*_PRODUCTS)))
        return any(self._values[own].op == "conv" for own in (number, last) if own is not None)

    def find_quantizers(self) -> list[Quantizer]:
        scales = self._find("scale")
        codes = {self._undo_shifts(self._operands[number][0])[-1] for number in scales}
        choosers = {self._values[number].module for number in scales}

        def is_zero_point(number: int) -> bool:
            value = self._values[number]
            return value.step == 1 and value.module in choosers and number not in codes

        return [self._describe(n) for n in self._find("quantize") if not is_zero_point(n)]

    def _undo_shifts(self, number: int) -> list[int]:
        chain = [number]
        while self._values[chain[-1]].op in _SHIFTS:
            chain.append(self._operands[chain[-1]][0])
        return chain

    def _describe(self, number: int) -> Quantizer:
        value, (operand,) = self._values[number], self._operands[number]
        chain = self._undo_shifts(operand)
        is_spelled_out = value.step == 1 and self._values[chain[-1]].op in ("mul", "div")
        if not is_spelled_out:
            chain = [operand]
        roundings = ((self._operands[n][0], n) for n in chain if self._values[n].op == "round")
        bounds = None
        if value.step is not None:
            bounds = (value.low - 0.5) * value.step, (value.high + 0.5) * value.step
        is_run_time = is_spelled_out and self._operands[chain[-1]][1] in self._activations
        includes_relu = is_spelled_out and not is_run_time and value.low == 0
        return Quantizer(
            value.module, operand, number, chain[-1], next(roundings, None), bounds, includes_relu
        )

    def find_before(self, start: int, wanted: Collection[int]) -> int | None:
        """Returns the last of `wanted` that `start` is computed from."""
        found = _search(self._operands[start], self._operands.__getitem__, wanted)
        return max(found, default=None)

    def find_after(self, start: int, wanted: Collection[int], stops: Collection[int]) -> int | None:
        """Returns the first of `wanted` from `start` on, unless one of `stops` comes no later."""
        others = set(stops) - {start}
        first = min(_search([start], self._users.__getitem__, {*wanted, *others}), default=None)
        return None if first in others else first

    def run(self, numbers: Iterable[int], inputs: Sequence[Array]) -> dict[int, qa.Tensor]:
        """Compiles the model to return these values too, and runs it."""
        taps = sorted(set(numbers))
        if not taps:
            return {}
        module = self._source.lowered("imported")
        module.tap(taps)
        outputs = open_contents(module.compile(), None, must_run=True).run(inputs)[
            len(self.results) :
        ]
        return dict(zip(taps, map(qa.Tensor, outputs), strict=True))


def _search(
    starts: Iterable[int], neighbours: Callable[[int], Iterable[int]], wanted: Collection[int]
) -> set[int]:
    """Returns those of `wanted` that can be reached without passing another."""
    seen, pending = set(starts), list(starts)
    while pending:
        if (number := pending.pop()) not in wanted:
            fresh = set(neighbours(number)) - seen
            seen |= fresh
            pending += fresh
    return seen.intersection(wanted)
