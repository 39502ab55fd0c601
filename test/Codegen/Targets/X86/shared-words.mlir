// On AVX2, steps add up their products in words as far as the weights allow.

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s

!x = !qtensor.tensor<[1, 48], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[8, 48], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 8], f32>

// 255 times eight weights of 16 is just within a word.
// CHECK-COUNT-4: qtexec.pair_dot
// CHECK-NEXT:    arith.addi {{.*}} : vector<16xi16>
// CHECK:         qtexec.dot {{.*}} : vector<16xi16>
// CHECK:         qtexec.schedule
func.func @four(%x: !x) -> !y {
  %w = qtensor.constant dense<16.0> : tensor<8x48xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 48], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[8, 48], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 8], f32>

// CHECK-COUNT-3: qtexec.pair_dot
// CHECK-NOT:     qtexec.pair_dot
// CHECK:         qtexec.schedule
func.func @three(%x: !x) -> !y {
  %w = qtensor.constant dense<-17.0> : tensor<8x48xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 48], f32, eps 1.0, range [0, 127]>
!w = !qtensor.tensor<[8, 48], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 8], f32>

// The range of the activations counts too.
// CHECK-COUNT-2: qtexec.pair_dot
// CHECK-NOT:     qtexec.pair_dot
// CHECK:         qtexec.schedule
func.func @two(%x: !x) -> !y {
  %w = qtensor.constant dense<64.0> : tensor<8x48xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
