"""Random layers on AVX-VNNI, i8mm and AMX give the interpreter's bits, on any machine.

`--layers=FIRST:END` chooses the seeds.
"""

import math
import random
from dataclasses import dataclass

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F

import qtensor as qt
from support import arm, x86
from support.grids import Grid
from support.layers import Contraction
from support.running import Everywhere, trace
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


def draw_size(rng, sizes):
    """Mostly one of the larger half, since small layers keep the vector instructions."""
    return rng.choice(sizes[len(sizes) // 2 :] if rng.random() < 0.85 else sizes)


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
        zero_point=3 if rng.random() < 0.1 else 0,
        bias=rng.choice([None, torch.randn(shape[0])]),
        **attributes,
    )
    weight, steps = layer.weight.float(), (layer.scale, layer.zero_point.clone())
    return lambda x: layer.apply(
        x, torch.fake_quantize_per_channel_affine(weight, *steps, 0, -128, 127), layer.bias
    )


def draw_linear(rng):
    depth = draw_size(rng, DEPTHS)
    rows = rng.choice([("rows",), ("rows",), (2, "rows"), ("rows", 3)])
    return Case(draw_contraction(rng, draw_size(rng, COLUMNS), depth), (*rows, depth))


def draw_convolution(rng):
    groups, depth = rng.choice([1, 1, 1, 2, 3]), draw_size(rng, DEPTHS[:-1])
    taps = rng.choice([(1, 1), (1, 1), (3, 3), (3, 3), (1, 3), (2, 2), (5, 2)])
    stride, dilation = rng.choice([1, 1, 2, (1, 3)]), rng.choice([1, 1, 2])
    reach = [dilation * (size - 1) for size in taps]
    padding = [rng.choice([0, (size + 1) // 2]) for size in reach]
    attributes = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    layer = draw_contraction(rng, groups * draw_size(rng, COLUMNS), depth, *taps, **attributes)

    least = [max(1, size + 1 - 2 * pad) for size, pad in zip(reach, padding, strict=True)]
    height, width = (size + rng.choice((0, 1, 3, 4, 6, 6, 13, 16)) for size in least)
    shape = [rng.choice([1, 2]), groups * depth, height, width]
    axis = rng.choice([0, 2, 3])
    shape[axis] = "rows"
    sizes = (0, 1, 2, 3, 17) if axis == 0 else [size for size in ROWS if size >= least[axis - 2]]
    return Case(layer, tuple(shape), sizes)


def draw_product_of_activations(rng):
    return Case(lambda x: x @ x.mT, (rng.choice([1, 3]), "rows", draw_size(rng, DEPTHS)))


def draw_tied_table(rng):
    """A layer whose weights are also an embedding table, which is read in its packed form."""
    words, depth = draw_size(rng, (*COLUMNS, 301)), draw_size(rng, DEPTHS)
    codes = draw_codes(rng, (words, depth), -128, 127).to(torch.int8)
    print("table", codes.shape)

    def layer(x):
        logits = F.linear(x, dequantize(codes, 1 / 64, 0, -128, 127, torch.int8))
        return torch.cat([logits, F.embedding(logits.argmax(1), codes) / 512], 1)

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


class RandomLayer:
    """A model, its example, and the inputs of its calls."""

    def __init__(self, seed):
        rng = random.Random(seed)
        torch.manual_seed(seed)
        kinds = [draw_linear, draw_convolution] * 3 + [draw_product_of_activations, draw_tied_table]
        draw = kinds[seed % len(kinds)]
        case = draw(rng)
        self.shapes = Shapes(case.shape, rows=max(case.sizes))
        sizes = [draw_size(rng, case.sizes[2:]), *rng.sample(case.sizes, 5)]
        if rng.random() < 0.5:
            sizes = [draw_size(rng, range(max(1, case.sizes[0]), case.sizes[-1] + 1))]
            self.shapes = Shapes(*self.shapes.at(rows=sizes[0]))

        dtype = rng.choice([torch.uint8, torch.uint8, torch.int8])
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        grid = Grid(1 / 8, rng.choice([low, low + 128, rng.randint(low, high)]), low, high)
        # Codes may be read straight from the caller's memory, which has no room around it.
        takes_codes = rng.random() < 0.3
        codes = [draw_codes(rng, self.shapes.at(rows=rows)[0], low, high) for rows in sizes]
        self.inputs = [x.to(dtype) if takes_codes else grid.values(x) for x in codes]
        print("input", self.shapes.shapes, self.inputs[0].dtype, grid, "rows", sizes)

        def layer(x):
            if takes_codes:
                return case.layer(dequantize(x, grid.scale, grid.zero_point, low, high, dtype))
            return case.layer(grid.quantize(x, "qat"))

        sums = layer(self.inputs[0])
        # The columns of a product of activations may be dynamic, so no layer can follow.
        is_last = draw is draw_product_of_activations
        epilogue = quantizer_for(sums) if is_last else draw_epilogue(rng, sums)
        self.example = (self.inputs[0],)
        self.model = trace(lambda x: epilogue(layer(x)), *self.example)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("layers"))


def test_layer(seed):
    layer = RandomLayer(seed)
    fast = Everywhere(layer.model, layer.example, TARGETS, (), **layer.shapes.options)
    for x in layer.inputs:
        fast(x)


@pytest.mark.parametrize(("target", "instruction"), [(x86.AMX, "tdpbusd"), (arm.I8MM, "usmmla")])
def test_many_of_the_layers_use_the_instruction(target, instruction):
    def uses_it(layer):
        fast = qt.compile(layer.model, layer.example, target=target, **layer.shapes.options)
        return instruction in fast.mlir("target", weights=False)

    assert sum(uses_it(RandomLayer(seed)) for seed in range(8)) >= 3
