// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps --qtensor-hoist-slices --cse | FileCheck %s

!x = !qtensor.tensor<[?n(64), 8], f32>
!scores = !qtensor.tensor<[?n(64), ?n(64)], f32>
!first = !qtensor.tensor<[1, 8], f32>

// Only one query is computed, with its residual, but all keys and values are.
// CHECK-LABEL: @first_token
// CHECK:         %[[KEYS:.*]] = qtensor.apply tanh %arg0
// CHECK:         %[[ROW:.*]] = qtensor.slice %arg0 axis 0 start 0 count 1
// CHECK:         %[[SCORES:.*]] = qtensor.contract "ik,jk->ij" %[[ROW]], %[[KEYS]]
// CHECK:         %[[MIXED:.*]] = qtensor.contract "ij,jk->ik" %[[SCORES]], %[[KEYS]]
// CHECK:         %[[SUM:.*]] = qtensor.add %[[MIXED]], %[[ROW]]
// CHECK-NEXT:    return %[[SUM]]
func.func @first_token(%x: !x) -> !first {
  %keys = qtensor.apply tanh %x : !x
  %scores = qtensor.contract "ik,jk->ij" %x, %keys : (!x, !x) -> !scores
  %mixed = qtensor.contract "ij,jk->ik" %scores, %keys : (!scores, !x) -> !x
  %sum = qtensor.add %mixed, %x : !x
  %0 = qtensor.slice %sum axis 0 start 0 count 1 : !x -> !first
  return %0 : !first
}

// -----
!x = !qtensor.tensor<[8, 4], f32>
!few = !qtensor.tensor<[2, 4], f32>
!most = !qtensor.tensor<[7, 4], f32>

// A slice stays behind an op that is read elsewhere, that mixes its positions,
// or of which it takes most.
// CHECK-LABEL: @stays
// CHECK-NOT:     qtensor.slice %arg0
func.func @stays(%x: !x) -> (!few, !x, !few, !most) {
  %shared = qtensor.apply tanh %x : !x
  %0 = qtensor.slice %shared axis 0 start 0 count 2 : !x -> !few
  %sums = qtensor.scan sum %x axis 0 : !x
  %1 = qtensor.slice %sums axis 0 start 4 count 2 : !x -> !few
  %exp = qtensor.apply exp %x : !x
  %2 = qtensor.slice %exp axis 0 start 0 count 7 : !x -> !most
  return %0, %shared, %1, %2 : !few, !x, !few, !most
}

// -----
!x = !qtensor.tensor<[1, 2, 8], f32>
!w = !qtensor.tensor<[2, 2, 1], f32>
!y = !qtensor.tensor<[1, 2, 4], f32>

// It does not come between a convolution and its epilogue.
// CHECK-LABEL: @epilogue
// CHECK:         %[[SUMS:.*]] = qtensor.conv
// CHECK-NEXT:    %[[RESULT:.*]] = qtensor.apply tanh %[[SUMS]]
// CHECK-NEXT:    qtensor.slice %[[RESULT]]
func.func @epilogue(%x: !x, %w: !w) -> !y {
  %sums = qtensor.conv %x, %w strides [1] dilations [1] pad [0] [0] : (!x, !w) -> !x
  %result = qtensor.apply tanh %sums : !x
  %0 = qtensor.slice %result axis 2 start 0 count 4 step 2 : !x -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[8], f32, eps 1.0, range [-8, 7]>
!codes = !qtensor.tensor<[8], i8, eps 1.0, range [-8, 7]>
!wide = !qtensor.tensor<[2], i8, eps 1.0>

// An encoder clamps to its own range, and not to that of the slice.
// CHECK-LABEL: @wider_range
// CHECK:         qtensor.encode %arg0
func.func @wider_range(%x: !x) -> !wide {
  %codes = qtensor.encode %x : !x -> !codes
  %0 = qtensor.slice %codes axis 0 start 0 count 2 : !codes -> !wide
  return %0 : !wide
}
