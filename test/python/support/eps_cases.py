"""An op for every eps law, and some that have none. Each takes two tensors of shape `SHAPE`."""

import torch
import torch.nn.functional as F

import qtensor as qt

SHAPE = (4, 4, 4, 4)

_ORDER = torch.tensor([2, 0, 3])
_MASK = torch.arange(16).reshape(4, 4) % 3 == 0
_FACTORS = torch.tensor([0.5, -3.0, 0.0, 0.25])
_POSITIONS = (torch.arange(256).reshape(SHAPE) * 7 // 3) % 4
_SCALES, _ZEROS = torch.tensor([0.5, 0.25, 0.75, 1.5]), torch.zeros(4, dtype=torch.int32)
_WHOLE = torch.arange(16.0).reshape(4, 4) - 5


def _assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def _named(x, names):
    return qt.NamedTensor(x, tuple(names))


def _observed(x):
    off, on = torch.tensor([0]), torch.tensor([1])
    state = torch.tensor([-2.0]), torch.tensor([5.5]), torch.ones(1), _ZEROS[:1].clone()
    return torch.fused_moving_avg_obs_fake_quant(x, off, on, *state, 0.01, 0, 15, -1)


CASES = {
    "add": lambda x, y: x + y,
    "add broadcast": lambda x, y: x + y[0],
    "add alpha": lambda x, y: torch.add(x, y, alpha=2),
    "add in place": lambda x, y: x.clone().add_(y),
    "sub": lambda x, y: x - y,
    "rsub": lambda x, y: torch.rsub(x, y, alpha=3),
    "add number": lambda x, y: (x + 1.5, 3 - x, x + 0.3),
    "add constant": lambda x, y: x + _WHOLE,
    "mul": lambda x, y: x * y,
    "mul constant": lambda x, y: (x * -0.3, x * 0, x * _FACTORS, x * _MASK, x * _WHOLE),
    "mul flag": lambda x, y: x * (y > 0),
    "div": lambda x, y: (x / 3, x / _SCALES, x / (y.abs() + 1.5)),
    "pow": lambda x, y: (x**2, x**3, x.square(), x.abs() ** 0.5),
    "signs": lambda x, y: (-x, x.abs(), x.relu(), x.sign(), x.tril(), x.triu(1)),
    "roundings": lambda x, y: (x.round(), x.floor(), x.ceil(), x.trunc(), x.int(), x // 2),
    "clamp": lambda x, y: (x.clamp(0, None), x.clamp(-0.1, 0.1), x.clamp_max(0.1), F.hardtanh(x)),
    "relu6": lambda x, y: F.relu6(x * 32),
    "threshold": lambda x, y: (F.threshold(x, 0.1, 3.0), F.threshold(x, 0.1, 0.3)),
    "extrema": lambda x, y: (torch.maximum(x, y), torch.min(x, y)),
    "where": lambda x, y: (torch.where(_MASK, x, y), x.where(y > 0, 3), x.where(y > 0, 0.3)),
    "where numbers": lambda x, y: torch.where(x > 0, 0.25, -0.25),
    "where zeros": lambda x, y: torch.where(y > 0, x, torch.zeros_like(x)),
    "masked_fill": lambda x, y: (x.masked_fill(_MASK, -3), x.masked_fill(_MASK, 0.3)),
    "dropout": lambda x, y: F.dropout(x, training=False),
    "casts": lambda x, y: (x.to(torch.float32, copy=True), (x > y).float(), x.int().float()),
    "copy": lambda x, y: x.clone().copy_(y),
    "quantizers": lambda x, y: (
        torch.fake_quantize_per_tensor_affine(x, 0.3, 1, 0, 15),
        torch.fake_quantize_per_channel_affine(x, _SCALES, _ZEROS, 2, -8, 7),
        _observed(x),
    ),
    "no law": lambda x, y: (x.exp(), x.sigmoid(), x.softmax(1), x.var(1), F.layer_norm(x, [4])),
    "sum": lambda x, y: (x.sum(), x.sum(1), x.sum((0, -1), keepdim=True), x.cumsum(2)),
    "mean": lambda x, y: (x.mean(), x[:3].mean(0), x.mean((2, 3), keepdim=True)),
    "max": lambda x, y: (*x.max(1), x.amin((0, 2)), x.max(), *x.aminmax(dim=3), x.argmax(0)),
    "sort": lambda x, y: (*x.sort(), *x.topk(2, 1), x.median(2)[0], x.kthvalue(2, 0)[0]),
    "max pool": lambda x, y: (F.max_pool2d(x, 2), F.adaptive_max_pool1d(x[0], 2)),
    "average pool": lambda x, y: (
        F.avg_pool2d(x, 2),
        F.avg_pool2d(x, 3, 1, 1),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.avg_pool2d(x, 3, 2, ceil_mode=True),
        F.avg_pool2d(x, 2, divisor_override=3),
        F.adaptive_avg_pool2d(x, (2, 1)),
        F.adaptive_avg_pool1d(x[0], 3),
    ),
    "matmul": lambda x, y: (x @ y, x @ y[0, 0], x[0, 0, 0] @ y, x @ y[0, 0, 0]),
    "matmul constant": lambda x, y: (x @ _WHOLE, x.__rmatmul__(_WHOLE), x @ (_WHOLE / 7)),
    "small products": lambda x, y: (
        torch.outer(x[0, 0, 0], y[0, 0, 0]),
        torch.addmm(x[0, 0, 0], x[0, 0], y[0, 0]),
        torch.dot(x[0, 0, 0], y[0, 0, 0]),
    ),
    "linear": lambda x, y: (F.linear(x, y[0, 0]), F.linear(x, y[0, 0], _FACTORS * 36)),
    "einsum": lambda x, y: (torch.einsum("abck,abdk->dacb", x, y), torch.einsum("...i,...i", x, y)),
    "conv": lambda x, y: (F.conv2d(x, y, padding=1), F.conv1d(x[0], y[0], _FACTORS * 36)),
    "conv groups": lambda x, y: (F.conv2d(x, y[:, :1], groups=4), F.conv2d(x, y[:, :2], groups=2)),
    "conv transposed": lambda x, y: F.conv_transpose2d(x, y, stride=2),
    "permute": lambda x, y: (x.permute(2, 0, 3, 1), x.mT, x.movedim(0, 2), x.detach()),
    "reshape": lambda x, y: (
        x.flatten(1),
        x.view(16, 16),
        x.reshape(8, 32),
        x.unflatten(1, (2, 2)),
    ),
    "slice": lambda x, y: (x[1], x[:, 1:3, None, ::2], *x.split([1, 3], 1), x.unbind(2)[3]),
    "repeat": lambda x, y: (x[:1].expand(3, 4, 4, 4), x.repeat(1, 2, 1, 1)),
    "reorder": lambda x, y: (x.flip(1), x.roll(1, 2), x[:, _ORDER], x.index_select(0, _ORDER)),
    "gather": lambda x, y: x.gather(1, _POSITIONS),
    "embedding": lambda x, y: (F.embedding(_ORDER, x[0, 0]), torch.embedding(x[0, 0], _ORDER)),
    "resize": lambda x, y: (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, size=(7, 7), mode="bicubic"),
    ),
    "pad": lambda x, y: (
        F.pad(x, (1, 2)),
        F.pad(x, (0, 0, 1, 0), value=0.3),
        torch.constant_pad_nd(x, (1, 1), 3),
        F.pad(x, (1, 1, 1, 1), mode="reflect"),
    ),
    "cat": lambda x, y: (torch.cat([x, y], 1), torch.cat([x, torch.zeros(SHAPE)], 3)),
    "stack": lambda x, y: (torch.stack([x, y]), torch.stack([x, x], 2)),
    "assign": lambda x, y: (
        _assigned(x, 1, y[1]),
        _assigned(x, (0, 2), 0.3),
        _assigned(x, y > 0, 0),
    ),
    "scatter": lambda x, y: (x.index_fill(1, _ORDER, 3), x.index_copy(0, _ORDER, y[:3])),
    "masked_scatter": lambda x, y: x.masked_scatter(_MASK, y),
    "index_put": lambda x, y: x.index_put((y > 0,), torch.tensor(3.0)),
    "two axes": lambda x, y: (
        (x * y).permute(3, 1, 0, 2),
        (x * y).flatten(),
        (x * y)[1:].sum(1),
        torch.cat([x * y, x * y]),
    ),
    "names": lambda x, y: (
        _named(x, "abcd").dot(("c", "d"), _named(y, "edfc")).values,
        (_named(x, "abcd") + _named(y, "bacd")).values,
        _named(x, "abcd").stack(("b", "d"), "e").values,
    ),
}
