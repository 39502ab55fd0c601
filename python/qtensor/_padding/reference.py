"""What `padding` means: the interpreter computes every position, and then zeroes the padding."""

from collections.abc import Sequence

import numpy as np

from .._compiler import Module, PaddedAxes, PaddingLayout
from .._engines import Interpreter
from .._interface.arrays import Array, read_exported


def _zero_padding(result: Array, axes: PaddedAxes, lengths: Array) -> None:
    def along(values: Array, axis: int | None) -> Array:
        return values.reshape([-1 if own == axis else 1 for own in range(result.ndim)])

    ends = along(lengths, axes.rows)
    np.copyto(result, result.dtype.type(0), where=ends == 0)
    for axis in axes.positions:
        positions = along(np.arange(result.shape[axis]), axis)
        np.copyto(result, result.dtype.type(0), where=positions >= ends)


class ZeroingInterpreter(Interpreter):
    def __init__(self, module: Module, target: str, layout: PaddingLayout) -> None:
        super().__init__(module, target)
        self._layout = layout

    def run(self, inputs: Sequence[Array], state: object = None, /) -> list[Array]:
        inputs = list(map(read_exported, inputs))
        results = super().run(inputs)
        mask = inputs[self._layout.mask]
        if mask.size:
            size = mask.shape[self._layout.inputs[self._layout.mask].positions[0]]
            lengths = np.where(mask.reshape(-1, size) != 0, np.arange(size) + 1, 0).max(1)
            for result, axes in zip(results, self._layout.outputs, strict=True):
                _zero_padding(result, axes, lengths)
        return results
