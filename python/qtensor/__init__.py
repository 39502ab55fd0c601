"""Compile quantized PyTorch networks to fast integer code, with the same bits on every target."""

from ._compile import available_targets, compile
from ._errors import CompileError, CompileWarning, LoadError
from ._model import CompiledModel, load
from ._report import Report, ReportRow

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "CompileWarning",
    "CompiledModel",
    "LoadError",
    "Report",
    "ReportRow",
    "available_targets",
    "compile",
    "load",
]
