"""Small float networks for `qt.quantize` and `qt.compare`, with inputs for them."""

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 30


def with_statistics(model):
    """As initialized, a batch norm changes nothing, which would hide a wrong fold."""
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            norm.running_mean.normal_(0, 0.1)
            norm.running_var.uniform_(0.05, 0.5)
            norm.weight.data.uniform_(0.5, 1.5)
            norm.bias.data.normal_(0, 0.2)
    return model.eval().requires_grad_(False)


class Block(nn.Module):
    """As torchvision writes one: in place, and with one ReLU module for two calls."""

    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        y += x
        return self.relu(y)


class Residual(nn.Module):
    LAYERS = ("stem", "first.conv1", "first.conv2", "second.conv1", "second.conv2", "head")

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.first, self.second = Block(8), Block(8)
        self.head = nn.Linear(8, 10)
        with_statistics(self)

    def forward(self, x):
        x = self.second(self.first(F.relu(self.stem(x))))
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))


class Detector(nn.Module):
    """Finds boxes in pixels and scores from 0 to 1, and returns `head(self, boxes, scores)`."""

    def __init__(self, head):
        super().__init__()
        self.stem, self.after, self.head = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 2, 1), head
        self.boxes, self.scores = nn.Conv2d(8, 4, 1), nn.Conv2d(8, 4, 1)
        self.eval().requires_grad_(False)

    def forward(self, x):
        x = F.relu(self.stem(x))
        return self.head(self, 512 * self.boxes(x).sigmoid(), self.scores(x).sigmoid())


def images(rows=4, side=8):
    return torch.randn(rows, 3, side, side)


class Encoder(nn.Module):
    """One transformer layer. As in a trained one, the first token is far larger than the others."""

    LAYERS = ("qkv", "mix", "up", "down")

    def __init__(self, width=16):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.embedding.weight.data[0] *= 100
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norm = nn.LayerNorm(width)
        self.eval().requires_grad_(False)

    def forward(self, ids, mask):
        x = self.embedding(ids)
        q, k, v = (F.normalize(own, dim=-1) for own in self.qkv(x).chunk(3, -1))
        x = x + 8 * self.mix(F.scaled_dot_product_attention(q, k, v, mask[:, None]))
        return {"hidden": self.norm(x + self.down(F.gelu(self.up(x))))}


def tokens(rows=4, length=9):
    ids = torch.randint(1, VOCABULARY, (rows, length))
    ids[:, 0] = 0
    return {"ids": ids, "mask": torch.arange(length) < torch.randint(1, length + 1, (rows, 1))}


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())
