"""What must work with every release of PyTorch, where no TorchScript can be read.

Beside the PyTorch that the reader was built for, these tests pretend that another is installed.
To run them on the newest, put `python utils/pypi.py requirements/newest-pytorch.txt` before pytest.
"""

import copy
import ctypes
import random
import re
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor import _pytorch
from support.lines import marked_line
from support.running import assert_same_bits

EXAMPLE = torch.tensor([1.0, 4.0, 2.5])
# It takes the same branches as the example, and the next takes others.
ALIKE = torch.tensor([0.5, 9.0, 3.25])
UNLIKE = torch.tensor([-0.25, -30.0, -2.0])
DYNAMIC = {"names": [("n",)], "dynamic": {"n": 16}}


@pytest.fixture(autouse=True)
def _another_release(monkeypatch):
    if _pytorch.can_read_torchscript():
        monkeypatch.setattr(_pytorch, "installed_version", lambda: "2.130.0+cpu")
    monkeypatch.setattr(torch.jit, "trace", None, raising=False)
    monkeypatch.setitem(sys.modules, "qtensor._torchscript", None)
    monkeypatch.delattr(qt, "_torchscript", raising=False)


def interpreted(model, example=EXAMPLE, **options):
    return qt.compile(model, (example,), target="reference", **options)


def quantize(x, step):
    return torch.fake_quantize_per_tensor_affine(x, step, 0, -128, 127)


class Layer(nn.Linear):
    """Its sums are exact in float32, so PyTorch has the bits of integer code."""

    def __init__(self):
        super().__init__(8, 3, bias=False)
        self.register_buffer("step", torch.tensor(2.0**-4))

    def forward(self, x):
        return F.linear(quantize(x, float(self.step)), quantize(self.weight, 2.0**-8))


def test_quantizing_compiling_and_comparing():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5)
    model, batches = nn.Sequential(*layers).eval(), list(torch.randn(4, 8, 3, 6, 6))
    options = {"names": [("batch", None, None, None)], "dynamic": {"batch": 8}}
    fast = qt.compile(qt.quantize(model, batches), batches[0], strict=True, **options)
    x = batches[1][:5]
    assert (fast(x) - model(x)).norm() < 0.03 * model(x).norm()
    assert "agrees with" in str(qt.compare(model, fast, x))


def test_live_exported_and_saved_models(tmp_path):
    x = torch.randn(4, 8)
    model = nn.Sequential(Layer(), nn.ReLU())
    fast = qt.compile(model, (x,), strict=True, names=[("n", None)], dynamic={"n": 8})
    for rows in (1, 7):
        other = torch.randn(rows, 8)
        assert fast(other).equal(model(other))
    assert [row.float_ops for row in fast.report().rows if row.has_weights] == [""]

    program = torch.export.export(nn.Hardtanh(), (x,))
    torch.export.save(program, tmp_path / "model.pt2")
    for source in (program, tmp_path / "model.pt2"):
        assert_same_bits(interpreted(source, x)(x), x.clamp(-1, 1))


def test_a_weight_that_takes_the_dtype_of_an_input_keeps_its_step():
    codes, x = torch.randint(-8, 8, (3, 8)), torch.randn(4, 8)

    def model(x):
        return F.linear(quantize(x, 0.5), (codes.type_as(x) / 3).round() / 4)

    fast = interpreted(model, x, strict=True)
    assert fast(x).equal(model(x))
    assert "qtensor.round" not in fast.mlir("imported")


def test_torch_compile():
    model, x = Layer(), torch.randn(4, 8)
    with torch.no_grad():
        assert torch.compile(model, backend="qtensor")(x).equal(model(x))


def test_a_decomposed_op():
    x = torch.randn(5)
    torch.testing.assert_close(interpreted(torch.diag, x)(x), x.diag(), atol=0, rtol=0)


def test_state():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x
            return self.total * 2

    fast, model = interpreted(Total()), Total()
    for x in (ALIKE, UNLIKE):
        assert_same_bits(fast(x), model(x))


def test_eager_tensors():
    weight = qt.QTensor(torch.randint(-8, 8, (3, 4)) / 4, 0.25)
    x = qt.QTensor(torch.randint(-8, 8, (2, 4)) / 2, 0.5)
    expected = torch.tensor(x.tolist()) @ torch.tensor(weight.tolist()).T

    def with_dims(x):
        b, o, k = qt.dims()
        return (x[b, k] * weight[o, k]).sum(k).order(b, o)

    def with_names(x):
        return qt.NamedTensor(x, ("b", "k")).dot("k", qt.NamedTensor(weight, ("o", "k"))).values

    assert F.linear(x, weight).eps == 0.125
    for model in (with_dims, with_names):
        assert model(x).equal(expected)
        assert interpreted(model, x, strict=True)(x).equal(expected)
    with pytest.raises(qt.CompileError, match="eps cannot be read"):
        interpreted(lambda x: x * x.eps, x)


def replaces_data(x):
    y = x * 2
    y.data = y.data.sign()
    return y + x


def scales_by_an_item(x):
    return x * x.abs().max().item()


class Doubles(nn.ReLU):
    def __call__(self, x):
        return super().__call__(x - 1) * 2


class Binarizes(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([0.5, -2.0, 3.0]))

    def forward(self, x):
        self.weight.data.clamp_(-1, 1)
        return x * self.weight.data.sign() + self.weight


def hooked_graph():
    module = torch.fx.symbolic_trace(nn.ReLU())
    module.register_forward_hook(lambda _module, _inputs, y: y * 3)
    return module


@pytest.mark.parametrize(
    "model", [replaces_data, scales_by_an_item, Doubles(), Binarizes(), hooked_graph()]
)
def test_right_for_every_input(model):
    fast = interpreted(model)
    for x in (ALIKE, UNLIKE):
        assert_same_bits(fast(x), model(x))


def branches(x):
    return x * 2 if x.sum() > 0 else x + 1  # here


def branches_on_equal(x):
    return x * 2 if torch.equal(x, x.abs()) else x + 1  # here


def picks_from_a_list(x):
    return x * [2, 3, 5][x.argmax()]  # here


def takes_a_list(x):
    return x * sum((x > 0).tolist())  # here


def slices_by_an_item(x):
    return x[: x.argmax().item() + 1] * 2  # here


def wraps_with_an_item(x):
    return x.abs().byte().max() * (x.argmax().item() + 99)  # here


def divides_by_an_item(x):
    return x * (1 / (x > 0).sum().item())  # here


def asserts_in_the_graph(x):
    torch._assert_async(x.min() > 0)  # here
    return x + 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (branches, DYNAMIC),
        (branches_on_equal, {}),
        (picks_from_a_list, {}),
        (takes_a_list, {}),
        (slices_by_an_item, {}),
        (wraps_with_an_item, {}),
        (divides_by_an_item, {}),
        (asserts_in_the_graph, {}),
    ],
)
def test_other_side_fails_on_its_line(model, options):
    fast = interpreted(model, **options)
    assert_same_bits(fast(ALIKE), model(ALIKE))
    with pytest.raises(ValueError, match=marked_line(model)):
        fast(UNLIKE)


def takes_a_float(x):
    return x / float(x.max())  # here


def uses_numpy(x):
    return torch.from_numpy(np.sort(x.numpy()))  # here


def reads_with_ctypes(x):
    return x * ctypes.c_float.from_address(x.data_ptr()).value  # here


def copies(x):
    return copy.copy(x * 2) + x  # here


def is_random(x):  # here
    return x * random.random()


def hides_a_branch(x):  # here
    return x / 255 if not torch.compiler.is_exporting() and x.max() > 20 else x + 1


@pytest.mark.parametrize(
    "model", [takes_a_float, uses_numpy, reads_with_ctypes, copies, is_random, hides_a_branch]
)
def test_refused_on_its_line(model):
    with pytest.raises(qt.CompileError, match=marked_line(model) + "error: "):
        interpreted(model)
    assert not torch.overrides._get_current_function_mode_stack()


def test_sizes_are_not_baked_in():
    with pytest.raises(qt.CompileError, match="the model fixes that size"):
        interpreted(lambda x: x * int(x.size(0)), **DYNAMIC)
    with pytest.raises(qt.CompileError, match="something else for n = 1"):
        interpreted(lambda x: x if x.size(0) == 1 else -x, **DYNAMIC)
    with pytest.raises(qt.CompileError, match="at most 8"):
        interpreted(lambda x: x if x.size(0) > 8 else -x, **DYNAMIC)


def test_pytorch_quantizers_at_every_size():
    steps, zeros = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0, 1, -2], dtype=torch.int32)

    def model(x):
        row = qt.dims(1)
        return (
            quantize(x[row], 0.1).order(row),
            torch.fake_quantize_per_tensor_affine(x, steps[:1], zeros[:1], -8, quant_max=7),
            torch.fake_quantize_per_channel_affine(x, steps, zeros, 1, -8, 7),
            torch.quantize_per_tensor(x, steps[1], zeros[1].long(), torch.quint8).dequantize(),
            torch.quantize_per_channel(x, steps, zeros, 1, torch.qint8).dequantize(),
        )

    fast = interpreted(model, torch.randn(4, 3), names=[("n", None)], dynamic={"n": 8})
    x = torch.randn(7, 3)
    assert all(map(torch.equal, fast(x), model(x)))


def test_torchscript_says_which_pytorch_it_needs(tmp_path):
    message = re.escape(
        f"only with PyTorch {_pytorch.TORCH_VERSION}, but {_pytorch.installed_version()} is"
    )
    (tmp_path / "model.pt").touch()
    packed = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2)))
    for model in (tmp_path / "model.pt", torch.jit.ScriptModule(), packed):
        with pytest.raises(qt.CompileError, match=message):
            interpreted(model, EXAMPLE[None])


@pytest.mark.parametrize("version", ["2.12.1", "2.9.0", "none"])
def test_an_older_pytorch_is_refused(version, monkeypatch):
    monkeypatch.setattr(_pytorch, "installed_version", lambda: version)
    with pytest.raises(ImportError, match=f"2.13 or later, but {version} is installed"):
        interpreted(torch.relu)
    monkeypatch.delitem(vars(qt), "quantize", raising=False)
    with pytest.raises(ImportError, match=f"{version} is installed"):
        qt.quantize(nn.ReLU(), [EXAMPLE])
