// One contraction plan serves every target.

// DEFINE: %{target} =
// DEFINE: %{plan} = qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise \
// DEFINE:   --qtensor-form-kernels=target=%{target} --qtensor-plan-contractions=target=%{target} | qt-opt --split-input-file

// REDEFINE: %{target} = cpu:generic
// RUN: %{plan} | FileCheck %s --check-prefix=GENERIC
// REDEFINE: %{target} = cpu:avx512vnni
// RUN: %{plan} | FileCheck %s --check-prefix=AVX512
// REDEFINE: %{target} = cpu:avxvnni
// RUN: %{plan} | FileCheck %s --check-prefix=AVXVNNI
// REDEFINE: %{target} = cpu:amx
// RUN: %{plan} | FileCheck %s --check-prefix=AMX
// REDEFINE: %{target} = cpu:amx-emulated
// RUN: %{plan} | FileCheck %s --check-prefix=AMX
// REDEFINE: %{target} = cpu:neon
// RUN: %{plan} | FileCheck %s --check-prefix=NEON
// REDEFINE: %{target} = cpu:i8mm
// RUN: %{plan} | FileCheck %s --check-prefix=I8MM
// REDEFINE: %{target} = cuda:sm_80
// RUN: %{plan} | FileCheck %s --check-prefix=AMPERE
// REDEFINE: %{target} = cuda:sm_90
// RUN: %{plan} | FileCheck %s --check-prefix=HOPPER

!x = !qtensor.tensor<[4096, 768], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[1024, 768], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[4096, 1024], f32>

// GENERIC: plan <"pmaddwd", weights 1, groups 1, rows 4096, columns 1024, taps 1, run 768 by 2,
// AVX512:  plan <"vpdpbusd", weights 1, groups 1, rows 4096, columns 1024, taps 1, run 768 by 4, tile 6 by 64,
// AVXVNNI: plan <"vpdpbusd", {{.*}}, run 768 by 4, tile 6 by 16,
// AMX:     plan <"tdpbusd", {{.*}}, run 768 by 64, tile 32 by 32, {chunk = {{[0-9]+}}, strips = 2}>
// NEON:    plan <"sdot", {{.*}}, run 768 by 4, tile 6 by 16,
// I8MM:    plan <"usmmla", {{.*}}, run 768 by 8, tile 6 by 16,
// AMPERE:  plan <"mma.sync", weights 1, groups 1, rows 4096, columns 1024, taps 1, run 768 by 16,
// HOPPER:  plan <"wgmma", {{.*}}, run 768 by 16,
func.func @matmul(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<1024x768xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 768], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[1024, 768], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[1, 1024], f32>

// A single row stays on vectors.
// AMX: plan <"vpdpbusd", weights 1, groups 1, rows 1, columns 1024,
func.func @one_row(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<1024x768xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 3, 65, 65], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 3, 7, 7], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[1, 64, 30, 30], f32>

// A row of taps and its colours are one run. On a GPU, that skips a fourth byte.
// AVX512: plan <"vpdpbusd", weights 1, groups 1, rows 900, columns 64, taps 7, run 21 by 4,
// AMX:    plan <"tdpbusd", weights 1, groups 1, rows 900, columns 64, taps 7, run 21 by 24, tile 30 by 32,
// AMPERE: plan <"mma.sync", weights 1, groups 1, rows 900, columns 64, taps 7, run 27 by 4,
func.func @three_colours(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x3x7x7xf32> -> !w
  %0 = qtensor.conv %x, %w strides [2, 2] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 128, 7, 7], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 64, 3, 3], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[1, 64, 7, 7], f32>

// AMX's strips run on over the padding of a small image.
// AVX512: plan <"vpdpbusd", weights 1, groups 2, rows 49, columns 32, taps 9, run 64 by 4,
// AMX:    plan <"tdpbusd", weights 1, groups 2, rows 49, columns 32, taps 9, run 64 by 64, tile 32 by 32, {{.*}}pitch = 9,
func.func @groups(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x64x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [1, 1] [1, 1] groups 2 : (!x, !w) -> !y
  return %0 : !y
}
