// RUN: qt-opt %s --qtensor-to-linalg | mlir-opt --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=copy --implicit-check-not=linalg.generic

// Under stock bufferization, a matmul reads a folded stack in place. The one
// buffer is the result, and the one generic is the matmul.

!x = !qtensor.tensor<[3, 4], f32>
!column = !qtensor.tensor<[3, 1], f32>
!row = !qtensor.tensor<[1, 3], f32>
!stack = !qtensor.tensor<[2, 3], f32>
!w = !qtensor.tensor<[3, 5], f32>
!y = !qtensor.tensor<[2, 5], f32>

// CHECK-LABEL: @every_other_column
// CHECK:         %[[VIEW:.*]] = memref.subview %arg0[0, 1] [3, 2] [1, 2]
// CHECK:         memref.alloc() {{.*}} memref<2x5xf32>
// CHECK:         linalg.generic {{.*}} ins(%[[VIEW]], %arg1 :
func.func @every_other_column(%x: !x, %w: !w) -> !y {
  %0 = qtensor.slice %x axis 1 start 1 count 1 : !x -> !column
  %1 = qtensor.slice %x axis 1 start 3 count 1 : !x -> !column
  %2 = qtensor.reshape %0 : !column -> !row
  %3 = qtensor.reshape %1 : !column -> !row
  %stack = qtensor.concat %2, %3 axis 0 : (!row, !row) -> !stack
  %y = qtensor.contract "ik,kj->ij" %stack, %w : (!stack, !w) -> !y
  return %y : !y
}

!batch = !qtensor.tensor<[?n(8), 2, 3], f32>
!part = !qtensor.tensor<[?n(8), 1, 3], f32>
!layer = !qtensor.tensor<[1, ?n(8), 3], f32>
!layers = !qtensor.tensor<[2, ?n(8), 3], f32>
!results = !qtensor.tensor<[2, ?n(8), 5], f32>

// CHECK-LABEL: @dynamic
// CHECK:         memref.alloc({{.*}} memref<2x?x5xf32>
// CHECK:         linalg.generic {{.*}} ins(%arg0, %arg1 :
func.func @dynamic(%x: !batch, %w: !w) -> !results {
  %0 = qtensor.slice %x axis 1 start 0 count 1 : !batch -> !part
  %1 = qtensor.slice %x axis 1 start 1 count 1 : !batch -> !part
  %2 = qtensor.reshape %0 : !part -> !layer
  %3 = qtensor.reshape %1 : !part -> !layer
  %stack = qtensor.concat %2, %3 axis 0 : (!layer, !layer) -> !layers
  %y = qtensor.contract "bik,kj->bij" %stack, %w : (!layers, !w) -> !results
  return %y : !results
}
