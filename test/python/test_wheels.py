"""The wheels work away from the build. `./dev wheel --check` adds their dependencies from PyPI."""

import email
import fcntl
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import qtensor as qt
from support.running import run_tool
from utils.wheel import notices, packing

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).resolve().parents[2]
LAYER = ROOT / "examples" / "layer.mlir"
PREFIX = Path(sys.prefix)
RUN = (
    "import numpy as np, qtensor as qt; print(qt.load('layer.qtm')(np.float32([[1, 2]])).tolist())"
)
COMPILE = f"import qtensor as qt; qt.compile({str(LAYER)!r}).save('layer.qtm')"
# 25 * 1 - 0.75 * 2 + 1 and 1.75 * 1 + 0.5 * 2 + 2, in steps of 2.
RESULT = "[[24.0, 4.0]]\n"


class Environment:
    """A virtual environment with NumPy, which is a link to ours."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {name: own for name, own in os.environ.items() if name != "PYTHONPATH"}
        self.python = folder / "bin" / "python"
        run_tool(sys.executable, "-m", "venv", "--without-pip", folder)
        (self.packages,) = folder.glob("lib/python*/site-packages")
        if not (self.packages / "numpy").exists():
            (self.packages / "numpy").symlink_to(Path(np.__file__).parent)

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", f"--python={self.python}", *arguments]
        subprocess.run(command, env=self.variables, check=True, capture_output=True)

    def install(self, wheel):
        self.pip("install", "--no-deps", "--no-index", "--no-compile", wheel)

    def run(self, program, *arguments, cwd, fails=False, **variables):
        command, variables = [self.folder / "bin" / program, *arguments], self.variables | variables
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        assert done.returncode == int(fails), done.stderr
        return done.stderr if fails else done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of the wheels and of an environment with both, which all workers share."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "wheels"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            both = Environment(folder / "both")
            for wheel in packing.pack(ROOT / "build", folder, compression=1):
                both.install(wheel)
            (folder / "done").touch()
    return folder


@pytest.fixture(scope="module")
def wheels(built):
    return packing.Wheels(*built.glob("*.whl"), *built.glob("runtime/*.whl"))


@pytest.fixture
def both(built):
    return Environment(built / "both")


def contents(wheel, pattern):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if re.search(pattern, name)}


def test_tags_sizes_and_libraries(wheels):
    tags = f"{qt.__version__}-cp312-abi3-manylinux_2_34_x86_64.whl"
    assert wheels.full.name == f"qtensor_mlir-{tags}"
    assert wheels.runtime.name == f"qtensor_mlir_runtime-{tags}"
    # PyPI takes files of up to 100 MB.
    assert wheels.full.stat().st_size < 100e6
    assert wheels.runtime.stat().st_size < 5e6
    full, runtime = (set(zipfile.ZipFile(wheel).namelist()) for wheel in wheels)
    assert not full & runtime
    libraries = sorted(name for name in full | runtime if re.search(r"/lib[^/]*\.so", name))
    assert libraries == [
        "_qtensor_runtime/lib/libqtensor_runtime.so",
        "qtensor/lib/libqtensor_llvm.so",
        "qtensor/lib/libqtensor_runtime.so",
        "qtensor/lib/libqtensor_zstd.so",
    ]


def test_binaries_need_nothing_of_the_build(both):
    binaries = [*both.packages.glob("*qtensor*/**/*.so"), *both.packages.glob("*qtensor*/bin/*")]
    assert len(binaries) > 10
    for binary in binaries:
        for line in run_tool("ldd", binary).stdout.splitlines():
            is_foreign = str(ROOT) in line or sys.prefix in line or "not found" in line
            assert not is_foreign or re.search("libtorch|libc10", line), f"{binary}: {line}"


def test_full_wheel_compiles_with_numpy_alone(both, tmp_path):
    assert both.run("python", "-c", f"{COMPILE}; {RUN}", cwd=tmp_path) == RESULT
    read_pytorch = "import qtensor as qt; qt.compile(abs, (1,))"
    assert "needs PyTorch" in both.run("python", "-c", read_pytorch, cwd=tmp_path, fails=True)
    lowered = both.run("qt-opt", LAYER, "--qtensor-to-linalg", cwd=tmp_path)
    assert lowered == run_tool("qt-opt", LAYER, "--qtensor-to-linalg").stdout


@pytest.mark.parametrize("installed", ["none", "2.130.0"])
def test_tools_refuse_torchscript_without_its_pytorch(both, tmp_path, installed):
    torch.jit.script(torch.nn.ReLU()).save(tmp_path / "relu.pt")
    if installed != "none":
        (tmp_path / f"torch-{installed}.dist-info").mkdir()
        (tmp_path / f"torch-{installed}.dist-info/METADATA").write_text(f"Version: {installed}\n")
    command = ("qt-compile", "relu.pt", "--input=2xf32", "-o", "relu.qtm")
    error = both.run(*command, cwd=tmp_path, fails=True, PYTHONPATH=str(tmp_path))
    assert re.fullmatch(rf"relu.pt: error: TorchScript needs .*installed: {installed}\)\n", error)


@pytest.mark.parametrize("target", ["cpu:avx2", "cpu:neon", "cuda:sm_90"])
def test_its_llvm_generates_the_code_that_the_shared_one_does(both, tmp_path, target):
    both.run("qt-compile", LAYER, f"--target={target}", "-o", "wheel.qtm", cwd=tmp_path)
    run_tool("qt-compile", LAYER, f"--target={target}", "-o", tmp_path / "build.qtm")
    assert (tmp_path / "wheel.qtm").read_bytes() == (tmp_path / "build.qtm").read_bytes()


def test_it_writes_the_firmware_that_the_build_does(both, tmp_path):
    """The header needs `std::format`, which the system's libstdc++ may lack."""
    for target in ("mcu:cortex-m4", "mcu:rv32imc"):
        export = f"import qtensor as qt; qt.compile({str(LAYER)!r}, target={target!r}).export('.')"
        both.run("python", "-c", export, cwd=tmp_path)
        qt.compile(LAYER, target=target).export(tmp_path / "build")
        for name in ("model.h", "model.o"):
            assert (tmp_path / name).read_bytes() == (tmp_path / "build" / name).read_bytes()


def test_another_llvm_in_the_process_is_never_bound(both, tmp_path):
    others = [*PREFIX.glob("lib/libLLVM.so.*"), *PREFIX.glob("lib/libMLIR.so.*")]
    load = f"import ctypes; [ctypes.CDLL(p, ctypes.RTLD_GLOBAL) for p in {list(map(str, others))}]"
    trace = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": "bindings"}
    assert both.run("python", "-c", f"{load}; {COMPILE}; {RUN}", cwd=tmp_path, **trace) == RESULT
    log = "".join(path.read_text() for path in tmp_path.glob("bindings.*"))
    pattern = r"binding file \S*/qtensor/\S* \[0\] to \S*/(\S+) \[0\]: \w+ symbol `(\w+)'"
    bound = [
        (file, name) for file, name in re.findall(pattern, log) if re.search("llvm|mlir", name)
    ]
    assert len(bound) > 1000
    assert {file for file, _ in bound} <= {"libqtensor_llvm.so", "_compiler.abi3.so"}


def test_no_symbol_of_llvm_is_exported(both):
    for library in both.packages.glob("qtensor/**/*.so"):
        names = run_tool("llvm-nm", "--dynamic", "--just-symbol-name", library).stdout.split()
        assert names
        public = [name for name in names if not name.startswith("qtensor_")]
        assert not [name for name in public if re.search("^LLVM.*@|4llvm|4mlir|3lld|^ZSTD", name)]


def test_runtime_wheel_runs_models_and_refuses_to_compile(wheels, tmp_path):
    small = Environment(tmp_path / "small")
    small.install(wheels.runtime)
    run_tool("qt-compile", LAYER, "-o", tmp_path / "layer.qtm")
    assert small.run("python", "-c", RUN, cwd=tmp_path) == RESULT
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    small.run("qt-run", "layer.qtm", "--input=x.npy", "--output=y.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[24, 4]]

    (tmp_path / "bad.qtm").write_bytes(b"no model")
    load = "import qtensor as qt; qt.load('bad.qtm')"
    assert "LoadError" in small.run("python", "-c", load, cwd=tmp_path, fails=True)
    for call in (COMPILE, "qt.compile(abs, (1,))", "qt.quantize(abs, [])", "qt.run_passes('', '')"):
        error = small.run("python", "-c", f"import qtensor as qt; {call}", cwd=tmp_path, fails=True)
        assert "ImportError: qtensor-mlir-runtime only runs .qtm files" in error


def test_wheels_carry_the_notices_of_what_they_bundle(wheels):
    runtime = ["Apache License", "GCC RUNTIME LIBRARY EXCEPTION", "Wenzel Jakob", "Yann Collet"]
    runtime += ["Thibaut Goetghebuer-Planchon"]
    compiler = ["LLVM Exceptions", "Unicode, Inc", "Zstandard", "From PyTorch"]
    for wheel, phrases in zip(wheels, [runtime + compiler, runtime], strict=True):
        files = contents(wheel, r"\.dist-info/licenses/.*[^/]$")
        text = b"".join(files.values()).decode()
        assert [phrase for phrase in runtime + compiler if phrase in text] == phrases
        (metadata,) = contents(wheel, r"\.dist-info/METADATA$").values()
        listed = email.message_from_bytes(metadata).get_all("License-File")
        assert sorted(listed) == sorted(name.split("/licenses/", 1)[1] for name in files)


def test_a_missing_notice_is_an_error(tmp_path):
    bundled = (notices.Bundled("zstd", "Zstandard"),)
    with pytest.raises(SystemExit, match="zstd, which is no conda package"):
        notices.collect(bundled, tmp_path)
    for folder in ("conda-meta", "info/licenses"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "conda-meta/zstd-1-0.json").write_text(
        json.dumps({"link": {"source": str(tmp_path)}})
    )
    with pytest.raises(SystemExit, match="zstd has no licence file"):
        notices.collect(bundled, tmp_path)


def test_each_dependency_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        assert all(re.fullmatch(r"[\w-]+>=[\d.]+|qtensor-mlir\[.*", item) for item in group), group
