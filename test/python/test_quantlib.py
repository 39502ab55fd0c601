"""The graphs that QuantLib's PACT, TQT and RequantShift leave, each with its own rounding."""

import pytest
import torch
from torch import nn

import qtensor as qt
from support.front_ends import CHANNELS, WIDTHS, check_network, check_rounding, near_boundaries
from support.models import settle_batch_norms
from support.quantlib_forms import Pact, RequantShift, Tqt, Weighted
from support.running import assert_same_bits, run_everywhere
from support.taps import Tapped


@pytest.mark.parametrize(("kind", "floors"), [(Pact, True), (Tqt, False)])
def test_rounding(kind, floors):
    forms = (kind.unsigned, kind.signed)
    quantizers = [
        *(form(8, 1.7, not floors) for form in forms),
        kind.signed(8, 0.5 + torch.rand(1, CHANNELS, 1), floors),
        *(forms[bits % 2](bits, 0.5 + 3 * torch.rand(()).item(), floors) for bits in WIDTHS),
    ]
    check_rounding(quantizers, [near_boundaries(q.levels()) for q in quantizers])


def test_levels_that_miss_zero():
    quantizer = Pact(4, [-0.37], [1.0], floors=True).eval()
    x = near_boundaries(Pact.unsigned(4, 1.37).levels()) - 0.37
    with torch.no_grad():
        assert_same_bits(run_everywhere(quantizer, x), quantizer(x))


class Network(nn.Module):
    def __init__(self, kind, floors):
        super().__init__()
        self.stem = nn.Sequential(
            kind.signed(8, 2.7, floors),
            Weighted(kind, 8, 9, 3, 3, 3, padding=1),
            nn.BatchNorm2d(9),
            kind.unsigned(8, 3.1, floors),
        )
        self.body = nn.Sequential(
            Weighted(kind, 4, 9, 1, 3, 3, padding=1, groups=9),
            nn.BatchNorm2d(9),
            kind.signed(4, 2.9, floors),
        )
        self.head = nn.Sequential(
            kind.unsigned(6, 5.3, floors), nn.MaxPool2d(2), nn.Flatten(), Weighted(kind, 2, 5, 81)
        )

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.body(x))


@pytest.mark.parametrize(("kind", "floors"), [(Pact, True), (Tqt, False)])
def test_network(kind, floors):
    model = settle_batch_norms(Network(kind, floors), torch.randn(8, 3, 6, 7))
    check_network(model, torch.randn(2, 3, 6, 7), Pact, Pact.levels, layers=3)


def test_the_check_by_layer_notices_one_wrong_code():
    model = settle_batch_norms(Network(Pact, floors=True), torch.randn(8, 3, 6, 7))
    x = torch.randn(2, 3, 6, 7)
    tapped = Tapped(model, x, Pact, Pact.levels)
    with torch.no_grad():
        result, taps = tapped(x)
    tapped.check(x, (result, taps))
    taps[2][1, 4, 2, 3] += model.body[2].step().item()
    with pytest.raises(AssertionError, match=r"'body\.2' is not faithful in 1 of"):
        tapped.check(x, (result, taps))


def test_layers_of_every_width():
    model = nn.Sequential()
    for bits in reversed(WIDTHS):
        model.extend([Pact.signed(bits, 2.3), Weighted(Pact, bits, 12, 12)])
    check_network(model.eval(), torch.randn(16, 12), Pact, Pact.levels, len(WIDTHS), ["cpu"])


def requant_shift(channels, shift, low, high, bias_first=False):
    factor = torch.randint(3, 12, (channels,)) * (1 - 2 * (torch.arange(channels) % 2))
    offset = torch.randint(-20, 60, (channels,)) * 2**shift // 3
    return RequantShift(factor, offset, shift, low, high, bias_first)


def test_requant_shift_rounding():
    quantizers = [
        requant_shift(CHANNELS, 4, 0, 255),
        requant_shift(CHANNELS, 4, -128, 127, bias_first=True),
        *(requant_shift(CHANNELS, 2, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in WIDTHS),
    ]
    accumulators = torch.cat([torch.arange(-300, 300), torch.randint(-50000, 50000, (200,))])
    check_rounding(quantizers, [accumulators.float().expand(1, CHANNELS, -1)] * len(quantizers))


class Integerized(nn.Module):
    """Its weights are whole numbers, with no quantizer to say so."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 9, 3, padding=1, bias=False),
            requant_shift(9, 10, 0, 255),
            nn.Conv2d(9, 6, 1, bias=False),
            requant_shift(6, 8, -128, 127, bias_first=True),
            nn.Flatten(),
            nn.Linear(6 * 4 * 5, 7),
        )
        for parameter in self.parameters():
            parameter.data = torch.randint(-8, 8, parameter.shape).float()

    def forward(self, x):
        return self.layers(x.float())


@pytest.mark.parametrize("requantize", ["float", "integer"])
def test_integerized_network(requantize):
    """Every sum is below 2**24, so PyTorch's float32 result is exact, ties included."""
    model, x = Integerized().eval(), torch.randint(0, 256, (8, 3, 4, 5), dtype=torch.uint8)
    options = {"strict": True, "requantize": requantize}
    with torch.no_grad():
        assert_same_bits(run_everywhere(model, x, **options), model(x))
    rows = qt.compile(model, (x,), target="reference", **options).report().rows
    assert [row.float_ops for row in rows if row.has_weights] == [""] * 3
