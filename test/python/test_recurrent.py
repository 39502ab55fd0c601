"""LSTMs, GRUs and plain recurrent layers, which loop over a length of any size."""

import pytest
import torch
from torch import nn
from torch.ao.quantization import quantize_dynamic

import qtensor as qt
from support.running import WIDEST_TARGET, interpret, trace
from support.sizes import Shapes, check_static

SHAPES = Shapes(("batch", "length", 6), batch=4, length=1000)

LAYERS = {
    "lstm": lambda: nn.LSTM(6, 10, 2, batch_first=True, bidirectional=True),
    "projected_lstm": lambda: nn.LSTM(6, 10, bias=False, proj_size=4),
    "gru": lambda: nn.GRU(6, 17, 2, batch_first=True, dropout=0.5),
    "tanh": lambda: nn.RNN(6, 5, bidirectional=True),
    "relu": lambda: nn.RNN(6, 5, nonlinearity="relu", batch_first=True),
}


class Holder(nn.Module):
    """`quantize_dynamic` swaps only the children of a module."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *inputs):
        return self.layer(*inputs)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", LAYERS)
def test_float_layers(name):
    model = LAYERS[name]().eval().requires_grad_(False)
    fast = SHAPES.compile(model, SHAPES.draw(batch=2, length=5), targets=[WIDEST_TARGET])
    for batch, length in [(3, 12), (1, 1)]:
        inputs = SHAPES.draw(batch=batch, length=length)
        torch.testing.assert_close(fast(*inputs), model(*inputs), rtol=1e-5, atol=1e-6)
    check_static(model, inputs, fast(*inputs))


def test_the_code_does_not_grow_with_the_length():
    model = nn.GRU(4, 4).eval()
    short, long = (qt.compile(model, (torch.randn(n, 1, 4),), target="reference") for n in (3, 300))
    assert short.mlir("integer").count("\n") == long.mlir("integer").count("\n")


def test_a_live_layer_carries_its_state_from_call_to_call():
    model = nn.LSTM(6, 8, batch_first=True).eval().requires_grad_(False)
    x, state = torch.randn(2, 9, 6), (torch.randn(1, 2, 8), torch.randn(1, 2, 8))
    names = [(None, "length", None), None, None]
    fast = qt.compile(model, (x, state), names=names, dynamic={"length": 20})
    first, middle = fast(x[:, :4], state)
    second, last = fast(x[:, 4:], middle)
    torch.testing.assert_close((torch.cat([first, second], 1), last), model(x, state))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_cells(kind):
    model, x = Holder(kind(6, 7)).eval().requires_grad_(False), torch.randn(3, 6)
    state = model(torch.randn(3, 6))
    torch.testing.assert_close(interpret(model, x, state), model(x, state))
    int8 = quantize_dynamic(model, {kind})
    torch.testing.assert_close(interpret(int8, x, state, strict=True), int8(x, state))


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_dynamically_quantized_layers(name):
    int8 = quantize_dynamic(Holder(LAYERS[name]()).eval(), {nn.LSTM, nn.GRU})
    fast = SHAPES.compile(
        int8, SHAPES.draw(batch=2, length=5), targets=[WIDEST_TARGET], strict=True
    )
    inputs = SHAPES.draw(batch=3, length=4)
    torch.testing.assert_close(fast(*inputs), int8(*inputs))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", ["lstm", "projected_lstm", "gru", "relu"])
def test_the_two_calls(name):
    model = LAYERS[name]().eval().requires_grad_(False)
    examples = SHAPES.draw(batch=2, length=5)
    int8 = qt.quantize(model, [examples])
    assert int8.summary.integer_share == 1
    fast = qt.compile(int8, examples, strict=True, **SHAPES.options)
    inputs = SHAPES.draw(batch=3, length=4)
    torch.testing.assert_close(fast(*inputs), int8(*inputs))
    actual, expected = fast(*inputs)[0], model(*inputs)[0]
    assert (actual - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_the_two_calls_on_a_cell(kind):
    model = kind(6, 7).eval().requires_grad_(False)
    seen, unseen = ((x, model(x.flip(0))) for x in torch.randn(2, 64, 6))
    fast = qt.compile(qt.quantize(model, [seen]), seen, strict=True)
    torch.testing.assert_close(fast(*unseen), model(*unseen), rtol=0, atol=0.03)


def test_dropout_between_layers_is_refused():
    x = torch.randn(2, 5, 6)
    with pytest.raises(qt.CompileError, match="drops values at random; call eval"):
        qt.compile(trace(LAYERS["gru"](), x), (x,))
