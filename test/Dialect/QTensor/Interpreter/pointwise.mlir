// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s --canonicalize --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of the pointwise ops. 0x7FC00000 is NaN, and 0x7F800000 infinity.

!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
!codes = !qtensor.tensor<[4], i8, eps 0.5, zero_point 1>
!products = !qtensor.tensor<[4], i32, eps 0.25>

// 2^24 + 1 is a tie, which goes to the even 2^24.
// CHECK-LABEL: @add
// CHECK-NEXT: [16777216, -0, 0, nan]
func.func @add(%a: !x {qtensor.value = dense<[16777216.0, -0.0, -0.0, 0x7F800000]> : tensor<4xf32>},
               %b: !x {qtensor.value = dense<[1.0, -0.0, 0.0, 0xFF800000]> : tensor<4xf32>})
    -> !x {
  %0 = qtensor.add %a, %b : !x
  return %0 : !x
}

// CHECK-LABEL: @mul_and_div
// CHECK-NEXT: [0, -0, 0, nan]
// CHECK-NEXT: [inf, -inf, nan, inf]
// CHECK-NEXT: [0.33333334, -0.6666667, 0, inf]
func.func @mul_and_div(%a: !x {qtensor.value = dense<[1.0, -2.0, 0.0, 0x7F800000]> : tensor<4xf32>})
    -> (!x, !x, !x) {
  %zero = qtensor.constant dense<0.0> : tensor<1xf32>
  %three = qtensor.constant dense<3.0> : tensor<1xf32>
  %0 = qtensor.mul %a, %zero : (!x, !one) -> !x
  %1 = qtensor.div %a, %zero : (!x, !one) -> !x
  %2 = qtensor.div %a, %three : (!x, !one) -> !x
  return %0, %1, %2 : !x, !x, !x
}

// The counts are -129, 0, 2 and 126.
// CHECK-LABEL: @on_codes
// CHECK-NEXT: [16641, 0, 4, 15876]
// CHECK-NEXT: [2, 2, 3, 127]
// CHECK-NEXT: [-128, 1, 2, 2]
// CHECK-NEXT: [-128, 2, 3, 127]
func.func @on_codes(%a: !codes {qtensor.value = dense<[-128, 1, 3, 127]> : tensor<4xi8>},
                    %b: !codes {qtensor.value = dense<2> : tensor<4xi8>})
    -> (!products, !codes, !codes, !codes) {
  %0 = qtensor.mul %a, %a : !codes -> !products
  %1 = qtensor.maximum %a, %b : !codes
  %2 = qtensor.minimum %a, %b : !codes
  %3 = qtensor.select %a, %a, %b : !codes
  return %0, %1, %2, %3 : !products, !codes, !codes, !codes
}

// CHECK-LABEL: @extrema
// CHECK-NEXT: [nan, nan, 0, 0]
// CHECK-NEXT: [nan, nan, -0, -0]
func.func @extrema(%a: !x {qtensor.value = dense<[0x7FC00000, 1.0, -0.0, 0.0]> : tensor<4xf32>},
                   %b: !x {qtensor.value = dense<[1.0, 0x7FC00000, 0.0, -0.0]> : tensor<4xf32>})
    -> (!x, !x) {
  %0 = qtensor.maximum %a, %b : !x
  %1 = qtensor.minimum %a, %b : !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: @clamp
// CHECK-NEXT: [nan, 0, 0.5, 6]
// CHECK-NEXT: [nan, -inf, 0.25, 0.25]
func.func @clamp(%a: !x {qtensor.value = dense<[0x7FC00000, 0xFF800000, 0.5, 7.0]> : tensor<4xf32>})
    -> (!x, !x) {
  %0 = qtensor.clamp %a min 0.0 max 6.0 : !x
  %1 = qtensor.clamp %a max 0.25 : !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: @compare
// CHECK-NEXT: [0, 1, 0, 0]
// CHECK-NEXT: [1, 0, 1, 1]
// CHECK-NEXT: [0, 0, 1, 0]
// CHECK-NEXT: [0, 1, 1, 0]
func.func @compare(%a: !x {qtensor.value = dense<[0x7FC00000, -0.0, 2.0, 1.0]> : tensor<4xf32>},
                   %b: !x {qtensor.value = dense<[0x7FC00000, 0.0, 1.0, 2.0]> : tensor<4xf32>})
    -> (!x, !x, !x, !x) {
  %0 = qtensor.compare eq %a, %b : !x
  %1 = qtensor.compare ne %a, %b : !x
  %2 = qtensor.compare gt %a, %b : !x
  %3 = qtensor.compare ge %a, %b : !x
  return %0, %1, %2, %3 : !x, !x, !x, !x
}

// CHECK-LABEL: @select
// CHECK-NEXT: [1, -0, 3, -0]
func.func @select(%flags: !x {qtensor.value = dense<[0x7FC00000, -0.0, -2.0, 0.0]> : tensor<4xf32>})
    -> !x {
  %yes = qtensor.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %no = qtensor.constant dense<-0.0> : tensor<1xf32>
  %0 = qtensor.select %flags, %yes, %no : (!x, !x, !one) -> !x
  return %0 : !x
}

// CHECK-LABEL: @round
// CHECK-NEXT: [-0, 2, 2, -3]
// CHECK-NEXT: [-1, 1, 2, -3]
// CHECK-NEXT: [-0, 2, 3, -2]
// CHECK-NEXT: [-0, 1, 2, -2]
// CHECK-NEXT: [nan, inf, -inf, -0]
func.func @round(%a: !x {qtensor.value = dense<[-0.5, 1.5, 2.5, -2.7]> : tensor<4xf32>},
                 %special: !x {qtensor.value = dense<[0x7FC00000, 0x7F800000, 0xFF800000, -0.0]> : tensor<4xf32>})
    -> (!x, !x, !x, !x, !x) {
  %0 = qtensor.round nearest_even %a : !x
  %1 = qtensor.round floor %a : !x
  %2 = qtensor.round ceil %a : !x
  %3 = qtensor.round trunc %a : !x
  %4 = qtensor.round floor %special : !x
  return %0, %1, %2, %3, %4 : !x, !x, !x, !x, !x
}

// Where C fixes the result.
// CHECK-LABEL: @apply
// CHECK-NEXT: [nan, inf, nan, -0]
// CHECK-NEXT: [nan, inf, 0, 1]
// CHECK-NEXT: [nan, inf, 0, 1]
// CHECK-NEXT: [nan, inf, -1, -0]
// CHECK-NEXT: [nan, inf, nan, -inf]
// CHECK-NEXT: [nan, inf, nan, -inf]
// CHECK-NEXT: [nan, inf, nan, -inf]
// CHECK-NEXT: [nan, inf, nan, -0]
// CHECK-NEXT: [nan, 1, -1, -0]
// CHECK-NEXT: [nan, 1, 0, 0.5]
// CHECK-NEXT: [nan, 1, -1, -0]
// CHECK-NEXT: [nan, 0, 2, 1]
// CHECK-NEXT: [nan, nan, nan, -0]
// CHECK-NEXT: [nan, nan, nan, 1]
// CHECK-NEXT: [nan, 1.5707964, -1.5707964, -0]
func.func @apply(%a: !x {qtensor.value = dense<[0x7FC00000, 0x7F800000, 0xFF800000, -0.0]> : tensor<4xf32>})
    -> (!x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x) {
  %0 = qtensor.apply sqrt %a : !x
  %1 = qtensor.apply exp %a : !x
  %2 = qtensor.apply exp2 %a : !x
  %3 = qtensor.apply expm1 %a : !x
  %4 = qtensor.apply log %a : !x
  %5 = qtensor.apply log2 %a : !x
  %6 = qtensor.apply log10 %a : !x
  %7 = qtensor.apply log1p %a : !x
  %8 = qtensor.apply tanh %a : !x
  %9 = qtensor.apply sigmoid %a : !x
  %10 = qtensor.apply erf %a : !x
  %11 = qtensor.apply erfc %a : !x
  %12 = qtensor.apply sin %a : !x
  %13 = qtensor.apply cos %a : !x
  %14 = qtensor.apply atan %a : !x
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14 : !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x
}

// CHECK-LABEL: @apply_roughly
// CHECK-NEXT: [nan, 1, 0, 0.5]
// CHECK-NEXT: [nan, inf, 0, 1]
func.func @apply_roughly(%a: !x {qtensor.value = dense<[0x7FC00000, 0x7F800000, 0xFF800000, -0.0]> : tensor<4xf32>}) -> (!x, !x) {
  %0 = qtensor.apply normal_cdf %a : !x
  %1 = qtensor.apply quick_exp %a : !x
  return %0, %1 : !x, !x
}

// Five digits of each function at one half.
// CHECK-LABEL: @apply_at_a_half
// CHECK-NEXT: [0.70710{{[0-9]*}}]
// CHECK-NEXT: [1.64872{{[0-9]*}}]
// CHECK-NEXT: [1.41421{{[0-9]*}}]
// CHECK-NEXT: [0.64872{{[0-9]*}}]
// CHECK-NEXT: [-0.6931{{[0-9]*}}]
// CHECK-NEXT: [-0.3010{{[0-9]*}}]
// CHECK-NEXT: [0.40546{{[0-9]*}}]
// CHECK-NEXT: [0.46211{{[0-9]*}}]
// CHECK-NEXT: [0.52049{{[0-9]*}}]
// CHECK-NEXT: [0.47950{{[0-9]*}}]
// CHECK-NEXT: [0.47942{{[0-9]*}}]
// CHECK-NEXT: [0.87758{{[0-9]*}}]
// CHECK-NEXT: [0.46364{{[0-9]*}}]
// CHECK-NEXT: [0.62245{{[0-9]*}}]
func.func @apply_at_a_half(%a: !one {qtensor.value = dense<0.5> : tensor<1xf32>})
    -> (!one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one) {
  %0 = qtensor.apply sqrt %a : !one
  %1 = qtensor.apply exp %a : !one
  %2 = qtensor.apply exp2 %a : !one
  %3 = qtensor.apply expm1 %a : !one
  %4 = qtensor.apply log %a : !one
  %5 = qtensor.apply log10 %a : !one
  %6 = qtensor.apply log1p %a : !one
  %7 = qtensor.apply tanh %a : !one
  %8 = qtensor.apply erf %a : !one
  %9 = qtensor.apply erfc %a : !one
  %10 = qtensor.apply sin %a : !one
  %11 = qtensor.apply cos %a : !one
  %12 = qtensor.apply atan %a : !one
  %13 = qtensor.apply sigmoid %a : !one
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13 : !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one
}

// CHECK-LABEL: @pow
// CHECK-NEXT: [-8, 1, nan, -inf]
func.func @pow(%a: !x {qtensor.value = dense<[-2.0, 0x7FC00000, -8.0, -0.0]> : tensor<4xf32>},
               %b: !x {qtensor.value = dense<[3.0, 0.0, 0.5, -1.0]> : tensor<4xf32>})
    -> !x {
  %0 = qtensor.pow %a, %b : !x
  return %0 : !x
}
