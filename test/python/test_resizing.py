"""Each of PyTorch's kernels for resizing has its own idea of which inputs an output reads."""

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.grids import Grid
from support.running import assert_same_bits, interpret

# The first two keep a size of 9, or double it.
FACTORS = (1.1, 2.1, 0.7, 1.5)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("shape", [(9,), (5, 9), (130, 9), (2, 5, 9)], ids=str)
def test_nearest(mode, shape):
    def resize(x):
        rest = len(shape) - 1
        results = [F.interpolate(x, scale_factor=factor, mode=mode) for factor in FACTORS]
        results.append(F.interpolate(x, scale_factor=(2.0,) * rest + (1.1,), mode=mode))
        # Here the middle output lies on the border of two inputs.
        pair = x[..., :2].contiguous()
        return results + [F.interpolate(pair, (*shape[:-1], n), mode=mode) for n in (41, 141)]

    def model(x):
        codes = [] if len(shape) == 1 else resize(Grid(1 / 32, 128).quantize(x, "converted"))
        return resize(x) + [q.dequantize() for q in codes]

    x = torch.randn(1, 4, *shape)
    assert_same_bits(interpret(model, x), model(x))


def test_weighted_resize_by_a_factor_that_keeps_the_size():
    def model(x):
        q = Grid(1 / 32, 128).quantize(x, "converted")
        return (
            F.interpolate(x, scale_factor=1.1, mode="bilinear"),
            F.interpolate(x, scale_factor=1.1, mode="bicubic"),
            F.interpolate(q, scale_factor=1.1037, mode="bilinear").dequantize(),
            F.interpolate(q, scale_factor=(1.1037, 1.5071), mode="bilinear").dequantize(),
        )

    x = torch.randn(1, 2, 5, 5)
    torch.testing.assert_close(interpret(model, x), model(x))


def test_nearest_that_depends_on_the_layout_is_refused():
    def resize(x, factor):
        return F.interpolate(x.permute(0, 3, 1, 2) + 1, scale_factor=factor)

    x = torch.randn(1, 130, 9, 4)
    assert torch.equal(interpret(lambda x: resize(x, 1.5), x), resize(x, 1.5))
    with pytest.raises(qt.CompileError, match="depends on the layout"):
        interpret(lambda x: resize(x, 1.1), x)
