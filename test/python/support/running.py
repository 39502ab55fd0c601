"""Compiling for every target, and comparing results bit for bit."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import qtensor as qt
from support import arm, cuda, x86
from support.guarded import load_guarded
from support.oracle import Oracle

# The target with the widest vectors that any machine with AVX2 can run.
WIDEST_TARGET = "cpu:avx512vnni-emulated" if "cpu:avx2" in x86.NATIVE else "cpu"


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
        assert actual.dtype == expected.dtype, f"{where} has the wrong dtype"
        assert actual.shape == expected.shape, f"{where} has the wrong shape"
        same = _bits(actual) == _bits(expected)
        wrong = (~(same | (actual.isnan() & expected.isnan()))).nonzero()
        if len(wrong):
            first = tuple(wrong[0].tolist())
            raise AssertionError(
                f"{where} differs in {len(wrong)} of {expected.numel()} elements: "
                f"at {first} it is {actual[first].item()!r}, not {expected[first].item()!r}"
            )


def _bits(tensor):
    # A bool is a byte, which a faulty kernel could set to something other than 0 or 1.
    integers = {torch.float32: torch.int32, torch.bool: torch.uint8}
    return tensor.view(integers.get(tensor.dtype, tensor.dtype))


class Everywhere:
    """A model compiled for the interpreter, the CPU targets and CUDA.

    A call checks that they all give the same bits, and returns the result. CPU targets run on one
    thread, and on two between guard pages. `cuda_targets` are assembled and run on the software
    GPU. By default, both lists are the running test's share.
    """

    further_targets = ()
    shares_cpu_targets = True

    def __init__(self, model, inputs, targets=None, cuda_targets=None, assembles=True, **options):
        if targets is None:
            targets = x86.choose_targets(cuda.settings.test) if self.shares_cpu_targets else x86.ALL
        self.interpreter = qt.compile(model, inputs, target="reference", **options)
        self.executables = {}
        self.ptx = {}
        # The emulator makes each call by itself.
        is_pure = not self.interpreter.state_dict()
        with tempfile.TemporaryDirectory() as directory:
            # No stage up to this one depends on the target, so the model is captured only once.
            source, path = Path(directory, "integer.mlir"), Path(directory, "model.qtm")
            source.write_text(self.interpreter.mlir("integer"))
            for target in dict.fromkeys([*targets, *(self.further_targets if is_pure else ())]):
                qt.compile(source, target=target).save(path)
                self._load(target, path)
            for target in cuda.choose_targets(cuda_targets):
                cuda.load_software_gpu()
                qt.compile(source, target=target).save(path)
                self.ptx[target] = cuda.read_ptx(path)
                if assembles:
                    cuda.check_ptx(self.ptx[target])
                self.executables[target] = qt.load(path)
        self.interpreter = cuda.record(self.interpreter)

    def _load(self, target, path):
        if target in arm.CORES:
            self.executables[target] = arm.load(path, guarded=False)
            self.executables[f"{target}, guarded"] = arm.load(path, guarded=True)
            return
        # Only the guarded runtime has software AMX.
        if target != x86.AMX or target in x86.NATIVE:
            self.executables[target] = qt.load(path, threads=1)
        self.executables[f"{target}, guarded"] = load_guarded(path, threads=2)

    def __call__(self, *inputs):
        expected = self.interpreter(*inputs)
        for target, fast in self.executables.items():
            assert_same_bits(fast(*inputs), expected, f"the result on {target}")
        return expected


def run_everywhere(model, *inputs, **options):
    """The result on which the interpreter and every target agree."""
    return Everywhere(model, inputs, **options)(*inputs)


def interpret(model, *inputs, **options):
    """The interpreter's result, for tests of what precedes code generation."""
    return qt.compile(model, inputs, target="reference", **options)(*inputs)


def batched(*examples, bound=8):
    """The options that make the first axis of every input a dynamic batch."""
    names = [("batch",) + (None,) * (x.dim() - 1) for x in examples]
    return {"names": names, "dynamic": {"batch": bound}}


def faithful_result(graph_module, *inputs, target="reference"):
    """The result of an FX model, after checking each of its layers against the oracle."""
    oracle = Oracle(graph_module, inputs)
    result, taps = qt.compile(oracle.tapped, inputs, target=target, strict=True)(*inputs)
    oracle.check(inputs, (result, taps))
    return result


def trace(model, *inputs):
    # Each traced op records the Python stack, and a new thread's is far shorter than pytest's.
    with ThreadPoolExecutor(1) as pool:
        tracer = torch.no_grad()(torch.jit.trace)
        return pool.submit(tracer, model, inputs, check_trace=False).result()


def capture(model, route, *inputs):
    """`model` as it is ("live"), "traced" or "scripted"."""
    if route == "live":
        return model
    return trace(model, *inputs) if route == "traced" else torch.jit.script(model)


def exact_int_mm():
    """A context without oneDNN, whose `_int_mm` saturates when a VNNI machine is held to AVX2."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


def run_tool(*command, status=0):
    """Runs a program from PATH and checks its exit status."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done
