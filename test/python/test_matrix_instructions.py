"""Random layers on AVX-VNNI, i8mm and AMX give the interpreter's bits, on any machine.

`--layers=FIRST:END` chooses the seeds.
"""

import math
import random
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F

from support import arm, x86
from support.grids import Grid
from support.layers import Contraction
from support.sizes import Shapes

pytestmark = pytest.mark.unsanitized

TARGETS = [x86.emulated(x86.AVX_VNNI), x86.emulated(x86.AMX), arm.I8MM]
TARGETS += [x86.AVX_VNNI] if x86.AVX_VNNI in x86.NATIVE else []
TARGETS += [x86.AMX] if x86.RUNS_AMX_CODE else []

# On both sides of the sizes of each instruction, and of a block of them.
DEPTHS = (1, 3, 4, 5, 7, 8, 9, 24, 32, 60, 63, 64, 65, 96, 128, 131, 200)
COLUMNS = (1, 2, 3, 7, 15, 16, 17, 31, 32, 33, 48, 64, 70)
ROWS = (0, 1, 2, 15, 16, 17, 31, 32, 33, 49, 70)

dequantize = torch.ops.quantized_decomposed.dequantize_per_tensor


@dataclass
class Case:
    """A layer, and the shape of its input. An axis named "rows" takes one of `sizes`."""

    layer: object
    shape: tuple
    sizes: tuple = ROWS


def draw_codes(rng, shape, low, high):
    """Any codes, or mostly the two that make the largest products."""
    if rng.random() < 0.7:
        return torch.randint(low, high + 1, shape)
    largest, other = (low, high) if low < 0 else (high, low)
    return torch.where(torch.rand(shape) < 0.9, largest, other)


def draw_contraction(rng, *shape, **attributes):
    print("weights", shape, attributes)
    layer = Contraction(
        draw_codes(rng, shape, -128, 127),
        (1 + torch.rand(shape[0])) / 100 / math.prod(shape[1:]),
        zero_point=rng.choice([0, 0, 0, 0, 0, 3]),
        bias=rng.choice([None, torch.randn(shape[0])]),
        **attributes,
    )
    weight, steps = layer.weight.float(), (layer.scale, layer.zero_point.clone())
    return lambda x: layer.apply(
        x, torch.fake_quantize_per_channel_affine(weight, *steps, 0, -128, 127), layer.bias
    )


def draw_linear(rng):
    depth = rng.choice(DEPTHS)
    rows = rng.choice([("rows",), ("rows",), (2, "rows"), ("rows", 3)])
    return Case(draw_contraction(rng, rng.choice(COLUMNS), depth), (*rows, depth))


def draw_convolution(rng):
    groups, depth = rng.choice([1, 1, 1, 2, 3]), rng.choice(DEPTHS[:-2])
    taps = rng.choice([(1, 1), (1, 1), (3, 3), (3, 3), (1, 3), (2, 2), (5, 2)])
    stride, dilation = rng.choice([1, 1, 2, (1, 3)]), rng.choice([1, 1, 2])
    reach = [dilation * (size - 1) for size in taps]
    padding = [rng.choice([0, (size + 1) // 2]) for size in reach]
    attributes = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    layer = draw_contraction(rng, groups * rng.choice(COLUMNS), depth, *taps, **attributes)

    least = [max(1, size + 1 - 2 * pad) for size, pad in zip(reach, padding, strict=True)]
    height, width = (size + rng.choice([0, 1, 3, 6, 13, 16]) for size in least)
    shape = [rng.choice([1, 2]), groups * depth, height, width]
    axis = rng.choice([0, 2, 3])
    shape[axis] = "rows"
    sizes = (0, 1, 2, 3, 17) if axis == 0 else [size for size in ROWS if size >= least[axis - 2]]
    return Case(layer, tuple(shape), sizes)


def draw_product_of_activations(rng):
    return Case(lambda x: x @ x.mT, (rng.choice([1, 3]), "rows", rng.choice(DEPTHS)))


def draw_tied_table(rng):
    """A layer whose weights are also an embedding table, which is read in its packed form."""
    words, depth = rng.choice([*COLUMNS, 301]), rng.choice(DEPTHS)
    codes = draw_codes(rng, (words, depth), -128, 127).to(torch.int8)
    print("table", codes.shape)

    def layer(x):
        logits = F.linear(x, dequantize(codes, 1 / 64, 0, -128, 127, torch.int8))
        return torch.cat([logits, F.embedding(logits.argmax(1), codes) / 64], 1)

    return Case(layer, ("rows", depth))


def quantizer_for(values):
    grid = Grid.covering(values)
    return lambda y: grid.quantize(y, "qat")


def draw_epilogue(rng, sums):
    """A function of a layer's results, which are like `sums`."""
    kind = rng.choice(["none", "none", "round", "relu", "table", "residual", "residual"])
    print("epilogue", kind)
    first = quantizer_for(sums)
    if kind == "none":
        return lambda y: y
    if kind == "round":
        return first
    if kind == "relu":
        return lambda y: first(y.relu())
    if kind == "table":
        last = quantizer_for(F.silu(sums))
        return lambda y: last(F.silu(first(y)))
    # A second layer, which reads what the first has written, and adds that.
    width = sums.shape[1 if sums.dim() == 4 else -1]
    attributes = {"padding": (0, 1)} if sums.dim() == 4 else {}
    second = draw_contraction(rng, width, width, *((1, 3) if attributes else ()), **attributes)
    last = quantizer_for(second(first(sums)) + sums)
    return lambda y: last(second(first(y)) + first(y))


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", metafunc.config.getoption("layers"))


def test_layer(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    kinds = [draw_linear, draw_convolution] * 3 + [draw_product_of_activations, draw_tied_table]
    draw = kinds[seed % len(kinds)]
    case = draw(rng)
    shapes = Shapes(case.shape, rows=max(case.sizes))
    example_rows = rng.choice([size for size in case.sizes if size > 1])
    if is_static := rng.random() < 0.5:
        example_rows = rng.randint(max(1, min(case.sizes)), max(case.sizes))
        shapes = Shapes(*shapes.at(rows=example_rows))

    # Codes may be read straight from the caller's memory, which has no room around it.
    dtype = rng.choice([torch.uint8, torch.uint8, torch.int8])
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    zero_point = rng.choice([low, low + 128, rng.randint(low, high)])
    print("input", shapes.shapes, dtype, zero_point)

    def draw_input(rows):
        return draw_codes(rng, shapes.at(rows=rows)[0], low, high).to(dtype)

    def layer(codes):
        return case.layer(dequantize(codes, 1 / 8, zero_point, low, high, dtype))

    example = draw_input(example_rows)
    # The columns of a product of activations are dynamic too, so no layer can follow.
    choose = quantizer_for if draw is draw_product_of_activations else partial(draw_epilogue, rng)
    epilogue = choose(layer(example))
    fast = shapes.compile(
        lambda codes: epilogue(layer(codes)), (example,), targets=TARGETS, cuda_targets=()
    )
    fast(example)
    for rows in [] if is_static else rng.sample(case.sizes, min(5, len(case.sizes))):
        print("rows", rows)
        fast(draw_input(rows))
