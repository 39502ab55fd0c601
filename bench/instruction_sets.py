"""Holds the peers to the instructions of one of qtensor's targets."""

import os
import sys

# For each target, what oneDNN calls its instruction set, and FBGEMM and ATen the nearest that they
# have. oneDNN is also inside OpenVINO. Nothing goes beyond `cpu:amx`, which needs no entry.
_LIMITS = {
    "cpu:avx2": ("AVX2", "AVX2", "avx2"),
    "cpu:avxvnni": ("AVX2_VNNI", "AVX2", "avx2"),
    "cpu:avx512vnni": ("AVX512_CORE_VNNI", "AVX512_E1", "avx512"),
}
_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "FBGEMM_ENABLE_INSTRUCTIONS", "ATEN_CPU_CAPABILITY")


def hold_peers(target: str) -> None:
    """Restarts this program with the limits of `target`, since libraries read them as they load."""
    if target not in _LIMITS:
        return
    settings = dict(zip(_VARIABLES, _LIMITS[target], strict=True))
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)


def describe_limit() -> str | None:
    limit = os.environ.get(_VARIABLES[0])
    return limit and f"PyTorch and OpenVINO are held to {limit}. ONNX Runtime has no such setting."
