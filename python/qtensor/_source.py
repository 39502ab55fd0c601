"""A model as MLIR, from which any later stage can be derived."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from . import _compiler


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


def lower(module: _compiler.Module, stage: str) -> None:
    stages = _compiler.Stage.__members__
    if stage not in stages:
        raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(stages)}")
    module.lower(stages[stage])


@dataclass(frozen=True)
class Source:
    contents: bytes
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

    def parsed(self) -> _compiler.Module:
        name = os.fsencode(self.name)
        options = self.targets, self.strict, self.requantize, self.codes
        return _compiler.Module(self.contents, name, *options)

    def lowered(self, stage: str) -> _compiler.Module:
        module = self.parsed()
        lower(module, stage)
        return module
