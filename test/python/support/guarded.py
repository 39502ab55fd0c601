"""The runtime of test/TestRuntime, which has guard pages, and AMX on any x86 CPU."""

import ctypes
import importlib.util
import shutil
from functools import cache
from pathlib import Path

import qtensor as qt

_FOLDER = Path(shutil.which("qt-run")).parent.parent / "test/TestRuntime"
LIBRARY = _FOLDER / "libqtensor_test_runtime.so"


@cache
def _import_bindings():
    spec = importlib.util.spec_from_file_location("guarded._runtime", _FOLDER / "_runtime.abi3.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_guarded(path, threads):
    """Like `qt.load`, for a model that runs with each buffer between guard pages."""
    return qt.CompiledModel(_import_bindings().Executable(Path(path), threads))


def inspect(path):
    """What a file says of itself, with none of its code loaded."""
    return _import_bindings().ModelFile(Path(path).read_bytes())


def get_variable(name):
    """One of the integers by which X86Probes.cpp lets a test play the part of Linux."""
    return ctypes.c_int.in_dll(ctypes.CDLL(LIBRARY), f"qt_test_{name}")
