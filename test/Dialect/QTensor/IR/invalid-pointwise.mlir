// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the pointwise ops.

// add_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.add %x, %y : (!x, !y) -> !x
  return
}

// -----
// add_c1: ranks do not broadcast.
!x = !qtensor.tensor<[4], f32>
!scalar = !qtensor.tensor<[], f32>
func.func @f(%x: !x, %scalar: !scalar) {
  // expected-error @+1 {{cannot broadcast shape [4] with []}}
  %0 = qtensor.add %x, %scalar : (!x, !scalar) -> !x
  return
}

// -----
// add_c1: nor does a result.
!one = !qtensor.tensor<[1], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%one: !one) {
  // expected-error @+1 {{gives shape [1], but its result has [4]}}
  %0 = qtensor.add %one, %one : !one -> !x
  return
}

// -----
// add_c1: a symbol is not its bound.
!dynamic = !qtensor.tensor<[?n(8)], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%dynamic: !dynamic, %x: !x) {
  // expected-error @+1 {{cannot broadcast shape [?n(8)] with [4]}}
  %0 = qtensor.add %dynamic, %x : (!dynamic, !x) -> !x
  return
}

// -----
// Halves are only storage.
!half = !qtensor.tensor<[4], f16>
func.func @f(%half: !half) {
  // expected-error @+1 {{must be a tensor of f32}}
  %0 = qtensor.add %half, %half : !half
  return
}

// -----
// mul_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.mul %x, %y : (!x, !y) -> !x
  return
}

// -----
// mul_c2
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%x: !x, %codes: !codes) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.mul %x, %codes : (!x, !codes) -> !x
  return
}

// -----
// mul_c2
!half = !qtensor.tensor<[4], f16>
func.func @f(%half: !half) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.mul %half, %half : !half
  return
}

// -----
// div_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.div %x, %y : (!x, !y) -> !x
  return
}

// -----
// maximum_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.maximum %x, %y : (!x, !y) -> !x
  return
}

// -----
// maximum_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
func.func @f(%codes: !codes, %shifted: !shifted) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.maximum %codes, %shifted : (!codes, !shifted) -> !codes
  return
}

// -----
// minimum_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.minimum %x, %y : (!x, !y) -> !x
  return
}

// -----
// minimum_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!wide = !qtensor.tensor<[4], i32, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.minimum %codes, %codes : !codes -> !wide
  return
}

// -----
// clamp_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.clamp %x min 0.0 : !x -> !y
  return
}

// -----
// clamp_c2
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{with min <= max}}
  %0 = qtensor.clamp %x min 1.0 max 0.0 : !x
  return
}

// -----
// clamp_c2
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs bounds that are numbers}}
  %0 = qtensor.clamp %x min 0x7FC00000 : !x
  return
}

// -----
// compare_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.compare eq %x, %y : (!x, !y) -> !x
  return
}

// -----
// select_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.select %x, %x, %y : (!x, !x, !y) -> !x
  return
}

// -----
// select_c2
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%x: !x, %codes: !codes) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.select %x, %codes, %x : (!x, !codes, !x) -> !x
  return
}

// -----
// round_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.round floor %x : !x -> !y
  return
}

// -----
// apply_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.apply exp %x : !x -> !y
  return
}

// -----
// pow_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x, %y: !y) {
  // expected-error @+1 {{cannot broadcast shape [4] with [3]}}
  %0 = qtensor.pow %x, %y : (!x, !y) -> !x
  return
}

// -----
// convert_c1
func.func @other_sizes(%x: !qtensor.tensor<[6], f32>) {
  // expected-error @+1 {{[6]}}
  %0 = qtensor.convert %x : !qtensor.tensor<[6], f32> -> !qtensor.tensor<[3], f16>
  return
}

// -----
// convert_c2
func.func @between_halves(%x: !qtensor.tensor<[6], f16>) {
  // expected-error @+1 {{converts between f32 and either f16 or bf16}}
  %0 = qtensor.convert %x : !qtensor.tensor<[6], f16> -> !qtensor.tensor<[6], bf16>
  return
}
