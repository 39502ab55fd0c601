"""Compiles several pure functions as the entry points of one model, with state between calls."""

import keyword
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from . import _compiler
from ._building import ReadModel, build
from ._capture.models import Capture, capturing
from ._errors import CompileError
from ._firmware import Firmware
from ._interface.arrays import dtype_of, to_numpy
from ._interface.calls import CallTree
from ._interface.signature import AxisNames, read_bounds
from ._model import CompiledModel


@dataclass(frozen=True)
class Entry:
    """`model(*inputs, *states_read)` is pure, and returns `(*results, *states_written)`.

    `example_inputs` and `names` are as for `compile`, and cover the states that it reads too.
    """

    name: str
    model: Any
    example_inputs: Sequence[Any]
    names: AxisNames | None = None
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()


class ImportedEntry(NamedTuple):
    """A function whose last arguments and results are states. Its trees leave those out."""

    name: str
    contents: bytes
    reads: Sequence[str]
    writes: Sequence[str]
    input_tree: str | None
    result_tree: str | None


def check_entry_name(name: object) -> None:
    """An entry point becomes an attribute of the compiled model."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"the name of a method must be an identifier, but is {name!r}")
    # In the IR, a function called `main` is the only entry point.
    if name.startswith("_") or name == "main" or hasattr(Firmware, name):
        raise ValueError(f"a compiled model has its own use for the name {name!r}; choose another")


def select_bounds(dynamic: Mapping[str, int] | None, names: AxisNames | None) -> dict[str, int]:
    """Returns the bounds of the axes that one entry point has."""
    listed = names.values() if isinstance(names, Mapping) else names or ()
    axes = {axis for own in listed for axis in own or ()}
    return {axis: bound for axis, bound in read_bounds(dynamic).items() if axis in axes}


def check_bounds_used(dynamic: Mapping[str, int] | None, axes: Collection[str]) -> None:
    if unused := [axis for axis in read_bounds(dynamic) if axis not in axes]:
        raise CompileError(f"error: {unused[0]!r} is dynamic, but no input or state has that axis")


def join_entries(entries: Sequence[ImportedEntry], initial: Mapping[str, Any]) -> bytes:
    """Returns one module, in which each weight is stored once."""
    arrays = {}
    for name, value in initial.items():
        label = f"the state {name!r}"
        arrays[name] = to_numpy(value, dtype_of(value, label), label)
    return _compiler.join_entries(entries, arrays)


def _import_entry(entry: Entry, capture: Capture) -> ImportedEntry:
    check_entry_name(entry.name)
    arguments = tuple(entry.example_inputs)
    with capturing():
        contents = capture.import_any(entry.model, arguments, None).contents
    inputs = CallTree.of(arguments[: len(arguments) - len(entry.reads)], {})
    return ImportedEntry(entry.name, contents, entry.reads, entry.writes, inputs.to_json(), None)


def compile_entries(
    entries: Iterable[Entry],
    *,
    dynamic: Mapping[str, int] | None = None,
    initial: Mapping[str, Any] | None = None,
    **options: Any,
) -> CompiledModel:
    """Compiles `entries`, of which a call of the result runs the first.

    Args:
        entries: They are imported one by one, so a generator need hold only one model at a time.
        dynamic: The bound of each dynamic axis, in any entry.
        initial: The first value of each static state that does not start as zeros.
        options: Those of `compile`.
    """
    shared = Capture("<model>", None, None, options.get("strict", False))

    def read() -> ReadModel:
        imported, axes = [], set[str]()
        for entry in entries:
            bounds = select_bounds(dynamic, entry.names)
            axes.update(bounds)
            imported.append(
                _import_entry(entry, replace(shared, names=entry.names, dynamic=bounds))
            )
            del entry
        check_bounds_used(dynamic, axes)
        return ReadModel(join_entries(imported, initial or {}), shared.name)

    return build(read, **options)
