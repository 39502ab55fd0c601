"""A compiled model: calling it, saving it and loading it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import _runtime
from ._engines import Engine, Interpreter, Unloaded, open_contents
from ._errors import LoadError
from ._interface.arrays import converter_like, to_dlpack, with_dtype
from ._interface.calls import CallTree
from ._interface.gpu_arrays import Library, gpu_library_of
from ._interface.trees import nest
from ._report import Report, limit_modules, make_report, time_modules

if TYPE_CHECKING:
    from ._source import Source

PathLike = str | os.PathLike[str]


class CompiledModel:
    """What `compile` and `load` return. Call it like the model that it came from."""

    def __init__(
        self, engine: Engine, source: Source | None = None, threads: int | None = None
    ) -> None:
        self._engine = engine
        self._source = source
        self._threads = threads
        self._dtypes = engine.input_dtypes
        self._flat_labels = [f"input {index}" for index in range(len(self._dtypes))]
        self._is_nested = engine.input_tree is not None
        self._input_tree = (
            CallTree.from_json(engine.input_tree)
            if engine.input_tree
            else CallTree(list(range(len(self._dtypes))), {})
        )
        self._result_tree = json.loads(engine.result_tree or "null")

    @property
    def target(self) -> str:
        """The target whose code runs, such as "cpu:avx2"."""
        return self._engine.target

    def __repr__(self) -> str:
        return f"<qtensor.CompiledModel for {self.target}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the .qtm file, and so unpickles as if that had been loaded."""
        return _unpickle, (self._engine.to_bytes(), self._threads)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """A model never changes, so its copies may share it."""
        return self

    def _flatten(self, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the tensors of a call, by their labels."""
        if self._is_nested or keywords:
            return self._input_tree.match(inputs, keywords)
        if len(inputs) != len(self._dtypes):
            raise ValueError(
                f"the model takes {len(self._dtypes)} inputs, but {len(inputs)} were given"
            )
        return dict(zip(self._flat_labels, inputs, strict=True))

    def _to_arrays(self, leaves: Mapping[str, Any]) -> list[object]:
        return list(map(to_dlpack, leaves.values(), self._dtypes, leaves))

    def _run_on_gpu(self, library: Library, leaves: Mapping[str, Any]) -> list[Any]:
        engine: Any = self._engine
        device = getattr(engine, "device", None)
        if device is None:
            if isinstance(engine, Unloaded):
                engine.run(leaves)
            raise ValueError(
                f"{next(iter(leaves))} is on a GPU, but the model runs on {self.target}; move it "
                'to the host, or compile with target="cuda"'
            )
        capsules = []
        for (label, value), dtype in zip(leaves.items(), self._dtypes, strict=True):
            value = with_dtype(value, dtype, label)
            if gpu_library_of(value) is not library:
                raise ValueError(
                    f"{label} must be on the GPU and of the same library, like {next(iter(leaves))}"
                )
            capsules.append(library.to_capsule(value))
        outputs = []

        def allocate(shape: list[int], dtype: str) -> object:
            outputs.append(library.empty(shape, dtype, device))
            return library.to_capsule(outputs[-1])

        engine.enqueue(capsules, allocate, library.current_stream(device))
        return outputs

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Runs the model on NumPy, torch or TensorFlow arrays, and answers in the first one's kind.

        A CUDA model also takes torch CUDA tensors or CuPy arrays, and then runs asynchronously on
        the current stream. A NamedTensor may have its axes in any order.
        """
        if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
            # Dynamo cannot follow the runtime, and must run the call between two of its graphs.
            return torch.compiler.disable(self.__call__)(*inputs, **keywords)
        leaves = self._flatten(inputs, keywords)
        first = next(iter(leaves.values()), None)
        if library := gpu_library_of(first):
            outputs = self._run_on_gpu(library, leaves)
        else:
            arrays = self._engine.run(self._to_arrays(leaves))
            outputs = list(map(converter_like(first), arrays))
        if self._result_tree is None:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        return nest(self._result_tree, outputs)

    def profile(self, /, *inputs: Any, **keywords: Any) -> list[tuple[str, float]]:
        """Runs the model once, and returns the module path and the seconds of each launch."""
        leaves = self._flatten(inputs, keywords)
        for label, value in leaves.items():
            if library := gpu_library_of(value):
                leaves[label] = library.to_host(value)
        return self._engine.profile(self._to_arrays(leaves))

    def limits(self) -> list[tuple[str, float, float]]:
        """Returns the least time of each launch on this CPU, at the sizes of the last call.

        That is its module path, the seconds of its products, and those of its memory traffic.
        """
        return self._engine.limits()

    def report(self, /, *inputs: Any, **keywords: Any) -> Report:
        """Returns the precision and the size of each module, and why any is left in float.

        Given inputs, it also runs the model a few times, and times each module.
        """
        if self._source is None:
            raise ValueError("a .qtm file holds no report; only a model from compile() has one")
        target = None if isinstance(self._engine, Interpreter) else self.target
        if not inputs and not keywords:
            return make_report(self._source, target, [])
        times = time_modules(lambda: self.profile(*inputs, **keywords))
        limits = limit_modules(self.limits()) if self.target.startswith("cpu") else None
        shapes = [tuple(x.shape) for x in self._flatten(inputs, keywords).values()]
        return make_report(self._source, target, shapes, times, limits)

    def save(self, path: PathLike) -> None:
        """Writes a .qtm file. After a failure or a kill, a file that was at `path` is as it was."""
        write_file(path, self._engine.to_bytes())

    def mlir(self, stage: str, *, weights: bool = True) -> str:
        """Returns the IR at "imported", "checked", "integer", "linalg" or "target".

        With `weights=False` the text is short, but can no longer be compiled.
        """
        if self._source is None:
            raise ValueError("a .qtm file holds no IR; only a model from compile() has it")
        return self._source.lowered(stage).print(weights)


def _unpickle(contents: bytes, threads: int | None) -> CompiledModel:
    # A worker pool hangs if unpickling fails, so a model that cannot run here fails when called.
    return CompiledModel(open_contents(contents, threads, must_run=False), threads=threads)


def write_file(path: PathLike, contents: bytes) -> None:
    if error := _runtime.write_atomically(Path(path), contents):
        raise OSError(error, os.strerror(error), os.fspath(path))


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
        return CompiledModel(_runtime.Executable(Path(path), threads or 0), threads=threads)
    except LoadError as error:
        raise LoadError(f"{os.fspath(path)}: {error}") from None
