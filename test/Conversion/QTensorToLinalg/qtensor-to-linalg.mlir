// RUN: qt-opt %s --split-input-file --convert-qtensor-to-linalg --mlir-print-local-scope | FileCheck %s
// RUN: qt-opt %s --split-input-file --convert-qtensor-to-linalg | mlir-opt --split-input-file -o /dev/null

!x = !qtensor.tensor<[batch: ?n(8), 4, 9], ui8, eps 0.5, zero_point 10, range [-10, 245]>
!w = !qtensor.tensor<[4, 2, 2], i8, eps 0.5, range [-2, 3]>
!y = !qtensor.tensor<[batch: ?n(8), 4, 4], i32, eps 0.25, range [-9999, 9999]>

// CHECK-LABEL: @grouped_conv(%arg0: tensor<?x4x9xi8>
// CHECK-SAME:  qtensor.axes = [{name = "batch", size = 1 : i64, times = {{\[}}["n", 8]]}, {size = 4 : i64}, {size = 9 : i64}]
// Padding holds the zero point, and the sums start from -10 * sum(w).
// CHECK:       %[[ZERO:.*]] = arith.constant 10 : i8
// CHECK:       %[[PADDED:.*]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 0]
// CHECK:         tensor.yield %[[ZERO]]
// CHECK:       arith.constant dense<{{\[\[}}[-40], [80], [-120], [0]]]>
// CHECK:       linalg.generic
// CHECK:       linalg.generic
// CHECK-SAME:    (d0, d1, d2, d3, d4) -> (d0, (d1 floordiv 2) * 2 + d4, d2 * 2 + d3 * 3)
// CHECK-SAME:    (d0, d1, d2, d3, d4) -> (d1, d4, d3)
// CHECK-SAME:    ["parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%[[PADDED]],
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    arith.extui
// CHECK-NEXT:    arith.extsi
// CHECK-NEXT:    arith.muli
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    linalg.yield
func.func @grouped_conv(%x: !x) -> !y {
  %w = qtensor.constant dense<[[[1, 1], [1, 1]], [[-2, -2], [-2, -2]], [[3, 3], [3, 3]], [[1, -1], [2, -2]]]> : tensor<4x2x2xi8> -> !w
  %0 = qtensor.conv %x, %w strides [2] dilations [3] pad [1] [0] groups 2 : (!x, !w) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[2, 3], ui8, eps 0.5, zero_point 10, range [-10, 245]>
!y = !qtensor.tensor<[2, 2], i32, eps 0.25, range [-999999, 999999]>

// With no constant to fold them into, both zero points stay in the loop.
// CHECK-LABEL: @two_activations
// CHECK:       linalg.fill
// CHECK-COUNT-2: arith.subi
// CHECK:       arith.muli
func.func @two_activations(%x: !x) -> !y {
  %0 = qtensor.contract "ik,jk->ij" %x, %x : (!x, !x) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[?n(8), 6], f32, no_eps>
!y = !qtensor.tensor<[2 * ?n(8), 3], f32, no_eps>

// CHECK-LABEL: @symbolic_reshape
// CHECK:       %[[N:.*]] = tensor.dim %arg0
// CHECK:       %[[ROWS:.*]] = arith.muli %[[N]], %c2
// CHECK:       tensor.expand_shape {{.*}} output_shape [%[[ROWS]], 3]
func.func @symbolic_reshape(%x: !x) -> !y {
  %0 = qtensor.reshape %x : (!x) -> !y
  return %0 : !y
}
