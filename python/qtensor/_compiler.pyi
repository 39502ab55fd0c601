import enum
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._interface.arrays import Array

# A file, a line in it, and a module path.
_Where = tuple[bytes, int, str]
# A name, bytecode, the states that its last arguments read and its last results write, and the
# trees of the other inputs and results.
_Entry = tuple[str, bytes, Sequence[str], Sequence[str], str | None, str | None]

CHANGES_STATE: str
OBSERVER_IS_ON: str

class Stage(enum.Enum):
    imported = 0
    checked = 1
    integer = 2
    linalg = 3
    target = 4

class ReportRow:
    module: str
    ops: str
    float_ops: str
    precision: str
    eps: str
    bits: str
    reason: str
    instructions: str
    slow_reason: str
    weight_bytes: int
    multiplies: float
    integer_multiplies: float
    is_integer: bool
    has_weights: bool

class ValueInfo:
    op: str
    module: str
    operands: list[int]
    step: float | None
    low: int
    high: int

class EntryInfo:
    name: str
    input_dtypes: list[str]
    input_tree: str | None
    result_tree: str | None
    inputs: list[tuple[str, Any]]
    outputs: list[tuple[str, Any]]
    reads: list[str]
    writes: list[str]

class StateInfo:
    name: str
    dtype: str
    # The name of each, its size or its bound, and whether it is dynamic.
    axes: list[tuple[str | None, int, bool]]
    initial: Array | None

class Module:
    def __init__(
        self,
        contents: bytes,
        name: bytes,
        targets: Sequence[str],
        strict: bool,
        requantize: str,
        codes: bool,
        /,
    ) -> None: ...
    def print_ir(self) -> None: ...
    def time_passes(self) -> None: ...
    def reproducer(self) -> bytes: ...
    def lower(self, stage: Stage, /) -> None: ...
    def compile(self) -> bytes: ...
    def compile_firmware(
        self,
        name: str,
        flash: int | None,
        ram: int | None,
        test_inputs: Sequence[Sequence[Any]] | None,
        layers: bool,
        /,
    ) -> tuple[dict[str, bytes], tuple[int, int, int, int, int]]: ...
    def codings(self) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]: ...
    def print(self, weights: bool, /) -> str: ...
    def run(self, inputs: Sequence[Array], /) -> list[Array]: ...
    def run_entry(
        self, entry: int, inputs: Sequence[Array], states: Mapping[str, Array], /
    ) -> tuple[list[Array], dict[str, Array]]: ...
    def report(self, input_shapes: Sequence[Sequence[int]] = ()) -> list[ReportRow]: ...
    def values(self) -> list[ValueInfo]: ...
    def tap(self, numbers: Sequence[int], /) -> None: ...
    @property
    def entries(self) -> list[EntryInfo]: ...
    @property
    def states(self) -> list[StateInfo]: ...
    @property
    def input_dtypes(self) -> list[str]: ...
    @property
    def input_tree(self) -> str | None: ...
    @property
    def is_interpretable(self) -> bool: ...
    @property
    def result_tree(self) -> str | None: ...
    @property
    def warnings(self) -> list[str]: ...

class PaddedAxes:
    rows: int | None
    positions: list[int]

class SizeRange:
    least: int
    bound: int

class PaddingLayout:
    mask: int
    inputs: list[PaddedAxes]
    outputs: list[PaddedAxes]
    rows: SizeRange
    length: SizeRange

class Constant: ...

class Symbolic:
    @property
    def is_poison(self) -> bool: ...
    @property
    def description(self) -> tuple[Any, ...] | None: ...

class Importer:
    def __init__(
        self,
        name: bytes,
        shapes: Sequence[Sequence[int]],
        dtypes: Sequence[str],
        names: Sequence[Sequence[str]],
        dynamic: Mapping[str, int],
        labels: Sequence[str],
        strict: bool,
        /,
    ) -> None: ...
    def constant(
        self, values: torch.Tensor, scalar_type: int, steps: Sequence[float], /
    ) -> Constant: ...
    def convert(self, op: str, arguments: list[Any], where: _Where, /) -> Any: ...
    def try_convert(self, op: str, arguments: list[Any], where: _Where, /) -> Any: ...
    def add_variable(self, initial: Constant, where: _Where, /) -> Symbolic: ...
    def error(self, message: str, where: _Where, /) -> Symbolic: ...
    def enter_branch(self, condition: Symbolic, side: bool, where: _Where, /) -> None: ...
    def leave_branch(self) -> None: ...
    def join(self, condition: Symbolic, if_true: Any, if_false: Any, where: _Where, /) -> Any: ...
    def enter_loop(self, condition: Any, carried: list[Any], where: _Where, /) -> list[Any]: ...
    def leave_loop(self, condition: Any, carried: list[Any], where: _Where, /) -> list[Any]: ...
    def finish(
        self,
        results: list[Any],
        input_tree: str | None,
        result_tree: str | None,
        least_sizes: Mapping[str, int],
        /,
    ) -> bytes: ...
    @property
    def inputs(self) -> list[Symbolic]: ...

def find_mismatch(
    op: str, result: Symbolic, scalar_type: int, shape: Sequence[int | None], /
) -> str | None: ...
def join_entries(entries: Sequence[_Entry], initial: Mapping[str, Array], /) -> bytes: ...
def find_padding_layout(file: bytes, mask: int, /) -> PaddingLayout: ...
def mark_padding(file: bytes, layout: PaddingLayout, /) -> bytes: ...
def run_passes(text: str, pipeline: str, /) -> tuple[str, list[str]]: ...
def create_memory_file() -> int: ...
def available_targets() -> list[str]: ...
def explain_foreign_file(start: bytes, name: bytes, /) -> str | None: ...
def is_for_firmware(targets: Sequence[str], /) -> bool: ...
def upstream_libraries() -> list[bytes]: ...
def format_report(
    rows: Sequence[ReportRow], seconds: Sequence[float], limits: Sequence[float], /
) -> str: ...
def must_be_imported(op: str, /) -> bool: ...
def is_labelled_view(op: str, /) -> bool: ...
