"""Compile quantized PyTorch networks to fast integer code, with the same bits on every target."""

import importlib
from typing import TYPE_CHECKING, Any

from ._build import VERSION as __version__  # noqa: F401
from ._codings import Coding
from ._compile import available_targets, compile
from ._errors import CompileError, CompileWarning, EpsWarning, LoadError
from ._firmware import Firmware, Footprint
from ._instance import Instance
from ._interface.outputs import ModelOutput
from ._model import CompiledModel, load
from ._noise import filter_noise
from ._passes import run_passes
from ._report import Report, ReportRow

if TYPE_CHECKING:
    from . import array, named
    from . import transformers as transformers  # Not in `__all__`, since it is optional.
    from ._compare import Comparison, LayerError, ResultError, compare
    from ._dims import (
        Dim,
        DimensionBindError,
        DimList,
        DimTensor,
        cat,
        dimlists,
        dims,
        dot,
        index,
        softmax,
        split,
        stack,
        takes_dims,
    )
    from ._eps import QTensor, qt_implements
    from ._quantize import quantize
    from ._stacking import get_stack_strides, stack_or_none, unbind
    from .named import NamedTensor

filter_noise()

# The modules that import PyTorch, which are loaded when one of their names is first used.
_LAZY = {
    "._compare": ("Comparison", "LayerError", "ResultError", "compare"),
    "._dims": (
        "Dim",
        "DimList",
        "DimTensor",
        "DimensionBindError",
        "cat",
        "dimlists",
        "dims",
        "dot",
        "index",
        "softmax",
        "split",
        "stack",
        "takes_dims",
    ),
    "._eps": ("QTensor", "qt_implements"),
    "._quantize": ("quantize",),
    "._stacking": ("get_stack_strides", "stack_or_none", "unbind"),
    ".named": ("NamedTensor",),
}

__all__ = [
    "Coding",
    "Comparison",
    "CompileError",
    "CompileWarning",
    "CompiledModel",
    "Dim",
    "DimList",
    "DimTensor",
    "DimensionBindError",
    "EpsWarning",
    "Firmware",
    "Footprint",
    "Instance",
    "LayerError",
    "LoadError",
    "ModelOutput",
    "NamedTensor",
    "QTensor",
    "Report",
    "ReportRow",
    "ResultError",
    "array",
    "available_targets",
    "cat",
    "compare",
    "compile",
    "dimlists",
    "dims",
    "dot",
    "get_stack_strides",
    "index",
    "load",
    "named",
    "qt_implements",
    "quantize",
    "run_passes",
    "softmax",
    "split",
    "stack",
    "stack_or_none",
    "takes_dims",
    "unbind",
]


def __getattr__(name: str) -> Any:
    if name in ("array", "named", "transformers"):
        return importlib.import_module(f".{name}", __name__)
    for module, names in _LAZY.items():
        if name in names:
            if module == "._quantize":
                from . import _compiler  # noqa: F401  The runtime's wheel refuses this.
                from ._pytorch import require_pytorch

                require_pytorch()
            globals()[name] = getattr(importlib.import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
