"""The eps of a QTensor reaches the IR, wherever the tensor comes from."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor import QTensor
from support.ir import result_claims
from support.quantlib_forms import Tqt, Weighted, declare_eps
from support.running import batched, capture, trace

pytestmark = pytest.mark.filterwarnings(
    "error::qtensor.EpsWarning", "error::qtensor.CompileWarning"
)

ROWS = torch.tensor([[0.5], [0.25], [2.0]])


def on_grid(eps, *shape):
    return QTensor(torch.randint(-8, 8, shape) * eps, eps)


def plain(x):
    return x.as_subclass(torch.Tensor)


def check(model, x, expected, source=None, target="reference", **options):
    """The compiled model has the eager one's values, and this eps. Returns the result's claim."""
    fast = qt.compile(source or model, (x,), strict=True, target=target, **options)
    assert torch.equal(fast(x), model(x))
    (claim,) = result_claims(fast)
    assert torch.equal(*torch.broadcast_tensors(claim.eps, torch.as_tensor(expected).double()))
    return claim


@pytest.fixture
def layer():
    layer = nn.Linear(4, 3, bias=False)
    layer.weight = nn.Parameter(on_grid(ROWS, 3, 4))
    return layer


def test_inputs_and_parameters(layer):
    x = on_grid(0.5, 2, 4)
    check(layer, x, ROWS.T / 2, target="cpu", **batched(x))
    check(layer, x, ROWS.T / 2, source=trace(layer, x))
    check(layer, x, ROWS.T / 2, source=torch.export.export(layer, (x,)))


def test_ranges_are_as_narrow_as_can_be_proved(layer):
    def model(x):
        return QTensor(torch.fake_quantize_per_tensor_affine(x, 0.5, 3, 0, 255), 0.5)

    claim = check(model, torch.randn(2, 4), 0.5)
    assert (claim.low, claim.high) == (-3, 252)

    model = nn.Sequential(nn.Hardtanh(-4, 3.5), layer)
    fast = qt.compile(model, (on_grid(0.5, 2, 4),), target="reference")
    integer = fast.mlir("integer")
    (contraction,) = [line for line in integer.splitlines() if "qtensor.contract" in line]
    assert contraction.count("i8") == 2
    assert not any(row.float_ops for row in fast.report().rows)


def test_construction_assignment_and_reading_in_the_model():
    step = torch.tensor(0.25)

    def model(x):
        y = QTensor(x, step) * 2
        y.eps = y.eps / 4
        y[0].relu_()
        return y + y.eps

    check(model, plain(on_grid(0.25, 2, 4)), 0.125)


def test_a_model_that_only_exports():
    def model(x):
        y = QTensor(x, 0.5)
        return torch.cond(x.sum() > 0, lambda y: y * 3, lambda y: y * -3, (y,))

    x = torch.tensor([1.5, -2.0])
    fast = qt.compile(model, (x,), target="reference")
    assert torch.equal(fast(x), x * -3)
    assert result_claims(fast)[0].eps == 1.5


def test_names_and_dims(layer):
    weight = layer.weight.detach()

    def with_dims(x):
        b, o, k = qt.dims()
        return (x[b, k] * weight[o, k]).sum(k).order(b, o)

    x = on_grid(0.5, 2, 4)
    check(with_dims, x, ROWS.T / 2)

    def with_names(x):
        return x.dot("in", qt.NamedTensor(weight, ("out", "in"))).values

    check(with_names, qt.NamedTensor(x, ("batch", "in")), ROWS.T / 2)


def test_hooks_run_in_a_trace_and_stop_an_export():
    model, x = nn.Tanh(), on_grid(0.5, 4)
    QTensor.hookMethod("tanh", lambda input: input.sign() / 4)
    try:
        check(model, x, 0.25)
        with pytest.raises(qt.CompileError, match="skips the hooks"):
            qt.compile(torch.export.export(model, (x,)), (x,))
    finally:
        QTensor.unhookMethod("tanh")


def test_an_example_off_the_grid_is_compiled_without_its_eps():
    x = QTensor([0.3, 1.0], 0.5)
    for model in (F.relu, lambda y: y.maximum(x), torch.export.export(nn.ReLU(), (x,))):
        with pytest.warns(qt.CompileWarning, match="compiled without that eps") as caught:
            fast = qt.compile(model, (x,), target="reference")
        assert caught[0].filename == __file__
        assert torch.equal(fast(x), x)


@pytest.mark.parametrize("route", ["live", "traced", "exported"])
def test_each_call_checks_the_grid_and_the_eps(layer, route, tmp_path):
    x = on_grid(0.3, 2, 4)
    model = torch.export.export(layer, (x,)) if route == "exported" else capture(layer, route, x)
    qt.compile(model, (x,), strict=True).save(tmp_path / "layer.qtm")
    fast = qt.load(tmp_path / "layer.qtm")
    other = on_grid(0.3, 2, 4)
    for given in (other, plain(other), other.numpy()):
        torch.testing.assert_close(torch.as_tensor(fast(given)), plain(layer(other)))
    for value in (0.303, 0.3 * 2**23, float("inf"), float("nan")):
        wrong = plain(x).clone()
        wrong[1, 2] = value
        with pytest.raises(ValueError, match="not its eps times a whole number"):
            fast(wrong)
    with pytest.raises(ValueError, match=r"input 0 was compiled for the eps 0\.3.*, but has 0\.6"):
        fast(x * 2)


def test_an_eps_that_the_model_sets_is_checked():
    def model(x):
        y = QTensor(x, ROWS) + 2
        y.eps = 2
        return y

    x = torch.full((3, 2), 4.0)
    fast = qt.compile(model, (x,), strict=True, target="reference")
    assert torch.equal(fast(-x), 2 - x)
    for offset in (0.1, torch.tensor([[0.5], [0], [0]])):
        with pytest.raises(ValueError, match="not its eps times a whole number"):
            fast(x + offset)


@pytest.mark.parametrize("has_bias", [False, True])
def test_layers_that_set_their_own_eps(has_bias):
    conv = Weighted(Tqt, 8, 4, 3, 3, 3)
    conv.bias.data *= has_bias
    model = declare_eps(nn.Sequential(Tqt.signed(8, 2.0), conv))
    example, x = on_grid(0.125, 4, 3, 5, 5), on_grid(0.125, 4, 3, 5, 5)
    fast = qt.compile(model, (example,), strict=True, target="reference")
    torch.testing.assert_close(fast(x), plain(model(x)))


def test_an_eps_that_depends_on_an_input_is_not_baked_in():
    def model(x, y):
        assert (x * y).eps is None or not torch.jit.is_tracing()
        return x * y

    x = on_grid(0.5, 4)
    fast = qt.compile(model, (x, torch.tensor(2.0)))
    assert result_claims(fast) == [None]
    assert torch.equal(fast(x, torch.tensor(0.3)), plain(x) * 0.3)
    with pytest.raises(qt.CompileError, match=r"test_eps_compile\.py"):
        qt.compile(lambda x, y: QTensor(x, y), (plain(x), torch.tensor(0.5)))


def test_a_difference_of_wide_codes_is_on_its_grid():
    codes = torch.arange(32700, 32800)
    x = QTensor(codes * 0.0173, 0.0173) - QTensor(torch.tensor([32768]) * 0.0173, 0.0173)
    fast = qt.compile(F.relu, (QTensor(torch.zeros(100), 0.0173),), target="reference")
    torch.testing.assert_close(fast(x), (codes - 32768).relu() * 0.0173)


def test_what_cannot_be_compiled():
    with pytest.raises(qt.CompileError, match=r"shape \[3, 3\] .* may vary along one axis"):
        qt.compile(F.relu, (on_grid(ROWS * ROWS.T, 3, 3),))
    state = on_grid(0.5, 2, 4)
    with pytest.raises(qt.CompileError, match="changes its own state"):
        qt.compile(lambda x: state[0].add_(x), (on_grid(0.5, 4),))
