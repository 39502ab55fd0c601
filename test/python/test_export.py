"""The torch.export reader, against PyTorch and against the TorchScript reader."""

import copy
import math
import sys
import zipfile

import pytest
import torch
import torch.ao.quantization as ao
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qtensor as qt
from support.models import Classifier, Residual, quantized, settle_batch_norms
from support.running import assert_same_bits, interpret, run_tool, trace

# `run_decompositions` copies a class that PyTorch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec")


class Calls(nn.Module):
    """A function as a module, which is all that PyTorch exports."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(*inputs, **dict(self.named_buffers()))


def export(function, *inputs, shapes=None, **buffers):
    return torch.export.export(
        Calls(function, **buffers), inputs, dynamic_shapes=shapes and (shapes,)
    )


def both_forms(program):
    """A program as it was exported, and with no writes left in it."""
    return program, program.run_decompositions({})


@pytest.fixture(scope="module")
def qat():
    """A QAT network, an input, the program, and what the TorchScript reader makes of it."""
    torch.manual_seed(0)
    model, x = quantized(Residual, "qat")
    # The fused op ignores this, and derives its scale from the observed range.
    model.activation_post_process_0.scale.fill_(123.0)
    return model, x, torch.export.export(model, (x,)), interpret(model, x, strict=True)


def test_every_form_of_a_program_gives_the_bits_of_a_trace(qat, tmp_path):
    _, x, program, expected = qat
    before = copy.deepcopy(program.state_dict)
    torch.export.save(program, tmp_path / "model.pt2")
    for source in (*both_forms(program), program.module(), tmp_path / "model.pt2"):
        assert_same_bits(qt.compile(source, target="reference", strict=True)(x), expected)
    torch.testing.assert_close(program.state_dict, before, rtol=0, atol=0)


def test_float_network():
    x = torch.randn(Classifier.shape)
    model = settle_batch_norms(Classifier(), x)
    assert_same_bits(qt.compile(torch.export.export(model, (x,)))(x), interpret(model, x))


def test_state_of_every_kind_in_submodules():
    class Shifts(nn.Linear):
        def __init__(self):
            super().__init__(3, 3)
            self.register_buffer("unsaved", torch.randn(3), persistent=False)
            self.attribute = torch.randn(3)

        def forward(self, x):
            return (x + self.bias) * self.unsaved - self.attribute

    shared, x = Shifts(), torch.randn(2, 3)
    model = nn.Sequential(shared, nn.Sequential(Shifts(), shared))
    program = torch.export.export(model, (x,))
    assert_same_bits(interpret(program, x), interpret(model, x))
    assert program.state_dict.keys() == model.state_dict().keys()


def test_observer_still_on(qat):
    model, x, _, _ = qat
    program = torch.export.export(copy.deepcopy(model).apply(ao.enable_observer), (x,))
    with pytest.raises(qt.CompileError, match="observer") as refusal:
        qt.compile(program)
    assert str(refusal.value).count("error:") == 1


def with_quantizer(quantizer, x):
    """The module of a program that negates, with `quantizer` put in the way PT2E puts it."""
    module = export(torch.neg, x).module()
    module.quantizer = quantizer
    (neg,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.neg.default)
    with module.graph.inserting_before(neg):
        neg.args = (module.graph.call_module("quantizer", neg.args),)
    module.recompile()
    module(x)
    return module.apply(ao.disable_observer)


class Halving(ao.FakeQuantize):
    def forward(self, x):
        return super().forward(x) / 2


PER_CHANNEL = {"observer": ao.MovingAveragePerChannelMinMaxObserver, "ch_axis": 0}
QUANTIZERS = {
    "plain": ao.FakeQuantize,
    "plain by channel": lambda: ao.FakeQuantize(**PER_CHANNEL),
    "fused by channel": lambda: ao.FusedMovingAvgObsFakeQuantize(**PER_CHANNEL),
    "switched off": lambda: ao.FakeQuantize().apply(ao.disable_fake_quant),
    "with its own forward": Halving,
}


@pytest.mark.parametrize("kind", QUANTIZERS)
def test_fake_quantizer_module(kind):
    x = torch.randn(9, 3)
    module = with_quantizer(QUANTIZERS[kind](), x)
    assert torch.equal(interpret(module, x), module(x))


def test_hook_on_a_graph_module_is_not_lost():
    x = torch.randn(5)
    module = export(torch.neg, x).module()
    module.register_forward_hook(lambda _module, _inputs, y: y * 3)
    assert_same_bits(interpret(module, x), x * -3)


def test_weights_quantized_in_plain_arithmetic_stay_integer():
    def layer(x, weight, steps):
        codes = (weight / steps).round()
        codes = torch.where(codes > 7, 7.0, codes).clamp_(min=-8)
        x = torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -128, 127)
        return F.linear(x, weight + (steps * codes - weight).detach())

    x = torch.randn(4, 8)
    buffers = {"weight": torch.randn(3, 8), "steps": torch.tensor([[0.25], [0.1875], [0.4375]])}
    fast = qt.compile(export(layer, x, **buffers), target="reference", strict=True)
    torch.testing.assert_close(fast(x), layer(x, **buffers))


def test_writes_to_constants_and_through_views():
    def model(x):
        canvas = torch.zeros(5, 4)
        early_view, early_copy = canvas.t()[1], canvas + torch.tensor([1.0, 2.0, 3.0, 4.0])
        canvas[1:3][:, 1:] = x
        with torch.no_grad():
            canvas[0] += x.sum()
        x = x.clone().mul_(2)
        return canvas, early_view * 2, early_copy, x + 1

    x = torch.randint(9, (2, 3)).float()
    for program in both_forms(export(model, x.clone())):
        assert_same_bits(interpret(program, x), model(x.clone()))


def test_model_that_changes_its_own_state():
    program = export(lambda x, total: x + total.add_(1), torch.ones(2), total=torch.zeros(2))
    for form in both_forms(program):
        fast = qt.compile(form, target="reference")
        assert [fast(torch.ones(2)).tolist() for _ in range(2)] == [[2, 2], [3, 3]]
    assert not program.state_dict["total"].any()


def test_batch_counter_is_no_state():
    def model(x, num_batches_tracked):
        num_batches_tracked.add_(1)
        return -x

    x = torch.randn(2)
    for program in both_forms(export(model, x, num_batches_tracked=torch.tensor(0))):
        assert_same_bits(interpret(program, x), -x)
        assert_same_bits(interpret(nn.Sequential(program.module()), x), -x)


@torch.library.custom_op("qtensor_test::scramble_", mutates_args=["x"])
def scramble_(x: torch.Tensor) -> None:
    x.neg_()


def test_ops_that_cannot_be_read_are_all_listed():
    def model(x):
        y = x + torch.rand(3)
        scramble_(y)
        with torch.autocast("cpu"):
            return y @ y

    with pytest.raises(qt.CompileError, match=r"(?s)aten::rand.*test::scramble_.*autocast"):
        qt.compile(export(model, torch.ones(3)))
    writes = export(lambda x: (scramble_(y := x + 1), y)[1], torch.ones(3))
    with pytest.raises(qt.CompileError, match="unsupported op 'qtensor_test::scramble_'"):
        qt.compile(writes.run_decompositions({}))


class Chooses(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.tensor(3.0))

    def forward(self, x):
        x = torch.cond(self.gain > 0, lambda x: x + 1, lambda x: x.erfinv(), (x,))
        return torch.cond(x.sum() > 0, lambda x: (x * self.gain, -x), lambda x: (-x, x + 2), (x,))


def test_cond():
    # No trace can hold this, so the live module is exported.
    model, x = Chooses(), torch.rand(2, 3) + 2
    fast = qt.compile(model, (x,))
    assert_same_bits(fast(x), ((x + 1) * 3, -(x + 1)))
    assert_same_bits(fast(-x), (-(1 - x), (1 - x) + 2))


def test_while_loop():
    def halve(x):
        def step(count, x):
            return count + 1, x / 2

        return torch.while_loop(lambda count, x: x.sum() > 1, step, (torch.zeros(()), x))

    fast = qt.compile(export(halve, torch.ones(2)))
    for size, count in [(0.25, 0), (3.0, 3), (512.0, 10)]:
        x = torch.full((2,), size)
        assert_same_bits(fast(x), (torch.tensor(float(count)), x / 2**count))


class Keywords(nn.Module):
    def forward(self, x, factor, unused=None, *, shift, parts):
        return {"y": x * factor + shift, "parts": [parts["a"] - parts["b"]]}


def test_keywords_and_plain_arguments(tmp_path):
    x, shift, a, b = torch.randn(4, 3)
    keywords = {"shift": shift, "parts": {"a": a, "b": b}}
    program = torch.export.export(Keywords(), (x, 2, None), keywords)
    qt.compile(program).save(tmp_path / "model.qtm")
    fast = qt.load(tmp_path / "model.qtm")
    actual = fast(x, 2, None, parts={"b": b, "a": a}, shift=shift)
    assert_same_bits(actual, Keywords()(x, 2, **keywords))

    with pytest.raises(TypeError, match="input 1 was compiled in as 2, but is 3"):
        fast(x, 3, None, **keywords)
    with pytest.raises(TypeError, match="compiled for 'parts', which the call lacks"):
        fast(x, 2, None, shift=shift)
    with pytest.raises(TypeError, match="input 1 must be 2"):
        qt.compile(program, (x, 3, None))
    with pytest.raises(TypeError, match="program's dtype float32, but has uint8"):
        qt.compile(program, (x.byte(), 2, None))


def test_example_dict_in_another_order_than_the_programs():
    a, b = torch.randn(2, 3), torch.randn(3)
    program = export(lambda d: d["a"] - d["b"], {"a": a, "b": b})
    fast = qt.compile(program, ({"b": b, "a": a},), names=[("c",), ("n", "c")], target="reference")
    assert_same_bits(fast({"a": a, "b": b}), a - b)


def regroup(x, y):
    torch._check(x.size(0) < 100)
    rows = (x + y).view(x.size(0) * 2, -1)
    return rows.reshape(rows.size(0) // 2, 3, 2).flatten(1)


def batch_up_to(bound, inputs=1):
    return {"names": [("batch", None)] * inputs, "dynamic": {"batch": bound}}


@pytest.fixture(scope="module")
def open_batch():
    batch = Dim("batch", max=16)
    return export(regroup, torch.ones(4, 6), torch.ones(4, 6), shapes=({0: batch}, {0: batch}))


def test_dynamic_axis(open_batch, tmp_path):
    torch.export.save(open_batch, tmp_path / "model.pt2")
    fast = qt.compile(tmp_path / "model.pt2", **batch_up_to(16, 2))
    for size in (1, 5, 16):
        x, y = torch.randn(2, size, 6)
        assert_same_bits(fast(x, y), regroup(x, y))


@pytest.mark.parametrize("size", [1, 9])
def test_open_axis_takes_the_size_of_the_example(open_batch, size):
    x, y = torch.randn(2, size, 6)
    assert_same_bits(interpret(open_batch, x, y), regroup(x, y))


@pytest.mark.parametrize(
    ("shapes", "options", "words"),
    [
        ([(4, 6), (4, 6)], batch_up_to(17, 2), "up to 17.*exported for at most 16"),
        ([(17, 6), (17, 6)], {}, "has size 17.*exported for at most 16"),
        ([(4, 6), (1, 6)], {}, "axis 0 of input 1 and axis 0 of input 0 to have the same size"),
        ([(4, 12), (4, 12)], {}, "axis 1 of input 0 has size 12.*exported for size 6 alone"),
        ([(24,), (24,)], {}, "has 1 axes"),
    ],
)
def test_sizes_that_the_program_does_not_allow(open_batch, shapes, options, words):
    with pytest.raises(qt.CompileError, match=words):
        qt.compile(open_batch, tuple(map(torch.ones, shapes)), **options)


def test_static_axis_cannot_be_made_dynamic():
    # With its 4 baked in, this graph would import, and put rows of the batch side by side.
    program = export(lambda x: x.view(x.size(0), -1), torch.ones(4, 8))
    with pytest.raises(qt.CompileError, match=r"is dynamic.*exported for size 4 alone"):
        qt.compile(program, **batch_up_to(8))
    with pytest.raises(qt.CompileError, match="exported for size 4 alone"):
        qt.compile(nn.Sequential(program.module()), torch.ones(4, 8), **batch_up_to(4))


def test_program_inside_a_live_model_keeps_its_open_axis():
    part = export(lambda x: x.view(x.size(0), 2, -1), torch.ones(4, 6), shapes=({0: Dim.AUTO},))
    model, x = nn.Sequential(nn.ReLU(), part.module()), torch.randn(5, 6)
    fast = qt.compile(model, x[:3], target="reference", **batch_up_to(8))
    assert_same_bits(fast(x), x.relu().view(5, 2, 3))


def test_program_that_is_not_right_for_every_size():
    program = export(
        lambda x: x if x.size(0) % 5 != 0 else -x, torch.ones(6, 2), shapes=({0: Dim.AUTO},)
    )
    with pytest.raises(qt.CompileError, match=r"not exported for inputs of shape \(5, 2\)"):
        qt.compile(program, torch.ones(5, 2))
    fast, x = qt.compile(program, **batch_up_to(8)), torch.randn(7, 2)
    assert_same_bits(fast(x), x)
    with pytest.raises(ValueError, match="only for sizes at which batch % 5 != 0"):
        fast(x[:5])


@pytest.mark.parametrize(
    ("condition", "refused"),
    [
        (lambda h, w: h + w != 50, (21, 29)),
        (lambda h, w: h % 3001 != 0, (3001, 2)),
        (lambda h, w: math.ceil(h / 3) * max(w, 4) != 24, (10, 6)),
    ],
)
def test_guard_that_few_sizes_fail_is_checked(condition, refused):
    shapes = ({0: Dim.AUTO, 1: Dim.AUTO},)
    program = export(lambda x: x if condition(*x.shape) else -x, torch.ones(6, 5), shapes=shapes)
    fast = qt.compile(program, names=[("h", "w")], dynamic={"h": 4000, "w": 64}, target="reference")
    assert fast(torch.ones(20, 29)).sum() == 580
    with pytest.raises(ValueError, match="only for sizes at which"):
        fast(torch.ones(refused))


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_sizes_below_those_of_a_program_are_refused_at_the_call(target):
    program = export(
        lambda x: x if x.size(0) > 4 else -x, torch.ones(6, 2), shapes=({0: Dim.AUTO},)
    )
    fast, x = qt.compile(program, target=target, **batch_up_to(8)), torch.randn(5, 2)
    assert_same_bits(fast(x), x)
    with pytest.raises(ValueError, match=r"axis 'batch' has size 4, but .* at least 5"):
        fast(x[:4])


def computes_with_sizes(x):
    n = x.size(0)
    sizes = [n + 1, 3 * n - 1, (n + 3) // 2, torch.sym_sum([n, n, 2])]
    numbers = [-n, n / 4, n**2, n % 3, abs(n - 4), torch.sym_min(n, 4), torch.sym_max(n, 4)]
    numbers += [torch.sym_float(n), torch.sym_sqrt(n * n), math.floor(n / 2), math.ceil(n / 2)]
    numbers += [torch.sym_int(n / 2), round(n / 8)]
    flags = [n > 2, n <= 5, n == 3, n != 3, (n > 2) & (n < 6), torch.sym_not(n >= 4)]
    return (
        [x.new_ones(size) for size in sizes],
        [x * number for number in numbers],
        [x * torch.scalar_tensor(flag) for flag in flags],
    )


def test_arithmetic_on_sizes():
    program = export(computes_with_sizes, torch.ones(6, 2), shapes=({0: Dim.AUTO},))
    fast = qt.compile(program, target="reference", **batch_up_to(8))
    for size in (1, 2, 3, 4, 7, 8):
        x = torch.randn(size, 2)
        assert_same_bits(fast(x), computes_with_sizes(x), f"the result for {size}")


def test_damaged_and_wrong_files(tmp_path):
    path, weight = tmp_path / "model.pt2", torch.arange(64.0)

    def refusal():
        with pytest.raises(qt.CompileError, match=r"model\.pt2: error:") as caught:
            qt.compile(path)
        return str(caught.value).replace(str(tmp_path), "")

    torch.export.save(export(lambda x, weight: x * weight, torch.ones(64), weight=weight), path)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}

    for contents in (b"", b"These are not the weights.", whole[: len(whole) // 2]):
        path.write_bytes(contents)
        assert "truncated" in refusal()
    path.write_bytes(whole.replace(weight.numpy().tobytes(), (-weight).numpy().tobytes()))
    assert "checksum" in refusal()
    torch.jit.save(trace(nn.ReLU(), weight), path)
    assert "holds no exported program" in refusal()
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in records.items():
            archive.writestr(name, contents.replace(b"ops.aten.mul", b"ops.absent.mul"))
    assert "unknown op 'absent::mul'" in refusal()


COMPILE_TWO_FILES = """
import sys
import qtensor as qt

plain, affine, result = sys.argv[1:]
qt.compile(plain, target="reference")
assert "torchao" not in sys.modules
qt.compile(affine).save(result)
"""


def test_torchao_is_imported_only_for_a_file_that_needs_it(tmp_path):
    from torchao.quantization.quant_primitives import dequantize_affine, quantize_affine

    def round_trip(x, scale):
        grid = (tuple(x.shape), scale, torch.tensor(0), torch.int8)
        return dequantize_affine(quantize_affine(x, *grid), *grid)

    x, scale = torch.rand(2, 3) + 1, torch.tensor(0.1)
    paths = [tmp_path / name for name in ("plain.pt2", "affine.pt2", "affine.qtm")]
    torch.export.save(export(torch.neg, x), paths[0])
    torch.export.save(export(round_trip, x, scale=scale), paths[1])
    run_tool(sys.executable, "-c", COMPILE_TWO_FILES, *paths)
    assert_same_bits(qt.load(paths[2])(x), round_trip(x, scale))
