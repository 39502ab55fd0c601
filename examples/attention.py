"""Multi-head attention three times: with positional axes, with names and with first-class dims.

./dev run python examples/attention.py
"""

import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import qtensor as qt


class Rounding(nn.Module):
    """An 8-bit fake quantizer for activations, or nothing in a float model."""

    def __init__(self, int8: bool, step: float, zero_point: int) -> None:
        super().__init__()
        self.int8, self.step, self.zero_point = int8, step, zero_point

    def forward(self, x: Tensor) -> Tensor:
        if not self.int8:
            return x
        return torch.fake_quantize_per_tensor_affine(x, self.step, self.zero_point, 0, 255)


class Projection(nn.Module):
    """A linear layer. In an int8 model, its weights have a step for each output."""

    def __init__(self, int8: bool, inputs: int, outputs: int) -> None:
        super().__init__()
        self.int8 = int8
        self.raw_weight = nn.Parameter(torch.randn(outputs, inputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.randn(outputs) / 10)
        self.steps = nn.Buffer(self.raw_weight.detach().abs().amax(1) / 127)
        self.zero_points = nn.Buffer(torch.zeros(outputs, dtype=torch.int32))

    @property
    def weight(self) -> Tensor:
        if not self.int8:
            return self.raw_weight
        grid = (self.steps, self.zero_points, 0, -127, 127)
        return torch.fake_quantize_per_channel_affine(self.raw_weight, *grid)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Attention(nn.Module):
    """The layers that all three versions have. Inputs and results are [batch, token, feature]."""

    def __init__(self, features: int, heads: int, int8: bool) -> None:
        super().__init__()
        self.heads, self.scale = heads, (features // heads) ** -0.5
        self.query, self.key, self.value, self.output = (
            Projection(int8, features, features) for _ in range(4)
        )
        self.round = Rounding(int8, 1 / 32, 128)
        self.round_shares = Rounding(int8, 1 / 255, 0)


class PositionalAttention(Attention):
    def forward(self, inputs: Tensor) -> Tensor:
        x = self.round(inputs)
        q, k, v = (
            self.round(layer(x)).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        shares = self.round_shares((q @ k.transpose(2, 3) * self.scale).softmax(3))
        mixed = self.round(shares @ v).transpose(1, 2).flatten(2)
        result: Tensor = self.output(mixed)
        return result


class NamedAttention(Attention):
    def forward(self, inputs: Tensor) -> Tensor:
        def project(x: qt.NamedTensor, layer: Projection, old: str, new: str) -> qt.NamedTensor:
            weight = qt.NamedTensor(layer.weight, (new, old))
            return x.dot(old, weight) + qt.NamedTensor(layer.bias, (new,))

        x = qt.NamedTensor(self.round(inputs), ("batch", "token", "feature"))
        q, k, v = (
            project(x, layer, "feature", "hidden")
            .op(self.round)
            .split("hidden", ("head", "channel"), head=self.heads)
            for layer in (self.query, self.key, self.value)
        )
        k, v = k.rename("token", "source"), v.rename("token", "source")
        shares = (q.dot("channel", k) * self.scale).softmax("source").op(self.round_shares)
        mixed = shares.dot("source", v).op(self.round).merge(("head", "channel"), "hidden")
        result = project(mixed, self.output, "hidden", "feature")
        return result.transpose("batch", "token", "feature").values


class DimAttention(Attention):
    def forward(self, inputs: Tensor) -> Tensor:
        batch, token, source, feature, head, channel = qt.dims(6)
        head.size = self.heads
        hidden = (head, channel)

        x = self.round(inputs)
        q, k, v = (
            self.round(layer(x))[batch, position, hidden]
            for layer, position in ((self.query, token), (self.key, source), (self.value, source))
        )
        shares = self.round_shares(((q * k).sum(channel) * self.scale).softmax(source))
        mixed = self.round((shares * v).sum(source))
        y = (mixed * self.output.weight[feature, hidden]).sum(hidden) + self.output.bias[feature]
        result: Tensor = y.order(batch, token, feature)
        return result


VERSIONS = {"positional": PositionalAttention, "names": NamedAttention, "dims": DimAttention}


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual - expected).norm() / expected.norm())


@torch.no_grad()
def main() -> int:
    torch.manual_seed(0)
    x = torch.randn(2, 24, 64)
    is_right = True
    # In int8, a sum that lands on the other side of a tie is off by a whole step.
    for precision, tolerance in (("float", 1e-5), ("int8", 1e-2)):
        models = {name: kind(64, 4, precision == "int8") for name, kind in VERSIONS.items()}
        positional = models.pop("positional")
        expected = positional(x)
        for name, model in models.items():
            model.load_state_dict(positional.state_dict())
            fast = qt.compile(model, (x,), strict=precision == "int8")
            eager, compiled = (relative_error(run(x), expected) for run in (model, fast))
            print(f"{name}, {precision}: error {eager:.1e} eagerly, {compiled:.1e} compiled")
            is_right &= eager < tolerance and compiled < tolerance
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
