"""Single layers built from chosen codes, in any state, with their exact results."""

import torch
import torch.ao.nn.intrinsic.quantized as fused
import torch.ao.nn.quantized as converted
import torch.nn.functional as F
from torch import nn

# By the rank of the weight: the function, its converted module, and that module with a relu.
_CONTRACTIONS = {
    2: (F.linear, converted.Linear, fused.LinearReLU),
    3: (F.conv1d, converted.Conv1d, fused.ConvReLU1d),
    4: (F.conv2d, converted.Conv2d, fused.ConvReLU2d),
    5: (F.conv3d, converted.Conv3d, fused.ConvReLU3d),
}
_TRANSPOSED = {
    3: (F.conv_transpose1d, converted.ConvTranspose1d, None),
    4: (F.conv_transpose2d, converted.ConvTranspose2d, None),
    5: (F.conv_transpose3d, converted.ConvTranspose3d, None),
}


class Contraction:
    """A linear layer or a convolution, whichever the rank of its int8 weight `codes` implies.

    `scale` and `zero_point` are numbers, or vectors with an entry for each output channel,
    which in a transposed convolution are those of one group.
    `attributes` are the convolution's stride, padding, dilation and groups.
    """

    def __init__(
        self, codes, scale, zero_point=0, bias=None, relu=False, transposed=False, **attributes
    ):
        self.codes, self.bias, self.relu, self.attributes = codes, bias, relu, attributes
        self.scale = torch.as_tensor(scale, dtype=torch.float32)
        self.zero_point = torch.as_tensor(zero_point, dtype=torch.int32).expand_as(self.scale)
        self.forms = (_TRANSPOSED if transposed else _CONTRACTIONS)[codes.dim()]
        self.axis = 1 if transposed else 0
        per_channel = (-1,) + (1,) * (codes.dim() - 1 - self.axis)
        centred = codes.double() - self.zero_point.reshape(per_channel)
        self.weight = centred * self.scale.double().reshape(per_channel)

    def apply(self, x, weight, bias):
        y = self.forms[0](x, weight, bias, **self.attributes)
        return y.relu() if self.relu else y

    def exact(self, x):
        """The unrounded result for a float64 input."""
        return self.apply(x, self.weight, None if self.bias is None else self.bias.double())

    def module(self, state, source, result):
        """This layer between quantizers. Unless it is converted, `result` may be None."""
        kind = _ConvertedLayer if state == "converted" else _FloatLayer
        return kind(self, state, source, result).eval()


def _quantize_weight(weight, scale, zero_point, axis):
    if scale.dim():
        return torch.quantize_per_channel(weight, scale, zero_point, axis, torch.qint8)
    return torch.quantize_per_tensor(weight, scale, zero_point, torch.qint8)


class _FloatLayer(nn.Module):
    def __init__(self, layer, state, source, result):
        super().__init__()
        self.layer, self.state, self.source, self.result = layer, state, source, result
        self.register_buffer("weight", layer.weight.float())
        self.register_buffer("bias", layer.bias)
        self.register_buffer("scale", layer.scale.clone())
        self.register_buffer("zero_point", layer.zero_point.clone())

    def forward(self, x):
        operands = (self.weight, self.scale, self.zero_point)
        if self.state == "reference":
            weight = _quantize_weight(*operands, self.layer.axis).dequantize()
        elif self.scale.dim():
            weight = torch.fake_quantize_per_channel_affine(*operands, self.layer.axis, -128, 127)
        else:
            weight = torch.fake_quantize_per_tensor_affine(*operands, -128, 127)
        y = self.layer.apply(self.source.quantize(x, self.state), weight, self.bias)
        return y if self.result is None else self.result.quantize(y, self.state)


class _ConvertedLayer(nn.Module):
    def __init__(self, layer, state, source, result):
        super().__init__()
        self.state, self.source = state, source
        outputs, inputs, *kernel = layer.codes.shape
        _, plain, with_relu = layer.forms
        kind = with_relu if layer.relu else plain
        if kernel:
            inputs *= layer.attributes.get("groups", 1)
            channels = (outputs, inputs) if layer.axis else (inputs, outputs)
            self.packed = kind(*channels, tuple(kernel), **layer.attributes)
        else:
            self.packed = kind(inputs, outputs)
        weight = _quantize_weight(layer.weight.float(), layer.scale, layer.zero_point, layer.axis)
        self.packed.set_weight_bias(weight, layer.bias)
        self.packed.scale, self.packed.zero_point = result.scale, result.zero_point

    def forward(self, x):
        return self.packed(self.source.quantize(x, self.state)).dequantize()


def between_quantizers(function, state, sources, result):
    """A model that quantizes its inputs to `sources`, applies `function`, and rounds to `result`.

    In the converted state `function` gets quantized tensors and does its own rounding.
    """

    def model(*inputs):
        y = function(*(grid.quantize(x, state) for grid, x in zip(sources, inputs, strict=True)))
        return y.dequantize() if state == "converted" else result.quantize(y, state)

    return model
