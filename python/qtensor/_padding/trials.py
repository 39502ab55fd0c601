"""Runs a compiled model on padded batches, and on each row without its padding, to compare bits.

Whether a mask hides a position is a matter of values, such as an `exp` that comes to zero, so the
structure of a model does not tell.
"""

from collections.abc import Sequence

import numpy as np

from .._compiler import PaddedAxes, PaddingLayout, SizeRange
from .._engines import Engine
from .._errors import CompileError
from .._interface.arrays import Array
from .batches import Batch

# The rows and the length of each short trial. Their remainders differ, to meet any condition that
# the model has on its sizes.
_SHORT_SHAPES = ((2, 3), (3, 8), (4, 37))
# One more trial is as long as the model allows, within this many positions in all.
_MOST_POSITIONS = 2048

_OTHER_ROWS = (
    "depends on the other rows, or on the place of its own, as with a dynamic step for a whole "
    "tensor or a sum over the batch"
)
_PADDED_VALUES = (
    "depends on the values in the padding, as with a mask that is not applied, or a convolution, "
    "a mean or a dynamic step over all positions"
)
_PADDED_LENGTH = (
    "depends on how long the padding is, as with a position that is counted from the end, or a "
    "division by the length"
)


def _clamp(size: int, allowed: SizeRange) -> int:
    return min(max(size, allowed.least), allowed.bound)


class Trials:
    """`engine` runs the model as it is, with all of its padding."""

    def __init__(self, engine: Engine, layout: PaddingLayout, examples: Sequence[Array]) -> None:
        self._engine, self._layout, self._examples = engine, layout, examples
        self._random = np.random.default_rng(0)
        self._fewest_rows = _clamp(1, layout.rows)
        # The results of which only NaN has been compared, which says nothing.
        self._unjudged = set(range(len(layout.outputs)))
        # An input is drawn from its example's values, which the model is known to take.
        self._values = [np.unique(x) if x.size else np.zeros(1, x.dtype) for x in examples]

    def run(self) -> None:
        """Raises CompileError unless each row has the same real results, however it is run."""
        rows, length = self._layout.rows, self._layout.length
        if rows.bound == 0 or length.bound == 0:
            return
        self._vary_uniform_inputs()
        for count, size in _SHORT_SHAPES:
            size = _clamp(size + length.least, length)
            lengths = [1, size - 1, size // 2, size][: _clamp(count, rows)]
            lengths += [size] * (self._fewest_rows - len(lengths))
            self._compare(lengths, size)
        size = _clamp(max(_MOST_POSITIONS // self._fewest_rows, 2), length)
        # A bound may be more than the model takes.
        while size > length.least and self._try(size) is None:
            size = _clamp(size // 2, length)
        for real in {size // 7, size - 1}:
            self._compare([real] * self._fewest_rows, size)
        if self._unjudged:
            raise CompileError(
                f"result {min(self._unjudged)} is NaN for all rows that are drawn from the "
                "example's values, so give an example with real ones"
            )

    def _vary_uniform_inputs(self) -> None:
        """An example with a single value would hide what depends on it, so it gets others."""
        for index, values in enumerate(self._values):
            if len(values) > 1 or index == self._layout.mask:
                continue
            normal = self._random.normal(size=256)
            # Positive values suit a logarithm or a root.
            choices = [normal, abs(normal)] if values.dtype == np.float32 else [np.arange(2)]
            kept = values
            for others in choices:
                self._values[index] = np.union1d(values, others.astype(values.dtype))
                if results := self._try(_clamp(16, self._layout.length)):
                    kept = self._values[index]
                    if not results.has_nan():
                        break
            self._values[index] = kept

    def _try(self, size: int) -> Batch | None:
        """Returns the results for rows with no padding, unless the model fails."""
        try:
            return self._call(self._draw([size] * self._fewest_rows, size))
        except CompileError:
            return None

    def _draw(self, lengths: Sequence[int], size: int) -> Batch:
        """Returns random rows of these lengths, padded to `size`."""

        def draw(values: Array, example: Array, axes: PaddedAxes) -> Array:
            sizes = {axes.rows: len(lengths)} | dict.fromkeys(axes.positions, size)
            shape = [sizes.get(axis, own) for axis, own in enumerate(example.shape)]
            return np.asarray(self._random.choice(values, shape))

        arrays = list(map(draw, self._values, self._examples, self._layout.inputs))
        mask = arrays[self._layout.mask]
        mask.flat = np.arange(size) < np.array(lengths)[:, None]
        return Batch(arrays, self._layout.inputs)

    def _call(self, inputs: Batch) -> Batch:
        try:
            return Batch(self._engine.run(inputs.arrays), self._layout.outputs)
        except ValueError as error:
            shape = inputs.arrays[self._layout.mask].shape
            raise CompileError(f"the model fails for a mask of shape {shape}: {error}") from None

    def _compare(self, lengths: Sequence[int], size: int) -> None:
        lengths = [max(length, 1) for length in lengths]
        inputs = self._draw(lengths, size)
        results = self._call(inputs)
        # One row stands for all of its length.
        for length, row in {length: row for row, length in enumerate(lengths)}.items():
            copies = [row] * self._fewest_rows
            self._compare_row(inputs.take(copies, size), results.take(copies, length), length, size)

    def _compare_row(self, row: Batch, expected: Batch, length: int, size: int) -> None:
        """`row` has `length` real positions of `size`, and `expected` their results in a batch."""
        copies = range(self._fewest_rows)
        self._unjudged &= expected.find_all_nan()

        def find_difference(inputs: Batch) -> int | None:
            return self._call(inputs).take(copies, length).find_difference(expected)

        # The runtime leaves a little padding, where that lets rows run together.
        for kept in {min(_clamp(length + extra, self._layout.length), size) for extra in (0, 1)}:
            if (result := find_difference(row.take(copies, kept))) is None:
                continue
            other = self._draw([length] * len(copies), size)
            if find_difference(row) is not None:
                cause = _OTHER_ROWS
            elif find_difference(row.with_padding_of(other, length)) is not None:
                cause = _PADDED_VALUES
            else:
                cause = _PADDED_LENGTH
            raise CompileError(f"result {result} {cause}")
