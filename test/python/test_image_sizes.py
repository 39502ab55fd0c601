"""Resizes, padding and skip connections, over a height and a width of any size."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.families import assert_equal, check_each, together
from support.running import WIDEST_TARGET, trace
from support.sizes import Shapes, every_model

SHAPES = Shapes((1, 2, "height", "width"), height=64, width=50)


def resize(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def to_own_size(mode, **options):
    return lambda x: F.interpolate(F.max_pool2d(x, 3), x.shape[2:], mode=mode, **options)


def check_at_each_size(ops, check):
    model = together(ops)
    fast = SHAPES.compile(model, SHAPES.draw(height=12, width=9), targets=[WIDEST_TARGET])
    inputs = SHAPES.draw(height=7, width=18)
    check_each(check, ops, fast(*inputs), model(*inputs))
    for height in range(4, 65):
        inputs = SHAPES.draw(height=height, width=4 + height % 47)
        check_each(check, ops, every_model(fast)[1](*inputs), model(*inputs))


def test_rearrangements():
    ops = {
        "nearest": resize("nearest", scale_factor=1.5),
        "shrunk": resize("nearest", scale_factor=0.375),
        "to_a_fixed_size": resize("nearest", size=(21, 10)),
        "to_own_size": to_own_size("nearest"),
        "by_a_pitch_that_rounds_down": resize("nearest", scale_factor=(41, 1)),
        "flip": lambda x: x.flip(2, 3),
        "roll": lambda x: x.roll((-9, 5), (2, 3)),
        **{
            mode: lambda x, mode=mode: F.pad(x, (1, 3, 2, 0), mode)
            for mode in ("reflect", "replicate", "circular")
        },
    }
    check_at_each_size(ops, assert_equal)


def test_interpolations():
    ops = {
        "bilinear": resize("bilinear", scale_factor=2),
        "aligned": resize("bilinear", scale_factor=2, align_corners=True),
        "halved": resize("bilinear", scale_factor=0.5),
        "to_a_fixed_size": resize("bilinear", size=(1, 33), align_corners=True),
        "to_own_size": to_own_size("bilinear"),
        "bicubic": to_own_size("bicubic"),
    }
    # Both round each position, of up to 64, to f32, and neighbours differ by up to about 6.
    check_at_each_size(ops, lambda a, b: torch.testing.assert_close(a, b, rtol=0, atol=64 * 6e-7))


def test_a_resize_stores_nothing_for_each_pixel(tmp_path):
    x = torch.randn(1, 1, 270, 480)
    qt.compile(resize("bilinear", scale_factor=2), (x,)).save(tmp_path / "model.qtm")
    assert (tmp_path / "model.qtm").stat().st_size < x.numel()


class UNet(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.join = join
        self.up = nn.ConvTranspose2d(2, 2, 2, 2).requires_grad_(False)
        self.mix = nn.Conv2d(4, 2, 3, padding=1).requires_grad_(False)

    def forward(self, x, depth=2):
        if depth == 0:
            return x
        inner = self.up(self(F.max_pool2d(x, 2), depth - 1))
        return self.mix(self.join(x, inner))


def centre_and_join(skip, x):
    rows, columns = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
    amounts = [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
    return torch.cat([skip, F.pad(x, amounts)], 1)


JOINS = {
    "cat": lambda skip, x: torch.cat([x, skip], 1),
    "add": lambda skip, x: (x + skip).repeat(1, 2, 1, 1),
    "copy": lambda skip, x: torch.empty_like(skip).copy_(x).repeat(1, 2, 1, 1),
    "add_in_place": lambda skip, x: x.add_(skip).repeat(1, 2, 1, 1),
}


@pytest.mark.parametrize("join", JOINS)
def test_a_u_net_holds_for_multiples_of_its_stride(join):
    model = UNet(JOINS[join])
    fast = SHAPES.compile(model, SHAPES.draw(height=8, width=12), targets=[WIDEST_TARGET])
    wanted = "holds only where axis 'height' is a multiple of 4 and axis 'width' is a multiple of 4"
    for own in every_model(fast):
        for height, width in [(10, 8), (8, 13)]:
            with pytest.raises(ValueError, match=wanted):
                own(*SHAPES.draw(height=height, width=width))
    inputs = SHAPES.draw(height=20, width=4)
    torch.testing.assert_close(fast(*inputs), model(*inputs))


def test_a_u_net_that_pads_holds_for_all_sizes():
    model = UNet(centre_and_join)
    fast = SHAPES.compile(model, SHAPES.draw(height=8, width=12), targets=[WIDEST_TARGET])
    for height, width in [(4, 5), (7, 10), (13, 8)]:
        inputs = SHAPES.draw(height=height, width=width)
        torch.testing.assert_close(fast(*inputs), model(*inputs))


def test_windows_must_fit():
    def model(x):
        return F.pixel_unshuffle(x, 2), x.view(2, x.size(2) // 3, 3, x.size(3)).sum(2)

    inputs = SHAPES.draw(height=12, width=4)
    fast = qt.compile(trace(model, *inputs), inputs, **SHAPES.options)
    inputs = SHAPES.draw(height=18, width=6)
    torch.testing.assert_close(fast(*inputs), model(*inputs))
    with pytest.raises(ValueError, match=r"'height' is a multiple of 6 and .* is a multiple of 2"):
        fast(*SHAPES.draw(height=8, width=6))


def test_sizes_that_never_agree_are_refused_when_compiling():
    inputs = SHAPES.draw(height=2, width=4)
    model = trace(lambda x: x + x[:, :, 1:], *inputs)
    with pytest.raises(qt.CompileError, match="height"):
        qt.compile(model, inputs, **SHAPES.options)
