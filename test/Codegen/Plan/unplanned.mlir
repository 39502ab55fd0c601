// A contraction that gets no plan says why.

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu=target=cpu:avx512vnni --verify-diagnostics -o /dev/null
// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise --qtensor-form-kernels=target=cpu:avx2 \
// RUN:   --qtensor-plan-contractions=target=cpu:avx2 2> /dev/null | FileCheck %s

// CHECK: unplanned "no instruction multiplies i8 by i8"
func.func @signed_bytes(%x: tensor<4x3xi8>) -> tensor<4x2xi32> {
  %w = arith.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi8>
  %zero = arith.constant dense<0> : tensor<4x2xi32>
  // expected-remark @+1 {{uses no matrix instruction of cpu:avx512vnni, because no instruction multiplies i8 by i8}}
  %0 = linalg.matmul ins(%x, %w : tensor<4x3xi8>, tensor<3x2xi8>) outs(%zero : tensor<4x2xi32>) -> tensor<4x2xi32>
  return %0 : tensor<4x2xi32>
}

// -----
// CHECK: unplanned "it is no plain sum of products in 32 bits"
func.func @wide_sums(%x: tensor<4x8xi16>, %y: tensor<8x16xi16>, %first: tensor<4x16xi64>) -> tensor<4x16xi64> {
  // expected-remark @+1 {{because it is no plain sum of products in 32 bits}}
  %0 = linalg.matmul ins(%x, %y : tensor<4x8xi16>, tensor<8x16xi16>) outs(%first : tensor<4x16xi64>) -> tensor<4x16xi64>
  return %0 : tensor<4x16xi64>
}

// -----
!x = !qtensor.tensor<[16, ?m(8), ?n(64)], f32, eps 1.0, range [0, 255]>
!y = !qtensor.tensor<[16, 16], f32>

func.func @run_time_depth(%x: !x, %y: !x) -> !y {
  // expected-remark @+1 {{because it sums over a size that is chosen at run time}}
  %0 = qtensor.contract "ikl,jkl->ij" %x, %y : (!x, !x) -> !y
  return %0 : !y
}

// -----
!x = !qtensor.tensor<[1, 32, 8, 8], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[32, 1, 3, 3], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[1, 32, 6, 6], f32>

// A depthwise convolution is tuned on vectors, and needs no plan.
func.func @depthwise(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<32x1x3x3xf32> -> !w
  %0 = qtensor.conv %x, %w strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0] groups 32 : (!x, !w) -> !y
  return %0 : !y
}

// -----
#terms = affine_map<(j, k, pair) -> (k, pair)>
#columns = affine_map<(j, k, pair) -> (k, j, pair)>
#sums = affine_map<(j, k, pair) -> (j)>

// A whole vector of these weights could leave the caller's buffer.
// CHECK: unplanned "it would read past the end of an input"
func.func @run_time_columns(
    %x: tensor<8x2xi16>,
    %w: tensor<8x?x2xi16> {qtensor.axes = [{size = 8}, {size = 1, times = [["n", 64]]}, {size = 2}]},
    %first: tensor<?xi32> {qtensor.axes = [{size = 1, times = [["n", 64]]}]}) -> tensor<?xi32> {
  // expected-remark @+1 {{because it would read past the end of an input}}
  %0 = linalg.contract indexing_maps = [#terms, #columns, #sums]
      ins(%x, %w : tensor<8x2xi16>, tensor<8x?x2xi16>) outs(%first : tensor<?xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}
