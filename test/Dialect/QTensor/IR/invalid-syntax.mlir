// RUN: qt-opt %s --split-input-file --verify-diagnostics

// What the parser says of an op.

// Too few types.
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{expected the types of 2 operands and one result, or one type for all of them}}
  %0 = qtensor.add %x, %x : (!x) -> !x
  return
}

// -----
// Two results.
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{expected the types of 2 operands and one result}}
  %0 = qtensor.add %x, %x : (!x, !x) -> (!x, !x)
  return
}

// -----
// A builtin tensor.
func.func @f(%builtin: tensor<4xf32>) {
  // expected-error @+1 {{must be a tensor of f32}}
  %0 = qtensor.apply exp %builtin : tensor<4xf32>
  return
}

// -----
// A bound with no point.
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-note @+2 {{add a trailing dot}}
  // expected-error @+1 {{unexpected decimal integer literal for a floating point value}}
  %0 = qtensor.clamp %x min 0 : !x
  return
}

// -----
// A negative start.
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{a size cannot be negative}}
  %0 = qtensor.slice %x axis 0 start -1 count 3 : !x -> !y
  return
}
