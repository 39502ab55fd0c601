"""A compiled model: describing it, saving it and loading it."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import _runtime
from ._codings import Coding, read_coding
from ._engines import Engine, open_executable
from ._errors import LoadError
from ._instance import Instance
from ._report import Report, limit_modules, make_report, time_modules

if TYPE_CHECKING:
    from ._source import Source

PathLike = str | os.PathLike[str]


class CompiledModel(Instance):
    """What `compile` and `load` return. Call it like the model that it came from.

    If that keeps state, this is its default instance.
    """

    def __init__(
        self, engine: Engine, source: Source | None = None, threads: int | None = None
    ) -> None:
        super().__init__(engine, threads=threads)
        self._source = source

    def copy(self) -> Self:
        # Without state a model never changes, so its copies may share it.
        return super().copy() if self._engine.states else self

    def instance(self) -> Instance:
        """Returns a callable with a state of its own, as the model's was when it was compiled."""
        instance = self._share(Instance)
        # The IR is a second copy of the weights, which an instance need not keep alive.
        del vars(instance)["_source"]
        return instance

    @functools.cached_property
    def _codings(self) -> list[list[Coding]]:
        if self._source is None or not self._source.codes:
            raise ValueError(
                "only firmware, or a model from compile() with codes=True, has codings"
            )
        sides = self._source.lowered("integer").codings()
        return [[read_coding(*fields) for fields in side] for side in sides]

    @property
    def inputs(self) -> list[Coding]:
        """For firmware, or with `codes=True`: how each input tensor is held as codes."""
        return list(self._codings[0])

    @property
    def outputs(self) -> list[Coding]:
        """Likewise, for each tensor of the result."""
        return list(self._codings[1])

    def report(self, /, *inputs: Any, **keywords: Any) -> Report:
        """Returns the precision and the size of each module, and why any is left in float.

        Given inputs, it also runs the model a few times, and times each module.
        """
        if self._source is None:
            raise ValueError("a .qtm file holds no report; only a model from compile() has one")
        target = None if self.target.startswith("reference") else self.target
        if not inputs and not keywords:
            return make_report(self._source, target, [])
        times = time_modules(lambda: self.profile(*inputs, **keywords))
        limits = limit_modules(self.limits()) if self.target.startswith("cpu") else None
        shapes = [tuple(x.shape) for x in self._entry.flatten(inputs, keywords).values()]
        return make_report(self._source, target, shapes, times, limits)

    def save(self, path: PathLike) -> None:
        """Writes a .qtm file. After a failure or a kill, a file that was at `path` is as it was."""
        _check_written(self._engine.save(Path(path)), path)

    def mlir(self, stage: str, *, weights: bool = True) -> str:
        """Returns the IR at "imported", "checked", "integer", "linalg" or "target".

        With `weights=False` the text is short, but can no longer be compiled.
        """
        if self._source is None:
            raise ValueError("a .qtm file holds no IR; only a model from compile() has it")
        return self._source.lowered(stage).print(weights)


def _check_written(error: int, path: PathLike) -> None:
    if error:
        raise OSError(error, os.strerror(error), os.fspath(path))


def write_file(path: PathLike, contents: bytes) -> None:
    _check_written(_runtime.write_atomically(Path(path), contents), path)


def check_threads(threads: int | None) -> None:
    if threads is not None and (not isinstance(threads, int) or not 0 < threads < 2**31):
        raise ValueError(f"threads must be a positive integer or None, but is {threads!r}")


def load(path: PathLike, *, threads: int | None = None) -> CompiledModel:
    """Loads a .qtm file, which holds machine code, and so must be one that you trust.

    `threads` defaults to one for each CPU that the process may use. A CUDA target goes to the
    current CUDA device.
    """
    check_threads(threads)
    # The runtime reads the file, which saves a copy. This raises the usual OSError if it cannot.
    Path(path).open("rb").close()
    try:
        return CompiledModel(open_executable(Path(path), threads), threads=threads)
    except LoadError as error:
        raise LoadError(f"{os.fspath(path)}: {error}") from None
