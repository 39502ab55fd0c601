# ruff: noqa: F821 (lit defines `config`)

import importlib.util
import os
import sys
from pathlib import Path

import lit.formats

config.name = "qtensor"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", ".py"]
config.excludes = ["Inputs", "python", "lit.cfg.py"]
config.test_source_root = str(Path(__file__).parent)

# conda keeps FileCheck and `not` out of `bin`.
llvm_tools = Path(config.llvm_tools_dir)
paths = [config.tools_dir, llvm_tools, llvm_tools.parent / "libexec" / "llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, paths), config.environment["PATH"]])

config.substitutions.append(("%plugin", f"{config.library_dir}/libqtensor_plugin.so"))
config.substitutions.append(("%llvm_library_dir", config.llvm_library_dir))
config.substitutions.append(("%python", sys.executable))
config.substitutions.append(
    ("%run", f"{sys.executable} {config.test_source_root}/Tools/Inputs/run.py")
)

if config.sanitizers:
    config.available_features.add("sanitizers")
    config.environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "")

if importlib.util.find_spec("torch"):
    config.available_features.add("torch")
