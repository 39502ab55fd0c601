// RUN: qt-opt %s --qtensor-merge-epilogues | FileCheck %s
// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --qtensor-merge-epilogues --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUE

// The sums are 8 and -5, which are rescaled to 6 and -9.5.

!x = !qtensor.tensor<[1, 2], i8, eps 1.0>
!w = !qtensor.tensor<[2, 2], i8, eps 1.0>
!sums = !qtensor.tensor<[1, 2], i32, eps 1.0, range [-32768, 32768]>
!part = !qtensor.tensor<[1, 1], i32, eps 1.0, range [-32768, 32768]>
!c = !qtensor.tensor<[1, 1], f32, no_eps>
!a = !qtensor.tensor<[1, 1], ui8, eps 0.5>
!b = !qtensor.tensor<[1, 1], ui8, eps 0.25>
!shifted = !qtensor.tensor<[1, 1], ui8, eps 0.25, zero_point 101>

// CHECK-LABEL: @alike
// CHECK:      %[[SUMS:.*]] = qtensor.contract
// CHECK-NEXT: %[[CODES:.*]] = qtensor.rescale [%[[SUMS]]]
// CHECK-NEXT: qtensor.slice %[[CODES]]
// CHECK-NOT:  qtensor.rescale
// VALUE-LABEL: @alike
// VALUE-NEXT{LITERAL}: [[6]]
// VALUE-NEXT{LITERAL}: [[0]]
func.func @alike(%x: !x {qtensor.value = dense<[[2, 3]]> : tensor<1x2xi8>}) -> (!a, !b) {
  %w = qtensor.constant dense<[[1, 2], [-4, 1]]> : tensor<2x2xi8> -> !w
  %half = qtensor.constant dense<0.5> : tensor<1x1xf32> -> !c
  %two = qtensor.constant dense<2.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !sums
  %1 = qtensor.slice %0 axis 1 start 0 count 1 : !sums -> !part
  %2 = qtensor.slice %0 axis 1 start 1 count 1 : !sums -> !part
  %3 = qtensor.rescale [%1] * [%half] + %two : (!part, !c, !c) -> !a
  %4 = qtensor.rescale [%2] * [%two] + %half : (!part, !c, !c) -> !b
  return %3, %4 : !a, !b
}

// The tie goes to -10 before the odd zero point is added.
// CHECK-LABEL: @zero_points_differ
// CHECK:      qtensor.slice
// CHECK-NOT:  qtensor.rescale
// VALUE-LABEL: @zero_points_differ
// VALUE-NEXT{LITERAL}: [[6]]
// VALUE-NEXT{LITERAL}: [[91]]
func.func @zero_points_differ(%x: !x {qtensor.value = dense<[[2, 3]]> : tensor<1x2xi8>}) -> (!a, !shifted) {
  %w = qtensor.constant dense<[[1, 2], [-4, 1]]> : tensor<2x2xi8> -> !w
  %half = qtensor.constant dense<0.5> : tensor<1x1xf32> -> !c
  %two = qtensor.constant dense<2.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !sums
  %1 = qtensor.slice %0 axis 1 start 0 count 1 : !sums -> !part
  %2 = qtensor.slice %0 axis 1 start 1 count 1 : !sums -> !part
  %3 = qtensor.rescale [%1] * [%half] + %two : (!part, !c, !c) -> !a
  %4 = qtensor.rescale [%2] * [%two] + %half : (!part, !c, !c) -> !shifted
  return %3, %4 : !a, !shifted
}

// CHECK-LABEL: @codes_and_floats
// CHECK:      %[[SUMS:.*]] = qtensor.contract
// CHECK-NEXT: qtensor.slice %[[SUMS]]
// CHECK-NEXT: qtensor.slice %[[SUMS]]
// VALUE-LABEL: @codes_and_floats
// VALUE-NEXT{LITERAL}: [[6]]
// VALUE-NEXT{LITERAL}: [[-9.5]]
func.func @codes_and_floats(%x: !x {qtensor.value = dense<[[2, 3]]> : tensor<1x2xi8>}) -> (!a, !c) {
  %w = qtensor.constant dense<[[1, 2], [-4, 1]]> : tensor<2x2xi8> -> !w
  %half = qtensor.constant dense<0.5> : tensor<1x1xf32> -> !c
  %two = qtensor.constant dense<2.0> : tensor<1x1xf32> -> !c
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !sums
  %1 = qtensor.slice %0 axis 1 start 0 count 1 : !sums -> !part
  %2 = qtensor.slice %0 axis 1 start 1 count 1 : !sums -> !part
  %3 = qtensor.rescale [%1] * [%half] + %two : (!part, !c, !c) -> !a
  %4 = qtensor.rescale [%2] * [%two] + %half : (!part, !c, !c) -> !c
  return %3, %4 : !a, !c
}
