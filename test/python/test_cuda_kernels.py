"""Each kind of CUDA kernel, on the software GPU, against the interpreter and exact arithmetic."""

import pytest
import torch

from support import cuda
from support.grids import Grid, assert_faithful
from support.layers import Contraction
from support.running import Everywhere, batched
from test_layers import CHANNELS, Draw

# On and around the widths of copies, of tensor-core instructions and of a block's tile.
WIDE_CHANNELS = (4, 12, 16, 24, 32, 40, 63, 64, 72, 96, 129)
# Between them, these have signed and unsigned codes.
STATES = ("qat", "reference")


def on_gpus(model, *inputs, **options):
    return Everywhere(model, inputs, (), cuda.CUDA_TARGETS, strict=True, **options)


def symmetric(draw, *shape, **attributes):
    """A layer whose weights have no zero point, and so fit the bytes that tensor cores take."""
    layer = draw.contraction(*shape, **attributes)
    return Contraction(layer.codes, layer.scale, 0, layer.bias, layer.relu, **attributes)


def check_layer(draw, layer, shape, *, bound=None, residual=False, **options):
    """Checks `layer` between quantizers, and returns its PTX for each target.

    Tiles are chosen for the `bound` of a dynamic batch, so a few rows can test those of many.
    """
    source = draw.grid()
    codes = draw.codes(source, *shape)
    exact = layer.exact(source.exact(codes))
    result = Grid.covering(exact, *draw.code_range())
    model, inputs = layer.module(draw.state, source, result), [source.values(codes)]
    if residual:
        model = AddResidual(model, result, draw.state)
        inputs.append(result.values(draw.codes(result, *exact.shape)))
    if bound:
        options |= batched(*inputs, bound=bound)

    fast = on_gpus(model, *inputs, **options)
    actual = fast(*inputs)
    if not residual:
        assert_faithful(actual, exact, result)
    if bound:
        rows = draw.randint(1, max(1, shape[0] // 2))
        assert torch.equal(fast(*(x[:rows] for x in inputs)), actual[:rows])
    return fast.ptx


class AddResidual(torch.nn.Module):
    def __init__(self, layer, grid, state):
        super().__init__()
        self.layer, self.grid, self.state = layer, grid, state

    def forward(self, x, shortcut):
        total = self.layer(x) + self.grid.quantize(shortcut, self.state)
        coarser = Grid(1.7 * self.grid.scale, self.grid.low, self.grid.low, self.grid.high)
        return coarser.quantize(total.relu(), self.state)


def check_on_tensor_cores(*arguments, **options):
    for target, ptx in check_layer(*arguments, **options).items():
        assert "mma." in ptx, f"{target} does not use tensor cores"


def check_convolution(draw, groups, inputs, outputs, rank=2):
    """`inputs` and `outputs` count the channels of one group."""
    kernel, size, attributes = draw.window(rank)
    make_layer = symmetric if draw.chance(0.5) else Draw.contraction
    layer = make_layer(draw, groups * outputs, inputs, *kernel, groups=groups, **attributes)
    shape = (draw.randint(1, 3), groups * inputs, *size)
    bound = draw.choice([None, 3, 500])
    return check_layer(draw, layer, shape, bound=bound, residual=draw.chance(0.3))


@pytest.mark.parametrize("seed", range(10))
def test_convolution(seed):
    draw = Draw("cuda conv", seed, STATES)
    channels = WIDE_CHANNELS if seed % 3 else CHANNELS
    rank = {8: 1, 9: 3}.get(seed, 2)
    check_convolution(draw, 1, draw.choice(channels), draw.choice(channels), rank)


@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(2, 16, 24), (3, 4, 8), (5, 3, 7)])
def test_grouped_convolution(groups, inputs, outputs):
    check_convolution(Draw("cuda grouped", groups, STATES), groups, inputs, outputs)


@pytest.mark.parametrize(("channels", "multiplier"), [(3, 1), (17, 1), (24, 1), (8, 2)])
def test_depthwise_convolution(channels, multiplier):
    check_convolution(Draw("cuda depthwise", channels, STATES), channels, 1, multiplier)


@pytest.mark.parametrize(("stride", "size", "bound"), [(1, 14, None), (2, 15, 64), (1, 7, 64)])
def test_depthwise_convolution_of_a_mobile_network(stride, size, bound):
    draw = Draw("cuda 3x3 depthwise", size, STATES)
    layer = symmetric(draw, 48, 1, 3, 3, groups=48, stride=stride, padding=1)
    check_layer(draw, layer, (2, 48, size, size), bound=bound)


@pytest.mark.parametrize(
    ("kernel", "stride", "outputs", "bound"),
    [(7, 2, 64, None), (7, 2, 64, 4096), (3, 2, 32, 4096), (4, 4, 19, None)],
)
def test_first_layer(kernel, stride, outputs, bound):
    draw = Draw(f"cuda first {bound}", kernel + outputs, STATES)
    layer = symmetric(draw, outputs, 3, kernel, kernel, stride=stride, padding=kernel // 2)
    check_on_tensor_cores(draw, layer, (2, 3, 22, draw.choice([19, 24])), bound=bound)


def test_first_layer_of_one_colour():
    draw = Draw("cuda grey", 0, STATES)
    check_layer(draw, symmetric(draw, 19, 1, 5, 5, padding=2), (2, 1, 22, 19))


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 2048, 40), (3, 4100, 17), (17, 1031, 130), (49, 4608, 64)]
)
def test_long_sum_with_few_rows(rows, depth, columns):
    draw = Draw("cuda split", rows + depth, STATES)
    check_on_tensor_cores(draw, symmetric(draw, columns, depth), (rows, depth), residual=rows == 49)


# The bound of the rows, the depth and the columns, from the smallest tiles to the largest.
TILES = [
    *[(141, 272, 24), (4000, 48, 60), (16000, 272, 24), (4000, 1040, 60), (4000, 1040, 88)],
    *[(16000, 272, 60), (100000, 48, 13), (100000, 272, 24), (100000, 48, 60), (8000, 2064, 60)],
    *[(16000, 272, 88), (100000, 2064, 30), (100000, 272, 60), (100000, 48, 88)],
    *[(100000, 272, 120), (100000, 1040, 250)],
]


@pytest.mark.parametrize(("bound", "depth", "columns"), TILES)
def test_tile(bound, depth, columns):
    draw = Draw("cuda tile", bound + depth + columns, STATES)
    layer, shape = symmetric(draw, columns, depth), (141 if depth < 1000 else 70, depth)
    check_on_tensor_cores(draw, layer, shape, bound=bound, residual=draw.chance(0.3))


@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "stride", "residual"),
    [(64, 64, 3, 1, True), (32, 128, 3, 2, False), (64, 256, 1, 1, True), (144, 24, 1, 1, True)],
)
def test_convolution_of_a_large_batch(inputs, outputs, kernel, stride, residual):
    draw = Draw("cuda batch", inputs + outputs, STATES)
    layer = symmetric(draw, outputs, inputs, kernel, kernel, stride=stride, padding=kernel // 2)
    check_on_tensor_cores(draw, layer, (5, inputs, 7, 9), bound=4096, residual=residual)


def test_static_shape_that_fills_the_gpu():
    draw = Draw("cuda static", 0, STATES)
    check_on_tensor_cores(draw, symmetric(draw, 96, 32, 3, 3, padding=1), (4, 32, 56, 56))


def test_large_matmul_takes_the_widest_instructions():
    weights = torch.randint(-128, 128, (512, 1024), dtype=torch.int8)
    x = torch.randint(-128, 128, (70, 1024), dtype=torch.int8)

    def model(x):
        return torch.nn.functional.linear(x.int(), weights.int())

    fast = on_gpus(model, x, **batched(x, bound=16384))
    assert torch.equal(fast(x), model(x))
    for target, ptx in fast.ptx.items():
        assert ("wgmma.mma_async" if target == "cuda:sm_90" else "mma.sync") in ptx
        assert "cp.async.cg" in ptx


@pytest.mark.parametrize("seed", range(2))
def test_integer_requantizer_in_the_epilogue(seed):
    draw = Draw("cuda integer", seed, STATES)
    layer = symmetric(draw, 40, 24, 3, 3, padding=1)
    shape, bound = (2, 24, 7, 5), (None, 2000)[seed]
    check_on_tensor_cores(draw, layer, shape, bound=bound, residual=seed == 1, requantize="integer")


@pytest.mark.parametrize("bound", [5, 50000])
def test_extreme_sums_are_exact(bound):
    # Sums stay below 2^24, so with steps that are powers of two float32 shows every bit.
    source = Grid(1 / 8)
    layer = Contraction(torch.tensor([-128, 127]).repeat(20)[:, None].repeat(1, 512), 1 / 64)
    codes = torch.full((5, 512), 255)
    codes[1:, ::7] = source.random_codes(4, 74)
    x = source.values(codes)
    fast = on_gpus(layer.module("qat", source, None), x, **batched(x, bound=bound))
    assert torch.equal(fast(x).double(), layer.exact(source.exact(codes)))


@pytest.mark.parametrize("dtypes", [(a, b) for a in "su" for b in "su"], ids="".join)
def test_matmul_of_two_activations(dtypes):
    def draw_codes(sign, *shape):
        info = torch.iinfo(dtype := torch.int8 if sign == "s" else torch.uint8)
        return torch.randint(info.min, info.max + 1, shape, dtype=dtype)

    def model(a, b):
        return a.int() @ b.int().mT

    a, b = draw_codes(dtypes[0], 3, 37, 80), draw_codes(dtypes[1], 3, 21, 80)
    assert torch.equal(on_gpus(model, a, b)(a, b), model(a, b))


def test_a_dynamic_factor_on_either_side_goes_through_shared_memory():
    fixed, varying = (torch.randint(-128, 128, (rows, 64), dtype=torch.int8) for rows in (32, 9))
    options = {"names": [(None, None), ("rows", None)], "dynamic": {"rows": 4096}}
    for model in (lambda a, b: a.int() @ b.int().T, lambda a, b: b.int() @ a.int().T):
        fast = on_gpus(model, fixed, varying, **options)
        assert torch.equal(fast(fixed, varying), model(fixed, varying))
        assert all("cp.async" in ptx for ptx in fast.ptx.values())


def test_hundreds_of_buffers():
    rows = torch.randn(600, 1).unbind()
    fast = Everywhere(lambda *x: torch.stack(x), rows, (), ["cuda:sm_80"])
    assert torch.equal(fast(*rows), torch.stack(rows))
