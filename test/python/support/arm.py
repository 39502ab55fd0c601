"""Runs code for Arm under QEMU, on runtimes that are cross-compiled for it."""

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
from support.guarded import LIBRARY

NEON, I8MM = "cpu:neon", "cpu:i8mm"
# For each target, a core that has its instructions and nothing newer.
CORES = {NEON: "neoverse-n1", I8MM: "neoverse-v1"}

_TRIPLE = "aarch64-conda-linux-gnu"
_ROOT = Path(__file__).resolve().parents[3]
_BUILD = _ROOT / "build" / "aarch64"


def _run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


@cache
def _build_runner():
    settings = {
        "QTENSOR_RUNTIME_ONLY": "ON",
        "QTENSOR_INCLUDE_TESTS": "ON",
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
    configure = ("-S", _ROOT, "-B", _BUILD, "-GNinja", *flags)
    build = ("--build", _BUILD, "--target", "qt-run", "QTensorTestRuntime")
    with FileLock(_BUILD.with_suffix(".lock")):
        for command in (configure, build):
            done = _run("cmake", *command)
            assert done.returncode == 0, done.stdout + done.stderr
    return _BUILD / "bin" / "qt-run"


def qt_run(*arguments, cpu=CORES[NEON], guarded=False):
    """Runs `qt-run` on an emulated core."""
    options = ["-cpu", cpu, "-L", Path(sys.prefix, _TRIPLE, "sysroot")]
    if guarded:
        options += ["-E", f"LD_PRELOAD={_BUILD / 'test/TestRuntime' / LIBRARY.name}"]
    return _run("qemu-execve-aarch64", *options, _build_runner(), *arguments)


class _Emulator(Unloaded):
    def __init__(self, path, guarded):
        super().__init__(Path(path).read_bytes(), "it runs only under the emulator")
        self._guarded = guarded

    def run(self, inputs, state):
        with tempfile.TemporaryDirectory() as directory:
            model = Path(directory, "model.qtm")
            model.write_bytes(self.to_bytes())
            flags = [f"--threads={2 if self._guarded else 1}"]
            for index, array in enumerate(inputs):
                np.save(f"{directory}/input{index}.npy", torch.from_dlpack(array))
                flags.append(f"--input={directory}/input{index}.npy")
            count = _run("qt-run", model, "--info").stdout.count("\noutput ")
            outputs = [f"{directory}/output{index}.npy" for index in range(count)]
            flags += [f"--output={path}" for path in outputs]
            done = qt_run(model, *flags, cpu=CORES[self.target], guarded=self._guarded)
            if done.returncode:
                raise ValueError(done.stderr or f"qt-run ended with status {done.returncode}")
            return [np.load(path) for path in outputs]


def load(path, guarded):
    """Like `qt.load` on one thread, or like `load_guarded` on two."""
    return qt.CompiledModel(_Emulator(path, guarded))
