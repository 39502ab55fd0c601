"""Small models that keep state, and a check of their compiled forms call after call."""

import copy

import torch
from torch import nn
from torch.nn import functional as F


class StreamingConvolution(nn.Module):
    """A causal convolution, which keeps the end of each chunk for the next."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.convolution = nn.Conv1d(inputs, outputs, 3)
        self.register_buffer("tail", torch.zeros(1, inputs, 2))

    def forward(self, x):
        joined = torch.cat([self.tail, x], 2)
        self.tail = joined[:, :, -2:]
        return self.convolution(joined).relu()


def streaming_network():
    return nn.Sequential(StreamingConvolution(4, 8), StreamingConvolution(8, 8)).eval()


class Recurrent(nn.Module):
    def __init__(self, batch=1):
        super().__init__()
        self.lstm = nn.LSTM(4, 8, batch_first=True)
        self.hidden = (torch.zeros(1, batch, 8), torch.zeros(1, batch, 8))

    def forward(self, x):
        y, self.hidden = self.lstm(x, self.hidden)
        return y


class GrowingCache(nn.Module):
    """Causal attention over [batch, length, 8], with a cache that grows."""

    def __init__(self, batch=1):
        super().__init__()
        self.project = nn.Linear(8, 16)
        self.cache = torch.zeros(batch, 0, 8)

    def forward(self, x):
        query, key = self.project(x).chunk(2, -1)
        past = self.cache.size(1)
        self.cache = torch.cat([self.cache, key], 1)
        mask = torch.arange(self.cache.size(1)) <= past + torch.arange(x.size(1))[:, None]
        return F.scaled_dot_product_attention(query, self.cache, self.cache, mask)


GROWING = {
    "names": {"x": ("batch", "length", None), "cache": ("batch", "past", None)},
    "dynamic": {"batch": 4, "length": 8, "past": 12},
}


class StaticCache(nn.Module):
    """The same attention, with a cache of a fixed size and a count of what that holds."""

    def __init__(self, room=12):
        super().__init__()
        self.project = nn.Linear(8, 16)
        self.register_buffer("cache", torch.zeros(1, room, 8))
        self.register_buffer("filled", torch.tensor(0))

    def forward(self, x):
        query, key = self.project(x).chunk(2, -1)
        positions = self.filled + torch.arange(x.size(1))
        self.cache.index_copy_(1, positions, key)
        self.filled += x.size(1)
        mask = torch.arange(self.cache.size(1)) <= positions[:, None]
        return F.scaled_dot_product_attention(query, self.cache, self.cache, mask)


def check_calls(fast, model, inputs):
    """Holds `fast` against a copy of `model`."""
    eager = copy.deepcopy(model)
    with torch.no_grad():
        for x in inputs:
            torch.testing.assert_close(fast(x), eager(x))
