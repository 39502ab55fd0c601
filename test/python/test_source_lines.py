"""However a model is captured, an error has the user's line and the module's path."""

import inspect
import re

import pytest
import torch
from torch import nn
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import qtensor as qt
from support.grids import STATES
from support.models import in_state, prepare
from support.running import trace

X = torch.linspace(0, 1, 24).view(1, 2, 4, 3)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1)

    def forward(self, x):
        y = self.conv(x)
        return torch.erfinv(y)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(Block())

    def forward(self, x):
        y = self.features(x)
        return torch.lgamma(y)


def line_of(source, text):
    lines, first = inspect.getsourcelines(source)
    return first + next(index for index, line in enumerate(lines) if text in line)


def errors_of(model):
    """Each error's line in this file, its message, and its module."""
    with pytest.raises(qt.CompileError) as refusal:
        qt.compile(model, (X,), target="reference")
    form = r"test_source_lines\.py:(\d+)(?::\d+)?: error: (.*?)(?: \(in module (\S+)\))?$"
    errors = re.findall(form, str(refusal.value), re.MULTILINE)
    assert len(errors) == str(refusal.value).count("error:"), refusal.value
    return [(int(line), message, module) for line, message, module in errors]


def expected_errors(prefix=""):
    inner = f"{prefix}.features.0".removeprefix(".")
    return [
        (line_of(Block, "erfinv"), "unsupported op 'aten::erfinv'", inner),
        (line_of(Network, "lgamma"), "unsupported op 'aten::lgamma'", prefix),
    ]


def test_exported_program(tmp_path):
    program = torch.export.export(Network(), (X,))
    torch.export.save(program, tmp_path / "model.pt2")
    for model in (program, program.module(), tmp_path / "model.pt2"):
        assert errors_of(model) == expected_errors()


@pytest.mark.parametrize("state", STATES)
def test_fx_module(state):
    model = in_state(prepare(Network(), X), state)
    assert errors_of(model) == expected_errors()
    assert errors_of(nn.Sequential(model)) == expected_errors("0")


def test_pt2e_graph_and_the_quantizers_that_it_inserts():
    config = x86.get_default_x86_inductor_quantization_config(is_qat=True)
    module = torch.export.export(Network(), (X,)).module()
    prepared = prepare_qat_pt2e(module, x86.X86InductorQuantizer().set_global(config))

    # No observer has seen data yet, so every quantizer is an error.
    conv = line_of(Block, "self.conv(x)"), "features.0.conv"
    errors = errors_of(prepared.apply(pt2e.disable_observer))
    assert {(line, path) for line, message, path in errors if "never seen" in message} == {conv}

    prepared.apply(pt2e.enable_observer)(X)
    assert errors_of(prepared.apply(pt2e.disable_observer)) == expected_errors()
    assert errors_of(convert_pt2e(prepared)) == expected_errors()


class Digamma(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.digamma(x)


class Applies(nn.Module):
    def forward(self, x):
        return Digamma.apply(x)


def test_autograd_function():
    model = nn.Sequential(Applies())
    expected = [(line_of(Digamma, "torch.digamma"), "unsupported op 'aten::digamma'", "0")]
    assert errors_of(model) == errors_of(trace(model, X)) == expected


class Chooses(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.digamma(), lambda x: -x, (x,))


def test_branch():
    program = torch.export.export(nn.Sequential(Chooses()), (X,))
    expected = [(line_of(Chooses, "torch.cond"), "unsupported op 'aten::digamma'", "0")]
    assert errors_of(program) == expected
