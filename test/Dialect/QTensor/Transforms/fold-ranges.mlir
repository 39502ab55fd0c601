// RUN: qt-opt %s --qtensor-propagate-eps | qt-opt --qtensor-fold-ranges | FileCheck %s

!x = !qtensor.tensor<[4], f32, eps 1.0, range [0, 9]>
!zero = !qtensor.tensor<[4], f32, eps 1.0, range [0, 0]>
!above = !qtensor.tensor<[4], f32, eps 1.0, range [9, 20]>
!y = !qtensor.tensor<[4], f32>

// CHECK-LABEL: func @idle
// CHECK-NEXT: return %arg0
func.func @idle(%x: !x, %zero: !zero, %above: !above) -> !y {
  %0 = qtensor.add %x, %zero : (!x, !zero) -> !y
  %1 = qtensor.minimum %0, %above : (!y, !above) -> !y
  %2 = qtensor.maximum %1, %zero : (!y, !zero) -> !y
  return %2 : !y
}

// CHECK-LABEL: func @may_take_effect
// CHECK: qtensor.minimum
func.func @may_take_effect(%x: !x, %other: !x) -> !y {
  %0 = qtensor.minimum %x, %other : (!x, !x) -> !y
  return %0 : !y
}

// CHECK-LABEL: func @flags_never_set
// CHECK-NEXT: qtensor.fail_if %arg0, "may fail"
// CHECK-NEXT: return %arg2
func.func @flags_never_set(%x: !x, %zero: !zero, %other: !x) -> !y {
  qtensor.fail_if %zero, "cannot fail" : !zero
  qtensor.fail_if %x, "may fail" : !x
  %0 = qtensor.select %zero, %x, %other : (!zero, !x, !x) -> !y
  return %0 : !y
}

// CHECK-LABEL: func @constants
// CHECK-NEXT: qtensor.constant dense<1.500000e+00>
// CHECK-NEXT: return
func.func @constants() -> !y {
  %0 = qtensor.constant dense<2.25> : tensor<4xf32>
  %1 = qtensor.apply sqrt %0 : !y
  return %1 : !y
}
