"""What runs a compiled model: the runtime, the reference interpreter, or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from . import _runtime
from ._errors import CompileError, LoadError
from ._interface.arrays import Array

if TYPE_CHECKING:
    from ._compiler import Module


class Engine(Protocol):
    """Runs a model on flat lists of DLPack arrays: the runtime, or the reference interpreter."""

    @property
    def target(self) -> str: ...

    @property
    def input_dtypes(self) -> list[str]: ...

    @property
    def input_tree(self) -> str | None: ...

    @property
    def result_tree(self) -> str | None: ...

    def run(self, inputs: Sequence[Any], /) -> list[Array]: ...

    def profile(self, inputs: Sequence[Any], /) -> list[tuple[str, float]]: ...

    def limits(self) -> list[tuple[str, float, float]]: ...

    def to_bytes(self) -> bytes: ...


class Unloaded:
    """An engine for a model that this machine cannot run, but that can still be saved."""

    def __init__(self, contents: bytes, reason: str) -> None:
        file = _runtime.ModelFile(contents)
        self._file = file
        self._reason = reason
        self.target = file.target
        self.input_dtypes = file.input_dtypes
        self.input_tree = file.input_tree
        self.result_tree = file.result_tree

    def run(self, inputs: object, /) -> NoReturn:
        raise LoadError(self._reason)

    profile = run

    def limits(self) -> NoReturn:
        raise LoadError(self._reason)

    def to_bytes(self) -> bytes:
        return self._file.to_bytes()


class Interpreter:
    """The engine of the reference targets."""

    def __init__(self, module: Module, target: str) -> None:
        if not module.is_interpretable:
            raise CompileError(
                "error: the reference interpreter runs qtensor ops, with float32, integer or "
                "boolean inputs and results"
            )
        self._module = module
        self.target = target
        self.input_dtypes = module.input_dtypes
        self.input_tree = module.input_tree
        self.result_tree = module.result_tree

    def run(self, inputs: Sequence[Array], /) -> list[Array]:
        return self._module.run(inputs)

    def profile(self, inputs: Sequence[Array], /) -> list[tuple[str, float]]:
        raise ValueError("a reference model cannot be timed; compile it for a CPU target")

    def limits(self) -> list[tuple[str, float, float]]:
        raise ValueError("a reference model has no limits; compile it for a CPU target")

    def to_bytes(self) -> bytes:
        raise ValueError("a reference model cannot be saved; compile it for a CPU target")


def open_contents(contents: bytes, threads: int | None, must_run: bool) -> Engine:
    """Returns the engine for the bytes of a .qtm file."""
    try:
        return _runtime.Executable(contents, threads or 0)
    except LoadError as error:
        if must_run:
            raise
        return Unloaded(contents, str(error))
