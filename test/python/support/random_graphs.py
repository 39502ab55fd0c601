"""A seeded generator of quantized graphs, each of whose layers runs from quantizer to quantizer."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from support import random_layers as layers
from support.grids import Grid, assert_faithful

CODES = ((0, 255), (0, 255), (-128, 127), (-128, 127), (0, 127), (0, 15), (-8, 7), (0, 1))
WIDE_CODES = ((0, 1023), (-32768, 32767))
MAX_ELEMENTS = 12_000


@dataclass
class Node:
    """A quantized tensor: a function of earlier nodes, or with no operands, an input."""

    description: str
    grid: Grid
    # Its value in each of the graph's calls.
    samples: list
    operands: list = field(default_factory=list)
    function: Callable | None = None


def _shape(samples):
    sizes = zip(*(x.shape for x in samples), strict=True)
    return tuple(own[0] if len(set(own)) == 1 else None for own in sizes)


def _chain(first, *rest):
    def function(*xs):
        y = first(*xs)
        for step in rest:
            y = step(y)
        return y

    return function


class RandomGraph:
    """`calls` are tuples of inputs, which differ in their dynamic sizes if there are any."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        torch.manual_seed(seed)
        self.allows_float = rng.random() < 0.7
        self.options = {"requantize": "float" if self.allows_float else "integer"}
        self.calls = self._draw_calls()
        self.nodes = []
        for samples in zip(*self.calls, strict=True):
            self._add("input", list(samples), CODES)
        count = len(self.nodes) + rng.randint(2, 5)
        while len(self.nodes) < count:
            self._try_layer()
        used = {operand for node in self.nodes for operand in node.operands}
        self.outputs = [n for n in range(count) if n not in used or rng.random() < 0.1]

    def __str__(self):
        lines = [
            f"{index}: {node.description} of {node.operands} is {_shape(node.samples)}, {node.grid}"
            for index, node in enumerate(self.nodes)
        ]
        return "\n".join([*lines, f"returns {self.outputs}, with {self.options}"])

    def _draw_calls(self):
        rng, shape = self.rng, [MAX_ELEMENTS]
        while torch.Size(shape).numel() > MAX_ELEMENTS // 3:
            shape = rng.choices(layers.SIZES, k=rng.choice([1, 2, 3, 3, 4, 4, 4, 5]))
        axes = rng.sample(range(len(shape)), min(len(shape), rng.choice([0, 0, 1, 1, 2])))
        # A trace cannot tell a dynamic size of 1 from one that broadcasts.
        sizes = {axis: [max(shape[axis], 2)] for axis in axes}
        for own in sizes.values():
            own += [own[0] + rng.randint(1, 6), rng.randint(1, own[0] - 1)]
        count = rng.choice([1, 1, 2])
        if axes:
            names = [f"größe{axis}" if axis in axes else None for axis in range(len(shape))]
            bounds = {names[axis]: sizes[axis][1] + rng.choice([0, 100]) for axis in axes}
            self.options |= {"names": [names] * count, "dynamic": bounds}
        calls = []
        for call in range(3 if axes else 1):
            own = [sizes[axis][call] if axis in axes else n for axis, n in enumerate(shape)]
            calls.append(tuple(torch.randn(own) for _ in range(count)))
        return calls

    def _add(self, description, samples, codes, operands=(), function=None):
        values = torch.cat([x.flatten() for x in samples] + [torch.tensor([0.25])])
        grid = Grid.covering(values, *self.rng.choice(codes))
        kept = self.nodes[operands[0]].grid if operands else grid
        if (kept.low, kept.high) in codes and self.rng.random() < 0.2:
            grid = kept
        samples = [grid.quantize(x.float(), "qat") for x in samples]
        self.nodes.append(Node(description, grid, samples, list(operands), function))

    def _try_layer(self):
        rng, last = self.rng, len(self.nodes) - 1
        operands = [last if rng.random() < 0.8 else rng.randint(0, last)]
        kinds = layers.INTEGER_LAYERS + (layers.FLOAT_LAYERS if self.allows_float else ())
        if rng.random() < 0.3:
            shapes = [[x.shape for x in node.samples] for node in self.nodes]
            alike = [n for n, own in enumerate(shapes) if own == shapes[operands[0]]]
            operands.append(rng.choice(alike))
            kinds = layers.JOINS
        kind = rng.choice(kinds)
        before, after = (rng.choices(layers.VIEWS, k=rng.choice([0, 0, 1, 2])) for _ in range(2))
        if len(operands) > 1:
            before = []
        chosen = [*before, kind, *after]
        steps = []
        arguments = list(zip(*(self.nodes[n].samples for n in operands), strict=True))
        for draw in chosen:
            step = draw(layers.Draw(rng, _shape([xs[0] for xs in arguments])))
            if step is None:
                return
            try:
                arguments = [(step(*(x.double() for x in xs)),) for xs in arguments]
            except RuntimeError:  # A window does not fit.
                return
            if any(not 0 < y.numel() <= MAX_ELEMENTS or not y.dim() for (y,) in arguments):
                return
            steps.append(step)
        activation = rng.choice(layers.ACTIVATIONS)
        samples = [activation(y) for (y,) in arguments]
        # The rounding of a float op would show on a wide grid.
        codes = CODES if kind in layers.FLOAT_LAYERS or rng.random() < 0.9 else WIDE_CODES
        description = ", ".join(draw.__name__.removeprefix("draw_") for draw in chosen)
        self._add(description, samples, codes, operands, _chain(*steps, activation))

    def every_node(self, *inputs):
        values = []
        for index, node in enumerate(self.nodes):
            operands = [values[n] for n in node.operands]
            value = node.function(*operands) if operands else inputs[index]
            values.append(node.grid.quantize(value, "qat"))
        return tuple(values)

    def model(self, *inputs):
        values = self.every_node(*inputs)
        return tuple(values[index] for index in self.outputs)

    def assert_faithful(self, inputs, values):
        """Checks each of `values` against PyTorch in float64, on the values of its operands."""
        exact = [n.grid.exact(n.grid.codes(x)) for n, x in zip(self.nodes, values, strict=True)]
        for index, node in enumerate(self.nodes):
            operands = [exact[n] for n in node.operands]
            expected = node.function(*operands) if operands else inputs[index].double()
            assert_faithful(values[index], expected, node.grid, f"node {index}")
