// RUN: qt-opt %s --qtensor-recognize-quantizers | FileCheck %s

!x = !qtensor.tensor<[2, 4], f32>
!c = !qtensor.tensor<[1, 1], f32>
!rows = !qtensor.tensor<[2, 1], f32>

// The division stays, so that it rounds as the model does.
// CHECK-LABEL: @clamped_after
// CHECK: %[[SCALED:.*]] = qtensor.div %arg0
// CHECK: qtensor.quantize %[[SCALED]] by <round_then_shift, scale [1.0], zero_point [0], codes [-8, 7]>
// CHECK-NOT: qtensor.{{select|clamp}}
// CHECK: qtensor.mul
func.func @clamped_after(%x: !x) -> !x {
  %step = qtensor.constant dense<0.25> : tensor<1x1xf32> -> !c
  %low = qtensor.constant dense<-8.0> : tensor<1x1xf32> -> !c
  %high = qtensor.constant dense<7.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.div %x, %step : (!x, !c) -> !x
  %1 = qtensor.round nearest_even %0 : (!x) -> !x
  %above = qtensor.compare gt %1, %high : (!x, !c) -> !x
  %2 = qtensor.select %above, %high, %1 : (!x, !c, !x) -> !x
  %3 = qtensor.maximum %2, %low : (!x, !c) -> !x
  %4 = qtensor.mul %3, %step : (!x, !c) -> !x
  return %4 : !x
}

// Bounds that differ by channel become zero points.
// CHECK-LABEL: @clamped_before
// CHECK: %[[SCALED:.*]] = qtensor.mul %arg0
// CHECK: qtensor.quantize %[[SCALED]] by <round_then_shift, axis 0, scale [1.0, 1.0], zero_point [4, 0], codes [0, 12], rounding floor>
func.func @clamped_before(%x: !x) -> !x {
  %low = qtensor.constant dense<[[-1.0], [0.0]]> : tensor<2x1xf32> -> !rows
  %high = qtensor.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32> -> !rows
  %factor = qtensor.constant dense<4.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.maximum %x, %low : (!x, !rows) -> !x
  %1 = qtensor.minimum %0, %high : (!x, !rows) -> !x
  %2 = qtensor.mul %1, %factor : (!x, !c) -> !x
  %3 = qtensor.round floor %2 : (!x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @straight_through
// CHECK-NEXT: %[[CODES:.*]] = qtensor.quantize %arg0 {{.*}} codes [0, 3]>
// CHECK-NEXT: return %[[CODES]]
func.func @straight_through(%x: !x) -> !x {
  %minus_one = qtensor.constant dense<-1.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.round nearest_even %x : (!x) -> !x
  %1 = qtensor.mul %x, %minus_one : (!x, !c) -> !x
  %2 = qtensor.add %0, %1 : (!x, !x) -> !x
  %3 = qtensor.add %x, %2 : (!x, !x) -> !x
  %4 = qtensor.clamp %3 min 0.0 max 3.0 : (!x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @not_quantizers
// CHECK-NOT: qtensor.quantize
func.func @not_quantizers(%x: !x) -> (!x, !x) {
  %0 = qtensor.round ceil %x : (!x) -> !x
  %one_sided = qtensor.clamp %0 min 0.0 : (!x) -> !x
  %1 = qtensor.round floor %x : (!x) -> !x
  %between_codes = qtensor.clamp %1 min 0.0 max 2.5 : (!x) -> !x
  return %one_sided, %between_codes : !x, !x
}
