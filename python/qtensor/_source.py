"""A model as MLIR, from which any later stage can be derived."""

import os
from dataclasses import dataclass

from . import _compiler


@dataclass(frozen=True)
class Source:
    contents: bytes
    name: str
    targets: list[str]
    strict: bool
    requantize: str

    def parsed(self) -> _compiler.Module:
        name = os.fsencode(self.name)
        return _compiler.Module(self.contents, name, self.targets, self.strict, self.requantize)

    def lowered(self, stage: str) -> _compiler.Module:
        stages = _compiler.Stage.__members__
        if stage not in stages:
            raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(stages)}")
        module = self.parsed()
        module.lower(stages[stage])
        return module
