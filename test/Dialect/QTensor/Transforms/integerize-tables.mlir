// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-hoist-quantizers --qtensor-integerize --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[2, 4], f32>

// The sigmoid of -2, -1, 0 and 1, in steps of 1/64.
// CHECK-LABEL: @function
// CHECK: %[[TABLE:.*]] = qtensor.constant dense<{{\[\[}}8, 17, 32, 47]]> : tensor<1x4xui8>
// CHECK: %[[CODES:.*]] = qtensor.quantize %arg0
// CHECK: %[[INDICES:.*]] = qtensor.reinterpret %[[CODES]] {{.*}} -> {{.*}} eps 1.0, range [0, 3]>
// CHECK: qtensor.gather %[[TABLE]][%[[INDICES]]] axis 1
// CHECK-NOT: qtensor.apply
func.func @function(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [2], codes [0, 3]> : (!x) -> !x
  %1 = qtensor.apply sigmoid %0 : (!x) -> !x
  %2 = qtensor.quantize %1 by <round_then_shift, scale [0.015625], zero_point [0], codes [0, 255]> : (!x) -> !x
  return %2 : !x
}

!frame = !qtensor.tensor<[5, 3], ui8, eps 1.0, range [0, 255]>
!pixels = !qtensor.tensor<[5, 3], f32>
!planes = !qtensor.tensor<[3, 5], f32>
!means = !qtensor.tensor<[1, 3], f32>

// The quantizer moves in front of the transpose, to a table for each channel.
// CHECK-LABEL: @frame
// CHECK: %[[CODES:.*]] = qtensor.gather %{{.*}}[%arg0] axis 0 : (!qtensor.tensor<[256, 3], ui8
// CHECK: qtensor.transpose %[[CODES]]
func.func @frame(%frame: !frame) -> !planes {
  %means = qtensor.constant dense<[[-123.7, -116.3, -103.5]]> : tensor<1x3xf32> -> !means
  %0 = qtensor.dequantize %frame : (!frame) -> !pixels
  %1 = qtensor.add %0, %means : (!pixels, !means) -> !pixels
  %2 = qtensor.transpose %1 [1, 0] : (!pixels) -> !planes
  %3 = qtensor.quantize %2 by <round_then_shift, scale [1.25], zero_point [128], codes [0, 255]> : (!planes) -> !planes
  return %3 : !planes
}

// CHECK-LABEL: @two_sources
// CHECK-NOT: qtensor.gather
// CHECK: qtensor.div
func.func @two_sources(%x: !x, %y: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 3]> : (!x) -> !x
  %1 = qtensor.quantize %y by <round_then_shift, scale [1.0], zero_point [0], codes [1, 3]> : (!x) -> !x
  %2 = qtensor.div %0, %1 : (!x, !x) -> !x
  %3 = qtensor.quantize %2 by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  return %3 : !x
}
