"""Runs exported models on emulated boards and on the host, and holds them to the interpreter."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import qtensor as qt
from examples.firmware.boards import BOARDS
from examples.firmware.harness import Host, measure
from support import cuda

M4, M55, RV32 = CORES = tuple(BOARDS)
TARGETS = (*CORES, "c")
SANITIZERS = ("-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


class settings:
    requires_boards = False


def _skip_if(missing):
    if missing:
        (pytest.fail if settings.requires_boards else pytest.skip)(missing)


def find_board(core):
    _skip_if(BOARDS[core].find_missing())
    return BOARDS[core]


def find_host(compiler):
    _skip_if(not shutil.which(compiler) and f"{compiler} is not on PATH")
    return Host(compiler)


def find_machine(target):
    return find_host("clang") if target == "c" else find_board(target)


def draw_codes(fast, count=2):
    """Calls with codes from all of each input's range."""
    rng = np.random.default_rng(0)
    return [
        tuple(rng.integers(c.low, c.high, c.shape, c.dtype, endpoint=True) for c in fast.inputs)
        for _ in range(count)
    ]


def to_codes(fast, *inputs):
    return tuple(c.quantize(x.numpy()) for c, x in zip(fast.inputs, inputs, strict=True))


def interpret_calls(fast, calls):
    """The flat results of each call, from the first state on."""
    instance = fast.instance()
    return [tree_leaves(instance(*codes)) for codes in calls]


def check_firmware(fast, calls, machine=None, flags=(), expected=None):
    """Checks the bits and the stack of each call, and returns what was measured."""
    measured = measure(fast, calls, machine or find_machine(fast.target), flags)
    expected = expected or interpret_calls(fast, calls)
    for index, (call, results) in enumerate(zip(measured, expected, strict=True)):
        where = f"call {index} on {fast.target}"
        assert call.status == 0, where
        for actual, wanted in zip(call.results, results, strict=True):
            np.testing.assert_array_equal(actual, wanted, where, strict=True)
        if fast.target != "c":
            assert call.stack <= fast.footprint.stack, where
    return measured


class OnEveryChip:
    """A model compiled for the firmware targets. A call checks them all, from the first state.

    It takes floats, and returns the reals that the codes of the results stand for.
    """

    def __init__(self, model, inputs, targets=TARGETS, **options):
        self.interpreter = qt.compile(model, inputs, target="reference", codes=True, **options)
        # The model is captured only once.
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "imported.mlir")
            source.write_text(self.interpreter.mlir("imported"))
            self.models = [qt.compile(source, target=target) for target in targets]
        self.interpreter = cuda.record(self.interpreter)

    def run_calls(self, calls):
        """Takes and returns a tuple of codes for each call."""
        expected = interpret_calls(self.interpreter, calls)
        for fast in self.models:
            check_firmware(fast, calls, flags=SANITIZERS * (fast.target == "c"), expected=expected)
        return expected

    def __call__(self, *inputs):
        (results,) = self.run_calls([to_codes(self.interpreter, *inputs)])
        codings = self.interpreter.outputs
        return [c.dequantize(torch.from_numpy(y)) for c, y in zip(codings, results, strict=True)]
