// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s --canonicalize --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of the ops between floats and codes. Codes print as they are stored.

!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
!m = !qtensor.tensor<[2, 2], f32>
!double = !qtensor.tensor<[1], f64>
!codes = !qtensor.tensor<[4], ui8, eps 0.5, zero_point 3, range [-3, 12]>
!recentered = !qtensor.tensor<[4], ui8, eps 2.0, zero_point 10>
!nibbles = !qtensor.tensor<[4], i4, eps 0.5>
!channels = !qtensor.tensor<[2, 2], i8, eps #qtensor.eps<axis 1 [0.5, 4.0]>>
!sums = !qtensor.tensor<[4], i32, eps 1.0>
!quarters = !qtensor.tensor<[1], i32, eps 0.25>
!halves = !qtensor.tensor<[1], i32, eps 0.5>

// The inputs are 0.5, 1.5, 2.5 and -0.5 steps. An odd zero point flips each tie
// if it is added before rounding.
// CHECK-LABEL: @ties
// CHECK-NEXT: [3, 5, 5, 3]
// CHECK-NEXT: [4, 4, 6, 2]
// CHECK-NEXT: [3, 4, 5, 2]
// CHECK-NEXT: [0, 1, 1, 0]
func.func @ties(%x: !x {qtensor.value = dense<[0.25, 0.75, 1.25, -0.25]> : tensor<4xf32>})
    -> (!codes, !codes, !codes, !x) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 15]> : !x -> !codes
  %1 = qtensor.quantize %x by <shift_then_round, scale [0.5], zero_point [3], codes [0, 15]> : !x -> !codes
  %2 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 15], rounding floor> : !x -> !codes
  %3 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 15]> : !x
  return %0, %1, %2, %3 : !codes, !codes, !codes, !x
}

// The f32 reciprocal of 3 is a little above a third, so 7.5 times it is 2.5 and
// 7.5e-8. Only the fused formula keeps that much once the 2 is taken off.
// CHECK-LABEL: @fused
// CHECK-NEXT: [6]
// CHECK-NEXT: [9]
func.func @fused(%x: !one {qtensor.value = dense<7.5> : tensor<1xf32>})
    -> (!one, !one) {
  %0 = qtensor.quantize %x by <shift_then_round, scale [3.0], zero_point [-2], codes [-8, 7]> : !one
  %1 = qtensor.quantize %x by <fused_shift_then_round, scale [3.0], zero_point [-2], codes [-8, 7]> : !one
  return %0, %1 : !one, !one
}

// CHECK-LABEL: @saturation
// CHECK-NEXT: [0, 15, 0, 3]
// CHECK-NEXT: [-1.5, 6, -1.5, 0]
// CHECK-NEXT: [-8, 7, -8, 0]
// CHECK-NEXT: [0, 15, 0, 3]
func.func @saturation(%x: !x {qtensor.value = dense<[0x7FC00000, 0x7F800000, 0xFF800000, -0.0]> : tensor<4xf32>})
    -> (!codes, !x, !nibbles, !codes) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 15]> : !x -> !codes
  %1 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 15]> : !x
  %2 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x -> !nibbles
  %3 = qtensor.encode %x : !x -> !codes
  return %0, %1, %2, %3 : !codes, !x, !nibbles, !codes
}

// CHECK-LABEL: @per_channel
// CHECK-NEXT{LITERAL}: [[2, 1], [-8, 5]]
// CHECK-NEXT{LITERAL}: [[1, 4], [-4, 20]]
func.func @per_channel(%x: !m {qtensor.value = dense<[[1.2, 5.0], [-9.0, 99.0]]> : tensor<2x2xf32>})
    -> (!channels, !m) {
  %0 = qtensor.quantize %x by <round_then_shift, axis 1, scale [0.5, 4.0], zero_point [0, 2], codes [-8, 7]> : !m -> !channels
  %1 = qtensor.dequantize %0 : !channels -> !m
  return %0, %1 : !channels, !m
}

// CHECK-LABEL: @codes
// CHECK-NEXT: [-1.5, 0, 0.5, 6]
// CHECK-NEXT: [0, 3, 4, 15]
// CHECK-NEXT: [0, 3, 4, 15]
// CHECK-NEXT: [-20, -14, -12, 10]
// CHECK-NEXT: [-4, -0.5, 0, 3.5]
func.func @codes(%n: !codes {qtensor.value = dense<[0, 3, 4, 15]> : tensor<4xui8>})
    -> (!x, !codes, !recentered, !x, !x) {
  %nibbles = qtensor.constant dense<[-8, -1, 0, 7]> : tensor<4xi4> -> !nibbles
  %0 = qtensor.dequantize %n : !codes -> !x
  %1 = qtensor.encode %0 : !x -> !codes
  %2 = qtensor.reinterpret %n : !codes -> !recentered
  %3 = qtensor.dequantize %2 : !recentered -> !x
  %4 = qtensor.dequantize %nibbles : !nibbles -> !x
  return %0, %1, %2, %3, %4 : !x, !codes, !recentered, !x, !x
}

// CHECK-LABEL: @steps
// CHECK-NEXT: [nan, -0, 2, -3]
// CHECK-NEXT: [nan, -0, 2, -3]
// CHECK-NEXT: [nan, -0, 0.5, -0.75]
func.func @steps(%x: !x {qtensor.value = dense<[0x7FC00000, -0.0, 2.0, -3.0]> : tensor<4xf32>},
                 %step: !one {qtensor.value = dense<0.25> : tensor<1xf32>})
    -> (!x, !x, !x) {
  %0 = qtensor.drop_eps %x : !x
  %1 = qtensor.cast %x : !x
  %2 = qtensor.scale %x by %step : (!x, !one) -> !x
  return %0, %1, %2 : !x, !x, !x
}

// The sums are 1.5, 2.5, -49 and 51. The zero point of the result is 3.
// CHECK-LABEL: @rescale
// CHECK-NEXT: [1.5, 2.5, -49, 51]
// CHECK-NEXT: [5, 5, 0, 15]
// CHECK-NEXT: [4, 4, 0, 15]
// CHECK-NEXT: [5, 6, 0, 15]
// CHECK-NEXT: [5, 5, 0, 15]
// CHECK-NEXT: [3.5, 4.5, -52, 63]
func.func @rescale(%n: !sums {qtensor.value = dense<[1, 3, -100, 100]> : tensor<4xi32>})
    -> (!x, !codes, !codes, !codes, !codes, !x) {
  %half = qtensor.constant dense<0.5> : tensor<1xf32>
  %one = qtensor.constant dense<1.0> : tensor<1xf32>
  %wide_half = qtensor.constant dense<0.5> : tensor<1xf64>
  %wide_one = qtensor.constant dense<1.0> : tensor<1xf64>
  %0 = qtensor.rescale [%n] * [%half] + %one : (!sums, !one, !one) -> !x
  %1 = qtensor.rescale [%n] * [%half] + %one : (!sums, !one, !one) -> !codes
  %2 = qtensor.rescale [%n] * [%half] + %one shift 1 : (!sums, !one, !one) -> !codes
  %3 = qtensor.rescale [%n] * [%half] + %one rounding ceil : (!sums, !one, !one) -> !codes
  %4 = qtensor.rescale [%n] * [%wide_half] + %wide_one : (!sums, !double, !double) -> !codes
  %5 = qtensor.rescale [%n, %1] * [%half, %one] + %one : (!sums, !codes, !one, !one, !one) -> !x
  return %0, %1, %2, %3, %4, %5 : !x, !codes, !codes, !codes, !codes, !x
}

// 0.75 n + 0.5 is 0.5, 3.5, -2.5 and -1.75.
// CHECK-LABEL: @fixed_point
// CHECK-NEXT: [0, 4, -2, -2]
// CHECK-NEXT: [0, 3, -3, -2]
// CHECK-NEXT: [1, 4, -2, -1]
// CHECK-NEXT: [0, 3, -2, -1]
func.func @fixed_point(%n: !sums {qtensor.value = dense<[0, 4, -4, -3]> : tensor<4xi32>})
    -> (!nibbles, !nibbles, !nibbles, !nibbles) {
  %times = qtensor.constant dense<3> : tensor<1xi32> -> !quarters
  %plus = qtensor.constant dense<1> : tensor<1xi32> -> !halves
  %0 = qtensor.rescale [%n] * [%times] + %plus : (!sums, !quarters, !halves) -> !nibbles
  %1 = qtensor.rescale [%n] * [%times] + %plus rounding floor : (!sums, !quarters, !halves) -> !nibbles
  %2 = qtensor.rescale [%n] * [%times] + %plus rounding ceil : (!sums, !quarters, !halves) -> !nibbles
  %3 = qtensor.rescale [%n] * [%times] + %plus rounding trunc : (!sums, !quarters, !halves) -> !nibbles
  return %0, %1, %2, %3 : !nibbles, !nibbles, !nibbles, !nibbles
}
