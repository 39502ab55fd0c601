"""The compiler's passes, for those who work on its IR."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._errors import CompileWarning
from ._model import PathLike, write_file

if TYPE_CHECKING:
    from ._compiler import Module


@dataclass(frozen=True)
class Watch:
    """What the passes should show of their work."""

    print_ir: bool
    time_passes: bool
    reproducer: PathLike | None

    def __bool__(self) -> bool:
        return self.print_ir or self.time_passes or self.reproducer is not None

    def start(self, module: Module) -> None:
        if self.reproducer is not None:
            write_file(self.reproducer, module.reproducer())
        if self.print_ir:
            module.print_ir()
        if self.time_passes:
            module.time_passes()


def run_passes(text: str, pipeline: str) -> str:
    """Runs passes on MLIR text, as `qt-opt` does, and returns the text that they leave.

    Args:
        text: A module, or the ops of one, in qtensor's and upstream's dialects.
        pipeline: Passes and pipelines in MLIR's syntax, such as
            "qtensor-to-linalg{strict},canonicalize". Upstream's are there too.

    Raises:
        ValueError: If `pipeline` cannot be read.
        CompileError: If `text` cannot be read, or a pass fails.
    """
    from . import _compiler

    result, messages = _compiler.run_passes(text, pipeline)
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
    return result
