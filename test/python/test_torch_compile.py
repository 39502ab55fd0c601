"""`torch.compile(model, backend="qtensor")`."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor._dynamo import variant


def quantize(x, step):
    return torch.fake_quantize_per_tensor_affine(x, step, 0, -128, 127)


class Layer(nn.Module):
    """Its steps are powers of two, so that PyTorch's own result is exact."""

    def __init__(self, step=2**-4):
        super().__init__()
        self.weight, self.step = nn.Parameter(torch.randn(8, 8)), step
        self.shift = torch.randint(-4, 4, (8,)).float()

    def forward(self, x):
        return F.linear(quantize(x, self.step), quantize(self.weight, 2**-5)).relu() + self.shift


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The models that the backend has compiled."""
    models = []

    def spy(*arguments, **options):
        models.append(qt.compile(*arguments, **options))
        return models[-1]

    monkeypatch.setattr(variant, "compile", spy)
    torch.compiler.reset()
    with torch.no_grad():
        yield models


def test_a_model_runs_in_integers_and_is_compiled_once(compiled):
    model = nn.Sequential(Layer(), Layer())
    fast = torch.compile(model, backend="qtensor", options={"strict": True, "threads": 1})
    for x in torch.randn(2, 3, 8):
        assert torch.equal(fast(x), model(x))
    (only,) = compiled
    layers = [(row.module, row.is_integer) for row in only.report().rows if row.has_weights]
    assert layers == [("model.0", True), ("model.1", True)]


def test_other_sizes_and_weights_are_compiled_anew():
    model = Layer()
    fast = torch.compile(model, backend="qtensor", dynamic=False, fullgraph=True)
    for size in (2, 3, 2):
        x = torch.randn(size, 8)
        assert torch.equal(fast(x), model(x))
    model.load_state_dict(Layer().state_dict())
    assert torch.equal(fast(x), model(x))
    model.weight.data = torch.randn(8, 8)
    assert torch.equal(fast(x), model(x))


def test_a_buffer_can_still_be_resized():
    model = Layer()
    model.register_buffer("table", torch.ones(1024, 8))
    torch.compile(lambda x: model(x) + model.table[:2], backend="qtensor")(torch.randn(2, 8))
    assert model.table.resize_(2048, 8).fill_(2).sum() == 2 * 2048 * 8


def test_modules_that_share_a_graph_keep_their_own_weights_and_steps():
    x = torch.randn(2, 8)
    for model in (Layer(), Layer(), Layer(0.5), Layer(0.25)):
        assert torch.equal(torch.compile(model, backend="qtensor", fullgraph=True)(x), model(x))


def test_a_compiled_model_goes_with_its_weights(compiled):
    model = Layer()
    torch.compile(model, backend="qtensor")(torch.randn(2, 8))
    reference = weakref.ref(compiled.pop())
    del model
    gc.collect()
    assert reference() is None


def test_graph_breaks_writes_to_inputs_and_sizes_as_results(compiled):
    def function(x, total):
        y = x.round()
        torch._dynamo.graph_break()
        total += y
        return {"rows": x.shape[0] * 2, "best": y.argmax(1)}

    fast = torch.compile(function, backend="qtensor", dynamic=True)
    for rows in (3, 5, 3):
        x, actual, expected = torch.randn(rows, 4), torch.ones(rows, 4), torch.ones(rows, 4)
        torch.testing.assert_close(fast(x, actual), function(x, expected))
        assert torch.equal(actual, expected)
    assert len(compiled) == 4


def test_ops_on_qtensors_stay_eager_and_keep_their_eps():
    x = qt.QTensor([1.0, -0.5], eps=0.5)
    y = torch.compile(lambda x: x.relu() * 3, backend="qtensor")(x)
    assert (y.tolist(), y.eps) == ([3, 0], 1.5)


def test_backward_is_refused():
    with torch.enable_grad():
        y = torch.compile(Layer(), backend="qtensor")(torch.randn(2, 8))
        with pytest.raises(RuntimeError, match="computes no gradients"):
            y.sum().backward()


def test_an_unsupported_op_is_reported_on_its_line():
    def function(x):
        return torch.erfinv(x)

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(qt.CompileError, match=rf"test_torch_compile.py:{line}: .*aten::erfinv"):
        torch.compile(function, backend="qtensor")(torch.rand(3))


def test_a_write_to_a_buffer_takes_effect(compiled):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    model = Total()
    fast = torch.compile(model, backend="qtensor")
    assert [fast(torch.tensor([1.0, 2.0])).tolist() for _ in range(2)] == [[2, 4], [4, 8]]
    assert model.total.tolist() == [2, 4] and len(compiled) == 1


def test_a_batch_norm_in_training_mode_is_refused():
    model = nn.BatchNorm1d(8).train()
    with pytest.raises(qt.CompileError):
        torch.compile(model, backend="qtensor")(torch.randn(4, 8))
    assert model.num_batches_tracked == 0


def test_quantized_dtypes_are_refused():
    def function(x):
        return torch.quantize_per_tensor(x, torch.tensor(0.1), torch.tensor(0), torch.quint8)

    with pytest.raises(qt.CompileError, match=r"give the model to qtensor\.compile"):
        torch.compile(function, backend="qtensor")(torch.randn(4))


@pytest.mark.parametrize("arguments", [{"options": {"names": []}}, {"mode": "max-autotune"}])
def test_unknown_options(arguments):
    with pytest.raises(Exception, match=r"takes no '(names|mode)'; its options are target"):
        torch.compile(Layer(), backend="qtensor", **arguments)(torch.randn(2, 8))


def observe(function, arguments):
    """Returns the values and the strides of the results, and the arguments after the call."""
    results = function(*arguments)
    return [(x.tolist(), x.stride()) for x in (*results, *arguments)]


def write_one_and_read_the_other(first, second):
    first.mul_(3)
    return (second + 1,)


def write_to_a_view_after_a_break(first, _):
    doubled = first * 2
    tail, head = doubled[2:], first[:1]
    torch._dynamo.graph_break()
    tail -= 50
    head.neg_()
    return (doubled,)


def view_that_needs_the_strides(first, _):
    columns = first.view(2, 3).t() + 1
    torch._dynamo.graph_break()
    return columns, columns.t().view(-1) * 2


def graph_with_no_result(first, second):
    torch.neg(first)
    torch._dynamo.graph_break()
    second.add_(1)
    torch._dynamo.graph_break()
    return (first * 2,)


@pytest.mark.parametrize(
    "function",
    [
        write_one_and_read_the_other,
        write_to_a_view_after_a_break,
        view_that_needs_the_strides,
        graph_with_no_result,
    ],
)
def test_memory_is_as_in_eager_mode(function, compiled):
    def arguments(start):
        memory = torch.arange(12.0)
        return memory[:6], memory[start : start + 6]

    fast = torch.compile(function, backend="qtensor", dynamic=False)
    for start in (6, 2):
        assert observe(fast, arguments(start)) == observe(function, arguments(start))
    assert compiled


@pytest.mark.parametrize(
    ("function", "take", "message"),
    [
        (write_one_and_read_the_other, lambda z: (z.unfold(0, 2, 1), z), "elements share memory"),
        (write_one_and_read_the_other, lambda z: (z, z.view(torch.int32)), "as another dtype"),
        (lambda x: x.as_strided([2], [1], 0) * 2, lambda z: (z[2:],), "the storage around a view"),
    ],
    ids=["overlaps_itself", "two_dtypes", "outside_the_view"],
)
def test_memory_that_compiled_code_cannot_follow_is_refused(function, take, message):
    with pytest.raises(qt.CompileError, match=message):
        torch.compile(function, backend="qtensor")(*take(torch.arange(4.0)))


def test_an_assertion_is_checked_at_each_call():
    # Dynamo knows only Python's own assertions, and pytest rewrites those of this file.
    scope = {}
    exec("def f(x):\n assert (x >= 0).all(), 'negative'\n return x.sqrt()", scope)
    fast = torch.compile(scope["f"], backend="qtensor", fullgraph=True)
    assert fast(torch.tensor([4.0, 9.0])).tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="negative"):
        fast(torch.tensor([4.0, -9.0]))


# Large weights are watched in another way than small ones.
@pytest.mark.parametrize("width", [4, 128])
@pytest.mark.parametrize("way", ["data", "numpy", "earlier_numpy", "inference"])
def test_a_write_that_pytorch_does_not_count_is_seen(way, width, compiled):
    with torch.inference_mode(way == "inference"), torch.no_grad():
        model, x = nn.Linear(width, width, bias=False), torch.eye(width)
        earlier = model.weight.detach().numpy() if way == "earlier_numpy" else None
        fast = torch.compile(model, backend="qtensor", options={"target": "reference"})
        for _ in range(2):
            assert torch.equal(fast(x), model.weight.T)
        assert len(compiled) == 1
        if way == "earlier_numpy":
            earlier[1, 2] = 7
        elif way == "numpy":
            model.weight.detach().numpy()[1, 2] = 7
        else:
            (model.weight.data if way == "data" else model.weight)[1, 2] = 7
        assert fast(x)[2, 1] == 7


@pytest.mark.parametrize("backend", ["eager", "qtensor"])
def test_a_compiled_model_can_be_called_under_dynamo(backend):
    inner = qt.compile(lambda x: x + 1, (torch.ones(2),))
    fast = torch.compile(lambda x: inner(x * 2) + x, backend=backend)
    for x in torch.tensor([[1.0, 2.0], [10.0, 20.0]]):
        assert torch.equal(fast(x), 3 * x + 1)
