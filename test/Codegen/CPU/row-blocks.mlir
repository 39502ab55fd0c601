// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avx512vnni to-llvm=false' | FileCheck %s

!x = !qtensor.tensor<[2048, 40], f32>
!rows = !qtensor.tensor<[2048, 1], f32>

// Short rows come 16 to a block. In scratch memory each takes 192 bytes, so as
// to start on a line, and their sums end up in the lanes of one vector.
// CHECK-DAG:   memref.alloca() {{.*}} : memref<256xf32>
// CHECK-DAG:   arith.constant 48 : index
// CHECK:       math.sqrt {{.*}} : vector<16xf32>
// CHECK-NOT:   memref.prefetch
// CHECK:       qtexec.schedule
func.func @short_rows(%x: !x) -> !x {
  %0 = qtensor.apply exp %x : (!x) -> !x
  %1 = qtensor.reduce sum %0 axes [1] : (!x) -> !rows
  %2 = qtensor.apply sqrt %1 : (!rows) -> !rows
  %3 = qtensor.div %0, %2 : (!x, !rows) -> !x
  return %3 : !x
}

// -----
!x = !qtensor.tensor<[2048, 384], f32>
!head = !qtensor.tensor<[2048, 32], f32>
!rows = !qtensor.tensor<[2048, 1], f32>

// Rows that lie apart are fetched a block ahead, two lines each.
// CHECK-COUNT-2: memref.prefetch
// CHECK-NOT:     memref.prefetch
// CHECK:         qtexec.schedule
func.func @rows_apart(%x: !x) -> !head {
  %0 = qtensor.slice %x axis 1 start 64 count 32 step 1 : (!x) -> !head
  %1 = qtensor.reduce max %0 axes [1] : (!head) -> !rows
  %2 = qtensor.div %0, %1 : (!head, !rows) -> !head
  return %2 : !head
}
