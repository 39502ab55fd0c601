// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s

!x = !qtensor.tensor<[batch: ?n(64), 1024], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[512, 1024], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[batch: ?n(64), 512], f32>

// The weights outgrow the cache, so tiles fetch the next panel as they go.
// CHECK:      memref.prefetch {{.*}} read, locality<2>
// CHECK:      qtexec.pair_dot

// The epilogue takes two rows at once.
// CHECK:      arith.sitofp {{.*}} : vector<32xi32> to vector<32xf32>

// The work is that of the matmul, with no padding or repeats.
// CHECK:      qtexec.launch @kernel_1{{.*}} work <integer [524288 * ?n(64)], float [], bytes [3072 * ?n(64)]>
func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<40.0> : tensor<512x1024xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}
