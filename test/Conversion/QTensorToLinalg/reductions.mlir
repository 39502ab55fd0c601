// RUN: qt-opt %s --convert-qtensor-to-linalg --mlir-print-local-scope | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-linalg | mlir-opt -o /dev/null

!f = !qtensor.tensor<[2, 6], f32>
!codes = !qtensor.tensor<[2, 6], ui8, eps 0.5, zero_point 10, range [-10, 100]>

// CHECK-LABEL: @float_contract
// CHECK:         %[[ZEROS:.*]] = linalg.fill
// CHECK:         [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d0, d1)>]
// CHECK-SAME:    ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : {{.*}}) outs(%[[ZEROS]]
// CHECK:           math.fma %in, %in_{{[0-9]+}}, %out
func.func @float_contract(%a: !f, %b: !qtensor.tensor<[6, 3], f32>) {
  %0 = qtensor.contract "ik,kj->ji" %a, %b : (!f, !qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[3, 2], f32>
  return
}

!weights = !qtensor.tensor<[6], i8, eps 1.0>

// The sums start from -10 * 21, and no code is above 110.
// CHECK-LABEL: @constant_weights
// CHECK:         arith.constant dense<-210>
// CHECK:         qtensor.largest_code = 110
// CHECK-NOT:     arith.subi
func.func @constant_weights(%x: !codes) {
  %w = qtensor.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi8> -> !weights
  %0 = qtensor.contract "ik,k->i" %x, %w : (!codes, !weights) -> !qtensor.tensor<[2], i32, eps 0.5>
  return
}

!image = !qtensor.tensor<[1, 2, 6], f32>
!filter = !qtensor.tensor<[4, 2, 3], f32>

// The taps are the outer reduction, and the channels the inner.
// CHECK-LABEL: @float_conv
// CHECK:         tensor.pad %arg0 low[0, 0, 1] high[0, 0, 2]
// CHECK:         (d0, d1, d2, d3, d4) -> ({{d0|0}}, d4, d2 * 2 + d3)
// CHECK-SAME:    (d0, d1, d2, d3, d4) -> (d1, d4, d3)
// CHECK:           math.fma
func.func @float_conv(%x: !image, %w: !filter) {
  %0 = qtensor.conv %x, %w strides [2] dilations [1] pad [1] [2] : (!image, !filter) -> !qtensor.tensor<[1, 4, 4], f32>
  return
}

// Padding must not win.
// CHECK-LABEL: @max_pool
// CHECK:         %[[LEAST:.*]] = arith.constant 0xFF800000
// CHECK:         tensor.pad %arg0 low[0, 1] high[0, 0]
// CHECK:           tensor.yield %[[LEAST]]
// CHECK:         (d0, d1, d2) -> (d0, d1 * 2 + d2 * 3)
// CHECK:           arith.maximumf
func.func @max_pool(%x: !f) {
  %0 = qtensor.pool max %x window [2] strides [2] dilations [3] pad [1] [0] : !f -> !qtensor.tensor<[2, 2], f32>
  return
}

// Each of the three terms holds the zero point, and so does padding.
// CHECK-LABEL: @sum_pool_of_codes
// CHECK:         tensor.yield %c10_i8
// CHECK:         linalg.fill ins(%c-30_i32
// CHECK:           arith.extui
// CHECK-NEXT:      arith.addi
func.func @sum_pool_of_codes(%x: !codes) {
  %0 = qtensor.pool sum %x window [3] strides [1] dilations [1] pad [1] [1] : !codes -> !qtensor.tensor<[2, 6], i32, eps 0.5>
  return
}

// Only a sum along the last axis may be split into partial sums.
// CHECK-LABEL: @float_sums
// CHECK:         arith.addf %out, %in : f32
// CHECK:         arith.addf %out, %in fastmath<reassoc> : f32
func.func @float_sums(%x: !f) {
  %0 = qtensor.reduce sum %x axes [0] : !f -> !qtensor.tensor<[1, 6], f32>
  %1 = qtensor.reduce sum %x axes [1] : !f -> !qtensor.tensor<[2, 1], f32>
  return
}

// CHECK-LABEL: @reductions_of_codes
// CHECK:         linalg.fill ins(%c0_i8
// CHECK:           arith.maxui
// CHECK:         linalg.fill ins(%c0_i32
// CHECK:           %[[COUNT:.*]] = arith.subi %{{.*}}, %c10_i32
// CHECK-NEXT:      arith.addi %out, %[[COUNT]]
func.func @reductions_of_codes(%x: !codes) {
  %0 = qtensor.reduce max %x axes [1] : !codes -> !qtensor.tensor<[2, 1], ui8, eps 0.5, zero_point 10, range [-10, 100]>
  %1 = qtensor.reduce sum %x axes [1] : !codes -> !qtensor.tensor<[2, 1], i32, eps 0.5>
  return
}
