// RUN: qt-opt %s --convert-quant-to-qtensor --canonicalize --verify-diagnostics | FileCheck %s

// The linalg ops that compute from a dcast become qtensor ops. test_qdq.py checks their values.

!q = !quant.uniform<i8:f32, 0.5>

// CHECK-LABEL: @matmul
// CHECK-DAG:     %[[A:.*]] = qtensor.dequantize %arg0
// CHECK-DAG:     %[[B:.*]] = qtensor.dequantize %arg1
// CHECK:         %[[PRODUCT:.*]] = qtensor.contract "ab,cb->ac" %[[A]], %[[B]]
// CHECK-NEXT:    %[[SUM:.*]] = qtensor.add %[[PRODUCT]], %arg2
// CHECK-NEXT:    return %[[SUM]]
func.func @matmul(%p: tensor<2x3x!q>, %q: tensor<4x3x!q>, %first: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %a = quant.dcast %p : tensor<2x3x!q> to tensor<2x3xf32>
  %b = quant.dcast %q : tensor<4x3x!q> to tensor<4x3xf32>
  %y = linalg.matmul_transpose_b ins(%a, %b : tensor<2x3xf32>, tensor<4x3xf32>) outs(%first : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// The channels move to axis 1 and back, and the convolution takes the padding in.
// CHECK-LABEL: @padded_convolution
// CHECK:         %[[X:.*]] = qtensor.transpose %{{.*}} [0, 2, 1]
// CHECK:         %[[W:.*]] = qtensor.transpose %arg1 [2, 1, 0]
// CHECK:         %[[Y:.*]] = qtensor.conv %[[X]], %[[W]] strides [2] dilations [3] pad [1] [2]
// CHECK-NEXT:    qtensor.transpose %[[Y]] [0, 2, 1]
// CHECK-NEXT:    return
func.func @padded_convolution(%codes: tensor<1x7x3x!q>, %w: tensor<2x3x5xf32>) -> tensor<1x4x5xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<1x4x5xf32>
  %x = quant.dcast %codes : tensor<1x7x3x!q> to tensor<1x7x3xf32>
  %padded = tensor.pad %x low[0, 1, 0] high[0, 2, 0] {
  ^bb0(%n: index, %i: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x7x3xf32> to tensor<1x10x3xf32>
  %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}
      ins(%padded, %w : tensor<1x10x3xf32>, tensor<2x3x5xf32>) outs(%zeros : tensor<1x4x5xf32>) -> tensor<1x4x5xf32>
  return %y : tensor<1x4x5xf32>
}

// CHECK-LABEL: @pool
// CHECK:         qtensor.pool max %{{.*}} window [3] strides [2] dilations [1] pad [0] [0]
// CHECK-NEXT:    return
func.func @pool(%codes: tensor<1x2x7x!q>) -> tensor<1x2x3xf32> {
  %least = arith.constant dense<0xFF800000> : tensor<1x2x3xf32>
  %window = tensor.empty() : tensor<3xf32>
  %x = quant.dcast %codes : tensor<1x2x7x!q> to tensor<1x2x7xf32>
  %y = linalg.pooling_ncw_max {strides = dense<2> : tensor<1xi64>}
      ins(%x, %window : tensor<1x2x7xf32>, tensor<3xf32>) outs(%least : tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %y : tensor<1x2x3xf32>
}

// A clamp, unlike a maximum, can join the rescale in front of it.
// CHECK-LABEL: @relu
// CHECK:         qtensor.clamp %{{.*}} min 0.0 :
// CHECK-NEXT:    return
func.func @relu(%codes: tensor<4x!q>) -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %x = quant.dcast %codes : tensor<4x!q> to tensor<4xf32>
  %y = linalg.max ins(%x, %zeros : tensor<4xf32>, tensor<4xf32>) outs(%zeros : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @whole_tensors
// CHECK:         qtensor.add
// CHECK:         qtensor.apply tanh
func.func @whole_tensors(%codes: tensor<4x!q>) -> tensor<4xf32> {
  %x = quant.dcast %codes : tensor<4x!q> to tensor<4xf32>
  %sum = arith.addf %x, %x : tensor<4xf32>
  %y = math.tanh %sum : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @reshaped_codes
// CHECK:         qtensor.reshape {{.*}} -> !qtensor.tensor<[2, 2], {{u?i8}},
// CHECK-NEXT:    qtensor.dequantize
func.func @reshaped_codes(%codes: tensor<4x!q>) -> tensor<2x2xf32> {
  %square = tensor.expand_shape %codes [[0, 1]] output_shape [2, 2] : tensor<4x!q> into tensor<2x2x!q>
  %x = quant.dcast %square : tensor<2x2x!q> to tensor<2x2xf32>
  return %x : tensor<2x2xf32>
}

// CHECK-LABEL: @reshaped_nibbles
// CHECK-NOT:     unrealized
// CHECK:         qtensor.dequantize
func.func @reshaped_nibbles(%codes: tensor<4x!quant.uniform<u4:f32, 0.5>>) -> tensor<2x2xf32> {
  %square = tensor.expand_shape %codes [[0, 1]] output_shape [2, 2]
      : tensor<4x!quant.uniform<u4:f32, 0.5>> into tensor<2x2x!quant.uniform<u4:f32, 0.5>>
  %x = quant.dcast %square : tensor<2x2x!quant.uniform<u4:f32, 0.5>> to tensor<2x2xf32>
  return %x : tensor<2x2xf32>
}

// CHECK-LABEL: @stride_of_zero
// CHECK:         tensor.extract_slice
func.func @stride_of_zero(%codes: tensor<4x!q>) -> tensor<2xf32> {
  %x = quant.dcast %codes : tensor<4x!q> to tensor<4xf32>
  %y = tensor.extract_slice %x[1] [2] [0] : tensor<4xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @no_quantized_operand
// CHECK:         linalg.add
func.func @no_quantized_operand(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @unknown_reduction
// CHECK:         qtensor.dequantize
// CHECK:         linalg.reduce { arith.mulf
func.func @unknown_reduction(%codes: tensor<4x!q>, %first: tensor<f32>) -> tensor<f32> {
  %x = quant.dcast %codes : tensor<4x!q> to tensor<4xf32>
  // expected-warning @+1 {{linalg.reduce has quantized operands, but stays in float}}
  %y = linalg.reduce { arith.mulf } ins(%x : tensor<4xf32>) outs(%first : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}
