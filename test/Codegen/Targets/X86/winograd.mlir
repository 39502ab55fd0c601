// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avx2 to-llvm=false' | FileCheck %s
// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avxvnni to-llvm=false' | FileCheck %s --check-prefix=VEX
// VEX: qtexec.constant {{.*}} : tensor<73728xi16>

// Wider registers take blocks of 32 channels.
// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:avx512vnni to-llvm=false' \
// RUN:   | FileCheck %s --check-prefix=VNNI
// VNNI: qtexec.dot {{.*}} : vector<64xi16>
// VNNI: qtexec.constant {{.*}} : tensor<73728xi16>

!x = !qtensor.tensor<[1, 64, 30, 30], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[32, 64, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 28, 28], f32>

// Each weight becomes 36 words. The outputs are 576 times too large: 9 has an
// inverse modulo 2^32, and 64 is a shift.
// CHECK: qtexec.dot {{.*}} : vector<32xi16>
// CHECK: arith.constant dense<954437177> : vector<16xi32>
// CHECK: arith.constant dense<6> : vector<16xi32>
// CHECK: qtexec.constant {{.*}} : tensor<73728xi16>
func.func @four_by_four(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x64x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 128, 30, 30], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[32, 128, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 28, 28], f32>

// These outputs need the six bits that 4x4 patches would lose, so each weight
// becomes 16 words.
// CHECK: qtexec.constant {{.*}} : tensor<65536xi16>
func.func @two_by_two(%x: !x) -> !y {
  %w = qtensor.constant dense<127.0> : tensor<32x128x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 64, 30, 30], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[32, 64, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 14, 14], f32>

// CHECK-NOT: memref.alloca
// CHECK:     qtexec.pair_dot
// CHECK:     qtexec.schedule
func.func @strided(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x64x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [2, 2] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 64, 30, 30], f32, eps 1.0, range [-8191, 8191]>
!w = !qtensor.tensor<[32, 64, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 28, 28], f32>

// The points of 2x2 patches are sums of four codes, so codes of 14 bits fit.
// CHECK: qtexec.constant {{.*}} : tensor<32768xi16>
func.func @words(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x64x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 64, 30, 30], f32, eps 1.0, range [-8192, 8191]>
!w = !qtensor.tensor<[32, 64, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 32, 28, 28], f32>

// CHECK-NOT: memref.alloca
// CHECK:     qtexec.schedule
func.func @words_too_large(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x64x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}
