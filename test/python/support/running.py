"""Compiling for every target, and comparing results bit for bit."""

import subprocess
import tempfile
from pathlib import Path

import torch

import qtensor as qt
from support.oracle import Oracle

# VNNI's tiles and packing with a portable dot product, so that every machine tests them.
EMULATED_VNNI = "cpu:avx512vnni-emulated"
CPU_TARGETS = (*qt.available_targets(), EMULATED_VNNI)
if "cpu:avx512vnni" not in CPU_TARGETS:
    # The real instructions cannot run here, but they must still compile.
    CPU_TARGETS = (*CPU_TARGETS[:-1], ("cpu:avx512vnni", EMULATED_VNNI))


def assert_same_bits(actual, expected, where="the result"):
    """Checks for the same structure and the same bits in every tensor, NaN payloads aside."""
    assert type(actual) is type(expected), f"{where} has the wrong type"
    if isinstance(expected, dict):
        assert list(actual) == list(expected), f"{where} has the wrong keys"
        for key, value in expected.items():
            assert_same_bits(actual[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, (tuple, list)):
        assert len(actual) == len(expected), f"{where} has the wrong length"
        for index, value in enumerate(expected):
            assert_same_bits(actual[index], value, f"{where}[{index}]")
    else:
        assert actual.dtype == expected.dtype == torch.float32, f"{where} has the wrong dtype"
        assert actual.shape == expected.shape, f"{where} has the wrong shape"
        same = actual.view(torch.int32) == expected.view(torch.int32)
        wrong = (~(same | (actual.isnan() & expected.isnan()))).nonzero()
        if len(wrong):
            first = tuple(wrong[0].tolist())
            raise AssertionError(
                f"{where} differs in {len(wrong)} of {expected.numel()} elements: "
                f"at {first} it is {actual[first].item()!r}, not {expected[first].item()!r}"
            )


class Everywhere:
    """A model compiled for the interpreter and the CPU targets, at 1 and 2 threads.

    A call checks that they all give the same bits, and returns the result.
    """

    def __init__(self, model, inputs, targets=CPU_TARGETS, **options):
        self.interpreter = qt.compile(model, inputs, target="reference", **options)
        self.executables = {}
        with tempfile.TemporaryDirectory() as directory:
            for index, target in enumerate(targets):
                path = Path(directory, f"{index}.qtm")
                qt.compile(model, inputs, target=target, **options).save(path)
                for threads in (1, 2):
                    self.executables[target, threads] = qt.load(path, threads=threads)

    def __call__(self, *inputs):
        expected = self.interpreter(*inputs)
        for (target, threads), fast in self.executables.items():
            assert_same_bits(fast(*inputs), expected, f"the result on {target}, {threads=}")
        return expected


def run_everywhere(model, *inputs, **options):
    """The result on which the interpreter and every CPU target agree."""
    return Everywhere(model, inputs, **options)(*inputs)


def interpret(model, *inputs, **options):
    """The interpreter's result, for tests of what precedes code generation."""
    return qt.compile(model, inputs, target="reference", **options)(*inputs)


def faithful_result(graph_module, *inputs, target="reference"):
    """The result of an FX model, after checking each of its layers against the oracle."""
    oracle = Oracle(graph_module, inputs)
    result, taps = qt.compile(oracle.tapped, inputs, target=target, strict=True)(*inputs)
    oracle.check(inputs, (result, taps))
    return result


def trace(model, *inputs):
    with torch.no_grad():
        return torch.jit.trace(model, inputs, check_trace=False)


def run_tool(*command, status=0):
    """Runs a program from PATH and checks its exit status."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done
