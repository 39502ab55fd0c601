// RUN: qt-opt %s --split-input-file --qtensor-to-cuda="target=cuda:sm_80 to-llvm=false" | FileCheck %s

!x = !qtensor.tensor<[16, 64], i16, eps 1.0, range [-4000, 4000]>
!w = !qtensor.tensor<[8, 64], i16, eps 1.0, range [-4000, 4000]>
!y = !qtensor.tensor<[16, 8], f32>

// Each thread loads eight terms at once. The low bytes of a word are unsigned,
// and the high ones are signed.
// CHECK-LABEL: gpu.func @kernel_0
// CHECK-NOT: gpu.barrier
// CHECK: vector.load {{.*}} vector<8xi16>
// CHECK: nvvm.mma.sync {{.*}}APtxType = #nvvm.mma_type<u8>, multiplicandBPtxType = #nvvm.mma_type<u8>
// CHECK: nvvm.mma.sync {{.*}}APtxType = #nvvm.mma_type<u8>, multiplicandBPtxType = #nvvm.mma_type<s8>
// CHECK: nvvm.mma.sync {{.*}}APtxType = #nvvm.mma_type<s8>, multiplicandBPtxType = #nvvm.mma_type<u8>
// CHECK: nvvm.mma.sync {{.*}}APtxType = #nvvm.mma_type<s8>, multiplicandBPtxType = #nvvm.mma_type<s8>
// CHECK-NOT: nvvm.mma.sync
// CHECK: qtexec.launch {{.*}} shared 0>
func.func @words(%x: !x, %w: !w) -> !y {
  %0 = qtensor.dequantize %x : !x -> !qtensor.tensor<[16, 64], f32>
  %1 = qtensor.dequantize %w : !w -> !qtensor.tensor<[8, 64], f32>
  %2 = qtensor.contract "ik,jk->ij" %0, %1 : (!qtensor.tensor<[16, 64], f32>, !qtensor.tensor<[8, 64], f32>) -> !y
  return %2 : !y
}

// -----
!x = !qtensor.tensor<[16, ?k(100)], i8, eps 1.0, range [-128, 127]>
!w = !qtensor.tensor<[?k(100), 8], i8, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[16, 8], f32>
!z = !qtensor.tensor<[4], f32>

// Bytes take one instruction. The other kernel does not read their number.
// CHECK-LABEL: gpu.func @kernel_1
// CHECK: nvvm.mma.sync
// CHECK-NOT: nvvm.mma.sync
// CHECK: qtexec.launch @kernels::@kernel_0{{.*}} shared 0 ignores 1>
// CHECK-NEXT: qtexec.launch @kernels::@kernel_1{{.*}} shared 0>
func.func @run_time_depth(%x: !x, %w: !w, %z: !z) -> (!y, !z) {
  %0 = qtensor.dequantize %x : !x -> !qtensor.tensor<[16, ?k(100)], f32>
  %1 = qtensor.dequantize %w : !w -> !qtensor.tensor<[?k(100), 8], f32>
  %2 = qtensor.contract "ik,kj->ij" %0, %1 : (!qtensor.tensor<[16, ?k(100)], f32>, !qtensor.tensor<[?k(100), 8], f32>) -> !y
  %3 = qtensor.mul %z, %z : (!z, !z) -> !z
  return %2, %3 : !y, !z
}
