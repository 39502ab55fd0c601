// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps --qtensor-integerize --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[2, 2], f32>

// An odd zero point would take ties to odd, so it joins after the rounding.
// CHECK-LABEL: @odd_zero_point
// CHECK: %[[HALVES:.*]] = qtensor.quantize
// CHECK-NEXT: %[[ROUNDED:.*]] = qtensor.rescale [%[[HALVES]]] {{.*}} range [-9, 7]>
// CHECK-NEXT: qtensor.rescale [%[[ROUNDED]]] {{.*}} range [-8, 7]>
func.func @odd_zero_point(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-128, 127]> : (!x) -> !x
  %1 = qtensor.quantize %0 by <round_then_shift, axis 1, scale [1.0, 1.0], zero_point [0, 1], codes [-8, 7]> : (!x) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// Sixths are first rounded to eighths, which keeps their ties and adds none.
// CHECK-LABEL: @sixths
// CHECK: %[[CODES:.*]] = qtensor.quantize
// CHECK-NEXT: %[[EIGHTHS:.*]] = qtensor.rescale [%[[CODES]]] {{.*}} range [0, 80]>
// CHECK-NEXT: qtensor.rescale [%[[EIGHTHS]]] {{.*}} eps 6.0, range [0, 10]>
func.func @sixths(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 60]> : (!x) -> !x
  %1 = qtensor.quantize %0 by <round_then_shift, scale [6.0], zero_point [0], codes [0, 255]> : (!x) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2, 6], f32>
!y = !qtensor.tensor<[2, 1], f32>
!count = !qtensor.tensor<[1, 1], f32>

// An average is divided in f32, as it would be by a run-time count.
// CHECK-LABEL: @average
// CHECK: qtensor.reduce sum {{.*}} -> !qtensor.tensor<[2, 1], i32,
// CHECK: %[[MEAN:.*]] = qtensor.div
// CHECK-NEXT: %[[STEPS:.*]] = qtensor.mul %[[MEAN]]
// CHECK-NEXT: qtensor.quantize %[[STEPS]] by <round_then_shift, scale [1.0]
func.func @average(%x: !x) -> !y {
  %count = qtensor.constant dense<6.0> : tensor<1x1xf32> -> !count
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.1], zero_point [0], codes [-128, 127]> : (!x) -> !x
  %1 = qtensor.reduce sum %0 axes [1] : (!x) -> !y
  %2 = qtensor.div %1, %count : (!y, !count) -> !y
  %3 = qtensor.quantize %2 by <round_then_shift, scale [0.03], zero_point [0], codes [-128, 127]> : (!y) -> !y
  return %3 : !y
}
