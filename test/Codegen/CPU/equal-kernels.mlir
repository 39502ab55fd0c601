// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s

// Weights are arguments, so layers of one shape are compiled once.
// CHECK:     func.func @[[KERNEL:kernel_[0-9]+]]
// CHECK-NOT: func.func
// CHECK-COUNT-2: qtexec.launch @[[KERNEL]]

!x = !qtensor.tensor<[2, 2], f32>

func.func @main(%x: !x) -> !x {
  %v = qtensor.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !x
  %w = qtensor.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32> -> !x
  %0 = qtensor.contract "ik,jk->ij" %x, %v : (!x, !x) -> !x
  %1 = qtensor.contract "ik,jk->ij" %0, %w : (!x, !x) -> !x
  return %1 : !x
}
