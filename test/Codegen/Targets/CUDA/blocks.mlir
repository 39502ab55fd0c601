// RUN: qt-opt %s --qtensor-to-cuda="target=cuda:sm_90 to-llvm=false" | FileCheck %s
// RUN: qt-compile %s --target cuda:sm_80 --emit-assembly -o - | FileCheck %s --check-prefix=PTX

!x = !qtensor.tensor<[?n(512), 2, 32], i8, eps 1.0>
!t = !qtensor.tensor<[?n(512), 2, 1], f32, no_eps>
!w = !qtensor.tensor<[64, 2, 32], ui8, eps 1.0, range [0, 15]>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0, range [0, 0]>
!s = !qtensor.tensor<[64, 2, 1], f32, no_eps>
!y = !qtensor.tensor<[?n(512), 64], f32, no_eps>

// The weights are fetched while the kernel in front ends.
// CHECK: memref.prefetch
// CHECK: nvvm.griddepcontrol.wait

// With many rows, a thread loads eight nibbles of each of four columns.
// CHECK: scf.if
// CHECK: vector.load {{.*}} vector<16xi8>
// CHECK-COUNT-4: arith.shrui
// CHECK-COUNT-4: nvvm.mma.sync {{.*}}APtxType = #nvvm.mma_type<s8>, multiplicandBPtxType = #nvvm.mma_type<u8>
// CHECK: math.fma {{.*}} vector<8xf32>

// With few, it loads those of one.
// CHECK: } else {
// CHECK: nvvm.mma.sync
// CHECK: math.fma {{.*}} vector<2xf32>

// Each block of a panel has 1024 codes in 512 bytes.
// CHECK: qtexec.constant {{.*}} tensor<2x1024xi8>
// CHECK: grid <?n(512) by 64, repeats 2, threads 128, shared 0

// PTX: prefetch.L2
// PTX: mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32
func.func @main(%x: !x, %t: !t) -> !y {
  %w = qtensor.constant dense<5> : tensor<64x2x32xui8> -> !w
  %z = qtensor.constant dense<0> : tensor<1x1x1xi8> -> !z
  %s = qtensor.constant dense<0.5> : tensor<64x2x1xf32> -> !s
  %y = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !y
  return %y : !y
}
