"""What every quantization front end must get right, given its models and their levels."""

import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.export import ExportedProgram

from support.ir import float_between_integers, result_claims
from support.running import Everywhere, assert_same_bits
from support.taps import Tapped

WIDTHS = range(2, 17)

# Lone quantizers take inputs of shape (1, CHANNELS, any).
CHANNELS = 3


def near_boundaries(levels):
    """Inputs on and next to every kind of rounding boundary, inside the range and beyond it."""
    step, low, high = (
        x.reshape(-1, 1).expand(CHANNELS, 1) for x in (levels.step, levels.low, levels.high)
    )
    spread = (low + (high - low) * torch.linspace(0, 1, 41, dtype=torch.float64)).round()
    ends = torch.cat([low - 2, low - 1, high + 1, 0 * low, 0 * low - 1], 1)
    multiples = torch.cat([spread, ends], 1)
    centres = (torch.cat([multiples, multiples + 0.5], 1) * step).float()
    neighbours = [centres]
    for direction in (-torch.inf, torch.inf):
        nearby = centres
        for _ in range(3):
            nearby = nearby.nextafter(torch.tensor(direction))
            neighbours.append(nearby)
    extremes = torch.tensor([-torch.inf, -3e38, 3e38, torch.inf]).expand(CHANNELS, -1)
    return torch.cat([*neighbours, extremes], 1)[None]


class SideBySide(nn.Module):
    """Applies each of many modules to its own row of the input, so that one compile serves all."""

    def __init__(self, modules):
        super().__init__()
        self.branches = nn.ModuleList(modules)
        self.training = False

    def forward(self, x):
        return tuple(branch(x[index]) for index, branch in enumerate(self.branches))


def check_rounding(quantizers, inputs, capture=lambda model, x: model):
    """Checks that each quantizer gives PyTorch's bits for its input, and a result with an eps."""
    x = torch.stack(inputs)
    source = capture(SideBySide(quantizers), x)
    compiled = Everywhere(source, (x,), strict=True)
    with torch.no_grad():
        expected = (source.module() if isinstance(source, ExportedProgram) else source)(x)
    # A code has no negative zero, and adding zero removes PyTorch's.
    assert_same_bits([y + 0.0 for y in compiled(x)], [y + 0.0 for y in expected])
    claims = result_claims(compiled.interpreter)
    assert [index for index, claim in enumerate(claims) if claim is None] == []


def check_network(model, x, kind, levels_of, layers, targets=None):
    """Checks a network that has `layers` convolutions and matmuls, in both ways to requantize.

    Returns its result. For `kind` and `levels_of`, see `Tapped`.
    """
    tapped = Tapped(model, x, kind, levels_of)
    wholes = _both_ways(model, x, targets, ["cpu"])
    report = wholes[0].interpreter.report()
    assert [row.float_ops for row in report.rows if row.has_weights] == [""] * layers, str(report)
    for whole, by_layer in zip(wholes, _both_ways(tapped, x, [], []), strict=True):
        result, taps = by_layer(x)
        tapped.check(x, (result, taps))
        assert_same_bits(whole(x), result)
    assert not float_between_integers(wholes[1].interpreter)
    return wholes[0](x)


def _both_ways(model, x, float_targets, integer_targets):
    """`model` compiled to requantize in float and in integers. Reading it twice would be slow."""
    first = Everywhere(model, (x,), float_targets, strict=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "imported.mlir")
        path.write_text(first.interpreter.mlir("imported"))
        return first, Everywhere(path, (x,), integer_targets, strict=True, requantize="integer")
