"""What each module of a model was compiled to, and how long it takes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._source import Source

_NUM_TIMED_RUNS = 5


@dataclass(frozen=True)
class ReportRow:
    """One module of the source model."""

    module: str
    ops: str
    precision: str
    eps: str
    bits: str
    # Why the module computes in float, if it does.
    reason: str
    # A module with weights is judged by its products with those alone.
    is_integer: bool
    has_weights: bool
    # None if the report was made without inputs.
    seconds: float | None
    # The least that this CPU's arithmetic or its memory allows. None without times, or on a GPU.
    limit_seconds: float | None
    # Those of its ops that compute in float, other than its quantizers.
    float_ops: str
    # Of the constants that no earlier module reads.
    weight_bytes: int
    # Of its convolutions and matmuls, in one call.
    multiplies: int
    integer_multiplies: int
    # The matrix instructions that its products of integers run on, and why one runs on none.
    instructions: str
    slow_reason: str


@dataclass(frozen=True, repr=False)
class Report:
    """What `CompiledModel.report` returns. It prints as a table."""

    rows: list[ReportRow]
    table: str

    @property
    def weight_bytes(self) -> int:
        return sum(row.weight_bytes for row in self.rows)

    @property
    def multiplies(self) -> int:
        return sum(row.multiplies for row in self.rows)

    @property
    def integer_share(self) -> float:
        """The share of the multiplies that are in integers, which is 1 if there are none."""
        in_integers = sum(row.integer_multiplies for row in self.rows)
        return in_integers / self.multiplies if self.multiplies else 1.0

    def __repr__(self) -> str:
        return self.table


def time_modules(profile: Callable[[], Sequence[tuple[str, float]]]) -> dict[str, float]:
    """Adds up, by module, the best time of each kernel launch in a few runs."""
    seconds: dict[str, float] = defaultdict(float)
    for samples in zip(*(profile() for _ in range(_NUM_TIMED_RUNS)), strict=True):
        module, best = min(samples)
        seconds[module] += best
    return seconds


def limit_modules(limits: Sequence[tuple[str, float, float]]) -> dict[str, float]:
    """Adds up, by module, the higher limit of each launch."""
    seconds: dict[str, float] = defaultdict(float)
    for module, compute, memory in limits:
        seconds[module] += max(compute, memory)
    return seconds


def make_report(
    source: "Source",
    target: str | None,
    input_shapes: Sequence[Sequence[int]],
    times: Mapping[str, float] | None = None,
    limits: Mapping[str, float] | None = None,
) -> Report:
    """Without `input_shapes`, multiplies are counted with each dynamic size at its bound.

    Without a `target`, no module has instructions.
    """
    from . import _compiler

    rows = replace(source, targets=[target] if target else []).parsed().report(input_shapes)
    seconds, least = (
        [] if column is None else [column.get(row.module, 0.0) for row in rows]
        for column in (times, limits)
    )
    return Report(
        [
            ReportRow(
                module=row.module,
                ops=row.ops,
                precision=row.precision,
                eps=row.eps,
                bits=row.bits,
                reason=row.reason,
                is_integer=row.is_integer,
                has_weights=row.has_weights,
                seconds=seconds[index] if seconds else None,
                limit_seconds=least[index] if least else None,
                float_ops=row.float_ops,
                weight_bytes=row.weight_bytes,
                multiplies=round(row.multiplies),
                integer_multiplies=round(row.integer_multiplies),
                instructions=row.instructions,
                slow_reason=row.slow_reason,
            )
            for index, row in enumerate(rows)
        ],
        _compiler.format_report(rows, seconds, least).rstrip("\n"),
    )
