// AVX2's dot of bytes saturates if two adjacent weights add up to over 128.

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s

!x = !qtensor.tensor<[1, 4], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[2, 4], f32, eps 1.0, range [-128, 127]>

// Where such pairs are common, the layer multiplies words.
// CHECK: qtexec.dot {{[^:]*}}%arg{{[0-9]+}} : vector<16xi16>
func.func @common(%x: !x) -> !qtensor.tensor<[1, 2], f32> {
  %w = qtensor.constant dense<[[1.0, 2.0, 64.0, 65.0], [1.0, 2.0, 3.0, 4.0]]> : tensor<2x4xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !qtensor.tensor<[1, 2], f32>
  return %0 : !qtensor.tensor<[1, 2], f32>
}

// -----
!x = !qtensor.tensor<[1, 8], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[16, 8], f32, eps 1.0, range [-128, 127]>

// Where they are rare, each gets an extra step. Here the one block has one,
// for the activations from 4 on.
// CHECK-COUNT-2: qtexec.pair_dot
// CHECK:         qtexec.constant dense<[0, 1]> : tensor<2xi64>
// CHECK-NEXT:    qtexec.constant dense<4> : tensor<1xi64>
func.func @rare(%x: !x) -> !qtensor.tensor<[1, 16], f32> {
  %w = qtensor.constant dense<[
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [64.0, 64.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -64.0, -65.0]]> : tensor<16x8xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !qtensor.tensor<[1, 16], f32>
  return %0 : !qtensor.tensor<[1, 16], f32>
}
