"""Arm's targets under an emulator, against the interpreter."""

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support import arm
from support.blocks import Grouped, Layers, by_block
from support.grids import Grid
from support.layers import Contraction
from support.running import Everywhere
from support.sizes import Shapes

SOURCE, RESULT = Grid(1 / 8, 77), Grid(3.7, 120)

pytestmark = pytest.mark.unsanitized


def on_arm(model, *inputs, **options):
    """A function that returns the result on which the interpreter and the emulator agree."""
    return Everywhere(model, inputs, targets=arm.CORES, cuda_targets=(), **options)


@pytest.mark.parametrize(
    ("weight_shape", "input_shape", "attributes"),
    [
        ((33, 70), (9, 70), {}),
        ((3, 5), (1, 5), {}),
        ((17, 3, 7, 7), (1, 3, 19, 16), {"stride": 2, "padding": 3}),
        ((18, 5, 3, 3), (2, 15, 6, 7), {"groups": 3, "padding": 1}),
        ((23, 1, 3, 3), (1, 23, 9, 11), {"groups": 23}),
        ((20, 9, 1, 2), (1, 9, 4, 5), {"zero_point": -128}),
    ],
)
def test_exact_sums(weight_shape, input_shape, attributes):
    layer = Contraction(torch.randint(-128, 128, weight_shape), 1 / 64, **attributes)
    codes = SOURCE.random_codes(*input_shape)
    x = SOURCE.values(codes)
    actual = on_arm(layer.module("qat", SOURCE, None), x)(x)
    assert torch.equal(actual.double(), layer.exact(SOURCE.exact(codes)))


def test_steps_by_block():
    model = Layers(by_block(8), Grouped(11, 2, 32), Grouped(11, 2, 8, bits=8, has_zero_points=True))
    inputs = torch.randn(7, 64), torch.randn(1, 16)
    model.check(inputs, on_arm(model, *inputs)(*inputs))


def test_rounding_and_tables():
    first = Contraction(torch.randint(-128, 128, (40, 30)), 1 / 64).module("qat", SOURCE, RESULT)
    x = SOURCE.values(SOURCE.random_codes(50, 30))
    x[0, :4] = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e-42])
    fast = on_arm(lambda x: Grid(1 / 128, 128).quantize((first(x) / 99).tanh(), "qat"), x)
    assert fast(x).unique().numel() > 50


def test_three_bytes_from_a_wide_fixed_point_sum():
    wide, narrow = Grid(1 / 997, 0, -32768, 32767), Grid(0.3)

    def model(x, y):
        total = wide.quantize(x, "qat") + wide.quantize(y, "qat")
        return narrow.quantize(total, "converted").int_repr()

    x, y = torch.tensor([1.0, 20, 30]), torch.tensor([2.0, 1, 3])
    fast = on_arm(model, x, y, requantize="integer")
    assert fast(x, y).tolist() == [10, 70, 110]


def test_float_attention_at_run_time_sizes():
    def model(x):
        attended = F.scaled_dot_product_attention(x, x, x)
        return F.gelu(F.layer_norm(attended, (20,)))

    shapes = Shapes((2, "length", 20), length=40)
    fast = on_arm(model, *shapes.draw(length=5), **shapes.options)
    for length in (1, 3, 37):
        (x,) = shapes.draw(length=length)
        torch.testing.assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)


def test_each_architecture_takes_its_own_code(tmp_path):
    def save(*targets):
        qt.compile(torch.relu, (torch.zeros(4),), target=targets).save(tmp_path / "model.qtm")
        return tmp_path / "model.qtm"

    both = save("cpu:generic", arm.NEON)
    assert qt.load(both).target == "cpu:generic"
    profile = arm.qt_run(both, "--info", "--profile")
    assert "target: cpu:neon" in profile.stdout
    assert " total " in profile.stdout

    assert "cpu:generic needs x86-64" in arm.qt_run(save("cpu:generic"), "--bench").stderr
    assert "needs dotprod" in arm.qt_run(save(arm.NEON), "--bench", cpu="cortex-a72").stderr
    with pytest.raises(qt.LoadError, match="cpu:neon needs neon dotprod"):
        qt.load(save(arm.NEON))


def test_a_core_without_i8mm_falls_back_to_neon(tmp_path):
    def run_on(cpu, *targets):
        qt.compile(torch.relu, (torch.zeros(4),), target=targets).save(tmp_path / "model.qtm")
        return arm.qt_run(tmp_path / "model.qtm", "--info", "--profile", cpu=cpu)

    for target, cpu in arm.CORES.items():
        profile = run_on(cpu, arm.NEON, arm.I8MM)
        assert f"target: {target}" in profile.stdout
        assert " total " in profile.stdout
    assert "cpu:i8mm needs i8mm" in run_on(arm.CORES[arm.NEON], arm.I8MM).stderr
