// RUN: qt-compile %s --target cpu:amx --emit-assembly -o - | FileCheck %s --implicit-check-not=call
// RUN: qt-compile %s --target cpu:amx-emulated --emit-assembly -o - | not grep tmm

// The registers are configured once, for a number of rows that is only known
// at run time. The loop uses all eight, and moves none through the stack.
// CHECK:         ldtilecfg
// CHECK-NOT:     ldtilecfg
// CHECK-COUNT-4: tilezero
// CHECK-NOT:     tilestored
// CHECK:         tileloadd {{.*}}, %tmm4
// CHECK:         tileloadd {{.*}}, %tmm5
// CHECK:         tileloadd {{.*}}, %tmm6
// CHECK:         tileloadd {{.*}}, %tmm7
// CHECK-NOT:     tile
// CHECK-COUNT-4: tdpbusd
// CHECK-NOT:     tile
// CHECK:         j{{[a-z]+}} .LBB
// CHECK-COUNT-4: tilestored
// CHECK:         vcvtdq2ps {{.*}}%zmm
// CHECK:         tilerelease

!x = !qtensor.tensor<[?n(512), 256], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 256], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[?n(512), 64], f32>

func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x256xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
