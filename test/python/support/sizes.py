"""Inputs with dynamic axes, and the two routes by which a model gets them."""

import torch
from torch import nn

from support.running import Everywhere, assert_same_bits, interpret, trace

# On both sides of every width of a vector, a tile or a block of partial sums.
LENGTHS = (33, 1, 70, 2, 7, 8, 9, 15, 16, 17, 31, 32, 63, 64, 65)


class _Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Shapes:
    """The shapes of a model's inputs, in which a name stands for a size up to its bound."""

    def __init__(self, *shapes, **bounds):
        self.shapes = shapes
        names = [tuple(axis if axis in bounds else None for axis in shape) for shape in shapes]
        self.options = {"names": names, "dynamic": bounds}

    def at(self, **sizes):
        return [tuple(sizes.get(axis, axis) for axis in shape) for shape in self.shapes]

    def draw(self, **sizes):
        return tuple(map(torch.randn, self.at(**sizes)))

    def export(self, model, inputs):
        auto = torch.export.Dim.AUTO
        axes = tuple(
            {index: auto for index, name in enumerate(names) if name}
            for names in self.options["names"]
        )
        return torch.export.export(_Function(model), inputs, dynamic_shapes=(axes,))

    def compile(self, model, inputs, **options):
        """`model`, traced, for the interpreter and the targets."""
        return Everywhere(trace(model, *inputs), inputs, **self.options, **options)

    def check_export(self, model, examples, inputs, expected, **options):
        """Checks that `model`, exported for `examples`, gives the bits `expected` for `inputs`."""
        fast = Everywhere(self.export(model, examples), examples, [], (), **self.options, **options)
        assert_same_bits(fast(*inputs), expected, "the exported model's result")


def check_static(model, inputs, expected, **options):
    """Checks that `model`, compiled for the sizes of `inputs` alone, gives the bits `expected`."""
    actual = interpret(trace(model, *inputs), *inputs, **options)
    assert_same_bits(actual, expected, "the static model's result")


def every_model(fast):
    """The interpreter and the executables of an `Everywhere`."""
    return fast.interpreter, *fast.executables.values()
