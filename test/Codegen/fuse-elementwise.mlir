// RUN: qt-opt %s --qtensor-to-linalg --qtensor-fuse-elementwise | FileCheck %s

!x = !qtensor.tensor<[4, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>

// Each matmul keeps an epilogue, so that neither stores its sums.
// CHECK-LABEL: @two_reductions
// CHECK:       %[[A:.*]] = linalg.generic {{.*}}"reduction"
// CHECK:       %[[RELU:.*]] = linalg.generic {{.*}} ins(%[[A]] :
// CHECK:       %[[B:.*]] = linalg.generic {{.*}}"reduction"
// CHECK:       linalg.generic {{.*}} ins(%[[RELU]], %[[B]] :
// CHECK-NOT:   linalg.generic
func.func @two_reductions(%x: !x, %y: !x) -> !x {
  %0 = qtensor.contract "ik,kj->ij" %x, %y : (!x, !x) -> !x
  %1 = qtensor.clamp %0 min 0.0 : (!x) -> !x
  %2 = qtensor.contract "ik,kj->ij" %y, %x : (!x, !x) -> !x
  %3 = qtensor.add %1, %2 : (!x, !x) -> !x
  %4 = qtensor.clamp %3 min 0.0 : (!x) -> !x
  return %4 : !x
}

// Fusing into a broadcast, or into a reduction, would repeat work.
// CHECK-LABEL:   @no_repeated_work
// CHECK:         arith.divf
// CHECK-NEXT:    linalg.yield
// CHECK:         arith.addf
// CHECK-NEXT:    linalg.yield
// CHECK:         math.fma
func.func @no_repeated_work(%x: !x, %row: !row) -> !x {
  %0 = qtensor.div %row, %row : (!row, !row) -> !row
  %1 = qtensor.add %x, %0 : (!x, !row) -> !x
  %2 = qtensor.contract "ik,kj->ij" %1, %x : (!x, !x) -> !x
  return %2 : !x
}

!column = !qtensor.tensor<[4, 1], f32>

// Scaling by a row is quicker than storing the product, so the maximum and
// the quotient each do it.
// CHECK-LABEL: @cheap_to_repeat
// CHECK:       linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0, %arg1 :
// CHECK:         arith.mulf
// CHECK:       linalg.generic {{.*}} ins(%arg0, %arg1,
// CHECK:         arith.mulf
// CHECK:         arith.divf
func.func @cheap_to_repeat(%x: !x, %row: !row) -> !x {
  %0 = qtensor.mul %x, %row : (!x, !row) -> !x
  %1 = qtensor.reduce max %0 axes [1] : (!x) -> !column
  %2 = qtensor.div %0, %1 : (!x, !column) -> !x
  return %2 : !x
}

// That does not hold if it takes a second tensor.
// CHECK-LABEL: @dear_to_repeat
// CHECK:       arith.mulf
// CHECK-NOT:   arith.mulf
func.func @dear_to_repeat(%x: !x, %y: !x) -> !x {
  %0 = qtensor.mul %x, %y : (!x, !x) -> !x
  %1 = qtensor.reduce max %0 axes [1] : (!x) -> !column
  %2 = qtensor.div %0, %1 : (!x, !column) -> !x
  return %2 : !x
}
