"""Runs code for `cpu:neon` under QEMU, on a runtime that is cross-compiled for it."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

import qtensor as qt
from qtensor._engines import Unloaded

TARGET = "cpu:neon"

_TRIPLE = "aarch64-conda-linux-gnu"
_ROOT = Path(__file__).resolve().parents[3]
_BUILD = _ROOT / "build" / "aarch64"


def _run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


@cache
def _build_runner():
    settings = {
        "QTENSOR_RUNTIME_ONLY": "ON",
        "QTENSOR_INCLUDE_TESTS": "OFF",
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_PREFIX_PATH": sys.prefix,
        "CMAKE_C_COMPILER": "clang",
        "CMAKE_C_COMPILER_TARGET": _TRIPLE,
        "CMAKE_CXX_COMPILER": "clang++",
        "CMAKE_CXX_COMPILER_TARGET": _TRIPLE,
        "CMAKE_CXX_FLAGS_DEBUG": "-O1",
    }
    for kind in ("EXE", "SHARED"):
        settings[f"CMAKE_{kind}_LINKER_FLAGS"] = "-fuse-ld=lld -static-libstdc++ -static-libgcc"
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    with FileLock(_BUILD.with_suffix(".lock")):
        for command in (("-S", _ROOT, "-B", _BUILD, "-GNinja", *flags), ("--build", _BUILD)):
            done = _run("cmake", *command)
            assert done.returncode == 0, done.stdout + done.stderr
    return _BUILD / "bin" / "qt-run"


def qt_run(*arguments, cpu="neoverse-n1"):
    """Runs `qt-run` on an emulated core. The default has the dot product, and nothing newer."""
    sysroot = Path(sys.prefix, _TRIPLE, "sysroot")
    return _run("qemu-execve-aarch64", "-cpu", cpu, "-L", sysroot, _build_runner(), *arguments)


class _Emulator(Unloaded):
    def run(self, inputs):
        with tempfile.TemporaryDirectory() as directory:
            model = Path(directory, "model.qtm")
            model.write_bytes(self.to_bytes())
            flags = ["--threads=2"]
            for index, array in enumerate(inputs):
                np.save(f"{directory}/input{index}.npy", torch.from_dlpack(array))
                flags.append(f"--input={directory}/input{index}.npy")
            count = _run("qt-run", model, "--info").stdout.count("\noutput ")
            outputs = [f"{directory}/output{index}.npy" for index in range(count)]
            done = qt_run(model, *flags, *(f"--output={path}" for path in outputs))
            if done.returncode:
                raise ValueError(done.stderr or f"qt-run ended with status {done.returncode}")
            return [np.load(path) for path in outputs]


def load(path):
    """Like `qt.load`."""
    return qt.CompiledModel(_Emulator(Path(path).read_bytes(), "it runs only under the emulator"))
