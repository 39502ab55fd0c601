"""The CPU that a benchmark runs on."""

import os
import platform
import re
from pathlib import Path

_EXACT_DOTS = {"avx_vnni", "avx512_vnni", "amx_int8", "asimddp"}


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", _read_info(), re.MULTILINE)
    features = sorted({"avx2", *_EXACT_DOTS} & {*_read_info().split()})
    details = ", ".join([f"{len(os.sched_getaffinity(0))} CPUs", *features])
    return f"{model[1] if model else platform.machine()} ({details})"


def has(feature: str) -> bool:
    """Whether the CPU has a feature, by Linux's name for it."""
    return feature in _read_info().split()


def widest_exact_weights(target: str) -> int:
    """The most bits that the peers' weights can have before their sums saturate."""
    return 8 if target != "cpu:avx2" and _EXACT_DOTS & {*_read_info().split()} else 7


def _read_info() -> str:
    return Path("/proc/cpuinfo").read_text()
