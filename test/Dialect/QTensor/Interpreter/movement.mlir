// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s --canonicalize --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of the ops that move elements. The second run checks their folders.

!m = !qtensor.tensor<[2, 3], f32>
!t = !qtensor.tensor<[3, 2], f32>
!row = !qtensor.tensor<[1, 3], f32>
!rows = !qtensor.tensor<[3, 3], f32>
!square = !qtensor.tensor<[2, 2], f32>
!picks = !qtensor.tensor<[1, 2], i8, eps 1.0, range [0, 2]>
!nibbles = !qtensor.tensor<[3], i4, eps 0.5>
!two_nibbles = !qtensor.tensor<[2], i4, eps 0.5>
!halves = !qtensor.tensor<[3], bf16>
!six_halves = !qtensor.tensor<[6], bf16>
!dynamic = !qtensor.tensor<[?n(8)], f32>
!doubled = !qtensor.tensor<[2 * ?n(8)], f32>
!tail = !qtensor.tensor<[?(?n(8) - 1)], f32>
!one = !qtensor.tensor<[1], f32>
!pair = !qtensor.tensor<[2], f32>
!positions = !qtensor.tensor<[?n(8)], i8, eps 1.0>
!size = !qtensor.tensor<[1], i8, eps 1.0>
!indices = !qtensor.tensor<[2], i8, eps 1.0, zero_point 1, range [0, 7]>

// CHECK-LABEL: @arguments
// CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6]]
// CHECK-NEXT{LITERAL}: [[1, 4], [2, 5], [3, 6]]
// CHECK-NEXT{LITERAL}: [[1, 3], [4, 6]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6], [4, 5, 6]]
// CHECK-NEXT{LITERAL}: [[3, 1], [6, 4]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6], [1, 2, 3], [4, 5, 6]]
// CHECK-NEXT: [7, -1]
// CHECK-NEXT: [0.5, -0, 3, 0.5, -0, 3]
func.func @arguments(%m: !m {qtensor.value = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>},
                     %picks: !picks {qtensor.value = dense<[[2, 0]]> : tensor<1x2xi8>},
                     %nibbles: !nibbles {qtensor.value = dense<[-8, 7, -1]> : tensor<3xi4>},
                     %halves: !halves {qtensor.value = dense<[0.5, -0.0, 3.0]> : tensor<3xbf16>})
    -> (!t, !t, !square, !row, !m, !square, !rows, !two_nibbles, !six_halves) {
  %0 = qtensor.reshape %m : !m -> !t
  %1 = qtensor.transpose %m [1, 0] : !m -> !t
  %2 = qtensor.slice %m axis 1 start 0 count 2 step 2 : !m -> !square
  %3 = qtensor.slice %m axis 0 start 1 count 1 : !m -> !row
  %4 = qtensor.broadcast %3 : !row -> !m
  %5 = qtensor.gather %m[%picks] axis 1 : (!m, !picks) -> !square
  %6 = qtensor.concat %3, %m axis 0 : (!row, !m) -> !rows
  %7 = qtensor.slice %nibbles axis 0 start 1 count 2 : !nibbles -> !two_nibbles
  %8 = qtensor.concat %halves, %halves axis 0 : (!halves, !halves) -> !six_halves
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : !t, !t, !square, !row, !m, !square, !rows, !two_nibbles, !six_halves
}

// CHECK-LABEL: @constants
// CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6]]
// CHECK-NEXT{LITERAL}: [[1, 4], [2, 5], [3, 6]]
// CHECK-NEXT{LITERAL}: [[1, 3], [4, 6]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6], [4, 5, 6]]
// CHECK-NEXT{LITERAL}: [[3, 1], [6, 4]]
// CHECK-NEXT{LITERAL}: [[4, 5, 6], [1, 2, 3], [4, 5, 6]]
// CHECK-NEXT: [7, -1]
// CHECK-NEXT: [0.5, -0, 3, 0.5, -0, 3]
func.func @constants() -> (!t, !t, !square, !row, !m, !square, !rows, !two_nibbles, !six_halves) {
  %m = qtensor.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %picks = qtensor.constant dense<[[2, 0]]> : tensor<1x2xi8> -> !picks
  %nibbles = qtensor.constant dense<[-8, 7, -1]> : tensor<3xi4> -> !nibbles
  %halves = qtensor.constant dense<[0.5, -0.0, 3.0]> : tensor<3xbf16>
  %0 = qtensor.reshape %m : !m -> !t
  %1 = qtensor.transpose %m [1, 0] : !m -> !t
  %2 = qtensor.slice %m axis 1 start 0 count 2 step 2 : !m -> !square
  %3 = qtensor.slice %m axis 0 start 1 count 1 : !m -> !row
  %4 = qtensor.broadcast %3 : !row -> !m
  %5 = qtensor.gather %m[%picks] axis 1 : (!m, !picks) -> !square
  %6 = qtensor.concat %3, %m axis 0 : (!row, !m) -> !rows
  %7 = qtensor.slice %nibbles axis 0 start 1 count 2 : !nibbles -> !two_nibbles
  %8 = qtensor.concat %halves, %halves axis 0 : (!halves, !halves) -> !six_halves
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : !t, !t, !square, !row, !m, !square, !rows, !two_nibbles, !six_halves
}

// The indices are 0 and 7, which is past the end.
// CHECK-LABEL: @run_time_sizes
// CHECK-NEXT: [2, 3, 4]
// CHECK-NEXT: [3]
// CHECK-NEXT: [2, 3]
// CHECK-NEXT: [3]
// CHECK-NEXT: [3, 3, 3]
// CHECK-NEXT: [1, 2, 3, 3, 3, 3]
// CHECK-NEXT: [1, 3]
func.func @run_time_sizes(%x: !dynamic {qtensor.value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>},
                          %indices: !indices {qtensor.value = dense<[1, 8]> : tensor<2xi8>})
    -> (!positions, !size, !tail, !one, !dynamic, !doubled, !pair) {
  %0 = qtensor.iota 2 -> !positions
  %1 = qtensor.iota ?n(8) -> !size
  %2 = qtensor.slice %x axis 0 start 1 count ?(?n(8) - 1) : !dynamic -> !tail
  %3 = qtensor.slice %x axis 0 start ?(?n(8) - 1) count 1 : !dynamic -> !one
  %4 = qtensor.broadcast %3 : !one -> !dynamic
  %5 = qtensor.concat %x, %4 axis 0 : (!dynamic, !dynamic) -> !doubled
  %6 = qtensor.gather %x[%indices] axis 0 : (!dynamic, !indices) -> !pair
  return %0, %1, %2, %3, %4, %5, %6 : !positions, !size, !tail, !one, !dynamic, !doubled, !pair
}
