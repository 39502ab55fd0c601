// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise \
// RUN:   --qtensor-sum-in-floats=target=cpu:avx2 | FileCheck %s

!x = !qtensor.tensor<[1, 16, 10, 10], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[16, 1, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 16, 8, 8], f32>

// CHECK-LABEL: @exact
// CHECK:       arith.constant {{.*}} : tensor<16x1x3x3xf32>
// CHECK:       arith.uitofp {{.*}} : i8 to f32
// CHECK-NEXT:  math.fma
// CHECK-NOT:   arith.sitofp
func.func @exact(%x: !x) -> !y {
  %w = qtensor.constant dense<127.0> : tensor<16x1x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] groups 16 : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 16, 10, 10], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[16, 1, 3, 3], f32, eps 1.0, range [-8191, 8191]>
!y = !qtensor.tensor<[1, 16, 8, 8], f32>

// Nine times 255 times this weight is just above 2^24.
// CHECK-LABEL: @too_large
// CHECK:       arith.muli {{.*}} : i32
func.func @too_large(%x: !x) -> !y {
  %w = qtensor.constant dense<7311.0> : tensor<16x1x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] groups 16 : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 16, 10, 10], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[16, 16, 3, 3], f32, eps 1.0, range [-128, 127]>
!y = !qtensor.tensor<[1, 16, 8, 8], f32>

// CHECK-LABEL: @dense
// CHECK:       arith.muli {{.*}} : i32
func.func @dense(%x: !x) -> !y {
  %w = qtensor.constant dense<127.0> : tensor<16x16x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] : (!x, !w) -> !y
  return %0 : !y
}
