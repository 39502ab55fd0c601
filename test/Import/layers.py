# REQUIRES: torch
# RUN: rm -rf %t && mkdir %t && %python %s %t
# DEFINE: %{import} = qt-translate --import-torchscript
# DEFINE: %{check} = qt-opt --mlir-print-local-scope | FileCheck %s --check-prefix
# ruff: noqa: E501
"""Quantizers and layers. One file has them all, since PyTorch takes seconds to import."""

import sys

import torch
from torch import nn
from torch.ao.nn import quantized


def save(name, model, *shapes):
    traced = torch.jit.trace(model, tuple(map(torch.ones, shapes)), check_trace=False)
    traced.save(f"{sys.argv[1]}/{name}.pt")


# RUN: %{import} %t/per_tensor.pt --input=4xf32 | %{check}=TENSOR
# TENSOR:      %[[Q:.*]] = qtensor.quantize %arg0 by <{{.*}}, scale [0.1], zero_point [3], codes [0, 255]>
# TENSOR-NEXT: return %[[Q]]
save("per_tensor", lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 255), [4])


# RUN: %{import} %t/per_channel.pt --input=4x2xf32 | %{check}=CHANNEL
# CHANNEL: qtensor.quantize %arg0 by <{{.*}}, axis 1, scale [0.5, 0.25], zero_point [1, -2], codes [-8, 7]>
def per_channel(x):
    scales, zero_points = torch.tensor([0.5, 0.25]), torch.tensor([1, -2], dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(x, scales, zero_points, 1, -8, 7)


save("per_channel", per_channel, [4, 2])

# A bounded rounding is a quantizer of scale 1, between the scalings.
# RUN: %{import} %t/spelled_out.pt --input=4xf32 | %{check}=SPELLED --implicit-check-not=qtensor.round
# SPELLED: %[[SCALED:.*]] = qtensor.div %arg0
# SPELLED: %[[Q:.*]] = qtensor.quantize %[[SCALED]] by <{{.*}}, scale [1.0], zero_point [0], codes [-8, 7]>
# SPELLED: qtensor.mul %[[Q]]
save("spelled_out", lambda x: (x / 0.3).round().clamp(-8, 7) * 0.3, [4])

# RUN: %{import} %t/convolution.pt --input=1x4x9x9xf32 | %{check}=CONV
# CONV: %[[SUMS:.*]] = qtensor.conv %arg0, %{{.*}} strides [2, 1] dilations [1, 2] pad [1, 0] [1, 0] groups 2
# CONV-SAME: -> !qtensor.tensor<[1, 6, 5, 5], f32>
# CONV: %[[BIASED:.*]] = qtensor.add %[[SUMS]]
# CONV: %[[RELU:.*]] = qtensor.clamp %[[BIASED]] min 0.0 max 6.0
# CONV: qtensor.pool max %[[RELU]] window [2, 2] strides [2, 2]
convolution = nn.Conv2d(4, 6, 3, stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2)
save("convolution", nn.Sequential(convolution, nn.ReLU6(), nn.MaxPool2d(2)), [1, 4, 9, 9])

# RUN: %{import} %t/softmax.pt --input=2x5xf32 | %{check}=SOFTMAX
# SOFTMAX: qtensor.reduce max %{{.*}} axes [1]
# SOFTMAX: %[[EXP:.*]] = qtensor.apply exp
# SOFTMAX: qtensor.reduce sum %[[EXP]] axes [1]
save("softmax", lambda x: x.softmax(-1), [2, 5])


# The weights of a converted layer stay bytes. The input rounds to [1, 2, 0.5].
# RUN: %{import} %t/int8.pt --input=1x3xf32 -o %t/int8.mlir
# RUN: cat %t/int8.mlir | %{check}=INT8
# INT8: %[[CODES:.*]] = qtensor.constant dense<{{\[\[}}1, -2, 3], [4, 5, -128]]> : tensor<2x3xi8> -> {{.*}}i8, eps 0.25
# INT8: %[[W:.*]] = qtensor.dequantize %[[CODES]]
# INT8: qtensor.contract "{{.*}}" %{{.*}}, %[[W]]
# RUN: qt-compile %t/int8.mlir --strict -o %t/int8.qtm
# RUN: %run %t/int8.qtm 'float32:[[0.9, 2, 0.5]]' | FileCheck %s --check-prefix=VALUES
# VALUES: float32:{{\[\[}}-0.375, -12.5]]
linear = quantized.Linear(3, 2)
linear.scale, linear.zero_point = 0.125, 128
weights = torch.tensor([[1, -2, 3], [4, 5, -128]]) / 4
linear.set_weight_bias(torch.quantize_per_tensor(weights, 0.25, 0, torch.qint8), None)
layers = quantized.Quantize(0.5, 0, torch.quint8), linear, quantized.DeQuantize()
save("int8", nn.Sequential(*layers), [1, 3])

# RUN: %{import} %t/flatten.pt --input=2x3x4xf32 --names=batch,,width --dynamic=batch=16 | %{check}=AXES
# AXES: func @main(%arg0: !qtensor.tensor<[batch: ?batch(16), 3, width: 4], f32>
# AXES: qtensor.reshape %arg0 : {{.*}} -> !qtensor.tensor<[{{(batch: )?}}?batch(16), 12], f32>
save("flatten", lambda x: x.reshape(x.size(0), -1), [2, 3, 4])

# Bytecode holds the same module.
# RUN: %{import} %t/per_tensor.pt --input=4xf32 --emit-bytecode | %{check}=TENSOR
