"""`padding=`: which input is the mask, and the file whose runs skip what that marks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import _compiler, _runtime
from .._engines import Engine, Unloaded, open_contents
from .._errors import CompileError
from .._interface.arrays import Array, to_numpy
from .._interface.signature import Input, Signature
from .._source import Source
from .reference import ZeroingInterpreter
from .trials import Trials


def check_targets(targets: Sequence[str]) -> None:
    for target in targets:
        if target.partition(":")[0] == "cuda":
            raise ValueError(f"padding is for CPUs and the interpreter, and not for {target!r}")


def find_mask(padding: object, signature: Signature) -> int:
    """Returns the index of the input tensor that `padding` names."""
    if isinstance(padding, str):
        if (index := signature.find_input(padding)) is not None:
            return index
        known = ", ".join(own.name for own in signature.inputs if own.name)
        raise ValueError(
            f"padding is {padding!r}, but the input tensors are "
            f"{known or 'unnamed, so give an index'}"
        )
    if type(padding) is not int:
        raise TypeError(f"padding must be the name or the index of an input, but is {padding!r}")
    if not 0 <= padding < len(signature.inputs):
        raise ValueError(
            f"padding is {padding}, but the model has {len(signature.inputs)} input tensors"
        )
    return padding


def _read_example(described: Input) -> Array:
    # An exported program's own examples have no values.
    if getattr(described.example, "is_meta", False):
        return np.zeros(described.shape, described.dtype)
    return to_numpy(described.example, described.dtype, described.label)


def _open_on_this_machine(contents: bytes, source: Source, threads: int | None) -> Engine:
    engine = open_contents(contents, threads, must_run=False)
    if not isinstance(engine, Unloaded):
        return engine
    # All targets give the same bits.
    return _runtime.Executable(replace(source, targets=["cpu"]).parsed().compile(), threads or 0)


def _find_checked_layout(
    contents: bytes, source: Source, signature: Signature, threads: int | None
) -> _compiler.PaddingLayout:
    """Raises CompileError if skipping the padding would change the real results of `contents`."""
    assert source.padding_mask is not None
    examples = list(map(_read_example, signature.inputs))
    try:
        layout = _compiler.find_padding_layout(contents, source.padding_mask)
        Trials(_open_on_this_machine(contents, source, threads), layout, examples).run()
    except CompileError as error:
        mask = signature.inputs[source.padding_mask]
        label = repr(mask.name) if mask.name else mask.label
        raise CompileError(f"error: cannot skip the padding that {label} marks: {error}") from None
    return layout


def skip_padding(
    contents: bytes, source: Source, signature: Signature, threads: int | None
) -> bytes:
    """Returns the file that `source` was compiled to, with its mask marked."""
    layout = _find_checked_layout(contents, source, signature, threads)
    return _compiler.mark_padding(contents, layout)


def interpret_with_padding(
    module: _compiler.Module, target: str, source: Source, signature: Signature, threads: int | None
) -> Engine:
    """Returns the engine of a reference target, which refuses the same models as a CPU's."""
    layout = _find_checked_layout(source.parsed().compile(), source, signature, threads)
    return ZeroingInterpreter(module, target, layout)
