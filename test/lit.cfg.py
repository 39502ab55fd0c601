# ruff: noqa: F821 (lit defines `config`)

import os
from pathlib import Path

import lit.formats

config.name = "qtensor"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "python"]
config.test_source_root = str(Path(__file__).parent)

# conda keeps FileCheck and `not` out of `bin`.
llvm_tools = Path(config.llvm_tools_dir)
paths = [config.tools_dir, llvm_tools, llvm_tools.parent / "libexec" / "llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, paths), config.environment["PATH"]])
