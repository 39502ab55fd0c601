// RUN: qt-opt %s --split-input-file --verify-diagnostics --qtensor-propagate-eps --qtensor-integerize=codes \
// RUN:   | FileCheck %s --implicit-check-not=', f32'

!sums = !qtensor.tensor<[4], i32, eps 0.000123, range [-900000, 900000]>
!f = !qtensor.tensor<[4], f32>

// The multiplier is 0.000123 / 0.037 times 2^39, which fills a word. The offset is 3.5 times 2^12.
// CHECK-LABEL: @high_word
// CHECK-DAG:     %[[M:.*]] = qtensor.constant dense<1827566601> : tensor<1xi32>
// CHECK-DAG:     %[[HALF:.*]] = qtensor.constant dense<14336> : {{.*}} eps 0.000244140625
// CHECK:         qtensor.rescale [%arg0] * [%[[M]]] + %[[HALF]] shift 3 rounding floor
func.func @high_word(%sums: !sums) -> !f {
  %0 = qtensor.dequantize %sums : !sums -> !f
  %1 = qtensor.quantize %0 by <round_then_shift, scale [0.037], zero_point [3], codes [0, 255]> : !f
  return %1 : !f
}

// Each term of a sum is floored by itself.
// CHECK-LABEL: @two_terms
// CHECK:         %[[A:.*]] = qtensor.rescale [%arg0] {{.*}} rounding floor
// CHECK:         %[[B:.*]] = qtensor.rescale [%arg1] {{.*}} rounding floor
// CHECK:         qtensor.rescale [%[[A]], %[[B]]] {{.*}} rounding floor
func.func @two_terms(%a: !sums, %b: !sums) -> !f {
  %0 = qtensor.dequantize %a : !sums -> !f
  %1 = qtensor.dequantize %b : !sums -> !f
  %2 = qtensor.add %0, %1 : !f
  %3 = qtensor.quantize %2 by <round_then_shift, scale [0.037], zero_point [0], codes [0, 255]> : !f
  return %3 : !f
}

// A shift for each channel moves the ReLU to the codes.
// CHECK-LABEL: @bounds_by_channel
// CHECK:         %[[LOW:.*]] = qtensor.constant dense<[0, 10, 20, 30]>
// CHECK:         %[[CODES:.*]] = qtensor.rescale [%arg0]
// CHECK-NEXT:    qtensor.maximum %[[CODES]], %[[LOW]]
func.func @bounds_by_channel(%sums: !sums) -> !f {
  %bias = qtensor.constant dense<[0.31, -0.17, 0.05, 0.9]> : tensor<4xf32> -> !f
  %shifts = qtensor.constant dense<[0.0, 0.37, 0.74, 1.11]> : tensor<4xf32> -> !f
  %0 = qtensor.dequantize %sums : !sums -> !f
  %1 = qtensor.add %0, %bias : !f
  %2 = qtensor.clamp %1 min 0.0 : !f
  %3 = qtensor.add %2, %shifts : !f
  %4 = qtensor.quantize %3 by <round_then_shift, scale [0.037], zero_point [0], codes [0, 255]> : !f
  return %4 : !f
}

// A cubic has four tables and three products.
// CHECK-LABEL: @spline
// CHECK-SAME:    -> !qtensor.tensor<[4], i32,
// CHECK:         qtensor.gather
// CHECK-COUNT-3: qtensor.mul
// CHECK-NOT:     qtensor.mul
func.func @spline(%sums: !sums) -> !f {
  %0 = qtensor.dequantize %sums : !sums -> !f
  %1 = qtensor.apply tanh %0 : !f
  return %1 : !f
}

!bytes = !qtensor.tensor<[4], i8, eps 0.03>

// CHECK-LABEL: @table_with_no_quantizer
// CHECK:         qtensor.gather {{.*}} (!qtensor.tensor<[256], i32,
// CHECK-NOT:     qtensor.mul
func.func @table_with_no_quantizer(%codes: !bytes) -> !f {
  %0 = qtensor.dequantize %codes : !bytes -> !f
  %1 = qtensor.apply tanh %0 : !f
  return %1 : !f
}

// -----

!sums = !qtensor.tensor<[4], i32, eps 0.01, range [-900000, 900000]>
!f = !qtensor.tensor<[4], f32>

func.func @unbounded(%sums: !sums) -> !f {
  %0 = qtensor.dequantize %sums : !sums -> !f
  // expected-error @below {{this needs float, but the model must run on integer codes alone: this is no smooth and bounded function}}
  %1 = qtensor.apply exp %0 : !f
  return %1 : !f
}
