// RUN: qt-opt %s --qtensor-to-cuda="target=cuda:sm_80 to-llvm=false" | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: qt-opt %s --qtensor-to-cuda="target=cuda:sm_90 to-llvm=false" | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: qt-compile %s --target cuda:sm_80 --emit-assembly -o - | FileCheck %s --check-prefix=PTX
// RUN: not qt-opt %s --qtensor-to-cuda="target=cpu:avx2" 2>&1 | FileCheck %s --check-prefix=WRONG

// The first kernel quantizes, and fills the border with the zero point.
// CHECK-LABEL: gpu.module @kernels
// CHECK-LABEL: gpu.func @kernel_0({{.*}}) kernel attributes {known_block_size = array<i32: 128, 1, 1>
// HOPPER: nvvm.griddepcontrol.wait
// CHECK: gpu.grid_dim x
// CHECK: vector.store {{.*}} vector<16xi8>
// CHECK: scf.for
// CHECK: dense<3> : vector<{{[0-9]+}}xi8>

// Weights are on their way before the kernel waits for the one in front.
// CHECK-LABEL: gpu.func @kernel_1
// CHECK: nvgpu.device_async_copy {{.*}}, 16 {bypassL1}
// HOPPER: nvvm.griddepcontrol.wait
// CHECK: nvvm.cp.async.commit.group
// CHECK: scf.for
// CHECK: nvvm.cp.async.wait.group
// HOPPER-NEXT: nvvm.fence.proxy
// CHECK-NEXT: gpu.barrier
// AMPERE: nvgpu.ldmatrix
// AMPERE: nvvm.mma.sync {{.*}}multiplicandAPtxType = #nvvm.mma_type<u8>, multiplicandBPtxType = #nvvm.mma_type<s8>
// HOPPER: nvvm.wgmma.mma_async {{.*}} A[<u8>, {{.*}} B[<s8>,
// CHECK: math.fma
// CHECK: qtexec.launch @kernels::@kernel_1({{.*}}) grid <3136 * ?n(64) by {{[0-9]+}}, repeats
// HOPPER-SAME: starts_early true

// PTX: .visible .entry kernel_0
// PTX: st.global.v4.b32
// PTX: .visible .entry kernel_1
// PTX: mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32
// PTX: fma.rn.f32

// WRONG: cpu:avx2 is no CUDA target
func.func @main(%x: !qtensor.tensor<[?n(64), 128, 56, 56], f32>) -> !qtensor.tensor<[?n(64), 128, 56, 56], f32> {
  %w = qtensor.constant dense<0.25> : tensor<128x128x3x3xf32> -> !qtensor.tensor<[128, 128, 3, 3], f32>
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
      : (!qtensor.tensor<[?n(64), 128, 56, 56], f32>) -> !qtensor.tensor<[?n(64), 128, 56, 56], f32>
  %1 = qtensor.quantize %w by <round_then_shift, scale [0.125], zero_point [0], codes [-127, 127]>
      : (!qtensor.tensor<[128, 128, 3, 3], f32>) -> !qtensor.tensor<[128, 128, 3, 3], f32>
  %2 = qtensor.conv %0, %1 strides [1, 1] dilations [1, 1] pad [1, 1] [1, 1]
      : (!qtensor.tensor<[?n(64), 128, 56, 56], f32>, !qtensor.tensor<[128, 128, 3, 3], f32>) -> !qtensor.tensor<[?n(64), 128, 56, 56], f32>
  return %2 : !qtensor.tensor<[?n(64), 128, 56, 56], f32>
}
