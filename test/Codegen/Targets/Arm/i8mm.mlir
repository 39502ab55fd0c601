// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:i8mm to-llvm=false' | FileCheck %s --check-prefix=IR
// RUN: qt-compile %s --target cpu:i8mm --emit-assembly -o - | FileCheck %s

// A column has eight adjacent weights, and activations stay unsigned.
// IR-NOT:      arith.xori
// IR-COUNT-24: arm_neon.intr.usmmla
// IR:          qtexec.constant {{.*}} : tensor<1x4x32x16x8xi8>

// Three pairs of rows by eight pairs of columns stay in registers.
// CHECK:          usmmla
// CHECK-NOT:      [sp
// CHECK-COUNT-23: usmmla
// CHECK-NOT:      usmmla

!x = !qtensor.tensor<[96, 256], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 256], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[96, 64], f32>

func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x256xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
