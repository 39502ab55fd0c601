// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of scans, scatters and sorts.

// scan_c1
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs an axis 1}}
  %0 = qtensor.scan sum %x axis 1 : !x
  return
}

// -----
// scan_c2
!x = !qtensor.tensor<[4], f32>
!three = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.scan sum %x axis 0 : !x -> !three
  return
}

// -----
// scan_c3
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs a maximum, a sum or a product}}
  %0 = qtensor.scan replace %x axis 0 : !x
  return
}

// -----
// scan_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{all f32 or, for a sum, all codes}}
  %0 = qtensor.scan product %codes axis 0 : !codes
  return
}

// -----
// scan_c4
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{of one element type}}
  %0 = qtensor.scan max %codes axis 0 : !codes -> !x
  return
}

// -----
// scatter_c1
!x = !qtensor.tensor<[4], f32>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>
func.func @f(%x: !x, %ids: !ids) {
  // expected-error @+1 {{needs an axis 1}}
  %0 = qtensor.scatter sum at %ids into %x from %x axis 1 : (!ids, !x, !x) -> !x
  return
}

// -----
// scatter_c2
!x = !qtensor.tensor<[4], f32>
!three = !qtensor.tensor<[3], f32>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>
func.func @f(%x: !x, %three: !three, %ids: !ids) {
  // expected-error @+1 {{cannot broadcast shape [3] to [4]}}
  %0 = qtensor.scatter sum at %ids into %x from %three axis 0 : (!ids, !x, !three) -> !x
  return
}

// -----
// scatter_c2
!x = !qtensor.tensor<[4], f32>
!m = !qtensor.tensor<[2, 4], f32>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>
func.func @f(%x: !x, %m: !m, %ids: !ids) {
  // expected-error @+1 {{cannot broadcast shape [4] to [4, 4]}}
  %0 = qtensor.scatter sum at %ids into %m from %x axis 0 : (!ids, !m, !x) -> !m
  return
}

// -----
// scatter_c3
!x = !qtensor.tensor<[4], f32>
!three = !qtensor.tensor<[3], f32>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>
func.func @f(%x: !x, %ids: !ids) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.scatter sum at %ids into %x from %x axis 0 : (!ids, !x, !x) -> !three
  return
}

// -----
// scatter_c4
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>
func.func @f(%x: !x, %codes: !codes, %ids: !ids) {
  // expected-error @+1 {{all f32 or, for a sum, all codes}}
  %0 = qtensor.scatter sum at %ids into %x from %codes axis 0 : (!ids, !x, !codes) -> !x
  return
}

// -----
// argsort_c1
!x = !qtensor.tensor<[4], f32>
!order = !qtensor.tensor<[4], i32, eps 1.0, range [0, 3]>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs an axis 1}}
  %0 = qtensor.argsort %x axis 1 count 4 : !x -> !order
  return
}

// -----
// argsort_c2
!three = !qtensor.tensor<[3], f32>
!order = !qtensor.tensor<[4], i32, eps 1.0, range [0, 3]>
func.func @f(%three: !three) {
  // expected-error @+1 {{cannot take 4 positions of an axis of size 3}}
  %0 = qtensor.argsort %three axis 0 count 4 : !three -> !order
  return
}

// -----
// argsort_c3
!x = !qtensor.tensor<[4], f32>
!order = !qtensor.tensor<[4], i32, eps 1.0, range [0, 3]>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [2], but its result has [4]}}
  %0 = qtensor.argsort %x axis 0 count 2 : !x -> !order
  return
}

// -----
// argsort_c4
!steps = !qtensor.tensor<[2], i8, eps #qtensor.eps<axis 0 [1.0, 2.0]>>
func.func @f(%steps: !steps) {
  // expected-error @+1 {{codes with one step along its axis}}
  %0 = qtensor.argsort %steps axis 0 count 2 : !steps -> !qtensor.tensor<[2], i32, eps 1.0>
  return
}

// -----
// argsort_c5
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{must give codes with eps 1}}
  %0 = qtensor.argsort %x axis 0 count 4 : !x
  return
}
