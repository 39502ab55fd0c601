"""Takes a model from MLIR to something that runs. The compiler is imported once it is needed."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ._cache import Cache, Entry
from ._engines import Engine, Interpreter, open_contents
from ._errors import CompileWarning
from ._firmware import Budgets, Firmware, Footprint
from ._interface.signature import Signature
from ._model import CompiledModel, PathLike, check_threads
from ._passes import Watch
from ._progress import Stages, show_progress

if TYPE_CHECKING:
    from ._source import Source

# The stage that each reference target interprets.
_REFERENCE_STAGES = {"reference": "integer", "reference:checked": "checked"}


class ReadModel(NamedTuple):
    """A model as MLIR, and what to call it in messages."""

    contents: bytes
    name: str
    # Its inputs, if it has come from PyTorch, and has one entry point and no state.
    signature: Signature | None = None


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


def build(
    read: Callable[[], ReadModel],
    *,
    target: str | Sequence[str] = "cpu",
    threads: int | None = None,
    strict: bool = False,
    requantize: Literal["float", "integer"] | None = None,
    codes: bool = False,
    flash: int | None = None,
    ram: int | None = None,
    padding: str | int | None = None,
    cache: bool | PathLike = True,
    progress: bool = True,
    print_ir: bool = False,
    time_passes: bool = False,
    reproducer: PathLike | None = None,
) -> CompiledModel:
    """Checks these options of `qtensor.compile`, and then compiles what `read` gives."""
    from ._padding import check_targets, find_mask, interpret_with_padding
    from ._source import Source, available_targets, is_for_firmware, lower

    check_threads(threads)
    if requantize not in (None, "float", "integer"):
        raise ValueError(f"requantize must be 'float' or 'integer', but is {requantize!r}")
    chosen_cache = Cache.choose(cache)
    targets = [target] if isinstance(target, str) else list(target)
    reference_stage = _REFERENCE_STAGES.get(target) if isinstance(target, str) else None
    is_firmware = is_for_firmware(targets)
    Budgets(flash, ram).check(is_firmware)
    codes = bool(codes) or is_firmware
    if codes and (requantize == "float" or padding is not None):
        raise ValueError("a model that takes codes cannot have requantize='float', or padding")
    requantize = requantize or ("integer" if codes else "float")
    if padding is not None:
        check_targets(targets)
    watch = Watch(print_ir, time_passes, reproducer)
    engine: Engine
    # The passes write straight to standard error, where the line of progress would be.
    with show_progress(progress and not (print_ir or time_passes)) as stages:
        stages.begin("Reading the model")
        contents, name, signature = read()
        if padding is not None and signature is None:
            raise ValueError("padding is for a model with no state and one entry point")
        mask = find_mask(padding, signature) if signature and padding is not None else None
        machines = ["cpu"] if reference_stage else targets
        source = Source(contents, name, machines, strict, requantize, codes, mask)

        if is_firmware:
            module = source.parsed()
            watch.start(module)
            stages.begin("Generating code")
            _, footprint = module.compile_firmware("model", flash, ram, None, False)
            messages = module.warnings
            stand_in = Interpreter(source.lowered("integer"), targets[0])
            model: CompiledModel = Firmware(stand_in, source, Footprint(*footprint))
        elif reference_stage:
            module = source.parsed()
            watch.start(module)
            stages.begin("Running the passes")
            lower(module, reference_stage)
            messages = module.warnings
            if signature and mask is not None:
                engine = interpret_with_padding(module, targets[0], source, signature, threads)
            else:
                engine = Interpreter(module, targets[0])
            model = CompiledModel(engine, source, threads)
        else:
            executable, messages = _generate(
                source, signature, threads, chosen_cache, watch, stages
            )
            # A model for another machine can still be saved.
            must_run = set(targets) <= {"cpu", *available_targets()}
            engine = open_contents(executable, threads, must_run)
            model = CompiledModel(engine, source.spilled(), threads)
    for message in messages:
        warnings.warn(message, CompileWarning, skip_file_prefixes=(os.path.dirname(__file__),))
    return model
