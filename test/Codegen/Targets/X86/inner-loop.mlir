// The inner loop of a tile that may move back over its neighbour does not find
// its rows again in each step.

// RUN: qt-compile %s --target cpu:avx512vnni --emit-assembly -o - | FileCheck %s

// CHECK:     vpdpbusd
// CHECK-NOT: {{cmov|imul|div}}
// CHECK:     j{{[a-z]+}} .LBB

!x = !qtensor.tensor<[1000, 64], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[256, 64], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[1000, 256], f32>

func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<256x64xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
