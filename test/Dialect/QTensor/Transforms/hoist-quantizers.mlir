// RUN: qt-opt %s --qtensor-hoist-quantizers | FileCheck %s

#q = #qtensor.quantizer<round_then_shift, scale [0.5], zero_point [0], codes [0, 15]>
!x = !qtensor.tensor<[8], f32, no_eps>
!half = !qtensor.tensor<[4], f32, no_eps>
!narrow = !qtensor.tensor<[8], f32, eps 0.25, range [0, 255]>
!narrow_half = !qtensor.tensor<[4], f32, eps 0.25, range [0, 255]>
!q = !qtensor.tensor<[4], f32, eps 0.5, range [0, 15]>
!joined = !qtensor.tensor<[8], f32, eps 0.5, range [0, 15]>

// CHECK-LABEL: @max_pool
// CHECK-NEXT: %[[RELU:.*]] = qtensor.clamp %arg0
// CHECK-NEXT: %[[CODES:.*]] = qtensor.quantize %[[RELU]]
// CHECK-NEXT: %[[POOLED:.*]] = qtensor.pool max %[[CODES]]
// CHECK-NEXT: return %[[POOLED]]
func.func @max_pool(%x: !x) -> !q {
  %0 = qtensor.pool max %x window [2] strides [2] dilations [1] pad [0] [0] : !x -> !half
  %1 = qtensor.clamp %0 min 0.0 : !half
  %2 = qtensor.quantize %1 by #q : !half -> !q
  return %2 : !q
}

// CHECK-LABEL: @concat
// CHECK-NEXT: %[[A:.*]] = qtensor.quantize %arg0
// CHECK-NEXT: %[[B:.*]] = qtensor.quantize %arg1
// CHECK-NEXT: qtensor.concat %[[A]], %[[B]]
func.func @concat(%a: !half, %b: !narrow_half) -> !joined {
  %0 = qtensor.concat %a, %b axis 0 : (!half, !narrow_half) -> !x
  %1 = qtensor.quantize %0 by #q : !x -> !joined
  return %1 : !joined
}

// CHECK-LABEL: @a_sum_copies_nothing
// CHECK-NEXT: qtensor.pool sum %arg0
func.func @a_sum_copies_nothing(%x: !x) -> !q {
  %0 = qtensor.pool sum %x window [2] strides [2] dilations [1] pad [0] [0] : !x -> !half
  %1 = qtensor.quantize %0 by #q : !half -> !q
  return %1 : !q
}

// CHECK-LABEL: @not_monotonic
// CHECK-NEXT: qtensor.pool max %arg0
func.func @not_monotonic(%x: !x) -> !q {
  %0 = qtensor.pool max %x window [2] strides [2] dilations [1] pad [0] [0] : !x -> !half
  %1 = qtensor.apply sin %0 : !half
  %2 = qtensor.quantize %1 by #q : !half -> !q
  return %2 : !q
}

// CHECK-LABEL: @narrow_already
// CHECK-NEXT: qtensor.pool max %arg0
func.func @narrow_already(%x: !narrow) -> !q {
  %0 = qtensor.pool max %x window [2] strides [2] dilations [1] pad [0] [0] : !narrow -> !narrow_half
  %1 = qtensor.quantize %0 by #q : !narrow_half -> !q
  return %1 : !q
}

// Quantizing the whole does not pay for half of it.
// CHECK-LABEL: @small_slice
// CHECK-NEXT: qtensor.slice %arg0
func.func @small_slice(%x: !x) -> !q {
  %0 = qtensor.slice %x axis 0 start 0 count 4 : !x -> !half
  %1 = qtensor.quantize %0 by #q : !half -> !q
  return %1 : !q
}
