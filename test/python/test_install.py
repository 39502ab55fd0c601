"""What `cmake --install` gives works away from the build."""

import re
import shutil
import subprocess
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
