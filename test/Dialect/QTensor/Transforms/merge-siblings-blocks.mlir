// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-merge-siblings | FileCheck %s

!x = !qtensor.tensor<[4, 1, 2], i8, eps 1.0>
!t = !qtensor.tensor<[4, 1, 1], f32>
!nibbles = !qtensor.tensor<[2, 1, 2], ui8, eps 1.0, range [0, 15]>
!bytes = !qtensor.tensor<[2, 1, 2], ui8, eps 1.0, range [0, 255]>
!zero = !qtensor.tensor<[1, 1, 1], i8, eps 1.0, range [0, 15]>
!zeros = !qtensor.tensor<[2, 1, 1], i8, eps 1.0, range [0, 15]>
!steps = !qtensor.tensor<[2, 1, 1], f32>
!y = !qtensor.tensor<[4, 2], f32>

// Codes and steps are joined in order, and a shared zero point stays as it is.
// CHECK-LABEL: func @shared_zero_point
// CHECK-DAG: %[[ZERO:.*]] = qtensor.constant dense<8> : tensor<1x1x1xi8>
// CHECK-DAG: %[[CODES:.*]] = qtensor.constant dense<{{\[+}}0, 1]], {{\[+}}2, 3]], {{\[+}}4, 5]], {{\[+}}6, 15]]]>
// CHECK-DAG: %[[STEPS:.*]] = qtensor.constant dense<{{\[+}}1.0{{[^,]*}}, {{\[+}}2.0{{[^,]*}}, {{\[+}}3.0{{[^,]*}}, {{\[+}}4.0
// CHECK: %[[ALL:.*]] = qtensor.contract_blocks %arg0 by %arg1, %[[CODES]] minus %[[ZERO]] by %[[STEPS]] {{.*}} -> !qtensor.tensor<[4, 4], f32, no_eps>
// CHECK-NEXT: %[[FIRST:.*]] = qtensor.slice %[[ALL]] axis 1 start 0 count 2
// CHECK-NEXT: %[[SECOND:.*]] = qtensor.slice %[[ALL]] axis 1 start 2 count 2
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
func.func @shared_zero_point(%x: !x, %t: !t) -> (!y, !y) {
  %z = qtensor.constant dense<8> : tensor<1x1x1xi8> -> !zero
  %c1 = qtensor.constant dense<[[[0, 1]], [[2, 3]]]> : tensor<2x1x2xui8> -> !nibbles
  %s1 = qtensor.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %0 = qtensor.contract_blocks %x by %t, %c1 minus %z by %s1 : (!x, !t, !nibbles, !zero, !steps) -> !y
  %c2 = qtensor.constant dense<[[[4, 5]], [[6, 15]]]> : tensor<2x1x2xui8> -> !nibbles
  %s2 = qtensor.constant dense<[[[3.0]], [[4.0]]]> : tensor<2x1x1xf32>
  %1 = qtensor.contract_blocks %x by %t, %c2 minus %z by %s2 : (!x, !t, !nibbles, !zero, !steps) -> !y
  return %0, %1 : !y, !y
}

// CHECK-LABEL: func @own_zero_points
// CHECK: %[[ZEROS:.*]] = qtensor.constant dense<{{\[+}}7]], {{\[+}}8]], {{\[+}}9]], {{\[+}}10]]]>
// CHECK: qtensor.contract_blocks {{.*}} minus %[[ZEROS]] {{.*}} -> !qtensor.tensor<[4, 4], f32, no_eps>
// CHECK-NOT: qtensor.contract_blocks
func.func @own_zero_points(%x: !x, %t: !t) -> (!y, !y) {
  %c = qtensor.constant dense<[[[0, 1]], [[2, 15]]]> : tensor<2x1x2xui8> -> !nibbles
  %s = qtensor.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %z1 = qtensor.constant dense<[[[7]], [[8]]]> : tensor<2x1x1xi8> -> !zeros
  %z2 = qtensor.constant dense<[[[9]], [[10]]]> : tensor<2x1x1xi8> -> !zeros
  %0 = qtensor.contract_blocks %x by %t, %c minus %z1 by %s : (!x, !t, !nibbles, !zeros, !steps) -> !y
  %1 = qtensor.contract_blocks %x by %t, %c minus %z2 by %s : (!x, !t, !nibbles, !zeros, !steps) -> !y
  return %0, %1 : !y, !y
}

// Beside the first, one has bytes, one another shared zero point, one a zero
// point for each row, and one other steps of the input.
// CHECK-LABEL: func @no_siblings
// CHECK-COUNT-5: qtensor.contract_blocks {{.*}} -> !qtensor.tensor<[4, 2], f32, no_eps>
func.func @no_siblings(%x: !x, %t: !t, %u: !t) -> (!y, !y, !y, !y, !y) {
  %c = qtensor.constant dense<[[[0, 1]], [[2, 15]]]> : tensor<2x1x2xui8> -> !nibbles
  %wide = qtensor.constant dense<[[[0, 1]], [[2, 255]]]> : tensor<2x1x2xui8> -> !bytes
  %s = qtensor.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %z = qtensor.constant dense<8> : tensor<1x1x1xi8> -> !zero
  %other = qtensor.constant dense<7> : tensor<1x1x1xi8> -> !zero
  %own = qtensor.constant dense<[[[7]], [[8]]]> : tensor<2x1x1xi8> -> !zeros
  %0 = qtensor.contract_blocks %x by %t, %c minus %z by %s : (!x, !t, !nibbles, !zero, !steps) -> !y
  %1 = qtensor.contract_blocks %x by %t, %wide minus %z by %s : (!x, !t, !bytes, !zero, !steps) -> !y
  %2 = qtensor.contract_blocks %x by %t, %c minus %other by %s : (!x, !t, !nibbles, !zero, !steps) -> !y
  %3 = qtensor.contract_blocks %x by %t, %c minus %own by %s : (!x, !t, !nibbles, !zeros, !steps) -> !y
  %4 = qtensor.contract_blocks %x by %u, %c minus %z by %s : (!x, !t, !nibbles, !zero, !steps) -> !y
  return %0, %1, %2, %3, %4 : !y, !y, !y, !y, !y
}
