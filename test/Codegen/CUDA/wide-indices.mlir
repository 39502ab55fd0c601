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
