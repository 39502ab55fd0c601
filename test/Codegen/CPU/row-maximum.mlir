// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s
// RUN: qt-compile %s --target=cpu:avx2 --emit-assembly -o - | FileCheck %s --check-prefix=AVX2

!x = !qtensor.tensor<[8, 256], f32>
!y = !qtensor.tensor<[8, 1], f32>

// The largest magnitude of a row takes one pass, and is found in integers.
// CHECK-NOT:   qtexec.alloc
// CHECK:       scf.for {{.*}} -> (vector<32xi32>)
// CHECK:         arith.maxsi
// CHECK-NOT:   qtexec.alloc
// AVX2-NOT:    {{vmaxps|vmulps}}
// AVX2:        vpmax{{[su]}}d
func.func @main(%x: !x) -> !y {
  %minus_one = qtensor.constant dense<-1.0> : tensor<1x1xf32> -> !qtensor.tensor<[1, 1], f32>
  %negative = qtensor.mul %x, %minus_one : (!x, !qtensor.tensor<[1, 1], f32>) -> !x
  %magnitude = qtensor.maximum %x, %negative : !x
  %0 = qtensor.reduce max %magnitude axes [1] : !x -> !y
  return %0 : !y
}
