"""IREE's CPU back end, compiled for this machine from ONNX Runtime's QDQ file."""

import importlib.metadata
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from iree import compiler, runtime
from iree.runtime import _binding

from bench.case import Case, Run
from bench.engines import Variant, onnx_export

_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O2",
    "--iree-opt-data-tiling",
)


def version() -> str:
    return importlib.metadata.version("iree-base-compiler")


def variants(case: Case) -> Iterator[Variant]:
    def write(source: Path, path: Path) -> None:
        imported = path.with_suffix(".mlir")
        importer = (sys.executable, "-m", "iree.compiler.tools.import_onnx")
        subprocess.run([*importer, source, "-o", imported], check=True, capture_output=True)
        compiler.compile_file(str(imported), output_file=str(path), extra_args=list(_FLAGS))
        imported.unlink()

    module = case.cached("qdq.vmfb", partial(write, onnx_export.qdq_model(case)))
    yield Variant("QDQ", partial(_start, module))


encoder_variants = variants


def _start(module: Path, threads: int) -> Run:
    # A driver reads its flags when it is created, so each thread count needs one of its own.
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    driver = _binding.create_hal_driver("local-task")
    config = runtime.Config(device=driver.create_default_device())
    main = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, str(module)), config)
    return lambda inputs: main.main_graph(*inputs.values()).to_host()
