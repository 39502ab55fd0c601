"""The steps of the command, in order. Those that may fail quickly come first."""

import argparse
import os
from pathlib import Path

from .._errors import LoadError
from .._pytorch import require_pytorch
from .examples import Examples, read_examples

_REPORT_FILE = "report.txt"
_ADVICE = (
    "With few examples, one changed choice decides this, so try more data or a larger --samples.\n"
    "In Python, qtensor.compare shows which layers add the error.\n"
)


def _check_output(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but the output is a folder")
    # Files of an earlier model, such as its tokenizer's, would be loaded with this one.
    if folder.is_dir() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty; remove it, or name a new folder")
    parent = next(own for own in (folder, *folder.absolute().parents) if own.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise ValueError(f"cannot write to {folder}")


def _quantize(options: argparse.Namespace, examples: Examples) -> bool:
    import torch

    from .. import transformers as stand_ins
    from ..transformers._stand_in import PROGRAM_FILE
    from .loading import load_model
    from .measuring import compare_results, time_models
    from .tasks import make_task

    threads = options.threads or len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    model = load_model(options.model, options.kind)
    task = make_task(model, options.model, examples.noun, options.max_length)
    compiled = stand_ins.compile(
        model,
        task.make_calibration(examples.calibration),
        weight_bits=options.weight_bits,
        max_length=options.max_length,
        target=options.target or "cpu",
    )
    task.save(compiled, options.output)
    del compiled
    lines = [examples.summary]

    def report(text: str) -> None:
        print(text, flush=True)
        lines.append(text)

    size = (options.output / PROGRAM_FILE).stat().st_size
    before = sum(own.nbytes for own in model.parameters())
    report(
        f"Saved the {type(model).__name__} to {options.output}. It takes {size / 1e6:.1f} MB, and "
        f"the float model {before / 1e6:.1f} MB.\n"
    )
    try:
        fast = stand_ins.load(options.output, threads)
    except LoadError as error:
        raise LoadError(f"the model is saved, but cannot be compared here: {error}") from None
    with torch.no_grad():
        comparison = compare_results(task, fast, task.make_batches(examples.held_out))
        report(f"{comparison}\n")
        if not comparison.agrees:
            report(_ADVICE)
        report(f"Median times on {threads} thread{'s' * (threads > 1)}:")
        report(time_models(task.list_workloads(examples.held_out), model, fast))
    (options.output / _REPORT_FILE).write_text("\n".join([*lines, ""]), encoding="utf-8")
    return comparison.agrees


def run(options: argparse.Namespace) -> bool:
    """Returns whether the saved model agrees with the float one."""
    _check_output(options.output)
    examples = read_examples(options)
    print(examples.summary, flush=True)
    require_pytorch()
    return _quantize(options, examples)
