"""`qtensor.compile`. PyTorch and the compiler are imported only once they are needed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._building import ReadModel, build
from ._interface.signature import AxisNames
from ._model import CompiledModel, PathLike
from ._pytorch import require_pytorch


def _is_ir_file(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix in (".mlir", ".mlirbc")


def _is_same_file(first: PathLike, second: PathLike) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    example_keywords: Mapping[str, Any] | None = None,
    methods: Mapping[str, Any] | None = None,
    target: str | Sequence[str] = "cpu",
    threads: int | None = None,
    strict: bool = False,
    requantize: Literal["float", "integer"] | None = None,
    codes: bool = False,
    flash: int | None = None,
    ram: int | None = None,
    names: AxisNames | None = None,
    dynamic: Mapping[str, int] | None = None,
    padding: str | int | None = None,
    cache: bool | PathLike = True,
    progress: bool = True,
    print_ir: bool = False,
    time_passes: bool = False,
    reproducer: PathLike | None = None,
) -> CompiledModel:
    """Compiles a quantized model, and leaves the model itself unchanged.

    The tensors that a module changes and reads again in a later call become the result's state.

    Args:
        model: A module, a function, a ScriptModule, an ExportedProgram, or the path of a .pt,
            .pt2 or .mlir file.
        example_inputs: A tuple of the model's arguments: tensors, named tensors or arrays, which
            may nest in tuples, lists and dicts. The result takes their shapes, dtypes and axis
            names. A mapping, such as a tokenizer's result, holds keyword arguments if the model
            takes its keys. An exported program has its own.
        example_keywords: Keyword arguments, to go with the positional ones of `example_inputs`.
        methods: Further entry points, by the name of the module's method, each with its example
            inputs. They share the weights and the state.
        target: "cpu" for this machine, "cuda", the name of one target, such as "cpu:avx2" or
            "cuda:sm_90", or a list of those, from which the best is picked at load. "reference" is
            the interpreter. A model that this machine cannot run compiles and saves, and raises
            `LoadError` when it is called. "mcu:cortex-m4", "mcu:cortex-m55", "mcu:rv32imc" and "c"
            give `Firmware`, and imply `codes`.
        threads: The number of threads to run on. The default is one for each CPU.
        strict: Whether a lost eps, or any weights that are left in float, are an error.
        requantize: "float" rescales accumulators in f32. "integer" multiplies, adds and shifts,
            and refuses a model that needs float between two quantizers. The default is "float",
            unless the model takes codes.
        codes: Whether to take and give integer codes, and leave no float at all. The results then
            have the bits of firmware. `inputs` and `outputs` of the result describe the codes.
        flash: The most bytes that firmware's code and weights may take.
        ram: The most bytes for its arena, its stack, and the inputs and results of a call.
        names: For each input tensor, the names of its axes, in a list or by the input's name. Any
            of them may be None. A dict may also have the path of a state, such as "cache.keys".
        dynamic: The named axes whose size is chosen at run time, each with its bound.
        padding: The name or the index of the input that is zero at the padding, along its last
            axis, which is dynamic. Padding at the end of a row is then skipped, and its results
            are zeros. A model whose other results would change is refused. It is not for CUDA.
        cache: Whether to keep the machine code on disk for the next time, or a folder for that.
        progress: Whether to show each stage of a PyTorch model, in a terminal or a notebook.
        print_ir: Whether to print the IR to standard error after each pass that changes it.
        time_passes: Whether to print there how long each pass took.
        reproducer: A file to write the imported IR and its passes to, before those run.
            `qt-opt --run-reproducer` runs them again. It holds the weights.

    Raises:
        CompileError: With every problem found, and the source line of each.
    """
    # The runtime's wheel lacks the compiler, which matters more than a missing PyTorch.
    from . import _compiler  # noqa: F401

    is_path, is_ir = isinstance(model, str | os.PathLike), _is_ir_file(model)
    if is_path and reproducer and _is_same_file(model, reproducer):
        raise ValueError(f"the reproducer {os.fspath(reproducer)!r} would overwrite the model")
    if not is_ir:
        require_pytorch()
    elif padding is not None:
        raise ValueError("padding is checked on example inputs, which an MLIR file lacks")
    elif names is not None or dynamic is not None:
        raise ValueError("an MLIR file gives its own names and dynamic sizes")
    elif methods:
        raise ValueError("an MLIR file gives its own entry points")

    def read() -> ReadModel:
        source, name = (Path(model), str(Path(model))) if is_path else (model, "<model>")
        if is_ir:
            return ReadModel(source.read_bytes(), name)

        if is_path:
            from ._source import refuse_foreign_file

            refuse_foreign_file(source)

        from ._capture.models import Capture
        from ._state.importing import import_model

        capture = Capture(name, names, dynamic, strict)
        return import_model(capture, source, example_inputs, example_keywords, methods)

    return build(
        read,
        target=target,
        threads=threads,
        strict=strict,
        requantize=requantize,
        codes=codes,
        flash=flash,
        ram=ram,
        padding=padding,
        cache=cache,
        progress=progress and not is_ir,
        print_ir=print_ir,
        time_passes=time_passes,
        reproducer=reproducer,
    )


def available_targets() -> list[str]:
    """Returns the CPU targets that this machine can run, the slowest first."""
    from . import _source

    return _source.available_targets()
