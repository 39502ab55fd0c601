// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx512vnni to-llvm=false' | FileCheck %s
// RUN: qt-compile %s --target=cpu:avx512vnni --emit-assembly -o - | FileCheck %s --check-prefix=ASM

// A dot that saturates, or that takes signed bytes, is no use here.
// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | not grep 'qtexec.*dot'
// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:neon to-llvm=false' | not grep 'qtexec.*dot'

!x = !qtensor.tensor<[1, 32, 10, 10], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[32, 1, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 8, 8], f32>

// Each column of the window is one dot, with a fourth weight of zero. A line of
// eight outputs reads ten columns, in two registers each.
// CHECK-COUNT-24: qtexec.dot {{.*}} : vector<128xi8>
// CHECK-NOT:      qtexec.dot
// CHECK:          qtexec.constant {{.*}} : tensor<1x1x3x32x4xi8>
// ASM-COUNT-20:   vpshufb
// ASM-NOT:        vpshufb
func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x1x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] groups 32 : (!x, !w) -> !y
  return %0 : !y
}
