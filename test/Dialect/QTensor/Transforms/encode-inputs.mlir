// RUN: qt-opt %s --split-input-file --verify-diagnostics --qtensor-encode-inputs | FileCheck %s

!f = !qtensor.tensor<[4], f32>

// CHECK-LABEL: @own_codes(
// CHECK-SAME:    %[[X:.*]]: !qtensor.tensor<[4], i8, eps 0.5, zero_point -7, range [-121, 134]>)
// CHECK-NEXT:    %[[REALS:.*]] = qtensor.dequantize %[[X]]
// CHECK-NEXT:    qtensor.quantize %[[REALS]]
func.func @own_codes(%x: !f) -> !f {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [-7], codes [-128, 127]> : !f
  return %0 : !f
}

// -----

!f = !qtensor.tensor<[4], f32>
!number = !qtensor.tensor<[1], f32>

// The code of x is floor(4 * x + 8), and the middle of its values stands for it.
// CHECK-LABEL: @spelled_out(
// CHECK-SAME:    !qtensor.tensor<[4], ui8, eps 0.25, zero_point 8, range [-8, 7]> {qtensor.offsets = dense<0.124999{{[0-9]+}}> : tensor<1xf64>})
func.func @spelled_out(%x: !f) -> !f {
  %four = qtensor.constant dense<4.0> : tensor<1xf32> -> !number
  %eight = qtensor.constant dense<8.0> : tensor<1xf32> -> !number
  %0 = qtensor.mul %x, %four : (!f, !number) -> !f
  %1 = qtensor.add %0, %eight : (!f, !number) -> !f
  %2 = qtensor.quantize %1 by <round_then_shift, scale [1.0], zero_point [0], codes [0, 15], rounding floor> : !f
  return %2 : !f
}

// -----

!f = !qtensor.tensor<[2], f32>

// (x - [1, 3]) * [2, -4] is the code's value.
// CHECK-LABEL: @normalized(
// CHECK-SAME:    {qtensor.offsets = dense<[1.000000e+00, 3.000000e+00]> : tensor<2xf64>, qtensor.scales = dense<[5.000000e-01, -2.500000e-01]> : tensor<2xf64>})
// CHECK-NOT:     qtensor.mul
// CHECK:         qtensor.quantize
func.func @normalized(%x: !f) -> !f {
  %means = qtensor.constant dense<[-1.0, -3.0]> : tensor<2xf32> -> !f
  %scales = qtensor.constant dense<[2.0, -4.0]> : tensor<2xf32> -> !f
  %0 = qtensor.add %x, %means : !f
  %1 = qtensor.mul %0, %scales : !f
  %2 = qtensor.quantize %1 by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : !f
  return %2 : !f
}

// -----

!f = !qtensor.tensor<[2], f32>
!both = !qtensor.tensor<[4], f32>

// The state starts as the code of 0, and is written as it will be read.
// CHECK-LABEL: @stream(
// CHECK-SAME:    !qtensor.tensor<[2], ui8, eps 0.5, zero_point 3, range [-3, 252]>,
// CHECK-SAME:    !qtensor.tensor<[2], ui8, eps 0.5, zero_point 3, range [-3, 252]> {qtensor.state = "last", qtensor.value = dense<3> : tensor<2xui8>})
// CHECK:         %[[NEXT:.*]] = qtensor.quantize {{.*}} -> !qtensor.tensor<[2], ui8,
// CHECK-NEXT:    return %{{.*}}, %[[NEXT]]
func.func @stream(%x: !f, %last: !f {qtensor.state = "last"}) -> (!both, !f {qtensor.state = "last"}) {
  %0 = qtensor.concat %last, %x axis 0 : (!f, !f) -> !both
  %1 = qtensor.quantize %0 by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : !both
  return %1, %x : !both, !f
}

// -----

!f = !qtensor.tensor<[4], f32>

func.func @read_as_float(%x: !f) -> !f {
  // expected-error @below {{input 0 must be integer codes, but is used here as a float}}
  %0 = qtensor.apply tanh %x : !f
  %1 = qtensor.quantize %0 by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : !f
  return %1 : !f
}

// -----

!f = !qtensor.tensor<[4], f32>

func.func @two_quantizers(%x: !f) -> (!f, !f) {
  // expected-error @below {{All of its quantizers must have one scale and zero point}}
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : !f
  %1 = qtensor.quantize %x by <round_then_shift, scale [0.3], zero_point [0], codes [0, 255]> : !f
  return %0, %1 : !f, !f
}

// -----

// expected-error @below {{the attribute 'qtensor.offsets' must be elements of f64 that broadcast over the argument}}
func.func @bad_offset(%x: !qtensor.tensor<[4], ui8, eps 1.0> {qtensor.offsets = dense<0.5> : tensor<3xf64>}) {
  return
}
