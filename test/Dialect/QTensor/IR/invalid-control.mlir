// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the loop.

// while_c1
!scalar = !qtensor.tensor<[], f32>
func.func @f(%scalar: !scalar) {
  // expected-error @+1 {{must end in a qtensor.yield}}
  qtensor.while %scalar, [] : (!scalar) -> () {
    llvm.unreachable
  }
  return
}

// -----
// while_c2
!one = !qtensor.tensor<[1], f32>
!scalar = !qtensor.tensor<[], f32>
func.func @f(%one: !one, %scalar: !scalar) {
  // expected-error @+1 {{needs conditions with no axes}}
  qtensor.while %one, [] : (!one) -> () {
    qtensor.yield %scalar, [] : !scalar
  }
  return
}

// -----
// while_c2
!scalar = !qtensor.tensor<[], f32>
!one = !qtensor.tensor<[1], f32>
func.func @f(%scalar: !scalar, %one: !one) {
  // expected-error @+1 {{needs conditions with no axes}}
  qtensor.while %scalar, [] : (!scalar) -> () {
    qtensor.yield %one, [] : !one
  }
  return
}

// -----
// while_c3
!scalar = !qtensor.tensor<[], f32>
!x = !qtensor.tensor<[4], f32>
!y = !qtensor.tensor<[3], f32>
func.func @f(%scalar: !scalar, %x: !x, %y: !y) {
  // expected-error @+1 {{must carry each tensor with one shape, one element type and, for codes, one zero point}}
  %0 = qtensor.while %scalar, [%x] : (!scalar, !x) -> !x {
  ^bb0(%a: !x):
    qtensor.yield %scalar, [%y] : !scalar, !y
  }
  return
}

// -----
// while_c3
!scalar = !qtensor.tensor<[], f32>
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
func.func @f(%scalar: !scalar, %shifted: !shifted) {
  // expected-error @+1 {{must carry each tensor with one shape, one element type and, for codes, one zero point}}
  %0 = qtensor.while %scalar, [%shifted] : (!scalar, !shifted) -> !codes {
  ^bb0(%a: !codes):
    qtensor.yield %scalar, [%a] : !scalar, !codes
  }
  return
}

// -----
// while_c3
!scalar = !qtensor.tensor<[], f32>
!x = !qtensor.tensor<[4], f32>
func.func @f(%scalar: !scalar, %x: !x) {
  // expected-error @+1 {{must carry each tensor with one shape, one element type and, for codes, one zero point}}
  %0 = qtensor.while %scalar, [%x] : (!scalar, !x) -> !x {
    qtensor.yield %scalar, [%x] : !scalar, !x
  }
  return
}

// -----
// yield_c1
!scalar = !qtensor.tensor<[], f32>
func.func @f(%scalar: !scalar) {
  scf.execute_region {
  // expected-error @+1 {{expects parent op 'qtensor.while'}}
  qtensor.yield %scalar, [] : !scalar
  }
  return
}
