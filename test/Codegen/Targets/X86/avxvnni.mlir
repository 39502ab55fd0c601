// RUN: qt-compile %s --target cpu:avxvnni --emit-assembly -o - | FileCheck %s --implicit-check-not=zmm
// RUN: qt-compile %s --target cpu:avxvnni-emulated --emit-assembly -o - | not grep vpdp

// Twelve sums stay in registers. The encoding is VEX, which needs no AVX-512.
// CHECK:          {vex} vpdpbusd {{.*}}%ymm
// CHECK-NOT:      (%rsp)
// CHECK-COUNT-11: {vex} vpdpbusd {{[^(]*$}}
// CHECK-NOT:      vpdpbusd

!x = !qtensor.tensor<[96, 256], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 256], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[96, 64], f32>

func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x256xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
