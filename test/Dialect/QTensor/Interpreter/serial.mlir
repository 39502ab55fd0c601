// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s %check_passes %integer_passes --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of scans, scatters and sorts.

!x = !qtensor.tensor<[5], f32>
!m = !qtensor.tensor<[2, 2], f32>
!three = !qtensor.tensor<[3], f32>
!bytes = !qtensor.tensor<[3], ui8, eps 1.0, zero_point 10>
!sums = !qtensor.tensor<[3], i32, eps 1.0>
!ids = !qtensor.tensor<[5], ui8, eps 1.0, range [0, 2]>
!order = !qtensor.tensor<[5], i32, eps 1.0, range [0, 4]>
!top = !qtensor.tensor<[2], i32, eps 1.0, range [0, 4]>

// CHECK-LABEL: @scan
// CHECK-NEXT{LITERAL}: [[1, -2], [4, 2]]
// CHECK-NEXT{LITERAL}: [[1, -2], [3, 12]]
// CHECK-NEXT{LITERAL}: [[1, 1], [3, 4]]
func.func @scan(%m: !m {qtensor.value = dense<[[1.0, -2.0], [3.0, 4.0]]> : tensor<2x2xf32>}) -> (!m, !m, !m) {
  %0 = qtensor.scan sum %m axis 0 : !m
  %1 = qtensor.scan product %m axis 1 : !m
  %2 = qtensor.scan max %m axis 1 : !m
  return %0, %1, %2 : !m, !m, !m
}

// A plain f32 sum would lose each 1 beside 2^24, and end with 0.
// CHECK-LABEL: @compensated_sum
// CHECK-NEXT: [3]
func.func @compensated_sum(%x: !x {qtensor.value = dense<[16777216.0, 1.0, 1.0, 1.0, -16777216.0]> : tensor<5xf32>})
    -> !qtensor.tensor<[1], f32> {
  %0 = qtensor.scan sum %x axis 0 : !x
  %1 = qtensor.slice %0 axis 0 start 4 count 1 : !x -> !qtensor.tensor<[1], f32>
  return %1 : !qtensor.tensor<[1], f32>
}

// The counts are -10, -7 and 245.
// CHECK-LABEL: @sum_of_codes
// CHECK-NEXT: [-10, -17, 228]
func.func @sum_of_codes(%x: !bytes {qtensor.value = dense<[0, 3, 255]> : tensor<3xui8>}) -> !sums {
  %0 = qtensor.scan sum %x axis 0 : !bytes -> !sums
  return %0 : !sums
}

// CHECK-LABEL: @scatter
// CHECK-NEXT: [4, 20, 5]
// CHECK-NEXT: [9, 20, 12]
// CHECK-NEXT: [4, 20, 5]
// CHECK-NEXT: [24, 20, 45]
func.func @scatter(%old: !three {qtensor.value = dense<[3.0, 20.0, 3.0]> : tensor<3xf32>},
                   %ids: !ids {qtensor.value = dense<[2, 0, 2, 0, 2]> : tensor<5xui8>},
                   %x: !x {qtensor.value = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf32>})
    -> (!three, !three, !three, !three) {
  %0 = qtensor.scatter replace at %ids into %old from %x axis 0 : (!ids, !three, !x) -> !three
  %1 = qtensor.scatter sum at %ids into %old from %x axis 0 : (!ids, !three, !x) -> !three
  %2 = qtensor.scatter max at %ids into %old from %x axis 0 : (!ids, !three, !x) -> !three
  %3 = qtensor.scatter product at %ids into %old from %x axis 0 : (!ids, !three, !x) -> !three
  return %0, %1, %2, %3 : !three, !three, !three, !three
}

// NaN is the greatest, and equal elements keep their order in both directions.
// CHECK-LABEL: @argsort
// CHECK-NEXT: [3, 0, 2, 4, 1]
// CHECK-NEXT: [1, 4, 0, 2, 3]
// CHECK-NEXT: [1, 4]
func.func @argsort(%x: !x {qtensor.value = dense<[0.0, 0x7FC00000, -0.0, -1.0, 7.0]> : tensor<5xf32>})
    -> (!order, !order, !top) {
  %0 = qtensor.argsort %x axis 0 count 5 : !x -> !order
  %1 = qtensor.argsort %x axis 0 count 5 descending : !x -> !order
  %2 = qtensor.argsort %x axis 0 count 2 descending : !x -> !top
  return %0, %1, %2 : !order, !order, !top
}
