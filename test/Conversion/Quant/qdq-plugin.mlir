// UNSUPPORTED: sanitizers
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(convert-quant-to-qtensor,qtensor-to-linalg{strict requantize=integer})' \
// RUN:   | mlir-opt | FileCheck %s --implicit-check-not=f32 --implicit-check-not=quant.

// The plugin alone takes a QDQ layer to linalg with no float in it.

!x = tensor<2x3x!quant.uniform<u8:f32, 0.1:128>>
!w = tensor<3x2x!quant.uniform<i8:f32:1, {0.02, 0.03}>>
!y = tensor<2x2x!quant.uniform<u8:f32, 0.07>>

// CHECK-LABEL: @layer(%arg0: tensor<2x3xi8>
// CHECK-SAME:    -> (tensor<2x2xi8>
// CHECK:         "reduction"]} ins(%arg0, %{{.*}} : tensor<2x3xi8>, tensor<3x2xi8>)
// CHECK:           arith.muli {{.*}} : i32
// CHECK:           arith.shrsi
func.func @layer(%codes: !x) -> !y {
  %stored = arith.constant dense<[[1, -2], [3, 4], [-5, 6]]> : tensor<3x2xi8>
  %weights = quant.scast %stored : tensor<3x2xi8> to !w
  %w = quant.dcast %weights : !w to tensor<3x2xf32>
  %x = quant.dcast %codes : !x to tensor<2x3xf32>
  %bias = arith.constant dense<[0.5, -0.25]> : tensor<2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %first = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<2x2xf32>) dimensions = [0]
  %sums = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x2xf32>) outs(%first : tensor<2x2xf32>) -> tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %relu = linalg.max ins(%sums, %zeros : tensor<2x2xf32>, tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = quant.qcast %relu : tensor<2x2xf32> to !y
  return %y : !y
}
