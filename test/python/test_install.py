"""What `cmake --install` and a wheel hold works away from the build."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.running import run_tool

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
LAYER = ROOT / "examples" / "layer.mlir"


def install(prefix, *options):
    run_tool("cmake", "--install", BUILD, "--prefix", prefix.with_name("staging"), *options)
    # Nothing may depend on where it was installed.
    return prefix.with_name("staging").rename(prefix)


def build_example(name, prefix, folder):
    source = shutil.copytree(ROOT / "examples" / name, folder / name)
    compilers = ("-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++")
    options = ("-GNinja", *compilers, "-DCMAKE_LINKER_TYPE=LLD", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_tool("cmake", "-S", source, "-B", source / "build", *options)
    built = subprocess.run(["ninja", "-C", source / "build"], capture_output=True, text=True)
    assert built.returncode == 0, built.stdout
    return source / "build"


def test_c_program_needs_only_the_runtime(tmp_path):
    prefix = install(tmp_path / "a prefix", "--component", "Runtime")
    program = build_example("c", prefix, tmp_path) / "run-model"
    run_tool("qt-compile", LAYER, "-o", tmp_path / "layer.qtm")
    command, x = [program, tmp_path / "layer.qtm"], np.float32([1, 2]).tobytes()
    # 25 * 1 - 0.75 * 2 + 1 and 1.75 * 1 + 0.5 * 2 + 2, in steps of 2.
    assert subprocess.check_output(command, input=x).split() == [b"24", b"4"]
    libraries = run_tool("ldd", program).stdout
    assert str(prefix) in libraries
    assert not re.search("LLVM|MLIR|torch|stdc", libraries)


def test_tool_with_a_pass_of_its_own(tmp_path):
    prefix = install(tmp_path / "a prefix")
    tool = build_example("opt-tool", prefix, tmp_path) / "bits-opt"
    remarks = run_tool(tool, LAYER, "--qtensor-propagate-eps", "--accumulator-bits").stderr
    # 255 * 100 is the largest sum, and the residual adds 255 * 4 of these steps.
    assert "qtensor.contract needs 16 bits, in steps of 0.125" in remarks
    assert "qtensor.add needs 16 bits" in remarks
    assert "linalg.generic" in run_tool(tool, LAYER, "--qtensor-to-linalg").stdout
    run_tool(prefix / "bin" / "qt-compile", LAYER, "-o", tmp_path / "layer.qtm")
    run_tool(prefix / "bin" / "qt-run", tmp_path / "layer.qtm", "--info")


FROM_A_WHEEL = """
import sys
sys.path[:] = [path for path in sys.path if "site-packages" not in path] + [sys.argv[1]]
import numpy as np
import qtensor as qt

qt.compile(sys.argv[2]).save("layer.qtm")
print(qt.load("layer.qtm")(np.float32([[1, 2]])).tolist(), qt.__file__)
try:
    qt.compile(abs, (np.float32([1]),))
except ImportError as error:
    print(error)
"""


def test_wheel_carries_what_it_needs_and_runs_with_numpy_alone(tmp_path):
    """`./dev wheel --check` also packs these files, and tries them with PyPI's PyTorch."""
    packages = install(tmp_path / "packages", "--component", "Wheel")
    shutil.copytree(ROOT / "python" / "qtensor", packages / "qtensor", dirs_exist_ok=True)
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    for binary in [*packages.glob("qtensor/*.so"), *packages.glob("qtensor/bin/*")]:
        for line in run_tool("ldd", binary).stdout.splitlines():
            is_foreign = str(ROOT) in line or sys.prefix in line or "not found" in line
            assert not is_foreign or re.search("libtorch|libc10", line), f"{binary}: {line}"

    command = [sys.executable, "-I", "-c", FROM_A_WHEEL, packages, LAYER]
    result, refusal = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert result == f"[[24.0, 4.0]] {packages}{os.sep}qtensor{os.sep}__init__.py"
    assert "needs PyTorch" in refusal
    shutil.rmtree(packages)
