"""Whole models give the interpreter's bits on each core under QEMU, and as C on the host.

`--firmware-graphs=FIRST:END` chooses the seeds of the random graphs.
"""

import itertools
import re
import sys
from functools import partial

import numpy as np
import pytest
import torch
from brevitas import nn as qnn
from brevitas import quant
from torch import nn

import qtensor as qt
from bench.firmware import __main__ as benchmark
from bench.firmware import peers
from bench.firmware.networks import MLPERF_TINY
from examples.firmware import __main__ as example
from support.firmware import (
    M4,
    SANITIZERS,
    OnEveryChip,
    check_firmware,
    draw_codes,
    find_board,
    find_host,
    find_machine,
    measure,
    to_codes,
)
from support.grids import Grid
from support.models import settle_batch_norms
from support.quantlib_forms import Pact, RequantShift, Tqt, Weighted
from support.random_graphs import RandomGraph
from support.running import trace
from support.stateful import streaming_network

pytestmark = pytest.mark.unsanitized


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("firmware_graphs"))


def test_the_networks_have_mlperfs_multiplies():
    millions = [network.count_multiplies() / 1e6 for network in MLPERF_TINY.values()]
    assert [f"{count:#.3g}" for count in millions] == ["2.66", "12.5", "7.49", "0.264"]


@pytest.mark.parametrize("name", MLPERF_TINY)
def test_mlperf_tiny(name):
    int8, x = MLPERF_TINY[name].quantize(), MLPERF_TINY[name].draw()
    chips = OnEveryChip(int8, (x,))
    codes = to_codes(chips.interpreter, x)
    result = chips.interpreter(*codes)
    with torch.no_grad():
        actual, expected = chips.interpreter.outputs[0].dequantize(result), int8(x)
    # A code that is a step off near a tie moves many of those after it.
    assert np.linalg.norm(actual - expected.numpy()) < 0.05 * expected.norm()

    check = partial(check_firmware, calls=[codes], expected=[[result]])
    *cores, portable = chips.models
    for fast in cores:
        (call,) = check(fast)
        assert fast.footprint.arena <= peers.TFLITE_MICRO_ACTIVATIONS[name], fast.target
        assert fast.footprint.code < 32_000, fast.target
        if theirs := peers.CMSIS_NN_INSTRUCTIONS.get(fast.target):
            assert call.instructions <= theirs[name], fast.target
    check(portable, machine=find_host("clang"), flags=SANITIZERS)
    check(portable, machine=find_host("gcc"))


def draw_integer_graph(seed):
    """The first graph from `seed` on that has no norm and no float weights."""
    for graph in map(RandomGraph, itertools.count(seed, 1_000_000)):
        if not re.search("norm|float_linear", str(graph)):
            return graph


def test_random_graph(seed):
    graph = draw_integer_graph(seed)
    print(graph)
    inputs = graph.calls[0]
    tapped = OnEveryChip(trace(graph.every_node, *inputs), inputs, targets=())
    graph.assert_faithful(inputs, tapped(*inputs))
    # Fewer results leave more to fuse.
    chips = OnEveryChip(trace(graph.model, *inputs), inputs)
    chips.run_calls([to_codes(chips.interpreter, *inputs), *draw_codes(chips.interpreter, 1)])


class BrevitasNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        passing = {"return_quant_tensor": True}
        weights = {"weight_quant": quant.Int8WeightPerChannelFloat, "bias_quant": quant.Int32Bias}
        self.stem = nn.Sequential(
            qnn.QuantIdentity(**passing),
            qnn.QuantConv2d(3, 9, 3, padding=1, **weights),
            nn.BatchNorm2d(9),
            qnn.QuantReLU(**passing),
        )
        self.body = nn.Sequential(
            qnn.QuantConv2d(9, 9, 3, padding=1, groups=9, weight_bit_width=4, **weights),
            qnn.QuantReLU(bit_width=4, **passing),
            qnn.QuantConv2d(9, 9, 1, **weights, **passing),
        )
        self.add = qnn.QuantEltwiseAdd(output_quant=quant.ShiftedUint8ActPerTensorFloat, **passing)
        self.head = nn.Sequential(
            nn.MaxPool2d(2), nn.Flatten(), qnn.QuantLinear(81, 5, **weights), qnn.QuantIdentity()
        )

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.add(x, self.body(x)))


def quantlib_network(kind, floors):
    return nn.Sequential(
        kind.signed(8, 2.7, floors),
        Weighted(kind, 8, 9, 3, 3, 3, padding=1),
        nn.BatchNorm2d(9),
        kind.unsigned(8, 3.1, floors),
        Weighted(kind, 4, 9, 1, 3, 3, padding=1, groups=9),
        nn.BatchNorm2d(9),
        kind.signed(4, 2.9, floors),
        nn.MaxPool2d(2),
        nn.Flatten(),
        Weighted(kind, 2, 5, 81),
    )


FRONT_ENDS = {
    "brevitas": BrevitasNetwork,
    "pact": lambda: quantlib_network(Pact, floors=True),
    "tqt": lambda: quantlib_network(Tqt, floors=False),
}


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_front_end(name):
    model = settle_batch_norms(FRONT_ENDS[name](), torch.randn(8, 3, 6, 7))
    x = torch.randn(1, 3, 6, 7)
    (actual,) = OnEveryChip(model, (x,))(x)
    with torch.no_grad():
        torch.testing.assert_close(actual, model(x))


class Integerized(nn.Sequential):
    """QuantLib's last form, in which PyTorch's float32 is exact."""

    def __init__(self):
        super().__init__(
            nn.Conv2d(3, 9, 3, padding=1, bias=False),
            RequantShift(torch.randint(3, 12, (9,)), torch.randint(0, 9999, (9,)), 10, 0, 255),
            nn.Flatten(),
            nn.Linear(9 * 4 * 5, 7),
        )
        for parameter in self.parameters():
            parameter.data = torch.randint(-8, 8, parameter.shape).float()

    def forward(self, x):
        return super().forward(x.float())


def test_requant_shift():
    model, x = Integerized().eval(), torch.randint(0, 256, (1, 3, 4, 5), dtype=torch.uint8)
    (actual,) = OnEveryChip(model, (x,))(x)
    with torch.no_grad():
        assert torch.equal(actual, model(x))


def test_a_stream_keeps_its_state_in_the_arena():
    chunks = torch.randn(6, 1, 4, 5).unbind()
    int8 = qt.quantize(streaming_network(), chunks, activations="static")
    int8.reset()
    chips = OnEveryChip(int8, (chunks[0],))
    results = chips.run_calls([to_codes(chips.interpreter, x) for x in chunks])
    with torch.no_grad():
        for x, (codes,) in zip(chunks, results, strict=True):
            actual = chips.interpreter.outputs[0].dequantize(torch.from_numpy(codes))
            torch.testing.assert_close(actual, int8(x))
    # Two positions of 4 and of 8 channels, at a byte each, and their alignment.
    for fast in chips.models:
        assert 24 <= fast.footprint.state <= 48, fast.target


class Smoother(nn.Module):
    grid = Grid(0.03, 120)

    def __init__(self):
        super().__init__()
        self.register_buffer("level", self.grid.quantize(torch.randn(3, 7), "qat"))

    def forward(self, x):
        self.level = self.grid.quantize(0.73 * self.level + self.grid.quantize(x, "qat") / 3, "qat")
        return self.level


def test_a_state_starts_from_the_modules_values():
    model, inputs = Smoother(), torch.randn(4, 3, 7).unbind()
    chips = OnEveryChip(model, (inputs[0],))
    results = chips.run_calls([to_codes(chips.interpreter, x) for x in inputs])
    for x, (codes,) in zip(inputs, results, strict=True):
        assert torch.equal(model.grid.values(codes), model(x))


@pytest.mark.parametrize("target", [M4, "c"])
def test_an_index_out_of_range_fails_a_check(target):
    grid = Grid(0.03, 120)
    table = grid.values(grid.random_codes(10, 6))

    def model(ids):
        return grid.quantize(grid.quantize(table, "qat")[ids], "qat")

    fast = qt.compile(model, (torch.tensor([1, 2], dtype=torch.int32),), target=target)
    calls = [(np.array(ids, np.int32),) for ids in ([9, 0], [3, 1_000_000], [3, 4])]
    first, wrong, last = measure(fast, calls, find_machine(target), SANITIZERS * (target == "c"))
    assert (first.status, last.status) == (0, 0)
    assert wrong.status > 0
    np.testing.assert_array_equal(last.results[0], grid.codes(table[3:5]))


def test_the_benchmark(monkeypatch, capsys):
    find_board(M4)
    monkeypatch.setattr(sys, "argv", ["firmware", "anomalies", "--target", M4])
    benchmark.main()
    row = re.search(r"anomalies\W+([\d,]+)\W+([\d.]+)\W+([\d.]+)", capsys.readouterr().out)
    instructions, per_multiply, lead = (float(cell.replace(",", "")) for cell in row.groups())
    # The M4 does at most two multiplies in an instruction.
    assert 0.5 < per_multiply == round(instructions / 264_192, 2)
    assert lead == round(674_000 / instructions, 2)


def test_the_example(tmp_path, monkeypatch, capsys):
    find_board(M4)
    monkeypatch.setattr(sys, "argv", ["firmware", "--epochs", "1", "-o", str(tmp_path)])
    example.main()
    output = capsys.readouterr().out
    assert "The self-test passes." in output
    in_pytorch, on_chip = map(int, re.findall(r"(\d+) of 450 held-out", output))
    assert in_pytorch > 0.85 * 450
    assert abs(on_chip - in_pytorch) <= 2
