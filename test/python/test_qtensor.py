"""Eager QTensors: the interface, writes, autograd, copies, modules, and names and dims."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import qtensor as qt
from qtensor import QTensor
from support.quantlib_forms import Pact, Tqt, Weighted, declare_eps

pytestmark = pytest.mark.filterwarnings("error::qtensor.EpsWarning")

ROWS = torch.tensor([[0.5], [0.25], [2.0]])


def on_grid(eps, *shape):
    return QTensor(torch.randint(-8, 8, shape or (3, 4)) * eps, eps)


def loses(reason):
    return pytest.warns(qt.EpsWarning, match=reason)


def assert_eps(x, expected):
    assert type(x) is QTensor
    expected = torch.as_tensor(expected, dtype=x.eps.dtype)
    torch.testing.assert_close(x.eps.expand(x.shape), expected.expand(x.shape), rtol=1e-6, atol=0)


def test_construction_copies():
    source, eps = torch.tensor([1.0, 2.0]), torch.tensor(0.5, requires_grad=True)
    x = QTensor(source, eps)
    source.zero_(), eps.detach().zero_(), x.eps.zero_()
    assert (x.tolist(), x.eps, x.eps.requires_grad) == ([1, 2], 0.5, False)
    assert (QTensor(x).eps, QTensor(x, 1).eps, QTensor(source).eps) == (0.5, 1, None)
    assert QTensor([1, 2]).dtype == torch.float32
    assert QTensor(np.arange(3), 0.5).dtype == torch.int64
    assert QTensor(torch.arange(3), 0.5).eps == 0.5
    x.eps = None
    assert x.eps is None


@pytest.mark.parametrize(
    ("eps", "error", "message"),
    [
        (0, ValueError, "positive and finite"),
        ([1, -1, 1, 1], ValueError, "positive and finite"),
        (float("nan"), ValueError, "positive and finite"),
        (torch.ones(3), ValueError, r"shape \[3\] does not broadcast to the shape \[3, 4\]"),
        (torch.ones(1, 3, 4), ValueError, "does not broadcast"),
        ("small", TypeError, "real number"),
        (1j, TypeError, "real number"),
    ],
)
def test_a_bad_eps(eps, error, message):
    x = on_grid(0.5)
    with pytest.raises(error, match=message):
        QTensor(x, eps)
    with pytest.raises(error, match=message):
        x.eps = eps
    assert x.eps == 0.5


def test_printing():
    x = QTensor([1.0], 0.5)
    assert (repr(x), f"{x[0]:.2f}") == ("QTensor([1.], eps=0.5)", "1.00")
    assert repr(nn.Parameter(x)) == "Parameter(QTensor([1.], requires_grad=True, eps=0.5))"


def test_casts():
    x = QTensor([0.3, 300.3], 0.3)
    assert x.to(torch.float64).eps.dtype == torch.float64
    assert x.to("meta").eps.device.type == "meta"
    assert (x.to(torch.int32).eps, x.sum(dtype=torch.int32).eps, x.bool().eps) == (1, 1, None)
    assert_eps(x[:1].half(), 0.3)
    with loses("torch.bfloat16 cannot hold"):
        assert x.bfloat16().eps is None
    with loses("the bits are read as another dtype"):
        assert x.view(torch.float16).eps is None


def test_split_stack_and_new_empty():
    x = on_grid(ROWS)
    first, rest = x.split([1, 2])
    assert_eps(first, 0.5)
    assert_eps(rest, ROWS[1:])
    assert_eps(torch.cat([rest, first]), ROWS[[1, 2, 0]])
    assert_eps(torch.stack([x, x], dim=1), ROWS[:, None])
    out = QTensor(torch.empty(2, 3, 4))
    assert torch.stack([x, x], out=out) is out
    assert_eps(out, ROWS)
    with loses("eps is lost in stack: the operands have eps 0.5 and 0.25"):
        assert torch.stack([x[0], x[1]]).eps is None
    with loses("an operand has no eps"):
        assert torch.stack([x, QTensor(torch.zeros(3, 4))]).eps is None
    assert (type(x.new_empty(2)), x.new_empty(2).eps) == (QTensor, None)


def test_steps_agree_by_their_ratio():
    with loses("the operands have eps 3e-09 and 5e-09"):
        assert (on_grid(3e-9) + on_grid(5e-9)).eps is None
    near = np.nextafter(np.float32(0.7), np.float32(1)).item()
    assert_eps(torch.maximum(on_grid(0.7), on_grid(near)), 0.7)
    with loses("the operands have eps"):
        torch.maximum(QTensor([0.7 * 2**23], 0.7), QTensor([0.0], near))
    with loses("beyond the range of float32"):
        assert on_grid(1e-30).square().eps is None


def test_a_loss_warns_once_on_the_users_line():
    x = on_grid(0.5)
    with loses("eps is lost in gelu: it has no eps law") as caught:
        y = nn.Sequential(nn.GELU(), nn.Tanh())(x) + 1
    line = test_a_loss_warns_once_on_the_users_line.__code__.co_firstlineno + 3
    assert [(own.filename, own.lineno) for own in caught] == [(__file__, line)]
    assert (type(y), y.eps) == (QTensor, None)


def test_what_has_no_eps_to_lose_is_quiet():
    x, plain = on_grid(0.5), torch.randn(3, 4)
    assert ((x > 0).eps, x.argmax().eps, plain[x.argmax(0) * 0].eps) == (None, 1, None)
    assert plain.view_as(x).eps is None
    assert plain.type_as(x) is plain and type(plain) is torch.Tensor
    assert type(torch.zeros_like(x)) is torch.Tensor
    assert np.array_equal(np.asarray(x), x.numpy())


def test_laws_that_the_compiler_has_no_twin_of():
    x = on_grid(0.5)
    assert_eps(F.dropout(x, 0.75), 2)
    assert_eps(x.round(decimals=1), 0.1)
    assert_eps(x.index_put((torch.tensor([0]),), torch.tensor(1.5), accumulate=True), 0.5)
    assert_eps(torch.ops.aten.mul.Tensor(x, x), 0.25)
    assert_eps(x.mean(axis=1, keepdims=True), 0.125)
    assert_eps(QTensor(torch.zeros(0, 4), 0.5).sum(0), 0.5)
    with loses("a constant is not a multiple"):
        x.clone().fill_(0.3)
    with loses("no eps law for these arguments"):
        x.scatter(0, torch.zeros(1, 4, dtype=torch.int64), 0.5, reduce="multiply")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_writes(mode):
    with mode():
        x = on_grid(0.5)
        row = x[0]
        x[1] += 1
        row.relu_()
        assert (x.eps, row.eps) == (0.5, 0.5)
        x *= 3
        assert x.eps == 1.5
        with loses("changed in place, through another view"):
            assert row.eps is None
        with loses("eps is lost in add: a constant"):
            x.data.add_(0.3)
        with loses("through another view"):
            assert x.eps is None
        with loses("it writes to a plain tensor"):
            torch.zeros(3, 4).add_(on_grid(0.5))


def test_a_write_through_a_plain_view_is_seen():
    x = on_grid(0.5)
    x.as_subclass(torch.Tensor)[0] += 0.3
    with loses("through another view"):
        assert x.relu().eps is None


def update_mean(x, mean):
    with loses("eps is lost in batch_norm"):
        F.batch_norm(torch.full((2, 4), mean), x[0], torch.ones(4), training=True, momentum=1.0)


UNCOUNTED_WRITES = {
    "numpy": lambda x, step: x[1].numpy().__iadd__(step),
    "asarray": lambda x, step: np.asarray(x.detach()).__iadd__(step),
    "dlpack": lambda x, step: torch.from_dlpack(x).add_(step),
    "plain data": lambda x, step: x.as_subclass(torch.Tensor).data.add_(step),
    "storage": lambda x, step: torch.empty(0).set_(x.untyped_storage()).add_(step),
    "batch norm": update_mean,
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", UNCOUNTED_WRITES)
def test_writes_that_pytorch_does_not_count(name, mode):
    with mode():
        x = on_grid(0.5)
        view = x.T
        UNCOUNTED_WRITES[name](x, 1.5)
        assert (x.eps, view.eps) == (0.5, 0.5)
        UNCOUNTED_WRITES[name](x, 0.01)
        for tensor in (x, view):
            with loses("through another view"):
                assert (tensor * 2).eps is None


def test_reading_through_numpy_keeps_an_eps_that_was_taken_on_trust():
    x = QTensor([0.3, 1.0], 0.5)
    array = x.numpy()
    assert (x.eps, x[:1].eps) == (0.5, 0.5)
    x.eps = 0.1
    array[1] = 0.25
    with loses("through another view"):
        assert x.eps is None


@pytest.mark.parametrize("kind", [Pact, Tqt])
@pytest.mark.parametrize("batch", [(), (1,), (2,), (4,)])
def test_layers_that_set_their_own_eps(kind, batch):
    conv, linear = Weighted(kind, 8, 4, 3, 3, 3), Weighted(kind, 8, 5, 2)
    first, second = kind.signed(8, 2.3), kind.unsigned(8, 1.7)
    model = declare_eps(nn.Sequential(first, conv, second, linear))
    x = on_grid(0.013, *batch, 3, 4, 4)
    assert_eps(model[:2](x), first.step() * conv.quantizer.step().reshape(4, 1, 1))
    assert_eps(model(x), second.step() * linear.quantizer.step().flatten())
    assert torch.equal(model(x), model(x.as_subclass(torch.Tensor)))


def test_an_eps_for_each_sample_or_filter_stays_so():
    steps = ROWS.reshape(3, 1, 1, 1)
    x = on_grid(steps, 3, 3, 2, 2)
    y = F.conv2d(x, on_grid(1.0, 3, 3, 1, 1))
    y.eps = y.eps
    assert_eps(x, steps)
    assert_eps(y, steps)


def test_a_loss_that_nobody_mends_is_reported_at_the_next_use():
    class Shift(torch.autograd.Function):
        forward = staticmethod(lambda _, x: (x + 0.3).relu_() * 2)

    x = on_grid(0.5)
    for lose in (Shift.apply, lambda x: F.linear(x, torch.randn(2, 4))):
        for use in (torch.relu, lambda y: y.eps):
            y = lose(x)
            with loses(r"eps is lost in (add|linear)") as caught:
                use(y)
            assert [own.filename for own in caught] == [__file__]
            assert y.eps is None


def test_collating_in_a_worker():
    samples = [on_grid(0.5, 4)] * 2
    (batch,) = torch.utils.data.DataLoader(samples, batch_size=2, num_workers=1)
    assert_eps(batch, 0.5)


def test_gradients_are_those_of_plain_tensors():
    class Round(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.round())
        backward = staticmethod(lambda _, gradient: gradient * 2)

    def block(x):
        seen.append(getattr(x * x, "eps", None))
        return Round.apply(x * x).relu_() * x

    gradients, leaf, seen = [], torch.arange(-3.0, 3, requires_grad=True), []
    for x in (leaf / 2, QTensor(leaf / 2, 0.5).clone()):
        checkpoint(block, x, use_reentrant=False).sum().backward()
        gradients.append(leaf.grad)
        leaf.grad = None
    assert torch.equal(*gradients)
    assert seen == [None, None, 0.25, 0.25]


def through_a_file(x):
    file = io.BytesIO()
    torch.save(x, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file]
)
def test_copies(duplicate):
    x = nn.Parameter(on_grid(ROWS))
    x.note, _view = "kept", x[0]
    twin = duplicate(x)
    assert_eps(twin, ROWS)
    assert torch.equal(twin, x)
    assert isinstance(twin, nn.Parameter)
    assert (twin.is_leaf, twin.requires_grad, twin.note) == (True, True, "kept")


def test_a_module_with_qtensor_weights():
    layer = nn.Linear(4, 3, bias=False)
    layer.weight = nn.Parameter(on_grid(ROWS))
    twin = copy.deepcopy(layer).double()
    assert_eps(twin(on_grid(0.5).double()), ROWS.T / 2)
    twin.load_state_dict({"weight": on_grid(0.125)})
    assert_eps(twin.state_dict()["weight"], 0.125)
    assert_eps(layer.weight, ROWS)

    layer(on_grid(0.5))[:, 0].sum().backward()
    assert type(layer.weight.grad) is torch.Tensor
    with loses("eps is lost in add"):
        torch.optim.SGD(layer.parameters(), lr=0.013).step()
    assert layer.weight.eps is None


def test_eps_can_be_followed_through_a_model_in_training():
    ao = torch.ao.quantization
    conv = nn.Conv2d(2, 3, 1, bias=False)
    conv.qconfig = ao.get_default_qat_qconfig("x86")
    conv = torch.ao.nn.qat.Conv2d.from_float(conv)
    conv.weight = nn.Parameter(QTensor(conv.weight))
    entry = conv.qconfig.activation()
    y = conv(entry(QTensor(torch.randn(1, 2, 4, 4))))
    assert_eps(y, entry.scale * conv.weight_fake_quant.scale.reshape(3, 1, 1))


def test_hooks():
    x, built_in = on_grid(0.5), QTensor.getOverriddenMethods()
    assert built_in == {"__new__", "__init__", "new_empty", "clone", "to", "split", "stack"}

    def double(input):
        return torch.neg(input) * 2

    assert qt.qt_implements(torch.neg)(double) is double
    QTensor.hookMethod("tanh", lambda input: input.sign())
    try:
        assert (torch.neg(x).eps, x.neg().eps) == (1, 0.5)
        assert (torch.tanh(x).eps, x.tanh().eps) == (1, 1)
        assert QTensor.getOverriddenMethods() == built_in | {"neg", "tanh"}
        for taken in ("neg", "torch.neg", torch.neg, "Tensor.tanh", "clone", torch.stack):
            with pytest.raises(KeyError, match="already overridden"):
                QTensor.hookMethod(taken, double)
        with pytest.raises(ValueError, match=r"there is no torch\.nothing"):
            QTensor.hookMethod("torch.nothing", double)
    finally:
        QTensor.unhookMethod("torch.neg")
        QTensor.unhookMethod("tanh")
    assert torch.neg(x).eps == 0.5


def test_inside_named_tensors():
    x = qt.NamedTensor(on_grid(0.5, 2, 4), ("batch", "in"))
    weight = qt.NamedTensor(on_grid(ROWS), ("out", "in"))
    assert_eps(x.dot("in", weight).values, ROWS.T / 2)
    assert_eps((x * weight).mean("in").transpose("batch").values, ROWS / 8)
    with loses("eps is lost in softmax") as caught:
        x.softmax("in")
    assert caught[0].filename == __file__


def test_inside_dims():
    x, weight = on_grid(0.5, 2, 4), on_grid(ROWS)
    b, o, k = qt.dims()
    for result in ((x[b, k] * weight[o, k]).sum(k), x[b] @ weight[o], F.linear(x[b], weight)[o]):
        assert_eps(result.order(o, b), ROWS / 2)
        assert torch.equal(result.order(b, o), x @ weight.T)
