"""What `qt.compile`, `qt.load` and a compiled model promise their caller."""

import copy
import platform
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import qtensor as qt
from support.models import Classifier, quantized
from support.running import assert_same_bits, interpret, run_everywhere, run_tool, trace


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A model, an input, the interpreter's result, and the model compiled and saved."""
    torch.manual_seed(0)
    model, x = quantized(Classifier, "qat")
    fast = qt.compile(model, (x,))
    path = tmp_path_factory.mktemp("api") / "model.qtm"
    fast.save(path)
    return SimpleNamespace(model=model, x=x, y=interpret(model, x), fast=fast, path=path)


def test_default_target_is_one_that_this_machine_runs(case):
    assert "cpu:generic" in qt.available_targets()
    assert case.fast.target in qt.available_targets()
    assert_same_bits(case.fast(case.x), case.y)


@pytest.mark.parametrize("threads", [None, 1, 3, 5])
def test_load(case, threads):
    fast = qt.load(str(case.path), threads=threads)
    assert fast.target == case.fast.target
    assert_same_bits(fast(case.x), case.y)


def test_loaded_model_outlives_its_file(case, tmp_path):
    path = tmp_path / "model.qtm"
    case.fast.save(path)
    fast = qt.load(path)
    qt.compile(lambda x: x * 2, (case.x,)).save(path)
    assert_same_bits(qt.load(path)(case.x), case.x * 2)
    path.unlink()
    assert_same_bits(fast(case.x), case.y)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="lists x86 targets")
def test_file_with_several_targets_picks_the_best(case, tmp_path):
    targets = ["cpu:avx2", "cpu:avx512vnni", "cpu:generic", "cpu:avxvnni"]
    qt.compile(case.model, (case.x,), target=targets).save(tmp_path / "model.qtm")
    fast = qt.load(tmp_path / "model.qtm")
    assert fast.target == case.fast.target
    assert_same_bits(fast(case.x), case.y)


def test_interpreter_cannot_be_saved(case, tmp_path):
    fast = qt.compile(case.model, (case.x,), target="reference")
    assert fast.target == "reference"
    with pytest.raises(Exception, match="reference"):
        fast.save(tmp_path / "model.qtm")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stage", ["imported", "checked", "integer", "linalg"])
def test_printed_stage_compiles_to_the_same_bits(case, stage, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(case.fast.mlir(stage))
    assert_same_bits(qt.compile(path)(case.x), case.y)


def test_mlir_as_windows_editors_save_it(case, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(case.fast.mlir("imported"), encoding="utf-8-sig", newline="\r\n")
    assert_same_bits(qt.compile(path)(case.x), case.y)


def test_stages_descend_from_the_dialect_to_linalg(case):
    stages = ("imported", "checked", "integer", "linalg", "target")
    texts = {stage: case.fast.mlir(stage) for stage in stages}
    assert len(set(texts.values())) == len(stages)
    for stage in ("imported", "checked", "integer"):
        assert "qtensor." in texts[stage]
        assert "linalg." not in texts[stage]
    assert "linalg." in texts["linalg"]


def test_unknown_stage_is_named(case):
    with pytest.raises(ValueError, match="polished"):
        case.fast.mlir("polished")


def test_compile_changes_neither_the_model_nor_the_example():
    model, x = quantized(Classifier, "qat")
    # Running the model would overwrite this scale.
    model.activation_post_process_0.scale.fill_(123.0)
    before = copy.deepcopy(model.state_dict())
    qt.compile(model, (x,), target="reference")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    example = x.clone()
    with pytest.raises(qt.CompileError, match="writes to an input"):
        qt.compile(lambda x: x.relu_(), (example,), target="reference")
    assert torch.equal(example, x)


class Awkward(torch.nn.Linear):
    """Holds two things that `copy.deepcopy` refuses."""

    def __init__(self):
        super().__init__(5, 3)
        self.lock, self.cache, self.calls = threading.Lock(), [self.weight * 2], []

    def forward(self, x):
        with self.lock:
            self.calls.append(x)
            return x[:, None] * self.cache[0] + self.weight


def test_model_that_is_hard_to_copy():
    model, x = Awkward(), torch.randn(2, 5)
    actual = interpret(model, x)
    assert not model.calls
    assert_same_bits(actual, model(x).detach())


def test_function_that_uses_parameters():
    # The tracer refuses these, so the function is exported.
    layer, x = torch.nn.Linear(5, 3), torch.randn(2, 5)
    options = {"names": [("batch", None)], "dynamic": {"batch": 4}, "target": "reference"}
    fast = qt.compile(lambda x: layer(x), (x[:1],), **options)
    assert_same_bits(fast(x), interpret(layer, x))


class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, step, limit):
        return (x / step).round().clamp_(-limit, limit) * step


class Shuffled(torch.autograd.Function):
    """Calls another Function, and returns its results in another order than it computes them."""

    @staticmethod
    def forward(ctx, x, step):
        first, second, third = Round.apply(x, step, 3), x * 2, x + 5
        return third, first, "no tensor", second


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.mul_(2) + 1


class AppliesFunctions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.step = torch.nn.Parameter(torch.tensor(0.25))

    def forward(self, x):
        third, first, _, second = Shuffled.apply(x, self.step)
        return first, second, third, Round.apply(third, self.step, 99), Doubles.apply(x + 1)


def test_autograd_functions():
    model, x = torch.nn.Sequential(AppliesFunctions()), torch.rand(2, 5) + 0.5
    with torch.no_grad():
        expected = model(x)
    assert_same_bits(interpret(model, x), expected)

    traced = trace(model, x)
    before = [node.kind() for node in traced.inlined_graph.nodes()]
    assert "prim::PythonOp" in before
    assert_same_bits(interpret(traced, x), expected)
    assert [node.kind() for node in traced.inlined_graph.nodes()] == before


def test_traced_function_still_runs_its_autograd_function():
    x = torch.tensor([0.3, -2.0, 0.6])
    traced = trace(lambda x, step: Round.apply(x, step, 3), x, torch.tensor(0.5))
    expected = torch.tensor([0.25, -0.75, 0.5])
    assert_same_bits(interpret(traced, x, torch.tensor(0.25)), expected)
    assert_same_bits(traced(x, torch.tensor(0.25)), expected)


def test_unknown_way_to_requantize():
    with pytest.raises(ValueError, match="'float' or 'integer', but is 'fixed'"):
        qt.compile(torch.relu, (torch.ones(2),), requantize="fixed")


def test_integer_requantization_stays_within_a_step():
    def model(x):
        x = torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -128, 127)
        return torch.fake_quantize_per_tensor_affine(x + x.flip(0) * 0.3, 0.07, 0, -128, 127)

    x = torch.randn(64)
    fast = qt.compile(model, (x,), requantize="integer")
    assert fast.mlir("integer") != qt.compile(model, (x,), target="reference").mlir("integer")
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=0.0701)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_compiled_model_owns_its_weights(target):
    model, x = torch.nn.Linear(5, 3).eval().requires_grad_(False), torch.randn(2, 5)
    fast = qt.compile(torch.jit.script(model), (x,), target=target)
    before = fast(x)
    model.weight.zero_()
    assert_same_bits(fast(x), before)


def test_numpy_in_gives_numpy_out(case):
    y = case.fast(case.x.numpy())
    assert isinstance(y, np.ndarray)
    assert_same_bits(torch.tensor(y), case.y)


def read_only(x):
    array = x.numpy().copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "every_other": lambda x: x.repeat_interleave(2, 3)[..., ::2],
    "offset": lambda x: torch.cat([torch.zeros(1), x.flatten()])[1:].view(x.shape),
    "requires_grad": lambda x: x.clone().requires_grad_(),
    "numpy_fortran": lambda x: np.asfortranarray(x.numpy()),
    "numpy_negative_stride": lambda x: x.flip(2).numpy()[:, :, ::-1],
    "numpy_read_only": read_only,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_input_layout_does_not_matter(case, name):
    assert_same_bits(torch.as_tensor(case.fast(LAYOUTS[name](case.x))), case.y)


def test_broadcast_input(case):
    assert_same_bits(case.fast(case.x[:1].expand_as(case.x)), case.y[:1].expand_as(case.y))


def test_call_touches_neither_its_input_nor_earlier_results(case):
    x = case.x.clone()
    first = case.fast(x)
    assert not torch.equal(case.fast(-x), first)
    assert_same_bits(first, case.y)
    assert_same_bits(x, case.x)


def test_unused_input_scalar_input_and_constant_result():
    constant = torch.arange(3.0)

    def model(x, unused, factor):
        return x * factor, factor, constant * 2

    inputs = (torch.randn(2, 3), torch.randn(4), torch.tensor(1.5))
    assert_same_bits(run_everywhere(model, *inputs), model(*inputs))


RUN_WITHOUT_TORCH = """
import sys
import numpy as np
import qtensor as qt

assert "torch" not in sys.modules
model, source, result = sys.argv[1:]
np.save(result, qt.load(model)(np.load(source)))
assert "torch" not in sys.modules
"""


def test_running_a_saved_model_does_not_import_torch(case, tmp_path):
    source, result = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(source, case.x.numpy())
    run_tool(sys.executable, "-c", RUN_WITHOUT_TORCH, case.path, source, result)
    assert_same_bits(torch.from_numpy(np.load(result)), case.y)
