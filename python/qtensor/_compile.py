"""`qtensor.compile`. PyTorch and the compiler are imported only once they are needed."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._cache import Cache, Entry
from ._engines import Engine, Interpreter, open_contents
from ._errors import CompileWarning
from ._interface.signature import AxisNames, Signature
from ._model import CompiledModel, PathLike, check_threads
from ._passes import Watch
from ._progress import Stages, show_progress
from ._pytorch import require_pytorch

if TYPE_CHECKING:
    from ._source import Source

# The stage that each reference target interprets.
_REFERENCE_STAGES = {"reference": "integer", "reference:checked": "checked"}


def _is_ir_file(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix in (".mlir", ".mlirbc")


def _to_mlir(
    model: Any,
    example_inputs: Any,
    example_keywords: Mapping[str, Any] | None,
    names: AxisNames | None,
    dynamic: Mapping[str, int] | None,
    strict: bool,
) -> tuple[bytes, Signature | None, str]:
    """Returns the model as MLIR, its inputs unless it was IR, and what to call it in messages."""
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if path is not None and _is_ir_file(path):
        if names is not None or dynamic is not None:
            raise ValueError("an MLIR file gives its own names and dynamic sizes")
        return path.read_bytes(), None, str(path)

    from ._capture.models import Capture

    name = str(path or "<model>")
    capture = Capture(name, names, dynamic, strict)
    return *capture.to_mlir(path or model, example_inputs, example_keywords), name


def _is_same_file(first: PathLike, second: PathLike) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _generate(
    source: Source,
    signature: Signature | None,
    threads: int | None,
    cache: Cache | None,
    watch: Watch,
    stages: Stages,
) -> Entry:
    from ._padding import skip_padding

    key = source.fingerprint() if cache else ""
    if cache and not watch and (entry := cache.get(key)):
        return entry
    module = source.parsed()
    watch.start(module)
    stages.begin("Generating code")
    contents = module.compile()
    if signature and source.padding_mask is not None:
        stages.begin("Checking the padding")
        contents = skip_padding(contents, source, signature, threads)
    entry = Entry(contents, module.warnings)
    if cache:
        cache.put(key, entry)
    return entry


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    example_keywords: Mapping[str, Any] | None = None,
    target: str | Sequence[str] = "cpu",
    threads: int | None = None,
    strict: bool = False,
    requantize: Literal["float", "integer"] = "float",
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

    Args:
        model: A module, a function, a ScriptModule, an ExportedProgram, or the path of a .pt,
            .pt2 or .mlir file.
        example_inputs: A tuple of the model's arguments: tensors, named tensors or arrays, which
            may nest in tuples, lists and dicts. The result takes their shapes, dtypes and axis
            names. A mapping, such as a tokenizer's result, holds keyword arguments if the model
            takes its keys. An exported program has its own.
        example_keywords: Keyword arguments, to go with the positional ones of `example_inputs`.
        target: "cpu" for this machine, "cuda", the name of one target, such as "cpu:avx2" or
            "cuda:sm_90", or a list of those, from which the best is picked at load. "reference" is
            the interpreter. A model that this machine cannot run compiles and saves, and raises
            `LoadError` when it is called.
        threads: The number of threads to run on. The default is one for each CPU.
        strict: Whether a lost eps, or any weights that are left in float, are an error.
        requantize: "float" rescales accumulators in f32. "integer" multiplies, adds and shifts,
            and refuses a model that needs float between two quantizers.
        names: For each input tensor, the names of its axes, in a list or by the input's name. Any
            of them may be None.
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
    from ._padding import check_targets, find_mask, interpret_with_padding
    from ._source import Source, lower

    check_threads(threads)
    if requantize not in ("float", "integer"):
        raise ValueError(f"requantize must be 'float' or 'integer', but is {requantize!r}")
    if isinstance(model, str | os.PathLike) and reproducer and _is_same_file(model, reproducer):
        raise ValueError(f"the reproducer {os.fspath(reproducer)!r} would overwrite the model")
    chosen_cache = Cache.choose(cache)
    targets = [target] if isinstance(target, str) else list(target)
    reference_stage = _REFERENCE_STAGES.get(target) if isinstance(target, str) else None
    if padding is not None:
        check_targets(targets)
        if _is_ir_file(model):
            raise ValueError("padding is checked on example inputs, which an MLIR file lacks")
    watch = Watch(print_ir, time_passes, reproducer)
    engine: Engine
    if not (is_ir := _is_ir_file(model)):
        require_pytorch()
    # The passes write straight to standard error, where the line of progress would be.
    with show_progress(progress and not (is_ir or print_ir or time_passes)) as stages:
        stages.begin("Reading the model")
        contents, signature, name = _to_mlir(
            model, example_inputs, example_keywords, names, dynamic, strict
        )
        mask = find_mask(padding, signature) if signature and padding is not None else None
        source = Source(
            contents, name, ["cpu"] if reference_stage else targets, strict, requantize, mask
        )

        if reference_stage:
            module = source.parsed()
            watch.start(module)
            stages.begin("Running the passes")
            lower(module, reference_stage)
            messages = module.warnings
            if signature and mask is not None:
                engine = interpret_with_padding(module, targets[0], source, signature, threads)
            else:
                engine = Interpreter(module, targets[0])
        else:
            executable, messages = _generate(
                source, signature, threads, chosen_cache, watch, stages
            )
            # A model for another machine can still be saved.
            must_run = set(targets) <= {"cpu", *available_targets()}
            engine = open_contents(executable, threads, must_run)
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
    return CompiledModel(engine, source, threads)


def available_targets() -> list[str]:
    """Returns the CPU targets that this machine can run, the slowest first."""
    from . import _source

    return _source.available_targets()
