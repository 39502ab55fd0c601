"""Tries the wheels in new virtual environments, with their dependencies from PyPI."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from .packing import ROOT, Wheels

# It uses each dependency, and leaves model.qtm, model.pt, model.pt2, x.npy and y.npy.
_COMPILE = """
import numpy as np, torch, qtensor as qt, qtensor.array as qa
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10)).eval()
x = torch.randn(2, 3, 8, 8)
int8 = qt.quantize(model, [x])
fast = qt.compile(int8, (x,), strict=True)
assert fast(x).equal(qt.compile(int8, (x,), target="reference")(x))
torch.testing.assert_close(fast(x), model(x), atol=0.05, rtol=0)
comparison = qt.compare(model, fast, x)
print(f"PyTorch {torch.__version__}, NumPy {np.__version__}", comparison, fast.report(), sep="\\n")
comparison.plot().savefig("comparison.png")
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="qtensor")(x), model(x))
    torch.testing.assert_close(qt.compile(model, (x,))(x), model(x))
qa.io.save_file({"sums": qa.cumsum(x, axis=0)}, "sums.safetensors")
sums = qa.io.load_file("sums.safetensors", backend="torch")["sums"]
assert np.array_equal(np.asarray(sums), x.cumsum(0).numpy())

fast.save("model.qtm")
torch.export.save(torch.export.export(model, (x,)), "model.pt2")
if torch.__version__.startswith(f"{qt._build.TORCH_VERSION}."):
    torch.jit.trace(model, x).save("model.pt")
np.save("x.npy", x.numpy())
np.save("y.npy", fast(x).numpy())
"""

_RUN = """
import numpy as np, qtensor as qt

assert np.array_equal(qt.load("model.qtm")(np.load("x.npy")), np.load("y.npy"))
assert np.array_equal(np.load("from-qt-run.npy"), np.load("y.npy"))
"""

# llvmlite generates code before and after qtensor does, with its symbols visible to all.
_BESIDE_LLVMLITE = """
import ctypes, os, sys

sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
import llvmlite.binding as llvm, qtensor as qt

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
ctypes.CDLL(llvm.ffi.lib._lib._name, os.RTLD_GLOBAL)
machine = llvm.Target.from_default_triple().create_target_machine()
module = llvm.parse_assembly("define i32 @answer() { ret i32 42 }")
assert "42" in machine.emit_assembly(module)
qt.compile("model.mlir").save("beside.qtm")
assert "42" in machine.emit_assembly(module)
"""


class Environment:
    def __init__(self, python: str, folder: Path, *requirements: str | Path) -> None:
        self._folder = folder
        self._variables = {
            name: value for name, value in os.environ.items() if name != "PYTHONPATH"
        } | {"QTENSOR_NO_CACHE": "1"}
        subprocess.run([python, "-m", "venv", folder], env=self._variables, check=True)
        self.run("pip", "install", "--quiet", "--no-compile", *requirements)

    def run(self, program: str, *arguments: str | Path) -> None:
        command = [self._folder / "bin" / program, *arguments]
        subprocess.run(command, cwd=self._folder.parent, env=self._variables, check=True)

    def compile(self) -> None:
        self.run("python", "-c", _COMPILE)
        self.run("qt-compile", "model.pt2", "-o", "exported.qtm")
        self.run_model()

    def run_model(self) -> None:
        self.run("qt-run", "model.qtm", "--input=x.npy", "--output=from-qt-run.npy")
        self.run("python", "-c", _RUN)

    def remove(self) -> None:
        shutil.rmtree(self._folder)


def _lower_bounds(*extras: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *(project["optional-dependencies"][name] for name in extras)]
    return [requirement.replace(">=", "==") for group in groups for requirement in group]


def check(wheels: Wheels, python: str, folder: Path) -> None:
    """The lower bounds are tried on this Python, which is the oldest, and the rest on `python`."""
    with_torch, shape = f"{wheels.full}[torch]", "--input=2x3x8x8xf32"
    oldest = Environment(sys.executable, folder / "oldest", with_torch, *_lower_bounds("torch"))
    oldest.compile()
    oldest.run("qt-compile", "model.pt", shape, "-o", "float.qtm")
    oldest.run("qt-translate", "--import-torchscript", "model.pt", shape, "-o", "model.mlir")
    oldest.remove()
    Environment(sys.executable, folder / "runtime", wheels.runtime, *_lower_bounds()).run_model()

    newest = Environment(python, folder / "newest", with_torch, "llvmlite")
    newest.compile()
    newest.run("python", "-c", _BESIDE_LLVMLITE)
    newest.remove()

    # Without PyTorch: the runtime alone, both wheels, and the runtime again.
    bare = Environment(python, folder / "bare", wheels.runtime)
    bare.run_model()
    bare.run("pip", "install", "--quiet", wheels.full)
    bare.run("qt-opt", "model.mlir", "--qtensor-to-linalg", "-o", "linalg.mlir")
    bare.run("qt-compile", "model.mlir", "-o", "float.qtm")
    bare.run_model()
    bare.run("pip", "uninstall", "--quiet", "--yes", "qtensor-mlir")
    bare.run("python", "-c", _RUN)
    print("Both wheels work.")
