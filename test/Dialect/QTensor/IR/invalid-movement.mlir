// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the ops that move elements.

// reshape_c1
!x = !qtensor.tensor<[4], f32>
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{cannot turn shape [4] into [2, 3]}}
  %0 = qtensor.reshape %x : !x -> !m
  return
}

// -----
// reshape_c1
!dynamic = !qtensor.tensor<[?n(8)], f32>
func.func @f(%dynamic: !dynamic) {
  // expected-error @+1 {{cannot turn shape [?n(8)] into [8]}}
  %0 = qtensor.reshape %dynamic : !dynamic -> !qtensor.tensor<[8], f32>
  return
}

// -----
// reshape_c2
!m = !qtensor.tensor<[2, 3], f32>
!tcodes = !qtensor.tensor<[3, 2], i8, eps 1.0>
func.func @f(%m: !m) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.reshape %m : !m -> !tcodes
  return
}

// -----
// transpose_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{needs a permutation of 2 axes}}
  %0 = qtensor.transpose %square [0, 0] : !square
  return
}

// -----
// transpose_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{needs a permutation of 2 axes}}
  %0 = qtensor.transpose %square [0] : !square
  return
}

// -----
// transpose_c2
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%m: !m) {
  // expected-error @+1 {{gives shape [3, 2], but its result has [2, 3]}}
  %0 = qtensor.transpose %m [1, 0] : !m
  return
}

// -----
// transpose_c3
!m = !qtensor.tensor<[2, 3], f32>
!tcodes = !qtensor.tensor<[3, 2], i8, eps 1.0>
func.func @f(%m: !m) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.transpose %m [1, 0] : !m -> !tcodes
  return
}

// -----
// slice_c1
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs an axis 1, but the shape is [4]}}
  %0 = qtensor.slice %x axis 1 start 0 count 3 : !x -> !y
  return
}

// -----
// slice_c2
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs a start from 0 and a count from 1}}
  %0 = qtensor.slice %x axis 0 start 0 count 0 : !x -> !y
  return
}

// -----
// slice_c2
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs a start from 0 and a count from 1}}
  %0 = "qtensor.slice"(%x) <{axis = 0, start = -1, count = 3}> : (!x) -> !y
  return
}

// -----
// slice_c3
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{reads past the end of an axis of size 4}}
  %0 = qtensor.slice %x axis 0 start 0 count 3 step 2 : !x -> !y
  return
}

// -----
// slice_c3
!dynamic = !qtensor.tensor<[?n(8)], f32>
func.func @f(%dynamic: !dynamic) {
  // expected-error @+1 {{may read past the end of an axis of size ?n(8)}}
  %0 = qtensor.slice %dynamic axis 0 start 1 count ?n(8) : !dynamic
  return
}

// -----
// slice_c4
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [3], but its result has [4]}}
  %0 = qtensor.slice %x axis 0 start 0 count 3 : !x
  return
}

// -----
// slice_c5
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
!short = !qtensor.tensor<[3], i8, eps 1.0>
func.func @f(%shifted: !shifted) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.slice %shifted axis 0 start 0 count 3 : !shifted -> !short
  return
}

// -----
// A step is positive.
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{attribute 'step' failed to satisfy constraint}}
  %0 = qtensor.slice %x axis 0 start 0 count 3 step 0 : !x -> !y
  return
}

// -----
// broadcast_c1
!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [1]}}
  %0 = qtensor.broadcast %x : !x -> !one
  return
}

// -----
// broadcast_c1
!one = !qtensor.tensor<[1], f32>
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%one: !one) {
  // expected-error @+1 {{cannot broadcast shape [2, 3] with [1]}}
  %0 = qtensor.broadcast %one : !one -> !m
  return
}

// -----
// broadcast_c2
!one = !qtensor.tensor<[1], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%one: !one) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.broadcast %one : !one -> !codes
  return
}

// -----
// gather_c1
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%x: !x, %codes: !codes) {
  // expected-error @+1 {{needs an axis 1, but the shape is [4]}}
  %0 = qtensor.gather %x[%codes] axis 1 : (!x, !codes) -> !x
  return
}

// -----
// gather_c2
!m = !qtensor.tensor<[2, 3], f32>
!tcodes = !qtensor.tensor<[3, 2], i8, eps 1.0>
!t = !qtensor.tensor<[3, 2], f32>
func.func @f(%m: !m, %tcodes: !tcodes) {
  // expected-error @+1 {{cannot broadcast shape [1, 3] with [3, 2]}}
  %0 = qtensor.gather %m[%tcodes] axis 0 : (!m, !tcodes) -> !t
  return
}

// -----
// gather_c2
!y = !qtensor.tensor<[3], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%y: !y, %codes: !codes) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.gather %y[%codes] axis 0 : (!y, !codes) -> !y
  return
}

// -----
// gather_c3
!x = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%x: !x, %codes: !codes) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.gather %x[%codes] axis 0 : (!x, !codes) -> !codes
  return
}

// -----
// concat_c1
!x = !qtensor.tensor<[4], f32>
func.func @f() {
  // expected-error @+1 {{needs at least one input}}
  %0 = qtensor.concat axis 0 : () -> !x
  return
}

// -----
// concat_c1
!m = !qtensor.tensor<[2, 3], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%m: !m, %x: !x) {
  // expected-error @+1 {{needs an axis 1, but the shape is [4]}}
  %0 = qtensor.concat %m, %x axis 1 : (!m, !x) -> !m
  return
}

// -----
// concat_c2
!m = !qtensor.tensor<[2, 3], f32>
!t = !qtensor.tensor<[3, 2], f32>
func.func @f(%m: !m, %t: !t) {
  // expected-error @+1 {{cannot join shapes [2, 3] and [3, 2] along axis 0}}
  %0 = qtensor.concat %m, %t axis 0 : (!m, !t) -> !m
  return
}

// -----
// concat_c2
!m = !qtensor.tensor<[2, 3], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%m: !m, %x: !x) {
  // expected-error @+1 {{cannot join shapes [2, 3] and [4] along axis 0}}
  %0 = qtensor.concat %m, %x axis 0 : (!m, !x) -> !m
  return
}

// -----
// concat_c3
!one = !qtensor.tensor<[1], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%one: !one, %y: !y) {
  // expected-error @+1 {{gives shape [4], but its result has [3]}}
  %0 = qtensor.concat %one, %y axis 0 : (!one, !y) -> !y
  return
}

// -----
// concat_c4
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
func.func @f(%codes: !codes, %shifted: !shifted) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.concat %codes, %shifted axis 0 : (!codes, !shifted) -> !qtensor.tensor<[8], i8, eps 1.0>
  return
}
