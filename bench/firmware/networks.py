"""The four architectures of MLPerf Tiny and three others, with seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

import qtensor as qt


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]

    def draw(self, batch: int = 1) -> Tensor:
        """Returns noise whose level and offset vary, so that averages over it do too."""
        per_channel = (batch, self.shape[0]) + (1,) * (len(self.shape) - 1)
        noise = torch.randn(batch, *self.shape)
        return noise * (0.5 + torch.rand(per_channel) / 2) + torch.randn(per_channel) / 2

    def build(self) -> nn.Module:
        """Returns the float model. Its batch norms have seen data, so that no layer dies out."""
        torch.manual_seed(0)
        model = self.make()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = None
                nn.init.uniform_(module.weight, 0.7, 1.3)
                nn.init.uniform_(module.bias, -0.1, 0.5)
        with torch.no_grad():
            model.train()(self.draw(16))
        return model.eval()

    def quantize(self) -> nn.Module:
        """Returns the model with 8 bits for all weights and activations."""
        int8: nn.Module = qt.quantize(
            self.build(), [self.draw(8)], activations="static", progress=False
        )
        return int8

    def count_multiplies(self) -> int:
        counts = []

        def count(module: nn.Conv1d | nn.Conv2d | nn.Linear, _: object, result: Tensor) -> None:
            counts.append(result.numel() * module.weight[0].numel())

        model = self.make().eval()
        for module in model.modules():
            if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
                module.register_forward_hook(count)
        model(self.draw())
        return sum(counts)


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + self.shortcut(x)
        return y


def _convolve(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    """A convolution and its norm, padded as TensorFlow's "same" pads an even length."""
    before, after = max(size - stride, 0) // 2, max(size - stride + 1, 0) // 2
    padding = [] if before == after else [nn.ZeroPad2d((before, after, before, after))]
    conv = nn.Conv2d(inputs, outputs, size, stride, 0 if padding else before, groups=groups)
    return [*padding, conv, nn.BatchNorm2d(outputs)]


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    depthwise = _convolve(inputs, inputs, 3, stride, groups=inputs)
    return nn.Sequential(*depthwise, nn.ReLU(), *_convolve(inputs, outputs, 1), nn.ReLU())


def _classify(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes), nn.Softmax(1)]


def _make_ds_cnn() -> nn.Module:
    stem = [nn.ZeroPad2d((1, 1, 4, 5)), nn.Conv2d(1, 64, (10, 4), 2), nn.BatchNorm2d(64), nn.ReLU()]
    return nn.Sequential(*stem, *(_separable(64, 64) for _ in range(4)), *_classify(64, 12))


def _make_resnet8() -> nn.Module:
    layers = [*_convolve(3, 16, 3), nn.ReLU()]
    for inputs, outputs, stride in ((16, 16, 1), (16, 32, 2), (32, 64, 2)):
        body = [*_convolve(inputs, outputs, 3, stride), nn.ReLU(), *_convolve(outputs, outputs, 3)]
        shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else None
        layers += [Residual(nn.Sequential(*body), shortcut), nn.ReLU()]
    return nn.Sequential(*layers, *_classify(64, 10))


def _make_mobilenet_v1() -> nn.Module:
    widths = (8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256)
    blocks = [_separable(a, b, 2 if 16 <= a < b else 1) for a, b in pairwise(widths)]
    return nn.Sequential(*_convolve(3, 8, 3, 2), nn.ReLU(), *blocks, *_classify(256, 2))


def _make_autoencoder() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((640, 128, 128, 128, 128, 8, 128, 128, 128, 128)):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(128, 640))


def _make_lenet() -> nn.Module:
    layers: list[nn.Module] = []
    for conv in (nn.Conv2d(1, 6, 5, padding=2), nn.Conv2d(6, 16, 5)):
        layers += [conv, nn.ReLU(), nn.MaxPool2d(2)]
    dense = [nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10)]
    return nn.Sequential(*layers, nn.Flatten(), *dense, nn.LogSoftmax(1))


def _make_inverted_residuals() -> nn.Module:
    layers = [*_convolve(3, 8, 3, 2), nn.Hardswish()]
    blocks = ((8, 16, 3, 2), (16, 16, 3, 1), (16, 24, 5, 2), (24, 24, 5, 1), (24, 40, 3, 2))
    for inputs, outputs, size, stride in blocks:
        wide = 4 * inputs
        body = nn.Sequential(
            *(*_convolve(inputs, wide, 1), nn.ReLU6()),
            *(*_convolve(wide, wide, size, stride, groups=wide), nn.Hardswish()),
            *_convolve(wide, outputs, 1),
        )
        layers.append(Residual(body) if inputs == outputs else body)
    return nn.Sequential(*layers, *_classify(40, 10))


def _make_temporal() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(6, 24, 5, padding=2), nn.ReLU()]
    for dilation in (1, 2, 4, 8):
        causal = [nn.ZeroPad1d((2 * dilation, 0)), nn.Conv1d(24, 24, 3, dilation=dilation)]
        layers += [Residual(nn.Sequential(*causal, nn.BatchNorm1d(24))), nn.ReLU()]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(24, 6), nn.Sigmoid()]
    return nn.Sequential(*layers, *head)


MLPERF_TINY = {
    "keywords": Network(_make_ds_cnn, (1, 49, 10)),
    "images": Network(_make_resnet8, (3, 32, 32)),
    "wake-words": Network(_make_mobilenet_v1, (3, 96, 96)),
    "anomalies": Network(_make_autoencoder, (640,)),
}
NETWORKS = {
    **MLPERF_TINY,
    "lenet": Network(_make_lenet, (1, 28, 28)),
    "inverted-residuals": Network(_make_inverted_residuals, (3, 64, 64)),
    "temporal": Network(_make_temporal, (6, 128)),
}
