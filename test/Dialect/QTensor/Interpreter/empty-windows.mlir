// RUN: qt-opt %s %print_values | FileCheck %s
// RUN: qt-opt %s %check_passes %integer_passes %print_values | FileCheck %s

// A window of padding alone gives minus infinity, which no code can stand for.

!x = !qtensor.tensor<[2], f32>

// CHECK-LABEL: @max_pools
// CHECK-NEXT: [-inf, 1, 1, -2, -inf]
// CHECK-NEXT: [-inf]
// CHECK-NEXT: [1, 1, -2]
func.func @max_pools(%x: !x {qtensor.value = dense<[1.0, -2.0]> : tensor<2xf32>})
    -> (!qtensor.tensor<[5], f32>, !qtensor.tensor<[1], f32>, !qtensor.tensor<[3], f32>) {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %beside = qtensor.pool max %q window [2] strides [1] dilations [1] pad [2] [2] : !x -> !qtensor.tensor<[5], f32>
  %around = qtensor.pool max %q window [2] strides [1] dilations [3] pad [1] [1] : !x -> !qtensor.tensor<[1], f32>
  %touching = qtensor.pool max %q window [2] strides [1] dilations [1] pad [1] [1] : !x -> !qtensor.tensor<[3], f32>
  return %beside, %around, %touching : !qtensor.tensor<[5], f32>, !qtensor.tensor<[1], f32>, !qtensor.tensor<[3], f32>
}
