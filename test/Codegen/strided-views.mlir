// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise \
// RUN:   --qtensor-form-kernels=target=cpu:avx2 | FileCheck %s

// The matmul reads a stack of every other column through strides. There is one
// kernel, and no buffer but those of the caller and the weights.
// CHECK: func @kernel_0
// CHECK: qtexec.load {{.*}}<f32, [3, 2], strides [4, 2], offset [1]>
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @folded(%x: !qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[2, 2], f32> {
  %w = qtensor.constant dense<[[1.5, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32> -> !qtensor.tensor<[3, 2], f32>
  %0 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %1 = qtensor.slice %x axis 1 start 3 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %2 = qtensor.reshape %0 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %3 = qtensor.reshape %1 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %4 = qtensor.concat %2, %3 axis 0 : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %5 = qtensor.contract "ik,kj->ij" %4, %w : (!qtensor.tensor<[2, 3], f32>, !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  return %5 : !qtensor.tensor<[2, 2], f32>
}

// -----

// In the other order the columns are no view, and take a buffer and a copy.
// CHECK-LABEL: qtexec.schedule
// CHECK-COUNT-1: qtexec.alloc <24>
// CHECK-COUNT-2: qtexec.launch
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @reversed(%x: !qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[2, 2], f32> {
  %w = qtensor.constant dense<[[1.5, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32> -> !qtensor.tensor<[3, 2], f32>
  %0 = qtensor.slice %x axis 1 start 3 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %2 = qtensor.reshape %0 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %3 = qtensor.reshape %1 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %4 = qtensor.concat %2, %3 axis 0 : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %5 = qtensor.contract "ik,kj->ij" %4, %w : (!qtensor.tensor<[2, 3], f32>, !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  return %5 : !qtensor.tensor<[2, 2], f32>
}

// -----

// A reduction reads a permuted view as well.
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @permuted(%x: !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[2, 1], f32> {
  %0 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %2 = qtensor.reshape %0 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %3 = qtensor.reshape %1 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %4 = qtensor.concat %2, %3 axis 0 : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %5 = qtensor.pool max %4 window [3] strides [3] dilations [1] pad [0] [0] : (!qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[2, 1], f32>
  return %5 : !qtensor.tensor<[2, 1], f32>
}
