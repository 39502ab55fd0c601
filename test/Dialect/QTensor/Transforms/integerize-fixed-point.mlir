// RUN: qt-opt %s --split-input-file --verify-diagnostics --qtensor-propagate-eps --qtensor-integerize=requantize=integer --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[4], f32>

// A third has the 18 bits that keep 255 of them within the tolerance.
// CHECK-LABEL: @fixed_point
// CHECK-DAG: %[[THIRD:.*]] = qtensor.constant dense<87381> : tensor<1xi32> -> {{.*}} eps 3.814697265625e-06
// CHECK-DAG: %[[CODES:.*]] = qtensor.quantize %arg0
// CHECK: qtensor.rescale [%[[CODES]]] * [%[[THIRD]]] {{.*}} -> !qtensor.tensor<[4], ui8, eps 1.5, range [0, 85]>
func.func @fixed_point(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  %1 = qtensor.quantize %0 by <round_then_shift, scale [1.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[4], f32>

func.func @needs_float(%x: !x, %y: !x) -> (!x, !x) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  %1 = qtensor.quantize %y by <round_then_shift, scale [0.3], zero_point [0], codes [0, 255]> : (!x) -> !x
  %2 = qtensor.add %0, %1 : (!x, !x) -> !x
  // expected-error @+1 {{requantize="integer" cannot avoid float here: tanh needs a table}}
  %3 = qtensor.apply tanh %2 : (!x) -> !x
  // expected-note @+1 {{the result is quantized again here}}
  %4 = qtensor.quantize %3 by <round_then_shift, scale [0.01], zero_point [0], codes [0, 255]> : (!x) -> !x
  // Float after the last quantizer is no error.
  %5 = qtensor.apply exp %4 : (!x) -> !x
  return %4, %5 : !x, !x
}
