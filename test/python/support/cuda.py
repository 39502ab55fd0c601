"""Testing CUDA targets with no GPU: the software GPU, `ptxas`, and recording for a real one."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

CUDA_TARGETS = ("cuda:sm_90", "cuda:sm_80")

_PTX = re.compile(rb"^\.version \d+\.\d+\n\.target (\w+)[^\0]*", re.MULTILINE)
_FORBIDDEN = {
    "an external function": r"\.extern\s+\.func|\bcall(\.uni)?\s",
    "an approximate instruction": r"\.approx\b|\bdiv\.full\b",
    "an instruction that flushes denormals": r"\.ftz\b",
    # ptxas may fuse such a multiply and add, which changes the result.
    "float arithmetic with no rounding mode": r"\b(add|sub|mul)\.f(32|64)\b",
}


@dataclass
class Settings:
    """What pytest's options say, and the test that is running."""

    software_gpu: str = "share"
    recordings: Path | None = None
    test: str = ""


settings = Settings()


def software_gpu_folder():
    """The folder with `libcuda.so.1`, for a subprocess's LD_LIBRARY_PATH."""
    return Path(shutil.which("qt-run")).parent.parent / "test/SoftwareGPU"


@functools.cache
def load_software_gpu():
    """Makes the software GPU this process's driver, since the runtime asks for it by name."""
    return ctypes.CDLL(software_gpu_folder() / "libcuda.so.1")


def choose_targets(wanted=None):
    """The targets for a model of the running test: those `wanted`, or else one, to save time."""
    if settings.software_gpu != "share":
        return CUDA_TARGETS if settings.software_gpu == "all" else ()
    turn = zlib.crc32(settings.test.encode()) % len(CUDA_TARGETS)
    return (CUDA_TARGETS[turn],) if wanted is None else wanted


def record(model):
    """Returns `model`, or under `--record-cuda` a stand-in that stores what is done with it.

    `bench.cuda` compiles the model for CUDA, and repeats those steps on a real GPU.
    """
    if not settings.recordings:
        return model
    from bench.cuda import recording

    name = re.sub(r"[^\w.]+", "-", settings.test.rpartition("/")[2].replace(".py::", "."))
    settings.recordings.mkdir(parents=True, exist_ok=True)
    case = tempfile.mkdtemp(prefix=f"{name[:100]}.", dir=settings.recordings)
    return recording.record(model, Path(case))


def read_ptx(path):
    """The PTX of a .qtm file with one CUDA target."""
    (match,) = _PTX.finditer(path.read_bytes())
    return match[0].decode()


def check_ptx(ptx):
    """Checks that `ptx` is exact, and assembles with no toolkit and without spilling."""
    for what, pattern in _FORBIDDEN.items():
        if found := re.search(f"^.*({pattern}).*", ptx, re.MULTILINE):
            raise AssertionError(f"the PTX has {what}: {found[0].strip()}")

    environment = {name: value for name, value in os.environ.items() if "CUDA" not in name}
    architecture = _PTX.search(ptx.encode())[1].decode()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(ptx)
        command = ["ptxas", f"--gpu-name={architecture}", "--warn-on-spills"]
        command += ["--warn-on-local-memory-usage", "kernels.ptx"]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
    # It is silent unless it has a complaint, such as that it must serialize wgmma instructions.
    complaints = done.stdout + done.stderr
    assert done.returncode == 0 and not complaints, complaints
