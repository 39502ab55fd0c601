"""Chooses the few cases that between them do every kind of thing that the suite does."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from bench.cuda.device import cases

_PTX = re.compile(rb"^\.version \d+\.\d+\n\.target (\w+)[^\0]*", re.MULTILINE)
# An instruction's opcode with its modifiers, which may follow a predicate.
_OPCODE = re.compile(r"^\s+(?:@!?%?\w+\s+)?([a-z][\w.:]*)[\s;]", re.MULTILINE)


def find_features(case: Path) -> set[str]:
    """The file of the case's test, its kinds of step, and its opcodes for each target."""
    features = {f"from {case.name.partition('.')[0]}"}
    for step in cases.read_steps(case):
        features.add(f"step {step.method}{' fails' * (step.results is None)}")
    for file in case.glob("*.qtm"):
        for ptx in _PTX.finditer(file.read_bytes()):
            opcodes = set(_OPCODE.findall(ptx[0].decode()))
            features |= {f"{ptx[1].decode()} {opcode}" for opcode in opcodes}
    return features


def cover[T](features: Mapping[T, set[str]], first: Iterable[T]) -> list[T]:
    """Adds to `first` the key with the most features that are still missing, until none is."""
    chosen = list(first)
    missing = set[str]().union(*features.values()).difference(*(features[key] for key in chosen))
    while missing:
        chosen.append(max(features, key=lambda key: len(features[key] & missing)))
        missing -= features[chosen[-1]]
    return chosen
