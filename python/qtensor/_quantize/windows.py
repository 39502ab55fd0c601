"""The windows of a convolution, as the rows of a linear layer.

No one step suits both speech and its pauses. A step for each position would differ along the sum,
so a convolution that needs run-time steps gets one for each window.
"""

import itertools
import math
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, fx

from .editing import replace
from .graph import arguments_of
from .grids import Grid

_ATEN = torch.ops.aten


class Windows(NamedTuple):
    """Each field has an item for each spatial axis."""

    kernel: tuple[int, ...]
    strides: list[int]
    dilations: list[int]
    # The zeros in front, and those behind.
    borders: list[tuple[int, int]]

    @classmethod
    def of(cls, convolution: fx.Node, kernel: tuple[int, ...]) -> Self:
        given = arguments_of(convolution)

        def along_axes(values: list[int]) -> list[int]:
            return list(values) * (len(kernel) // len(values))

        dilations = along_axes(given["dilation"])
        if isinstance(given["padding"], str):
            reaches = [(size - 1) * step for size, step in zip(kernel, dilations, strict=True)]
            borders = [
                (n // 2, n - n // 2) if given["padding"] == "same" else (0, 0) for n in reaches
            ]
        else:
            borders = [(n, n) for n in along_axes(given["padding"])]
        return cls(kernel, along_axes(given["stride"]), dilations, borders)

    @property
    def is_padded(self) -> bool:
        return any(map(any, self.borders))

    def _pad(self, x: Any) -> Any:
        widths = [n for border in reversed(self.borders) for n in border]
        return _ATEN.constant_pad_nd.default(x, widths) if self.is_padded else x

    def view(self, x: Tensor) -> Tensor:
        """Returns [batch, *positions, channels, *taps]."""
        rank = len(self.kernel)
        windows: Tensor = self._pad(x.reshape(-1, *x.shape[-1 - rank :]))
        for axis, (size, stride, step, _) in enumerate(zip(*self, strict=True)):
            windows = windows.unfold(2 + axis, (size - 1) * step + 1, stride)[..., ::step]
        return windows.movedim(1, 1 + rank)

    def join(self, x: Any) -> Any:
        """Returns [..., *positions, taps * channels], in ops that compile for any size."""
        rank, taps = len(self.kernel), []
        pixels = _ATEN.movedim.int(self._pad(x), -1 - rank, -1)
        for offsets in itertools.product(*map(range, self.kernel)):
            tap = pixels
            for axis, (offset, size, stride, step, _) in enumerate(
                zip(offsets, *self, strict=True)
            ):
                end = (offset + 1 - size) * step or None
                tap = _ATEN.slice.Tensor(tap, axis - 1 - rank, offset * step, end, stride)
            taps.append(tap)
        return _ATEN.cat.default(taps, -1) if math.prod(self.kernel) > 1 else taps[0]


def round_each_window(convolution: fx.Node, windows: Windows, grid: Grid) -> None:
    def convolve(x: Any, weights: Any, bias: Any) -> Any:
        rows = _ATEN.flatten.using_ints(_ATEN.movedim.int(weights, 1, -1), 1)
        result = _ATEN.linear.default(grid.round(windows.join(x)), rows, bias)
        # Later ops may view the result as the convolution had it in memory.
        return _ATEN.contiguous.default(_ATEN.movedim.int(result, -1, -1 - len(windows.kernel)))

    replace(convolution, convolve, *convolution.args[:3])
