"""Fourier transforms, as matmuls with a constant basis."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..calls import Undecomposable
from .complex_numbers import join, split
from .table import Size, is_static, require, rule

# A longer transform is split into two shorter ones, by the method of Cooley and Tukey.
_MAX_DIRECT_LENGTH = 512
# That takes a length with factors. The basis of a prime one grows with its square.
_MAX_PRIME_LENGTH = 4096


def _waves(rows: int, columns: int, period: int, sign: int) -> tuple[Tensor, Tensor]:
    """Returns the parts of `exp(sign * 2 pi i * row * column / period)`, as constants."""
    turns = torch.outer(torch.arange(rows), torch.arange(columns)) % period
    angle = turns.double() * (sign * 2 * math.pi / period)
    # An exact zero keeps the sign of a real result's angle from depending on rounding.
    cosine = angle.cos().masked_fill((turns * 4 % period == 0) & (turns * 2 % period != 0), 0)
    return cosine.float(), angle.sin().masked_fill(turns * 2 % period == 0, 0).float()


def _transform(x: Tensor, count: int, sign: int) -> Tensor:
    """Returns the first `count` frequencies along the last axis, unscaled."""
    length = x.shape[-1]
    if not is_static(length):
        raise Undecomposable("a Fourier transform needs a static length")
    rows = max(own for own in range(1, math.isqrt(length) + 1) if length % own == 0)
    if length <= _MAX_DIRECT_LENGTH or rows == 1:
        if length > _MAX_PRIME_LENGTH:
            raise Undecomposable(f"its length has a prime factor above {_MAX_PRIME_LENGTH}")
        cosine, sine = _waves(length, count, length, sign)
        if x.is_complex():
            return x @ join(cosine, sine)
        return join(x @ cosine, x @ sine)
    columns = length // rows
    inner = _transform(x.unflatten(-1, (rows, columns)).transpose(-1, -2), rows, sign)
    twiddled = inner * join(*_waves(columns, rows, length, sign))
    outer = _transform(twiddled.transpose(-1, -2), -(-count // rows), sign)
    return outer.transpose(-1, -2).flatten(-2).narrow(-1, 0, count)


def _transform_axes(x: Tensor, dims: list[int], sign: int, last_count: int | None = None) -> Tensor:
    for dim in reversed(dims):
        count = last_count if last_count and dim == dims[-1] else x.shape[dim]
        x = _transform(x.transpose(dim, -1), count, sign).transpose(dim, -1)
    return x


def _normalize(x: Tensor, lengths: list[Size], normalization: int) -> Tensor:
    """Divides by 1, by the root of the number of points, or by that number."""
    return x * math.prod(lengths) ** (-normalization / 2) if normalization else x


@rule("_fft_c2c")
def complex_to_complex(z: Tensor, dims: list[int], normalization: int, forward: bool) -> Tensor:
    spectrum = _transform_axes(z, dims, -1 if forward else 1) if dims else z.clone()
    return _normalize(spectrum, [z.shape[dim] for dim in dims], normalization)


@rule("_fft_r2c")
def real_to_complex(x: Tensor, dims: list[int], normalization: int, onesided: bool) -> Tensor:
    lengths = [x.shape[dim] for dim in dims]
    if not is_static(*lengths):
        raise Undecomposable("a Fourier transform needs a static length")
    spectrum = _transform_axes(x, dims, -1, lengths[-1] // 2 + 1 if onesided else None)
    return _normalize(spectrum, lengths, normalization)


@rule("_fft_c2r")
def complex_to_real(z: Tensor, dims: list[int], normalization: int, length: Size) -> Tensor:
    if not is_static(length):
        raise Undecomposable("a Fourier transform needs a static length")
    *others, last = dims
    count = length // 2 + 1
    half = _transform_axes(z.narrow(last, 0, count), others, 1).transpose(last, -1)
    # Each frequency stands for its mirror image too, unless it is its own.
    copies = torch.where(torch.arange(count) * 2 % length == 0, 1.0, 2.0)
    if length <= _MAX_DIRECT_LENGTH:
        cosine, sine = (wave * copies.unsqueeze(1) for wave in _waves(count, length, length, 1))
        real, imaginary = split(half)
        signal = real @ cosine - imaginary @ sine
    else:
        whole = torch.constant_pad_nd(half * copies, (0, length - count))
        signal = split(_transform(whole, length, 1))[0]
    lengths = [*(z.shape[dim] for dim in others), length]
    return _normalize(signal.transpose(last, -1), lengths, normalization)


def _pad_window(window: Tensor | None, width: int, length: int) -> Tensor:
    """Centres a window of `width` in a frame of `length`."""
    left = (length - width) // 2
    return F.pad(torch.ones(width) if window is None else window, (left, length - width - left))


def _cut_frames(signal: Tensor, length: int, hop: int) -> Tensor:
    if is_static(signal.shape[-1]):
        return signal.unfold(-1, length, hop)
    # Along a run-time size, `unfold` takes a slice for each sample of a frame.
    torch._check(signal.shape[-1] >= length)
    starts = torch.arange((signal.shape[-1] - length) // hop + 1) * hop
    return signal[..., starts.unsqueeze(1) + torch.arange(length)]


@rule("stft.default")
def stft(
    signal: Tensor,
    length: int,
    hop: int | None,
    width: int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Any:
    width = width or length
    is_complex = signal.is_complex() or (window is not None and window.is_complex())
    if align_to_window:
        margin = (length - width) // 2
        signal = F.pad(signal, (margin, margin))
    frames = _cut_frames(signal, length, hop or length // 4) * _pad_window(window, width, length)
    norm = "ortho" if normalized else None
    transform = (
        torch.fft.rfft if onesided or (onesided is None and not is_complex) else torch.fft.fft
    )
    spectrum = transform(frames, norm=norm).transpose(-1, -2)
    return (
        spectrum
        if (is_complex if return_complex is None else return_complex)
        else torch.view_as_real(spectrum)
    )


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Sums frames that start `hop` apart, a block of that many samples at a time."""
    blocks = F.pad(frames, (0, -frames.shape[-1] % hop)).split(hop, -1)
    total = sum(F.pad(own, (0, 0, i, len(blocks) - 1 - i)) for i, own in enumerate(blocks))
    assert isinstance(total, Tensor)
    return total.flatten(-2)


@rule("istft")
def istft(
    spectrum: Tensor,
    length: int,
    hop: int | None,
    width: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    samples: int | None,
    return_complex: bool,
) -> Any:
    if return_complex:
        raise Undecomposable("it must give a real signal")
    hop, window = hop or length // 4, _pad_window(window, width or length, length)
    norm = "ortho" if normalized else None
    frames = torch.fft.irfft(spectrum.transpose(-1, -2), length, norm=norm) * window
    count = frames.shape[-2]
    start, end = length // 2 if center else 0, length + hop * (count - 1)
    kept = end - 2 * start if samples is None else min(samples, end - start)
    signal = _overlap_add(frames, hop).narrow(-1, start, kept)
    envelope = _overlap_add(window.square().expand(count, length), hop).narrow(-1, start, kept)
    require(envelope.abs() >= 1e-11, "the windows of istft must overlap at every sample")
    return signal / envelope if samples is None else F.pad(signal / envelope, (0, samples - kept))
