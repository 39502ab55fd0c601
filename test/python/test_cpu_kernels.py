"""Each way of speeding up a CPU kernel, on odd shapes and extreme codes, against exact sums."""

import random

import pytest
import torch

import qtensor as qt
from support.grids import Grid, assert_faithful
from support.layers import Contraction
from support.running import Everywhere, assert_same_bits, run_everywhere
from support.sizes import Shapes

SOURCE = Grid(1 / 8, 77)
# The second of each lets any machine show the IR of the first.
AVX2, AVX512 = ("cpu:avx2", "cpu:generic"), ("cpu:avx512vnni", "cpu:generic")


def draw(kind, seed):
    generator = random.Random(f"{kind} {seed}")
    torch.manual_seed(generator.getrandbits(32))
    return generator


def extreme_codes(*shape):
    """Codes of which most are 0 or 255."""
    codes = SOURCE.random_codes(*shape)
    return torch.where(torch.rand(shape) < 0.8, 255 * torch.randint(2, shape), codes)


def check_exact(layer, codes, marker, target=AVX2, source=SOURCE):
    """Checks that the code for `target` has `marker`, and that all targets give the exact sums."""
    model, x = layer.module("qat", source, None), source.values(codes)
    assert marker in qt.compile(model, (x,), target=target).mlir("target", weights=False)
    actual = run_everywhere(model, x, cuda_targets=())
    assert torch.equal(actual, layer.exact(source.exact(codes)).float())


# Only Winograd's method transforms the sums of a layer with no rows to fuse.
WINOGRAD = "arith.shrsi"


@pytest.mark.parametrize("seed", range(10))
def test_winograd(seed):
    pick = draw("winograd", seed)
    inputs, outputs = pick.choice([32, 33, 47, 64]), pick.choice([31, 32, 48, 61])
    weights = torch.randint(-128, 128, (outputs, inputs, 3, 3))
    weights[::5] = torch.where(weights[::5] < 0, -128, 127)
    layer = Contraction(weights, 1 / 64, padding=(pick.randint(0, 2), pick.randint(0, 2)))
    shape = (pick.randint(1, 3), inputs, pick.randint(9, 23), pick.randint(9, 23))
    check_exact(layer, extreme_codes(*shape), WINOGRAD)


@pytest.mark.parametrize("channels", [114, 115, 116])
@pytest.mark.parametrize("weight", [127, -128])
def test_winograd_at_the_most_that_large_patches_can_sum(channels, weight):
    # 9 * 255 * 128 * 114.2 is 2^25.
    layer = Contraction(torch.full((16, channels, 3, 3), weight), 1 / 64)
    check_exact(layer, torch.full((1, channels, 14, 14), 255), WINOGRAD)


@pytest.mark.parametrize("seed", range(4))
def test_winograd_on_wide_registers(seed):
    pick = draw("wide winograd", seed)
    inputs, outputs = pick.choice([64, 65, 79]), pick.choice([63, 64, 96])
    layer = Contraction(torch.randint(-128, 128, (outputs, inputs, 3, 3)), 1 / 64, padding=1)
    shape = (pick.randint(1, 2), inputs, pick.randint(25, 32), pick.randint(25, 32))
    check_exact(layer, extreme_codes(*shape), WINOGRAD, AVX512)


@pytest.mark.parametrize(("target", "top"), [(AVX2, 327), (AVX2, 328), (AVX512, 8191)])
def test_winograd_on_words(target, top):
    # These are the largest codes that large and small patches take, and one more.
    layer = Contraction(torch.randint(-9, 10, (64, 64, 3, 3)), 1 / 64, padding=1)
    codes = top * (2 * torch.randint(2, (4, 64, 17, 18)) - 1)
    check_exact(layer, codes, WINOGRAD, target, Grid(1 / 8, 0, -top, top))


def test_winograd_with_weights_of_nine_bits():
    weights = torch.where(torch.rand(32, 32, 3, 3) < 0.9, 127, -128)
    layer = Contraction(weights, 1 / 64, zero_point=-128)
    check_exact(layer, extreme_codes(1, 32, 14, 14), WINOGRAD)


def test_winograd_at_run_time_sizes():
    layer = Contraction(torch.randint(-128, 128, (40, 35, 3, 3)), 1 / 64, padding=1)
    shapes = Shapes(("batch", 35, "height", "width"), batch=3, height=40, width=40)
    model, examples = layer.module("qat", SOURCE, None), shapes.draw(batch=2, height=4, width=5)
    assert WINOGRAD in qt.compile(model, examples, target=AVX2, **shapes.options).mlir("target")
    fast = shapes.compile(model, examples, cuda_targets=())
    for batch, height, width in [(1, 1, 1), (0, 5, 5), (3, 2, 7), (2, 21, 18), (1, 40, 3)]:
        codes = extreme_codes(batch, 35, height, width)
        assert torch.equal(fast(SOURCE.values(codes)), layer.exact(SOURCE.exact(codes)).float())


@pytest.mark.parametrize("seed", range(12))
def test_steps_that_share_words(seed):
    # The spread decides how many steps share a word, and the outliers overflow it.
    pick = draw("words", seed)
    depth, outputs = pick.choice([13, 31, 48, 100, 259]), pick.choice([7, 16, 23, 50])
    taps = pick.choice([(), (), (2, 3)])
    weights = torch.randn(outputs, depth, *taps) * [4, 9, 14, 20][seed % 4]
    outliers = torch.rand(weights.shape) < 0.002
    weights = torch.where(outliers, weights.sign() * 200, weights).round().clamp(-128, 127)
    # Each of these rows gives one output its highest or its lowest sum.
    codes = 255 * torch.cat([weights > 0, weights < 0]).long()
    check_exact(Contraction(weights, 1 / 64), codes, "qtexec.pair_dot")


@pytest.mark.parametrize("rows", [1, 9, 70])
def test_prefetched_weights(rows):
    weights = torch.randint(-40, 41, (301, 803))
    check_exact(Contraction(weights, 1 / 64), extreme_codes(rows, 803), "memref.prefetch")


@pytest.mark.parametrize("seed", range(6))
def test_depthwise_sums_in_floats(seed):
    pick = draw("depthwise", seed)
    channels, taps = pick.choice([8, 17, 40]), pick.choice([3, 5, 7])
    weights = torch.where(torch.rand(channels, 1, taps, taps) < pick.random(), 127, -128)
    attributes = {"stride": pick.randint(1, 2), "padding": pick.randint(0, 3)}
    layer = Contraction(weights, 1 / 64, groups=channels, **attributes)
    codes = extreme_codes(2, channels, pick.randint(7, 12), pick.randint(7, 20))
    check_exact(layer, codes, "arith.uitofp")


@pytest.mark.parametrize("seed", range(10))
def test_depthwise_dots(seed):
    pick = draw("depthwise dots", seed)
    channels = pick.choice([16, 32, 40, 75, 128])
    taps = [(3, 3), (5, 5), (7, 7), (2, 4), (6, 1), (1, 3), (9,), (2,), (3, 2, 3), (3, 3)][seed]
    weights = torch.randint(-128, 128, (channels, 1, *taps))
    weights[::3] = torch.where(weights[::3] < 0, -128, 127)
    attributes = {name: pick.randint(1, 2) for name in ("stride", "dilation", "padding")}
    layer = Contraction(weights, 1 / 64, groups=channels, **attributes)
    sizes = [2 * size + pick.randint(0, 12) for size in taps]
    check_exact(layer, extreme_codes(2, channels, *sizes), "qtexec.dot", AVX512)


def test_depthwise_dots_at_run_time_sizes():
    layer = Contraction(torch.randint(-128, 128, (48, 1, 3, 3)), 1 / 64, groups=48, padding=1)
    shapes = Shapes(("batch", 48, "height", "width"), batch=3, height=20, width=20)
    model, examples = layer.module("qat", SOURCE, None), shapes.draw(batch=2, height=4, width=5)
    text = qt.compile(model, examples, target=AVX512, **shapes.options).mlir("target")
    assert "qtexec.dot" in text
    fast = shapes.compile(model, examples, cuda_targets=())
    for batch, height, width in [(1, 1, 1), (0, 5, 5), (3, 2, 7), (2, 19, 18), (1, 20, 3)]:
        codes = extreme_codes(batch, 48, height, width)
        assert torch.equal(fast(SOURCE.values(codes)), layer.exact(SOURCE.exact(codes)).float())


@pytest.mark.parametrize("length", [5, 8, 17, 24, 37, 70])
@pytest.mark.parametrize(
    ("zero_point", "low", "high"), [(0, 0, 255), (255, 0, 255), (9, 3, 100), (0, -2047, 30000)]
)
def test_saturating_packs(length, zero_point, low, high):
    grid = Grid(0.5, zero_point, low, high)
    large = [2.0**power + offset for power in (7, 14, 15, 30, 31, 100) for offset in (-1, 0, 1)]
    values = torch.tensor([0.25, 0.75, 1.25, torch.inf, *large])
    x = torch.cat([values, -values, 100 * torch.randn(length * 12 - 2 * len(values))])
    fast = Everywhere(lambda x: grid.quantize(x, "qat"), (x[:length],), cuda_targets=())
    for part in x.split(length):
        assert_faithful(fast(part), part.double(), grid)
    assert torch.equal(
        grid.codes(fast(torch.full((length,), torch.nan))), torch.full((length,), low)
    )


@pytest.mark.parametrize("seed", range(6))
def test_tables_in_an_epilogue(seed):
    pick = draw("tables", seed)
    middle = Grid(1 / 16, pick.randint(0, 30), 0, [255, 255, 200, 127, 100, 31][seed])
    result = Grid(1 / 256)
    layer = Contraction(torch.randint(-9, 10, (pick.choice([8, 16, 41]), 20)), 1 / 64)
    first = layer.module("qat", SOURCE, middle)
    x = SOURCE.values(SOURCE.random_codes(pick.choice([131, 200]), 20))

    def model(x):
        return result.quantize(first(x).sigmoid(), "qat")

    assert "qtexec.lookup" in qt.compile(model, (x,), target=AVX2).mlir("target")
    inner = middle.exact(middle.codes(qt.compile(first, (x,), target="reference")(x)))
    assert_faithful(run_everywhere(model, x, cuda_targets=()), inner.sigmoid(), result)


@pytest.mark.parametrize("short", [2, 3, 4, 5])
def test_transpositions_of_a_short_axis(short):
    def model(planes, pairs):
        codes = SOURCE.quantize(planes, "qat")
        return planes.mT.contiguous(), codes.mT.contiguous(), pairs.transpose(0, 1).contiguous()

    def make(length):
        shapes = (2, short, length), (length, 3, short)
        return tuple(SOURCE.values(SOURCE.random_codes(*shape)) for shape in shapes)

    shapes = Shapes((2, short, "length"), ("length", 3, short), length=70)
    fast = Everywhere(model, make(9), cuda_targets=(), **shapes.options)
    for length in (1, 7, 16, 33, 70):
        assert_same_bits(fast(*(inputs := make(length))), model(*inputs))
    assert_same_bits(run_everywhere(model, *(inputs := make(67)), cuda_targets=()), model(*inputs))


@pytest.mark.parametrize("kernel", [1, 3])
def test_long_kernels_in_slices(kernel, tmp_path):
    # Some 40 and 370 million products, which the pool cuts into a few slices and into the most.
    layer = Contraction(torch.randint(-8, 8, (100, 96, kernel, kernel)), 1 / 64)
    codes = extreme_codes(2, 96, 47, 47)
    x, expected = SOURCE.values(codes), layer.exact(SOURCE.exact(codes)).float()
    qt.compile(layer.module("qat", SOURCE, None), (x,)).save(tmp_path / "model.qtm")
    for threads in (2, 3, 7):
        fast = qt.load(tmp_path / "model.qtm", threads=threads)
        # Each sign leaves other values in the arena, so a slice that is skipped shows.
        for _ in range(5):
            fast(-x)
            assert torch.equal(fast(x), expected)
