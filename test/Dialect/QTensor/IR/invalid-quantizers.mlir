// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the ops between values and codes.

// quantize_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 7]> : !x -> !y
  return
}

// -----
// quantize_c2
!x = !qtensor.tensor<[4], f32>
!half = !qtensor.tensor<[4], f16>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives f32 or codes, not 'f16'}}
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 7]> : !x -> !half
  return
}

// -----
// quantize_c3
!y = !qtensor.tensor<[3], f32>
func.func @f(%y: !y) {
  // expected-error @+1 {{has 2 scales along axis 0, but the shape is [3]}}
  %0 = qtensor.quantize %y by <round_then_shift, axis 0, scale [1.0, 2.0], zero_point [0, 0], codes [0, 7]> : !y
  return
}

// -----
// quantize_c3
!one = !qtensor.tensor<[1], f32>
func.func @f(%one: !one) {
  // expected-error @+1 {{along axis 1, but the shape is [1]}}
  %0 = qtensor.quantize %one by <round_then_shift, axis 1, scale [1.0], zero_point [0], codes [0, 7]> : !one
  return
}

// -----
// dequantize_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!y = !qtensor.tensor<[3], f32>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.dequantize %codes : !codes -> !y
  return
}

// -----
// Only codes can be dequantized.
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{must be a tensor of codes}}
  %0 = qtensor.dequantize %x : !x
  return
}

// -----
// encode_c1
!x = !qtensor.tensor<[4], f32>
!short = !qtensor.tensor<[3], i8, eps 1.0>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.encode %x : !x -> !short
  return
}

// -----
// reinterpret_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!short = !qtensor.tensor<[3], i8, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.reinterpret %codes : !codes -> !short
  return
}

// -----
// reinterpret_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!wide = !qtensor.tensor<[4], i32, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{in the same element type}}
  %0 = qtensor.reinterpret %codes : !codes -> !wide
  return
}

// -----
// reinterpret_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{needs a result that holds the codes of its input}}
  %0 = qtensor.reinterpret %codes : !codes -> !qtensor.tensor<[4], i8, eps 1.0, range [0, 100]>
  return
}

// -----
// drop_eps_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.drop_eps %x : !x -> !y
  return
}

// -----
// scale_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.scale %x by %y : (!x, !y) -> !x
  return
}

// -----
// rescale_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!y = !qtensor.tensor<[3], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %y: !y, %x: !x) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.rescale [%codes] * [%y] + %x : (!codes, !y, !x) -> !x
  return
}

// -----
// rescale_c2
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs one multiplier for each of one or more inputs}}
  %0 = qtensor.rescale [] * [] + %x : (!x) -> !x
  return
}

// -----
// rescale_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %x: !x) {
  // expected-error @+1 {{needs one multiplier for each of one or more inputs}}
  %0 = qtensor.rescale [%codes] * [%x, %x] + %x : (!codes, !x, !x, !x) -> !x
  return
}

// -----
// rescale_c2: three inputs and one multiplier are not two of each.
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!fixed = !qtensor.tensor<[4], i32, eps 0.25>
func.func @f(%codes: !codes, %fixed: !fixed) {
  // expected-error @+1 {{needs one multiplier for each of one or more inputs}}
  %0 = qtensor.rescale [%codes, %codes, %fixed] * [%fixed] + %fixed : (!codes, !codes, !fixed, !fixed, !fixed) -> !codes
  return
}

// -----
// rescale_c3
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!double = !qtensor.tensor<[4], f64>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %double: !double, %x: !x) {
  // expected-error @+1 {{of one float type, f32 or f64}}
  %0 = qtensor.rescale [%codes] * [%double] + %x : (!codes, !double, !x) -> !x
  return
}

// -----
// rescale_c3
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!half = !qtensor.tensor<[4], f16>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %half: !half) {
  // expected-error @+1 {{of one float type, f32 or f64}}
  %0 = qtensor.rescale [%codes] * [%half] + %half : (!codes, !half, !half) -> !x
  return
}

// -----
// rescale_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!tenths = !qtensor.tensor<[4], i32, eps 0.1>
func.func @f(%codes: !codes, %tenths: !tenths) {
  // expected-error @+1 {{needs integer multipliers of one eps, from 2^-62 to 1 and a power of two}}
  %0 = qtensor.rescale [%codes] * [%tenths] + %tenths : (!codes, !tenths, !tenths) -> !codes
  return
}

// -----
// rescale_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!twos = !qtensor.tensor<[4], i32, eps 2.0>
func.func @f(%codes: !codes, %twos: !twos) {
  // expected-error @+1 {{needs integer multipliers of one eps, from 2^-62 to 1 and a power of two}}
  %0 = qtensor.rescale [%codes] * [%twos] + %twos : (!codes, !twos, !twos) -> !codes
  return
}

// -----
// rescale_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!offcenter = !qtensor.tensor<[4], i32, eps 0.25, zero_point 1>
!fixed = !qtensor.tensor<[4], i32, eps 0.25>
func.func @f(%codes: !codes, %offcenter: !offcenter, %fixed: !fixed) {
  // expected-error @+1 {{needs integer multipliers of one eps, from 2^-62 to 1 and a power of two}}
  %0 = qtensor.rescale [%codes] * [%offcenter] + %fixed : (!codes, !offcenter, !fixed) -> !codes
  return
}

// -----
// rescale_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!fixed = !qtensor.tensor<[4], i32, eps 0.25>
!finer = !qtensor.tensor<[4], i32, eps 0.125>
func.func @f(%codes: !codes, %fixed: !fixed, %finer: !finer) {
  // expected-error @+1 {{and an offset no finer}}
  %0 = qtensor.rescale [%codes] * [%fixed] + %finer : (!codes, !fixed, !finer) -> !codes
  return
}

// -----
// rescale_c5
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!fixed = !qtensor.tensor<[4], i32, eps 0.25>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %fixed: !fixed) {
  // expected-error @+1 {{must round a fixed-point sum to codes}}
  %0 = qtensor.rescale [%codes] * [%fixed] + %fixed : (!codes, !fixed, !fixed) -> !x
  return
}

// -----
// rescale_c5
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!fixed = !qtensor.tensor<[4], i32, eps 0.25>
func.func @f(%codes: !codes, %fixed: !fixed) {
  // expected-error @+1 {{with a shift that a range could hold}}
  %0 = qtensor.rescale [%codes] * [%fixed] + %fixed shift 9223372036854775807 : (!codes, !fixed, !fixed) -> !codes
  return
}

// -----
// rescale_c6
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!x = !qtensor.tensor<[4], f32>
!half = !qtensor.tensor<[4], f16>
func.func @f(%codes: !codes, %x: !x) {
  // expected-error @+1 {{gives f32 or codes, not 'f16'}}
  %0 = qtensor.rescale [%codes] * [%x] + %x : (!codes, !x, !x) -> !half
  return
}

// -----
// rescale_c6
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes, %x: !x) {
  // expected-error @+1 {{cannot shift a float result}}
  %0 = qtensor.rescale [%codes] * [%x] + %x shift 1 : (!codes, !x, !x) -> !x
  return
}

// -----
// rescale_c7
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!x = !qtensor.tensor<[4], f32>
!wide = !qtensor.tensor<[4], i32, eps 1.0>
func.func @f(%codes: !codes, %x: !x) {
  // expected-error @+1 {{has a shifted range that 'f32' cannot hold exactly}}
  %0 = qtensor.rescale [%codes] * [%x] + %x : (!codes, !x, !x) -> !wide
  return
}
