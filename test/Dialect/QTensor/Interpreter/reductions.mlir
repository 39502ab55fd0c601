// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s --canonicalize --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of contractions and pools.

!x = !qtensor.tensor<[4], f32>
!pair = !qtensor.tensor<[2], f32>
!one = !qtensor.tensor<[1], f32>
!scalar = !qtensor.tensor<[], f32>
!m = !qtensor.tensor<[2, 2], f32>
!row = !qtensor.tensor<[1, 4], f32>
!corner = !qtensor.tensor<[1, 1], f32>
!dynamic = !qtensor.tensor<[?n(8)], f32>
!image = !qtensor.tensor<[1, 2, 4], f32>
!w = !qtensor.tensor<[1, 2, 2], f32>
!depthwise = !qtensor.tensor<[2, 1, 2], f32>
!strided = !qtensor.tensor<[1, 1, 2], f32>
!pixels = !qtensor.tensor<[1, 1, 3], ui8, eps 1.0, zero_point 10>
!taps = !qtensor.tensor<[1, 1, 2], i4, eps 1.0>
!sums = !qtensor.tensor<[1, 1, 3], i32, eps 1.0>

// CHECK-LABEL: @conv
// CHECK-NEXT{LITERAL}: [[[-15, -29]]]
// CHECK-NEXT{LITERAL}: [[[4, 7, 10, 3], [-20, -30, -40, 0]]]
func.func @conv(%x: !image {qtensor.value = dense<[[[1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]]]> : tensor<1x2x4xf32>})
    -> (!strided, !image) {
  %w = qtensor.constant dense<[[[1.0, 2.0], [0.0, -1.0]]]> : tensor<1x2x2xf32>
  %each = qtensor.constant dense<[[[1.0, 2.0]], [[0.0, -1.0]]]> : tensor<2x1x2xf32>
  %0 = qtensor.conv %x, %w strides [2] dilations [1] pad [0] [0] : (!image, !w) -> !strided
  %1 = qtensor.conv %x, %each strides [1] dilations [2] pad [1] [1] groups 2 : (!image, !depthwise) -> !image
  return %0, %1 : !strided, !image
}

// The counts are -10, -7 and 245. Padding is the value zero, not the code.
// CHECK-LABEL: @padded_codes
// CHECK-NEXT{LITERAL}: [[[-70, 31, 1771]]]
// CHECK-NEXT{LITERAL}: [[[-10, -17, 238]]]
// CHECK-NEXT{LITERAL}: [[[0, 3, 255]]]
func.func @padded_codes(%x: !pixels {qtensor.value = dense<[[[0, 3, 255]]]> : tensor<1x1x3xui8>})
    -> (!sums, !sums, !pixels) {
  %w = qtensor.constant dense<[[[-8, 7]]]> : tensor<1x1x2xi4> -> !taps
  %0 = qtensor.conv %x, %w strides [1] dilations [1] pad [1] [0] : (!pixels, !taps) -> !sums
  %1 = qtensor.pool sum %x window [2] strides [1] dilations [1] pad [1] [0] : !pixels -> !sums
  %2 = qtensor.pool max %x window [2] strides [1] dilations [1] pad [1] [0] : !pixels
  return %0, %1, %2 : !sums, !sums, !pixels
}

// CHECK-LABEL: @contract
// CHECK-NEXT{LITERAL}: [[7, 10], [15, 22]]
// CHECK-NEXT{LITERAL}: [[5, 11], [11, 25]]
// CHECK-NEXT: 29
// CHECK-NEXT{LITERAL}: [[1, 3], [-2, -4]]
func.func @contract(%a: !m {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>},
                    %v: !pair {qtensor.value = dense<[1.0, -1.0]> : tensor<2xf32>})
    -> (!m, !m, !scalar, !m) {
  %0 = qtensor.contract "ik,kj->ij" %a, %a : !m
  %1 = qtensor.contract "ik,jk->ij" %a, %a : !m
  %2 = qtensor.contract "ij,ji->" %a, %a : !m -> !scalar
  %3 = qtensor.contract "ij,j->ji" %a, %v : (!m, !pair) -> !m
  return %0, %1, %2, %3 : !m, !m, !scalar, !m
}

// 4097 * 4097 is 16785409, whose last bit only a fused multiply-add keeps.
// CHECK-LABEL: @fused
// CHECK-NEXT: 1
func.func @fused(%a: !pair {qtensor.value = dense<[-16785408.0, 4097.0]> : tensor<2xf32>},
                 %b: !pair {qtensor.value = dense<[1.0, 4097.0]> : tensor<2xf32>})
    -> !scalar {
  %0 = qtensor.contract "k,k->" %a, %b : !pair -> !scalar
  return %0 : !scalar
}

// CHECK-LABEL: @pool
// CHECK-NEXT: [-1, -1, nan, nan]
// CHECK-NEXT: [-2, -6]
// CHECK-NEXT: [nan]
func.func @pool(%x: !x {qtensor.value = dense<[-1.0, -2.0, 0x7FC00000, -4.0]> : tensor<4xf32>})
    -> (!x, !pair, !one) {
  %0 = qtensor.pool max %x window [2] strides [1] dilations [1] pad [1] [0] : !x
  %1 = qtensor.pool sum %x window [2] strides [2] dilations [2] pad [1] [0] : !x -> !pair
  %2 = qtensor.reduce max %x axes [0] : !x -> !one
  return %0, %1, %2 : !x, !pair, !one
}

// In order, the first 1 is lost against 2^24. Partial sums pair 0 with 2, and 1 with 3.
// CHECK-LABEL: @order_of_sums
// CHECK-NEXT{LITERAL}: [[2]]
// CHECK-NEXT{LITERAL}: [[1]]
func.func @order_of_sums(%x: !row {qtensor.value = dense<[[16777216.0, 1.0, -16777216.0, 1.0]]> : tensor<1x4xf32>})
    -> (!corner, !corner) {
  %0 = qtensor.reduce sum %x axes [1] : !row -> !corner
  %1 = qtensor.reduce sum %x axes [0, 1] : !row -> !corner
  return %0, %1 : !corner, !corner
}

// CHECK-LABEL: @empty
// CHECK-NEXT: [0]
// CHECK-NEXT: [-inf]
func.func @empty(%x: !dynamic {qtensor.value = dense<> : tensor<0xf32>})
    -> (!one, !one) {
  %0 = qtensor.reduce sum %x axes [0] : !dynamic -> !one
  %1 = qtensor.reduce max %x axes [0] : !dynamic -> !one
  return %0, %1 : !one, !one
}
