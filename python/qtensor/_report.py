"""What each module of a model was compiled to, and how long it takes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import _compiler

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
    is_integer: bool
    has_weights: bool
    # None if the report was made without inputs.
    seconds: float | None
    # The least that this CPU's arithmetic or its memory allows. None without times, or on a GPU.
    limit_seconds: float | None


@dataclass(frozen=True, repr=False)
class Report:
    """What `CompiledModel.report` returns. It prints as a table."""

    rows: list[ReportRow]
    table: str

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
    rows: "Sequence[_compiler.ReportRow]",
    times: Mapping[str, float] | None,
    limits: Mapping[str, float] | None,
) -> Report:
    from . import _compiler

    seconds, least = (
        [] if column is None else [column.get(row.module, 0.0) for row in rows]
        for column in (times, limits)
    )
    return Report(
        [
            ReportRow(
                row.module,
                row.ops,
                row.precision,
                row.eps,
                row.bits,
                row.reason,
                row.is_integer,
                row.has_weights,
                seconds[index] if seconds else None,
                least[index] if least else None,
            )
            for index, row in enumerate(rows)
        ],
        _compiler.format_report(rows, seconds, least).rstrip("\n"),
    )
