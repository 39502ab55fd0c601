"""Settings and fixtures shared by the execution suite."""

import os
from pathlib import Path

import pytest

from utils import pypi

# PyTorch makes the test models and is an oracle, and its last bits depend on the kernels that it
# picks. These must be set before it is imported, and do not affect qtensor.
if "avx512f" in Path("/proc/cpuinfo").read_text():
    os.environ.update(
        ATEN_CPU_CAPABILITY="avx2",
        FBGEMM_ENABLE_INSTRUCTIONS="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
        ONEDNN_MAX_CPU_ISA="AVX2",
    )

# A cached model would hide the compiler. The tests of the cache give it a folder of their own.
os.environ["QTENSOR_NO_CACHE"] = "1"

import torch

pypi.activate(pypi.FRONT_ENDS)
pytest.register_assert_rewrite("support")

from support import arm, cuda, firmware, running  # noqa: E402

# Warnings from PyTorch and the front ends about things that the tests do on purpose.
PYTORCH_NOTICES = (
    r"ignore:`torch\.jit\.\w+` is deprecated",
    r"ignore:torch\.ao\.quantization is deprecated",
    r"ignore:torch\.quantize_per_tensor.*deprecated",
    r"ignore:Please use quant_min and quant_max",
    r"ignore:TypedStorage is deprecated",
    r"ignore:Using padding='same' with even kernel lengths",
    r"ignore:All inputs of this cat operator must share",
    r"ignore:The TorchScript type system doesn't support instance-level annotations",
    r"ignore::torch.jit.TracerWarning",
    r"ignore:`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"ignore:The input of maxpool2d is not quantized",
    r"ignore:Computing zero point of output accumulator",
)


def parse_seeds(text):
    return range(*map(int, text.split(":")))


def pytest_addoption(parser):
    parser.addoption(
        "--software-gpu",
        choices=("share", "all", "none"),
        default="share",
        help="the CUDA targets of a model that runs everywhere; in a share, each test takes one",
    )
    parser.addoption(
        "--cpu-targets",
        choices=("share", "all"),
        default="share",
        help="the x86 targets of a model that runs everywhere; a share is this CPU's and one more",
    )
    for target in arm.CORES:
        parser.addoption(
            f"--{target.removeprefix('cpu:')}",
            action="append_const",
            const=target,
            dest="arm_targets",
            help=f"add {target}, under an emulator, to every model that runs everywhere",
        )
    parser.addoption(
        "--require-boards",
        action="store_true",
        help="fail the tests of firmware, and do not skip them, if qemu-system or GCC is missing",
    )
    parser.addoption(
        "--graphs",
        type=parse_seeds,
        default=range(20),
        metavar="FIRST:END",
        help="the seeds of the random graphs",
    )
    parser.addoption(
        "--firmware-graphs",
        type=parse_seeds,
        default=range(6),
        metavar="FIRST:END",
        help="the seeds of the random graphs for the microcontrollers and C",
    )
    parser.addoption(
        "--layers",
        type=parse_seeds,
        default=range(24),
        metavar="FIRST:END",
        help="the seeds of the random layers for the matrix instructions",
    )
    parser.addoption(
        "--operator-seeds",
        type=parse_seeds,
        default=range(0),
        metavar="FIRST:END",
        help="the seeds with which to check all of PyTorch's database of operators",
    )
    parser.addoption(
        "--operators",
        type=lambda text: text.split(","),
        metavar="NAME,...",
        help="the ops of that database to check, in place of all",
    )
    parser.addoption(
        "--fuzz-seconds",
        type=int,
        metavar="N",
        help="how long to fuzz each parser, in place of a few seeded inputs",
    )
    parser.addoption(
        "--record-cuda",
        type=lambda name: Path(name).resolve(),
        metavar="FOLDER",
        help="store those models and their results, for a GPU bundle",
    )


def pytest_configure(config):
    cuda.settings.software_gpu = config.getoption("software_gpu")
    cuda.settings.recordings = config.getoption("record_cuda")
    firmware.settings.requires_boards = config.getoption("require_boards")
    running.Everywhere.shares_cpu_targets = config.getoption("cpu_targets") == "share"
    running.Everywhere.further_targets = config.getoption("arm_targets") or ()
    # There is a test process for each core already.
    torch.set_num_threads(1)
    for notice in PYTORCH_NOTICES:
        config.addinivalue_line("filterwarnings", notice)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    cuda.settings.test = item.nodeid


@pytest.fixture(autouse=True)
def _seed():
    """Makes every test draw the same numbers, whichever tests ran before it."""
    torch.manual_seed(0)
