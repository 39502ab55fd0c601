"""Ops that read an image between its pixels: `grid_sample` and antialiased resizes."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..calls import Undecomposable
from .table import Size, is_static, require, rule, upper_bound

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
# Up to here float32 holds whole numbers, and no kernel's conversion to an integer overflows.
_MAX_COORDINATE = 2.0**24


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel, for a distance from 0 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return torch.where(distance < 1, near, far)


def _fold_inside(position: Tensor, size: Size, padding: int, align_corners: bool) -> Tensor:
    """Brings a position to where the padding takes its value from."""
    if padding == _REFLECTION:
        low = 0.0 if align_corners else -0.5
        period = (torch.scalar_tensor(size - align_corners) * 2).clamp(min=1)
        distance = (position - low).abs()
        phase = distance - (distance / period).trunc() * period
        position = torch.minimum(phase, period - phase) + low
    return position if padding == _ZEROS else position.clamp(min=0).clamp(max=size - 1)


def _find_taps(
    coordinate: Tensor, size: Size, mode: int, padding: int, align_corners: bool
) -> list[tuple[Tensor, Tensor | None]]:
    """Returns the pixels that are read along one axis, each with its weight."""
    half = torch.scalar_tensor(size - align_corners) / 2
    position = (coordinate + 1) * half - (0.0 if align_corners else 0.5)
    # Beyond that, PyTorch's kernels differ among themselves.
    require(
        position.abs() < _MAX_COORDINATE, "grid_sample needs finite coordinates, below 2^24 pixels"
    )
    fold = functools.partial(_fold_inside, size=size, padding=padding, align_corners=align_corners)
    if mode == _NEAREST:
        return [(fold(position).round(), None)]
    if mode == _LINEAR:
        position = fold(position)
    pixel = position.floor()
    fraction = position - pixel
    if mode == _LINEAR:
        return [(pixel, 1 - fraction), (pixel + 1, fraction)]
    return [(fold(pixel + i), _cubic((fraction - i).abs(), -0.75)) for i in range(-1, 3)]


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(
    image: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Tensor:
    batch, channels, *sizes = image.shape
    # The grid has the last axis first.
    coordinates = grid.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    axes = []
    for coordinate, size in zip(coordinates, sizes, strict=True):
        torch._check(size > 0)
        taps = []
        for pixel, weight in _find_taps(coordinate, size, mode, padding, align_corners):
            is_inside = (pixel >= 0) & (pixel < size)
            taps.append((torch.where(is_inside, pixel, 0.0).long(), is_inside, weight))
        axes.append(taps)

    pixels, terms = image.flatten(2), []
    for corner in itertools.product(*axes):
        indices, are_inside, weights = zip(*corner, strict=True)
        flat = indices[0]
        for index, size in zip(indices[1:], sizes[1:], strict=True):
            flat = flat * size + index
        read = pixels.gather(2, flat.expand(-1, channels, -1))
        read = torch.where(functools.reduce(torch.logical_and, are_inside), read, 0.0)
        terms.append(read if mode == _NEAREST else read * functools.reduce(torch.mul, weights))
    return functools.reduce(torch.add, terms).view(batch, channels, *grid.shape[1:-1])


def _resize_axis(
    x: Tensor,
    axis: int,
    size: Size,
    align_corners: bool,
    factor: float | None,
    kernel: Callable[[Tensor], Tensor],
    radius: int,
) -> Tensor:
    """Filters with `kernel`, which is stretched to cover all the pixels that merge into one."""
    old = x.shape[axis]
    if not is_static(size) or (factor and not is_static(old)):
        raise Undecomposable("it needs a result of static height and width")
    if is_static(old) and old == size:
        return x
    torch._check(old > 0)
    if factor and not align_corners:
        scale, most = torch.scalar_tensor(1 / factor), 1 / factor
    elif align_corners and size == 1:
        scale, most = torch.scalar_tensor(0.0), 0
    else:
        # The root of a square is exact, and has no eps that a sum below could be said to lose.
        span = torch.scalar_tensor(old - align_corners).square().sqrt()
        scale = span / (size - align_corners)
        most = (upper_bound(old) - align_corners) / (size - align_corners)

    stretch = scale.clamp(min=1)
    centre = ((torch.arange(size) + 0.5) * scale).unsqueeze(1)
    first = (centre - radius * stretch + 0.5).long().clamp(min=0)
    end = (centre + radius * stretch + 0.5).long().clamp(max=old)
    pixel = first + torch.arange(min(2 * math.ceil(radius * max(most, 1)) + 1, upper_bound(old)))
    is_read = pixel < end
    distance = (pixel - centre + 0.5).abs() / stretch
    weights = torch.where(is_read & (distance < radius), kernel(distance), 0.0)
    total = weights.sum(1, keepdim=True)
    weights = torch.where(total == 0, weights, weights / total)

    windows = x.movedim(axis, -1)[..., pixel.clamp(max=old - 1)]
    return (torch.where(is_read, windows, 0.0) * weights).sum(-1).movedim(-1, axis)


def _resize(
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    x: Tensor,
    sizes: list[Size] | None,
    align_corners: bool,
    *factors: Any,
) -> Tensor:
    if not x.is_floating_point():
        raise Undecomposable("it is not supported on integers; convert them with float() first")
    # One overload has a list of factors, or else sizes. The other has both, and no list.
    if len(factors) == 1:
        factors = factors[0] or (None, None)
    if sizes is None:
        if not is_static(*x.shape[2:]):
            raise Undecomposable("it needs a result of static height and width")
        sizes = [int(size * factor) for size, factor in zip(x.shape[2:], factors, strict=True)]
    for axis in (3, 2):
        x = _resize_axis(x, axis, sizes[axis - 2], align_corners, factors[axis - 2], kernel, radius)
    return x.clone()


@rule("_upsample_bilinear2d_aa")
def antialiased_bilinear(*arguments: Any) -> Tensor:
    return _resize(lambda distance: 1 - distance, 1, *arguments)


@rule("_upsample_bicubic2d_aa")
def antialiased_bicubic(*arguments: Any) -> Tensor:
    return _resize(lambda distance: _cubic(distance, -0.5), 2, *arguments)


@rule("_upsample_lanczos2d_aa")
def antialiased_lanczos(*arguments: Any) -> Tensor:
    return _resize(lambda distance: distance.sinc() * (distance / 3).sinc(), 3, *arguments)
