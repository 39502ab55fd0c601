"""Packs what ./dev has built as a wheel, in dist."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# It leaves model.qtm, model.pt, x.npy and y.npy.
_COMPILE = """
import numpy as np, torch, qtensor as qt
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10)).eval()
x = torch.randn(2, 3, 8, 8)
int8 = qt.quantize(model, [x])
fast = qt.compile(int8, (x,), strict=True)
assert fast(x).equal(qt.compile(int8, (x,), target="reference")(x))
torch.testing.assert_close(fast(x), model(x), atol=0.05, rtol=0)
print(qt.compare(model, fast, x), fast.report(), sep="\\n")
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="qtensor")(x), model(x))
    torch.testing.assert_close(qt.compile(model, (x,))(x), model(x))
fast.save("model.qtm")
torch.jit.trace(model, x).save("model.pt")
np.save("x.npy", x.numpy())
np.save("y.npy", fast(x).numpy())
"""

_RUN = """
import numpy as np, qtensor as qt

assert np.array_equal(qt.load("model.qtm")(np.load("x.npy")), np.load("y.npy"))
assert np.array_equal(np.load("from-qt-run.npy"), np.load("y.npy"))
"""


def build() -> Path:
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    options = ["--no-deps", "--no-build-isolation", "--config-settings=build-dir=build"]
    command = [sys.executable, "-m", "pip", "wheel", *options, "--wheel-dir=dist", "."]
    # The backend leaves its own settings there, such as a temporary install prefix.
    cache = ROOT / "build" / "CMakeCache.txt"
    settings = cache.read_bytes()
    try:
        subprocess.run(command, cwd=ROOT, check=True)
    finally:
        cache.write_bytes(settings)
    (wheel,) = (ROOT / "dist").glob("*.whl")
    return wheel


def check(wheel: Path, python: str, folder: Path) -> None:
    """Compiles a model beside PyPI's PyTorch, and runs it beside NumPy alone."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(environment: str, program: str, *arguments: str) -> None:
        command = [f"{folder}/{environment}/bin/{program}", *arguments]
        subprocess.run(command, cwd=folder, env=variables | {"QTENSOR_NO_CACHE": "1"}, check=True)

    for environment, requirement in [("full", f"{wheel}[torch]"), ("bare", str(wheel))]:
        subprocess.run([python, "-m", "venv", folder / environment], env=variables, check=True)
        run(environment, "pip", "install", "--quiet", "--no-compile", requirement)
    run("full", "python", "-c", _COMPILE)
    shape = "--input=2x3x8x8xf32"
    run("full", "qt-compile", "model.pt", shape, "-o", "float.qtm")
    run("full", "qt-translate", "--import-torchscript", "model.pt", shape, "-o", "model.mlir")
    run("bare", "qt-opt", "model.mlir", "--qtensor-to-linalg", "-o", "linalg.mlir")
    run("bare", "qt-run", "model.qtm", "--input=x.npy", "--output=from-qt-run.npy")
    run("bare", "python", "-c", _RUN)
    print(f"{wheel.name} works")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description=__doc__)
    parser.add_argument(
        "--check",
        nargs="?",
        const=sys.executable,
        metavar="PYTHON",
        help="try it in new virtual environments, which downloads PyTorch",
    )
    options = parser.parse_args()
    wheel = build()
    if options.check:
        with tempfile.TemporaryDirectory() as folder:
            check(wheel, options.check, Path(folder))


if __name__ == "__main__":
    main()
