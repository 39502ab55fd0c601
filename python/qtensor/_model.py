"""A compiled model: calling it, saving it and loading it."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ._arrays import Array, converter_like, to_numpy
from ._errors import LoadError
from ._results import nest

if TYPE_CHECKING:
    from ._source import Source

PathLike = str | os.PathLike[str]


class Engine(Protocol):
    """Runs a model on flat lists of arrays: the runtime, or the reference interpreter."""

    @property
    def target(self) -> str: ...

    @property
    def result_tree(self) -> str | None: ...

    def run(self, inputs: Sequence[Array], /) -> list[Array]: ...

    def to_bytes(self) -> bytes: ...


class CompiledModel:
    """What `compile` and `load` return. Call it like the model that it came from."""

    def __init__(self, engine: Engine, source: Source | None = None) -> None:
        self._engine = engine
        self._source = source
        self._result_tree = json.loads(engine.result_tree or "null")

    @property
    def target(self) -> str:
        """The target whose code runs, such as "cpu:avx2"."""
        return self._engine.target

    def __repr__(self) -> str:
        return f"<qtensor.CompiledModel for {self.target}>"

    def __call__(self, *inputs: Any) -> Any:
        """Runs the model on float32 torch tensors or NumPy arrays, and answers in kind."""
        arrays = self._engine.run([to_numpy(value, i) for i, value in enumerate(inputs)])
        outputs = list(map(converter_like(inputs), arrays))
        if self._result_tree is None:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        return nest(self._result_tree, outputs)

    def save(self, path: PathLike) -> None:
        """Writes a .qtm file. If that fails, a file that was at `path` stays as it was."""
        contents = self._engine.to_bytes()
        destination = Path(path).resolve()
        partial = destination.with_name(f".{uuid.uuid4().hex}.qtm")
        try:
            partial.write_bytes(contents)
            partial.replace(destination)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        finally:
            partial.unlink(missing_ok=True)

    def mlir(self, stage: str, *, weights: bool = True) -> str:
        """Returns the IR at "imported", "checked", "integer", "linalg" or "target".

        With `weights=False` the text is short, but can no longer be compiled.
        """
        if self._source is None:
            raise ValueError("a .qtm file holds no IR; only a model from compile() has it")
        return self._source.lowered(stage).print(weights)


def open_executable(contents: bytes, threads: int | None) -> Engine:
    from . import _runtime

    return _runtime.Executable(contents, threads or 0)


def check_threads(threads: int | None) -> None:
    if threads is not None and (not isinstance(threads, int) or not 0 < threads < 2**31):
        raise ValueError(f"threads must be a positive integer or None, but is {threads!r}")


def load(path: PathLike, *, threads: int | None = None) -> CompiledModel:
    """Loads a .qtm file, which holds machine code, and so must be one that you trust.

    `threads` defaults to one for each CPU that the process may use.
    """
    check_threads(threads)
    try:
        return CompiledModel(open_executable(Path(path).read_bytes(), threads))
    except LoadError as error:
        raise LoadError(f"{os.fspath(path)}: {error}") from None
