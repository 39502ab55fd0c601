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
