// RUN: qt-opt %s --split-input-file --qtensor-to-cuda=target=cuda:sm_80 | FileCheck %s

// CHECK: llvm.func @kernel_0
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr, i32) -> !llvm.ptr, f32
func.func @main(%x: !qtensor.tensor<[1024, 1024], f32>) -> !qtensor.tensor<[1024, 1024], f32> {
  %0 = qtensor.apply sqrt %x : (!qtensor.tensor<[1024, 1024], f32>) -> !qtensor.tensor<[1024, 1024], f32>
  return %0 : !qtensor.tensor<[1024, 1024], f32>
}

// -----

// CHECK: llvm.func @kernel_0
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr, i64) -> !llvm.ptr, f32
// CHECK: llvm.intr.sqrt
func.func @main(%x: !qtensor.tensor<[?n(4194304), 1024], f32>) -> !qtensor.tensor<[?n(4194304), 1024], f32> {
  %0 = qtensor.apply sqrt %x : (!qtensor.tensor<[?n(4194304), 1024], f32>) -> !qtensor.tensor<[?n(4194304), 1024], f32>
  return %0 : !qtensor.tensor<[?n(4194304), 1024], f32>
}

// -----
!x = !qtensor.tensor<[100000000, 2], f32>
!sums = !qtensor.tensor<[100000000, 1], f32>

// The buffers are small enough, but each row takes 32 threads.
// CHECK: llvm.func @kernel_0
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr, i64) -> !llvm.ptr, f32
func.func @main(%x: !x) -> !sums {
  %0 = qtensor.reduce sum %x axes [1] : (!x) -> !sums
  return %0 : !sums
}
