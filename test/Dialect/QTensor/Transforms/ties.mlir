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
