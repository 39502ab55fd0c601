"""What runs a compiled model: the runtime, the reference interpreter, or nothing."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self

from . import _runtime
from ._errors import CompileError, LoadError
from ._interface.arrays import Array
from ._interface.gpu_arrays import torch_device
from ._state.arrays import ArrayState

if TYPE_CHECKING:
    from ._compiler import Module

State = _runtime.State | ArrayState
_CANNOT_BE_SAVED = "a reference model cannot be saved; compile it for a CPU target"


class Engine(Protocol):
    """Runs one entry point on flat lists of DLPack arrays: the runtime, or the interpreter."""

    @property
    def target(self) -> str: ...

    @property
    def input_dtypes(self) -> list[str]: ...

    @property
    def input_tree(self) -> str | None: ...

    @property
    def result_tree(self) -> str | None: ...

    @property
    def entries(self) -> list[str]: ...

    @property
    def states(self) -> Sequence[tuple[str, str, Any]]:
        """The name, the dtype and the axes of each state."""

    @property
    def signature(self) -> tuple[Sequence[tuple[str, Any]], Sequence[tuple[str, Any]]]:
        """The dtype and the axes of each input, and of each output."""

    def entry(self, name: str, /) -> Self: ...

    def create_state(self) -> State: ...

    def run(self, inputs: Sequence[Any], state: Any = None, /) -> list[Array]: ...

    def profile(self, inputs: Sequence[Any], state: Any = None, /) -> list[tuple[str, float]]: ...

    def limits(self) -> list[tuple[str, float, float]]: ...

    def to_bytes(self) -> bytes: ...

    def save(self, path: Path, /) -> int:
        """Returns `errno`, or 0."""


class Unloaded:
    """An engine for a model that this machine cannot run, but that can still be saved."""

    def __init__(self, contents: bytes, reason: str) -> None:
        self._reason = reason
        self._describe(_runtime.ModelFile(contents))

    def _describe(self, file: _runtime.ModelFile) -> None:
        self._file = file
        self.target = file.target
        self.input_dtypes = file.input_dtypes
        self.input_tree = file.input_tree
        self.result_tree = file.result_tree
        self.entries = file.entries
        self.states = file.states
        self.signature = file.signature

    def entry(self, name: str, /) -> Self:
        other = copy.copy(self)
        other._describe(self._file.entry(name))
        return other

    def run(self, *arguments: object) -> NoReturn:
        raise LoadError(self._reason)

    create_state = profile = limits = run

    def to_bytes(self) -> bytes:
        return self._file.to_bytes()

    def save(self, path: Path, /) -> int:
        return self._file.save(path)


class Interpreter:
    """The engine of the reference targets."""

    def __init__(self, module: Module, target: str, index: int = 0) -> None:
        """`index` is that of the entry point."""
        if not module.is_interpretable:
            raise CompileError(
                "error: the reference interpreter runs qtensor ops, with float32, integer or "
                "boolean inputs and results"
            )
        self._module, self._index = module, index
        self.target = target
        own = module.entries[index]
        self.input_dtypes = own.input_dtypes
        self.input_tree = own.input_tree
        self.result_tree = own.result_tree
        self.signature = own.inputs, own.outputs
        self.entries = [entry.name for entry in module.entries]
        self.states = [(state.name, state.dtype, state.axes) for state in module.states]

    def entry(self, name: str, /) -> Self:
        return type(self)(self._module, self.target, self.entries.index(name))

    def create_state(self) -> ArrayState:
        return ArrayState(self._module.states)

    def run(self, inputs: Sequence[Array], state: ArrayState | None = None, /) -> list[Array]:
        state = state or ArrayState([])
        with state.lock:
            results, state.values = self._module.run_entry(self._index, inputs, state.values)
        return results

    def profile(self, *arguments: object) -> NoReturn:
        raise ValueError("a reference model cannot be timed; compile it for a CPU target")

    def limits(self) -> NoReturn:
        raise ValueError("a reference model has no limits; compile it for a CPU target")

    def to_bytes(self) -> NoReturn:
        raise ValueError(_CANNOT_BE_SAVED)

    def save(self, path: Path, /) -> NoReturn:
        raise ValueError(_CANNOT_BE_SAVED)


def open_executable(file: bytes | Path, threads: int | None) -> _runtime.Executable:
    """Loads a .qtm file, or its bytes. A CUDA target goes to the current device."""
    _runtime.choose_device(torch_device())
    return _runtime.Executable(file, threads or 0)


def open_contents(contents: bytes, threads: int | None, must_run: bool) -> Engine:
    """Returns the engine for the bytes of a .qtm file."""
    try:
        return open_executable(contents, threads)
    except LoadError as error:
        if must_run:
            raise
        return Unloaded(contents, str(error))
