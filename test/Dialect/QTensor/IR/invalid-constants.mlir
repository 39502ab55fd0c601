// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the constants and casts.

// constant_c1
!x = !qtensor.tensor<[4], f32>
func.func @f() {
  // expected-error @+1 {{holds a 'tensor<3xf32>', which does not match its result}}
  %0 = qtensor.constant dense<1.0> : tensor<3xf32> -> !x
  return
}

// -----
// constant_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f() {
  // expected-error @+1 {{which does not match its result}}
  %0 = qtensor.constant dense<1> : tensor<4xui8> -> !codes
  return
}

// -----
// constant_c2
func.func @f() {
  // expected-error @+1 {{needs 8 bytes, but resource 'elided' holds 0}}
  %0 = qtensor.constant dense_resource<elided> : tensor<2xf32>
  return
}

// -----
// constant_c2
func.func @f() {
  // expected-error @+1 {{must be a dense or dense_resource attribute}}
  %0 = qtensor.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return
}

// -----
// Codes cannot leave their type out.
func.func @f() {
  // expected-error @+1 {{an integer tensor needs an eps}}
  %0 = qtensor.constant dense<1> : tensor<4xi8>
  return
}

// -----
// iota_c1
func.func @f() {
  // expected-error @+1 {{must give one axis of codes, with eps 1, no zero point and a range that holds them}}
  %0 = qtensor.iota 0 -> !qtensor.tensor<[?n(8)], i32, eps 1.0, range [0, 6]>
  return
}

// -----
// iota_c1
!mcodes = !qtensor.tensor<[2, 3], i8, eps 1.0>
func.func @f() {
  // expected-error @+1 {{must give one axis of codes, with eps 1, no zero point and a range that holds them}}
  %0 = qtensor.iota 0 -> !mcodes
  return
}

// -----
// iota_c1
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
func.func @f() {
  // expected-error @+1 {{must give one axis of codes, with eps 1, no zero point and a range that holds them}}
  %0 = qtensor.iota 0 -> !shifted
  return
}

// -----
// iota_c1
!twos = !qtensor.tensor<[4], i32, eps 2.0>
func.func @f() {
  // expected-error @+1 {{must give one axis of codes, with eps 1, no zero point and a range that holds them}}
  %0 = qtensor.iota 0 -> !twos
  return
}

// -----
// iota_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f() {
  // expected-error @+1 {{must give one axis of codes, with eps 1, no zero point and a range that holds them}}
  %0 = "qtensor.iota"() <{start = -1}> : () -> !codes
  return
}

// -----
// cast_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.cast %x : !x -> !y
  return
}

// -----
// cast_c1
!x = !qtensor.tensor<[4], f32>
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [2, 2]}}
  %0 = qtensor.cast %x : !x -> !square
  return
}

// -----
// cast_c2
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%x: !x) {
  // expected-error @+1 {{must keep the element type}}
  %0 = qtensor.cast %x : !x -> !codes
  return
}

// -----
// cast_c2
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{for codes, the zero point}}
  %0 = qtensor.cast %codes : !codes -> !shifted
  return
}

// -----
// from_builtin_c1
!dynamic = !qtensor.tensor<[?n(8)], f32>
func.func @f(%builtin: tensor<4xf32>) {
  // expected-error @+1 {{needs the builtin type 'tensor<?xf32>', but has 'tensor<4xf32>'}}
  %0 = qtensor.from_builtin %builtin : tensor<4xf32> -> !dynamic
  return
}

// -----
// from_builtin_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%builtin: tensor<4xf32>) {
  // expected-error @+1 {{needs the builtin type 'tensor<4xi8>'}}
  %0 = qtensor.from_builtin %builtin : tensor<4xf32> -> !codes
  return
}

// -----
// to_builtin_c1
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{needs the builtin type 'tensor<4xi8>'}}
  %0 = qtensor.to_builtin %codes : !codes -> tensor<4xsi8>
  return
}

// -----
// to_builtin_c1
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs the builtin type 'tensor<4xf32>'}}
  %0 = qtensor.to_builtin %x : !x -> tensor<4xf32, "encoded">
  return
}
