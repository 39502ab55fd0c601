"""Small float models, and torch.ao's recipes for quantizing them."""

import copy

import torch
import torch.ao.quantization as ao
import torch.nn.functional as F
from torch import nn
from torch.ao.quantization import quantize_fx

BACKENDS = ("x86", "qnnpack")


def settle_batch_norms(model, batch, negative_share=0.3):
    """Gives each batch norm real statistics, and gains and shifts that keep the signal alive."""
    norms = [m for m in model.modules() if isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d))]
    with torch.no_grad():
        for norm in norms:
            norm.momentum = 1.0
            norm.weight.uniform_(0.5, 1.5)
            norm.weight[torch.rand(norm.num_features) < negative_share] *= -1
            norm.bias.uniform_(0.3, 1.0)
        model.train()(batch)
    for norm in norms:
        _avoid_misrounded_roots(norm)
    return model.eval()


def _avoid_misrounded_roots(norm):
    """Nudges each variance until PyTorch's square root of it is the correctly rounded one.

    On some CPUs `torch.sqrt` is often one ulp off. QAT scales weights by that root before it
    quantizes them, so the code of a weight next to a tie would otherwise have no single answer.
    """
    while True:
        variance = norm.running_var + norm.eps
        misrounded = variance.sqrt() != variance.double().sqrt().float()
        if not misrounded.any():
            return
        norm.running_var[misrounded] += 0.001 * variance[misrounded]


def calibrate(prepared, batch):
    """Lets the observers of a QAT model see `batch`, and turns them off."""
    with torch.no_grad():
        prepared.eval()(batch)
    return prepared.apply(ao.disable_observer)


def prepare(model, batch, backend="x86"):
    """A float model in the QAT state, by FX graph mode."""
    mapping = ao.get_default_qat_qconfig_mapping(backend)
    return calibrate(quantize_fx.prepare_qat_fx(model.train(), mapping, (batch,)), batch)


def in_state(prepared, state):
    """A copy of an FX QAT model, in `state`."""
    model = copy.deepcopy(prepared)
    if state == "converted":
        return quantize_fx.convert_fx(model).eval()
    if state == "reference":
        return quantize_fx.convert_to_reference_fx(model).eval()
    return model


def conv_bn(inputs, outputs, kernel, *after, **attributes):
    attributes = {"padding": kernel // 2, "bias": False, **attributes}
    conv = nn.Conv2d(inputs, outputs, kernel, **attributes)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *after)


class Residual(nn.Module):
    shape = (2, 5, 9, 7)

    def __init__(self):
        super().__init__()
        self.first = conv_bn(5, 19, 3, nn.ReLU(inplace=True), stride=2)
        self.second = conv_bn(19, 19, 3, bias=True)
        self.shortcut = conv_bn(5, 19, 1, stride=2)

    def forward(self, x):
        return F.relu(self.second(self.first(x)) + self.shortcut(x))


class InvertedResidual(nn.Module):
    shape = (1, 7, 6, 11)

    def __init__(self):
        super().__init__()
        self.expand = conv_bn(7, 21, 1, nn.ReLU6(inplace=True))
        self.depthwise = conv_bn(21, 21, 3, nn.ReLU6(inplace=True), groups=21)
        self.project = conv_bn(21, 7, 1)

    def forward(self, x):
        return x + self.project(self.depthwise(self.expand(x)))


class PreActivation(nn.Module):
    """Batch norms that follow no convolution."""

    shape = (2, 6, 5, 5)

    def __init__(self):
        super().__init__()
        self.before = nn.Sequential(nn.BatchNorm2d(6), nn.ReLU())
        self.conv = nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=2)
        self.after = nn.BatchNorm2d(6)

    def forward(self, x):
        return self.after(x + self.conv(self.before(x)))


class Branches(nn.Module):
    shape = (2, 3, 9, 9)

    def __init__(self):
        super().__init__()
        self.strided = conv_bn(3, 5, 3, nn.ReLU(), stride=2)
        self.pooled = nn.Sequential(nn.AvgPool2d(3, 2, 1), nn.Conv2d(3, 9, 1))
        self.mix = nn.Conv2d(17, 4, 1)

    def forward(self, x):
        branches = [self.strided(x), self.pooled(x), F.max_pool2d(x, 2, ceil_mode=True)]
        return self.mix(torch.cat(branches, 1))


class Gate(nn.Module):
    shape = (3, 10, 5, 3)

    def __init__(self):
        super().__init__()
        self.excite = nn.Conv2d(10, 10, 1)

    def forward(self, x):
        return x * F.hardtanh(self.excite(x.mean((2, 3), keepdim=True)), -0.2, 0.3)


class Shuffle(nn.Module):
    shape = (2, 10, 4, 5)

    def __init__(self):
        super().__init__()
        self.branch = conv_bn(5, 5, 3, nn.ReLU())
        self.mix = nn.Conv2d(10, 6, 1, groups=2)

    def forward(self, x):
        kept, changed = x.chunk(2, dim=1)
        x = torch.cat([kept, self.branch(changed)], 1)
        x = x.reshape(-1, 2, 5, 4, 5).transpose(1, 2).contiguous()
        return self.mix(x.view(-1, 10, 4, 5))


class Arithmetic(nn.Module):
    """Scalar operands, and the ops for which torch.ao has no quantized kernel."""

    shape = (3, 11)

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(11, 11) for _ in range(3))

    def forward(self, x):
        y = self.layers[0](x * 0.5 + 0.3)
        y = self.layers[1](y - x)
        return self.layers[2](y / (F.relu(x) + 4.0)) * -0.5


class Attention(nn.Module):
    shape = (2, 7, 10)

    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(10, 9), nn.Linear(10, 9, bias=False)

    def forward(self, x):
        return torch.matmul(self.query(x), self.key(x).transpose(1, 2))


class Sequence(nn.Module):
    shape = (4, 3, 21)

    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv1d(3, 9, 4, stride=2), nn.BatchNorm1d(9), nn.ReLU())
        self.linear = nn.Sequential(nn.Linear(81, 13), nn.BatchNorm1d(13))

    def forward(self, x):
        return self.linear(self.conv(x).flatten(1))


class Functional(nn.Module):
    """A weight that is a bare parameter, so that its quantizer is a node of the graph."""

    shape = (5, 13)

    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(7, 13)), nn.Parameter(torch.randn(7))

    def forward(self, x):
        return F.relu(F.linear(x, self.weight, self.bias))


class OneSigned(nn.Module):
    """Weight channels of one sign, to which "symmetric" QAT gives zero point -128 or 127."""

    shape = (2, 6, 7, 7)

    def __init__(self):
        super().__init__()
        self.dense = nn.Conv2d(6, 9, 3, padding=1)
        self.depthwise = nn.Conv2d(9, 9, 3, padding=1, groups=9)
        self.linear = nn.Linear(7, 5)
        with torch.no_grad():
            for layer in self.children():
                layer.weight[0::3].abs_()
                layer.weight[1::3].abs_().neg_()

    def forward(self, x):
        return self.linear(self.depthwise(self.dense(x)))


class Classifier(nn.Module):
    shape = (2, 3, 8, 8)

    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 10, 3, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        self.body = conv_bn(10, 10, 3, nn.ReLU6(), bias=True)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(10, 7))

    def forward(self, x):
        x = self.stem(x)
        x = self.pool(x + self.body(x))
        return self.head(x.view(x.size(0), -1))


BLOCKS = (
    Residual,
    InvertedResidual,
    PreActivation,
    Branches,
    Gate,
    Shuffle,
    Arithmetic,
    Attention,
    Sequence,
    Functional,
    OneSigned,
    Classifier,
)


def quantized(block, state, backend="x86"):
    """An instance of the class `block` in `state`, and an input that it was not calibrated on."""
    batch = torch.randn(8, *block.shape[1:])
    prepared = prepare(settle_batch_norms(block(), batch), batch, backend)
    return in_state(prepared, state), torch.randn(block.shape)


class Eager(nn.Module):
    """A model written for eager-mode quantization, with its stubs and functional modules."""

    shape = (2, 3, 7, 6)

    def __init__(self):
        super().__init__()
        self.quantize, self.dequantize = ao.QuantStub(), ao.DeQuantStub()
        self.stem = conv_bn(3, 9, 3, nn.ReLU())
        self.body = conv_bn(9, 9, 3, nn.ReLU6(), groups=3)
        self.sum, self.product, self.join = (
            torch.ao.nn.quantized.FloatFunctional() for _ in range(3)
        )
        self.pool = nn.MaxPool2d(3)
        self.head = nn.Linear(72, 5)

    def forward(self, x):
        x = self.stem(self.quantize(x))
        y = self.body(x)
        x = self.join.cat([self.sum.add_relu(x, y), self.product.mul(x, y)], 1)
        return self.dequantize(self.head(self.pool(x).flatten(1)))


def quantized_eagerly(state, backend="x86"):
    """`Eager` in `state`, by eager-mode quantization, and an input for it."""
    batch = torch.randn(8, *Eager.shape[1:])
    model = settle_batch_norms(Eager(), batch).train()
    model = ao.fuse_modules_qat(model, [["stem.0", "stem.1", "stem.2"], ["body.0", "body.1"]])
    model.qconfig = ao.get_default_qat_qconfig(backend)
    model = calibrate(ao.prepare_qat(model), batch)
    return (model if state == "qat" else ao.convert(model)), torch.randn(Eager.shape)
