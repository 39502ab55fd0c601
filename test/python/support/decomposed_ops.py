"""Calls of ops that have no converter, each with the shapes of its inputs. `n` is dynamic."""

import torch
import torch.nn.functional as F

_generator = torch.Generator().manual_seed(0)


def _constant(*shape):
    return torch.randn(shape, generator=_generator)


def _labels(x, count):
    """Integers below `count`, which depend on `x`."""
    return (x.abs() * 100).long() % count


def _pairs(z):
    return torch.view_as_real(z.resolve_conj())


WINDOW = torch.hann_window(16)
ROTATIONS = torch.polar(torch.ones(40, 3), _constant(40, 3))
EDGES = _constant(11).sort().values
TABLE, FORM, MIXER = (
    _constant(9, 4),
    _constant(2, 3, 4),
    torch.view_as_complex(_constant(2, 3, 4, 2)),
)


def rotate(x):
    z = torch.view_as_complex(x.unflatten(-1, (3, 2)))
    return torch.view_as_real(z * ROTATIONS[: x.shape[0]]).flatten(-2)


def spectrogram(x, **options):
    return torch.stft(x, 16, 6, window=WINDOW, return_complex=True, **options)


def mix_modes(x):
    spectrum = torch.fft.rfft(x)
    mixed = torch.zeros(x.shape[0], 3, 7, dtype=torch.complex64)
    mixed[:, :, :4] = torch.einsum("bix,iox->box", spectrum[:, :, :4], MIXER)
    return torch.fft.irfft(mixed, 12)


def bags(x, mode, **options):
    offsets = torch.arange(x.shape[0]) * 3
    return F.embedding_bag(_labels(x, 9).flatten(), TABLE, offsets, mode=mode, **options)


def warp(x, grid, **options):
    return F.grid_sample(x, grid, **{"align_corners": False, **options})


def shrink(x, mode, **options):
    return F.interpolate(x, mode=mode, antialias=True, **options)


def unpool(x):
    return torch.ops.aten.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), (6, 8))


def well_conditioned(x):
    return x @ x.mT + torch.eye(x.shape[-1])


ROWS, IMAGES = ("n", 6), ("n", 2, 6, 8)
CASES = {
    "addcmul": (lambda x, y: torch.addcmul(x, x, y, value=2), ROWS, (6,)),
    "lerp in place": (lambda x, y: x.clone().lerp_(y, 0.3), ROWS, ROWS),
    "atan2": (torch.atan2, ROWS, (6,)),
    "hypot": (torch.hypot, ROWS, ROWS),
    "nan_to_num": (lambda x: x.log().nan_to_num(), ROWS),
    "logaddexp": (torch.logaddexp, ROWS, (6,)),
    "remainder": (lambda x, y: (x * 1000) % y, ROWS, (6,)),
    "bitwise": (lambda x: (_labels(x, 99) - 50) ^ (_labels(x * 3, 77) & 15 | 64), ROWS),
    "linspace": (lambda x: x + torch.linspace(-1, 2, x.shape[0])[:, None], ROWS),
    "empty_strided": (lambda x: torch.empty_strided(x.shape, (6, 1)).copy_(x), ROWS),
    "eye": (lambda x: torch.eye(x.shape[0]) @ x, ROWS),
    "diff of columns": (lambda x: x.diff(2), ROWS),
    "diff of rows": (lambda x: x.diff(dim=0, prepend=x.new_zeros(1, 6)), ROWS),
    "meshgrid": (lambda x, y: torch.stack(torch.meshgrid(x, y, indexing="ij")), ("n",), (3,)),
    "hstack": (lambda x: torch.hstack([x, x.fliplr()]), ROWS),
    "tensordot": (lambda x, y: torch.tensordot(x, y, 2), ("n", 2, 3), (2, 3, 4)),
    "cross": (torch.linalg.cross, ("n", 3), ("n", 3)),
    "diag_embed": (torch.diag_embed, ROWS),
    "tensor_split": (lambda x: x.tensor_split(4, 1), ROWS),
    "take_along_dim": (lambda x: x.take_along_dim(_labels(x, 6), 1), ROWS),
    "repeat_interleave": (lambda x: x.repeat_interleave(2), ROWS),
    "var_mean": (lambda x: torch.var_mean(x, 1, keepdim=True), ROWS),
    "batch statistics": (lambda x, y: F.batch_norm(x, None, None, y, y, True), IMAGES, (2,)),
    "cosine_similarity": (F.cosine_similarity, ROWS, ROWS),
    "pairwise_distance": (F.pairwise_distance, ROWS, ROWS),
    "cdist": (lambda x, y: (torch.cdist(x, y), torch.cdist(x, y, 1)), ROWS, (3, 6)),
    "bilinear": (lambda x, y: F.bilinear(x, y, FORM), ("n", 3), ("n", 4)),
    "one_hot": (lambda x: F.one_hot(_labels(x, 5), 5), ROWS),
    "bucketize": (lambda x: torch.bucketize(x, EDGES), ROWS),
    "searchsorted": (lambda x, y: torch.searchsorted(x.abs().cumsum(0), y), ("n",), (5,)),
    "isin": (lambda x: torch.isin(_labels(x, 150), torch.arange(0, 200, 3)), ROWS),
    "cross_entropy": (lambda x: F.cross_entropy(x, _labels(x[:, 0], 6), ignore_index=2), ROWS),
    "mse_loss": (F.mse_loss, ROWS, ROWS),
    "bce_with_logits": (
        lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()),
        ROWS,
        ROWS,
    ),
    "mean of bags": (lambda x: bags(x, "mean", padding_idx=2), ("n", 3)),
    "max of bags": (lambda x: bags(x, "max"), ("n", 3)),
    "bags in rows": (
        lambda x: F.embedding_bag(_labels(x, 9), TABLE, mode="sum", per_sample_weights=x),
        ROWS,
    ),
    "grid_sample": (warp, IMAGES, ("n", 3, 4, 2)),
    "grid_sample of any height": (
        lambda x, grid: warp(x, grid, mode="bicubic", padding_mode="reflection"),
        (1, 2, "n", 5),
        (1, "n", 4, 2),
    ),
    "affine_grid": (lambda x: F.affine_grid(x, (x.shape[0], 1, 3, 4), False), ("n", 2, 3)),
    "antialias": (lambda x: shrink(x, "bicubic", scale_factor=0.6), IMAGES),
    "antialias of any height": (lambda x: shrink(x, "bilinear", size=(3, 4)), (1, 2, "n", 8)),
    "unfold": (lambda x: (x.unfold(1, 4, 2), x.unfold(1, 2, 2), x.unfold(1, 5, 1)), ROWS),
    "unfold of any length": (lambda x: x.unfold(0, 4, 2), ROWS),
    "im2col": (lambda x: F.unfold(x, 3, padding=1, stride=2), IMAGES),
    "im2col of any height": (lambda x: F.unfold(x, 3, padding=1), (1, 2, "n", 4)),
    "col2im": (lambda x: F.fold(x, (4, 5), 2), ("n", 8, 12)),
    "max_unpool": (unpool, IMAGES),
    "rotary embedding": (rotate, ROWS),
    "complex arithmetic": (
        lambda x, y: _pairs((torch.complex(x, y).conj() * 2j + 1).exp() / torch.polar(y, x)),
        ROWS,
        ROWS,
    ),
    "stft": (lambda x: _pairs(spectrogram(x)), ("n", 40)),
    "stft of any length": (lambda x: spectrogram(x).abs(), (2, "n")),
    "stft with no padding": (lambda x: spectrogram(x, center=False).angle().cos(), (2, "n")),
    "istft": (
        lambda x: torch.istft(spectrogram(x) * 2, 16, 6, window=WINDOW, length=40),
        ("n", 40),
    ),
    "rfft2": (lambda x: _pairs(torch.fft.rfft2(x, norm="ortho")), IMAGES),
    "long fft": (lambda x: torch.fft.irfft(torch.fft.rfft(x, 600) * 1j)[:, ::7], ("n", 500)),
    "fourier layer": (mix_modes, ("n", 2, 12)),
    "inverse": (lambda x: well_conditioned(x).flip(1).inverse(), ("n", 3, 3)),
    "det": (torch.linalg.det, ("n", 3, 3)),
    "cholesky": (lambda x: torch.linalg.cholesky(well_conditioned(x)), ("n", 3, 3)),
}
# For a size of 0, these fail the call, or PyTorch has a limit of its Python or of its FFT library.
NEED_ELEMENTS = {"bilinear", "searchsorted", "affine_grid", "long fft"}
