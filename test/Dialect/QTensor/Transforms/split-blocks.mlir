// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-move-scales --qtensor-split-blocks | FileCheck %s

!codes = !qtensor.tensor<[2, 2, 2], i8, eps 1.0>
!split = !qtensor.tensor<[2, 2, 2], f32>
!steps = !qtensor.tensor<[2, 2, 1], f32>
!w = !qtensor.tensor<[2, 4], f32>
!x = !qtensor.tensor<[?n(8), 4], f32>
!y = !qtensor.tensor<[?n(8), 2], f32>
!counts = !qtensor.tensor<[?n(8), 4], f32, eps 1.0, range [-127, 127]>
!token = !qtensor.tensor<[?n(8), 1], f32>

// The codes count from the least. A token's step is applied once, at the end.
// CHECK-LABEL: @per_token
// CHECK-DAG: %[[CODES:.*]] = qtensor.constant dense<{{.*}}0, 15], [8, 9]], {{.*}}10, 11], [12, 13]]]> : tensor<2x2x2xui8>
// CHECK-DAG: %[[ZERO:.*]] = qtensor.constant dense<8> : tensor<1x1x1xi8>
// CHECK: %[[SUMS:.*]] = qtensor.contract_blocks %{{.*}} by %{{.*}}, %[[CODES]] minus %[[ZERO]] by %{{.*}} : (!qtensor.tensor<[?n(8), 2, 2], i8, eps 1.0, range [-127, 127]>
// CHECK: qtensor.scale %[[SUMS]] by %arg1
func.func @per_token(%n: !counts, %step: !token) -> !y {
  %codes = qtensor.constant dense<[[[-8, 7], [0, 1]], [[2, 3], [4, 5]]]> : tensor<2x2x2xi8> -> !codes
  %counts = qtensor.dequantize %codes : !codes -> !split
  %steps = qtensor.constant dense<[[[0.5], [-2.0]], [[1.0], [3.0]]]> : tensor<2x2x1xf32>
  %blocks = qtensor.mul %counts, %steps : (!split, !steps) -> !split
  %w = qtensor.reshape %blocks : !split -> !w
  %x = qtensor.scale %n by %step : (!counts, !token) -> !x
  %y = qtensor.contract "mk,nk->mn" %x, %w : (!x, !w) -> !y
  return %y : !y
}

// These counts fit in nibbles only with a zero point for each block.
// CHECK-LABEL: @float_input
// CHECK-DAG: %[[CODES:.*]] = qtensor.constant {{.*}} ui8, eps 1.0, range [0, 15]>
// CHECK-DAG: %[[ZEROS:.*]] = qtensor.constant dense<{{.*}}15], [0]], {{.*}}-2], [-4]]]> : tensor<2x2x1xi8>
// CHECK: qtensor.contract_blocks %{{.*}} by %{{.*}}, %[[CODES]] minus %[[ZEROS]] by %{{.*}} : (!qtensor.tensor<[?n(8), 2, 2], f32, no_eps>
func.func @float_input(%x: !x) -> !y {
  %codes = qtensor.constant dense<[[[-15, 0], [0, 15]], [[2, 3], [4, 5]]]> : tensor<2x2x2xi8> -> !codes
  %counts = qtensor.dequantize %codes : !codes -> !split
  %steps = qtensor.constant dense<[[[0.5], [-2.0]], [[1.0], [3.0]]]> : tensor<2x2x1xf32>
  %blocks = qtensor.mul %counts, %steps : (!split, !steps) -> !split
  %w = qtensor.reshape %blocks : !split -> !w
  %y = qtensor.contract "mk,nk->mn" %x, %w : (!x, !w) -> !y
  return %y : !y
}

!ids = !qtensor.tensor<[?n(8), 1], i8, eps 1.0, range [0, 1]>

// CHECK-LABEL: @lookup
// CHECK: qtensor.gather {{.*}} -> !qtensor.tensor<[?n(8), 2, 2], ui8, eps 1.0, range [0, 15]>
// CHECK: qtensor.gather {{.*}} -> !qtensor.tensor<[?n(8), 2, 1], f32, no_eps>
// CHECK: qtensor.mul {{.*}} -> !qtensor.tensor<[?n(8), 2, 2], f32, no_eps>
func.func @lookup(%ids: !ids) -> !x {
  %codes = qtensor.constant dense<[[[-8, 7], [0, 1]], [[2, 3], [4, 5]]]> : tensor<2x2x2xi8> -> !codes
  %counts = qtensor.dequantize %codes : !codes -> !split
  %steps = qtensor.constant dense<[[[0.5], [-2.0]], [[1.0], [3.0]]]> : tensor<2x2x1xf32>
  %blocks = qtensor.mul %counts, %steps : (!split, !steps) -> !split
  %w = qtensor.reshape %blocks : !split -> !w
  %rows = qtensor.gather %w[%ids] axis 0 : (!w, !ids) -> !x
  return %rows : !x
}

!row_codes = !qtensor.tensor<[1, 2, 2, 2], i8, eps 1.0>
!row_split = !qtensor.tensor<[1, 2, 2, 2], f32>
!row_steps = !qtensor.tensor<[1, 2, 2, 1], f32>
!row = !qtensor.tensor<[1, 8], f32>
!zeros = !qtensor.tensor<[3, 1], i8, eps 1.0, range [0, 0]>
!rows = !qtensor.tensor<[3, 8], f32>

// CHECK-LABEL: @table_of_one_row
// CHECK: qtensor.gather {{.*}} -> !qtensor.tensor<[3, 8], f32, no_eps>
func.func @table_of_one_row(%ids: !zeros) -> !rows {
  %codes = qtensor.constant dense<1> : tensor<1x2x2x2xi8> -> !row_codes
  %counts = qtensor.dequantize %codes : !row_codes -> !row_split
  %steps = qtensor.constant dense<[[[[0.5], [2.0]], [[3.0], [7.0]]]]> : tensor<1x2x2x1xf32>
  %blocks = qtensor.mul %counts, %steps : (!row_split, !row_steps) -> !row_split
  %w = qtensor.reshape %blocks : !row_split -> !row
  %rows = qtensor.gather %w[%ids] axis 0 : (!row, !zeros) -> !rows
  return %rows : !rows
}
