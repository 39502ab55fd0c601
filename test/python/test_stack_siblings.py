"""Narrow matmuls of one input with constant weights merge, and no bit of a result changes."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import qtensor as qt
from support.grids import STATES, Grid, assert_faithful
from support.layers import Contraction
from support.models import in_state, prepare
from support.running import WIDEST_TARGET, Everywhere, assert_same_bits, batched, interpret

FEATURES = 24
SHAPE = (2, 5, FEATURES)
SOURCE = Grid(0.03, 117)


class Projections(nn.Module):
    """Q, K and V, which differ in width, magnitude and bias. Each has an input of its own."""

    inputs = 3

    def __init__(self):
        super().__init__()
        self.query = nn.Linear(FEATURES, 31)
        self.key = nn.Linear(FEATURES, 9, bias=False)
        self.value = nn.Linear(FEATURES, 17)
        nn.init.uniform_(self.value.weight, -1, 3)

    def forward(self, a, b, c):
        return self.query(a), self.key(b), self.value(c).relu()


class SwiGLU(nn.Module):
    inputs = 2

    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(FEATURES, 20), nn.Linear(FEATURES, 20)
        self.down = nn.Linear(20, FEATURES)

    def forward(self, a, b):
        return self.down(F.silu(self.gate(a)) * self.up(b))


class Feed(nn.Module):
    """Gives a block one input for all of its layers, or else a row of that input for each."""

    def __init__(self, block, shared):
        super().__init__()
        self.block, self.shared = block, shared

    def forward(self, x):
        return self.block(*(x if self.shared else x[i] for i in range(self.block.inputs)))

    def spread(self, x):
        return x if self.shared else torch.stack([x] * self.block.inputs)


def build(block, form, shared):
    """A model in `form` and an input. Weights and steps do not depend on `shared`."""
    torch.manual_seed(1)
    model = Feed(block(), shared).eval()
    batch, x = map(model.spread, torch.randn(2, *SHAPE))
    if form == "pt2e":
        config = x86.get_default_x86_inductor_quantization_config()
        exported = torch.export.export(model, (batch,)).module()
        prepared = prepare_pt2e(exported, x86.X86InductorQuantizer().set_global(config))
        prepared(batch)
        return convert_pt2e(prepared), x
    return (model if form == "float" else in_state(prepare(model, batch), form)), x


def count_contractions(fast):
    return fast.mlir("integer", weights=False).count("qtensor.contract")


def layer_rows(fast):
    rows = (row for row in fast.report().rows if row.has_weights)
    return [(row.module, row.precision, row.is_integer) for row in rows]


@pytest.mark.parametrize("form", ["float", "qat", "converted", "pt2e"])
@pytest.mark.parametrize("block", [Projections, SwiGLU])
def test_blocks(block, form):
    model, x = build(block, form, shared=True)
    merged = Everywhere(model, (x,), ["cpu"], strict=form != "float")
    model, rows = build(block, form, shared=False)
    apart = qt.compile(model, (rows,), target="reference")

    assert_same_bits(merged(x), apart(rows))
    assert count_contractions(apart) == 3
    assert count_contractions(merged.interpreter) == 4 - block.inputs
    assert len(layer_rows(apart)) == 3
    assert layer_rows(merged.interpreter) == layer_rows(apart)


def test_float_siblings_with_a_dynamic_batch():
    model, x = build(Projections, "float", shared=True)
    fast = qt.compile(model, (x,), **batched(x))
    assert count_contractions(fast) == 1
    x = torch.randn(7, *SHAPE[1:])
    torch.testing.assert_close(fast(x), model(x))


def test_wide_layers_stay_apart():
    layers = Siblings(nn.Linear(FEATURES, width) for width in (32, 8, 64, 4)).eval()
    x = torch.randn(SHAPE)
    fast = qt.compile(layers, (x,))
    assert count_contractions(fast) == 3
    torch.testing.assert_close(fast(x), layers(x))


def draw_layers():
    """Layers that share nothing but the size of their input."""

    def codes(width, bound=128):
        return torch.randint(-bound, bound, (width, FEATURES))

    return [
        Contraction(codes(16), 0.004, bias=torch.randn(16)),
        Contraction(codes(7), torch.rand(7) / 50 + 0.001, relu=True),
        Contraction(codes(1, 120), 0.02, 5, bias=torch.randn(1)),
        Contraction(codes(19, 8), torch.rand(19) + 0.1, torch.randint(-3, 4, (19,))),
    ]


@pytest.mark.parametrize(
    ("state", "requantize"), [*((state, "float") for state in STATES), ("qat", "integer")]
)
def test_each_layer_keeps_its_own_grids(state, requantize):
    codes, layers = SOURCE.random_codes(*SHAPE), draw_layers()
    exact = [layer.exact(SOURCE.exact(codes)) for layer in layers]
    grids = list(map(Grid.covering, exact))
    modules = [layer.module(state, SOURCE, grid) for layer, grid in zip(layers, grids, strict=True)]

    x, options = SOURCE.values(codes), {"strict": True, "requantize": requantize}
    fast = Everywhere(Siblings(modules), (x,), ["cpu", WIDEST_TARGET], **options)
    # Weights with a zero point can need nine bits, and then merge only with each other.
    assert count_contractions(fast.interpreter) <= 2
    for actual, module, *expected in zip(fast(x), modules, exact, grids, strict=True):
        assert_faithful(actual, *expected)
        assert_same_bits(actual, interpret(module, x, **options))


class Siblings(nn.ModuleList):
    def forward(self, x):
        return [layer(x) for layer in self]


@pytest.mark.filterwarnings("ignore::qtensor.CompileWarning")
def test_layers_that_stay_apart():
    first, second, *_ = draw_layers()
    # These weights need nine bits, once their zero point is taken off.
    wider = Contraction(first.codes, 0.004, 100)
    modules = [
        first.module("qat", SOURCE, None),
        wider.module("qat", SOURCE, None),
        second.module("qat", Grid(0.05, 117), None),
        second.module("qat", Grid(SOURCE.scale, 20), None),
        nn.Linear(FEATURES, 5),
    ]
    x = torch.randn(SHAPE)
    fast = Everywhere(Siblings(modules).eval(), (x,), ["cpu"])
    assert count_contractions(fast.interpreter) == len(modules)
    assert_same_bits(fast(x), [interpret(module, x) for module in modules])


def test_matmuls_that_only_look_like_siblings():
    a, b = torch.randn(2, FEATURES, FEATURES)

    def model(x):
        x = x * 2
        first = x @ a
        results = [first, b @ x, x @ first, x.t() @ b]
        return [*results, x.neg_() @ b]

    x = torch.randn(FEATURES, FEATURES) / 8
    fast = Everywhere(model, (x,), ["cpu"])
    torch.testing.assert_close(fast(x), model(x))
