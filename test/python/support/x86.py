"""Which x86 targets this machine tests, and how it tests those whose instructions it lacks."""

import zlib

import qtensor as qt

GENERIC, AVX_VNNI, AVX512_VNNI, AMX = "cpu:generic", "cpu:avxvnni", "cpu:avx512vnni", "cpu:amx"
NATIVE = tuple(qt.available_targets())
# With software AMX, the rest of such a kernel runs on the CPU.
RUNS_AMX_CODE = AVX512_VNNI in NATIVE


def emulated(target):
    """The target with the plan and the packing of `target`, on AVX2 instructions."""
    return f"{target}-emulated"


def _list_stand_ins(target):
    # Real code that cannot run must still compile. Loading its file takes the other variant.
    real = target if target == AMX and RUNS_AMX_CODE else (target, emulated(target))
    return emulated(target), real


_LACKING = [target for target in (AVX_VNNI, AVX512_VNNI, AMX) if target not in NATIVE]
_STAND_INS = list(map(_list_stand_ins, _LACKING)) if "cpu:avx2" in NATIVE else []

# Each plan once, on the real instructions where the machine has them.
RUNNABLE = (*NATIVE, *(portable for portable, _ in _STAND_INS))
ALL = (*RUNNABLE, *(real for _, real in _STAND_INS))


def choose_targets(test):
    """The share of the test with that name: this CPU's own targets, and to save time, one more."""
    choices = [(GENERIC, GENERIC), *_STAND_INS]
    # The lowest bit chooses the CUDA target.
    turn, form = divmod(zlib.crc32(test.encode()) >> 1, 2)
    further = choices[turn % len(choices)][form]
    return [*(target for target in NATIVE if target != GENERIC), further]
