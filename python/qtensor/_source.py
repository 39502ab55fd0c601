"""A model as MLIR, from which any later stage can be derived."""

import hashlib
import json
import mmap
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from . import _compiler
from ._errors import CompileError

# Smaller IR is not worth a file.
_LEAST_SPILLED_BYTES = 1 << 20


def _identify_build() -> str:
    digest = hashlib.sha256(Path(_compiler.__file__).read_bytes())
    # LLVM and MLIR are too large to read in every process.
    for status in map(os.stat, _compiler.upstream_libraries()):
        digest.update(f"{status.st_size} {status.st_mtime_ns};".encode())
    return digest.hexdigest()


# It is read as soon as the compiler is loaded, since a rebuild may then replace the files.
_BUILD = _identify_build()


def available_targets() -> list[str]:
    """Returns the CPU targets, which is all that code generation knows of this machine."""
    return _compiler.available_targets()


def is_for_firmware(targets: list[str]) -> bool:
    return _compiler.is_for_firmware(targets)


def refuse_foreign_file(path: Path) -> None:
    """Names a file of another framework for what it is."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        if reason := _compiler.explain_foreign_file(file.read(16), os.fsencode(path)):
            raise CompileError(f"{path}: error: {reason}")


def lower(module: _compiler.Module, stage: str) -> None:
    stages = _compiler.Stage.__members__
    if stage not in stages:
        raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(stages)}")
    module.lower(stages[stage])


@dataclass(frozen=True)
class Source:
    contents: bytes | mmap.mmap
    name: str
    targets: list[str]
    strict: bool
    requantize: str
    codes: bool = False
    # The index of the input that `padding` names.
    padding_mask: int | None = None

    def fingerprint(self) -> str:
        """Returns a hash of all that the compiled model depends on. The IR holds the weights."""
        options = {name: own for name, own in vars(self).items() if name != "contents"}
        digest = hashlib.sha256(json.dumps([_BUILD, available_targets(), options]).encode())
        digest.update(self.contents)
        return digest.hexdigest()

    def spilled(self) -> Self:
        """Returns a source whose IR, a second copy of the weights, is in a file with no name."""
        if len(self.contents) < _LEAST_SPILLED_BYTES:
            return self
        try:
            with tempfile.TemporaryFile() as file:
                file.write(self.contents)
                file.flush()
                return replace(self, contents=mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        except OSError:
            # A full or read-only disk costs only memory.
            return self

    def parsed(self) -> _compiler.Module:
        name = os.fsencode(self.name)
        options = self.targets, self.strict, self.requantize, self.codes
        contents = bytes(self.contents)
        if isinstance(self.contents, mmap.mmap):
            self.contents.madvise(mmap.MADV_DONTNEED)
        return _compiler.Module(contents, name, *options)

    def lowered(self, stage: str) -> _compiler.Module:
        module = self.parsed()
        lower(module, stage)
        return module
