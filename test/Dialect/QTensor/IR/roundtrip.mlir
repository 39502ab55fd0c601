// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --mlir-print-op-generic | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s

// What version 2 of the dialect wrote must stay readable.
// RUN: qt-opt %S/Inputs/version-2-core.mlirbc | FileCheck %s
// RUN: qt-opt %S/Inputs/version-2-core.mlir | FileCheck %s

// CHECK: #[[EPS:.*]] = #qtensor.eps<axis 0 [1.0, 2.0, 3.0, 4.0, 5.0]>

// CHECK-LABEL: @types
// CHECK-SAME: !qtensor.tensor<[], f32>,
// CHECK-SAME: !qtensor.tensor<[batch: ?n(64), "a b": 49 * ?m(2) * ?n(64), 3], f32, no_eps>,
// CHECK-SAME: !qtensor.tensor<[4], ui8, eps 0.30000000000000004, zero_point 3, range [-3, 252]>,
// CHECK-SAME: !qtensor.tensor<[2, 2], f32, eps #qtensor.eps<axis 0 [0.5, 8.0e-10] * axis 1 [1.0, 2.0]>, range [0, 1]>,
// CHECK-SAME: !qtensor.tensor<[5], i8, eps #[[EPS]], range [-127, 127]>
func.func private @types(
    !qtensor.tensor<[], f32>,
    !qtensor.tensor<[batch: ?n(64), "a b": ?n(64) * 7 * ?m(2) * 7, 3], f32, no_eps>,
    !qtensor.tensor<[4], ui8, eps 0.30000000000000004, zero_point 3, range [-3, 252]>,
    !qtensor.tensor<[2, 2], f32, eps #qtensor.eps<axis 0 [0.5, 8.0e-10] * axis 1 [1.0, 2.0]>, range [0, 1]>,
    !qtensor.tensor<[5], i8, eps #qtensor.eps<axis 0 [1.0, 2.0, 3.0, 4.0, 5.0]>, range [-127, 127]>)

!x = !qtensor.tensor<[1, 2, 4], f32>
!w = !qtensor.tensor<[2, 1, 3], f32>
!codes = !qtensor.tensor<[2, 1, 3], i8, eps 0.5, range [-2, 2]>
!one = !qtensor.tensor<[1, 1, 1], f32>
!m = !qtensor.tensor<[2, 4], f32>

// CHECK-LABEL: @ops
func.func @ops(%x: !x, %one: !one) {
  // A scale needs all of its digits.
  // CHECK: qtensor.quantize %{{.*}} by <round_then_shift, scale [0.046690788], zero_point [3], codes [0, 255]>
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.046690788], zero_point [3], codes [0, 255]> : (!x) -> !x
  // CHECK: by <fused_shift_then_round, axis 1, scale [0.5, 0.25], zero_point [0, -128], codes [-128, 127]>
  %1 = qtensor.quantize %x by <fused_shift_then_round, axis 1, scale [0.5, 0.25], zero_point [0, -128], codes [-128, 127]> : (!x) -> !x
  // CHECK: qtensor.constant dense_resource<weights> : tensor<2x1x3xi8> -> !qtensor.tensor<[2, 1, 3], i8, eps 0.5, range [-2, 2]>
  %2 = qtensor.constant dense_resource<weights> : tensor<2x1x3xi8> -> !codes
  // CHECK: qtensor.dequantize
  %3 = qtensor.dequantize %2 : (!codes) -> !w
  // CHECK: qtensor.rescale [%{{.*}}, %{{.*}}] * [%{{.*}}, %{{.*}}] + %{{.*}} shift -1 :
  %4 = qtensor.rescale [%2, %2] * [%one, %one] + %one shift -1 : (!codes, !codes, !one, !one, !one) -> !codes
  // CHECK: qtensor.conv %{{.*}}, %{{.*}} strides [1] dilations [1] pad [2] [0] groups 2 :
  %5 = qtensor.conv %x, %3 strides [1] dilations [1] pad [2] [0] groups 2 : (!x, !w) -> !x
  // CHECK: qtensor.pool max %{{.*}} window [2] strides [1] dilations [2] pad [1] [1] :
  %6 = qtensor.pool max %x window [2] strides [1] dilations [2] pad [1] [1] : (!x) -> !x
  // CHECK: qtensor.add
  // CHECK: qtensor.mul
  // CHECK: qtensor.div
  %7 = qtensor.add %x, %one : (!x, !one) -> !x
  %8 = qtensor.mul %one, %x : (!one, !x) -> !x
  %9 = qtensor.div %x, %x : (!x, !x) -> !x
  // CHECK: qtensor.clamp %{{.*}} min 0.0{{.*}} max 6.0
  %10 = qtensor.clamp %x min 0.0 max 6.0 : (!x) -> !x
  // CHECK: qtensor.reshape
  %11 = qtensor.reshape %x : (!x) -> !m
  // CHECK: qtensor.contract "ik,jk->ij"
  %12 = qtensor.contract "ik,jk->ij" %11, %11 : (!m, !m) -> !qtensor.tensor<[2, 2], f32>
  // CHECK: qtensor.transpose %{{.*}} [1, 0]
  %13 = qtensor.transpose %11 [1, 0] : (!m) -> !qtensor.tensor<[4, 2], f32>
  // CHECK: qtensor.slice %{{.*}} axis 1 start 1 count 2 step 2
  %14 = qtensor.slice %11 axis 1 start 1 count 2 step 2 : (!m) -> !qtensor.tensor<[2, 2], f32>
  // CHECK: qtensor.concat %{{.*}}, %{{.*}} axis 0
  %15 = qtensor.concat %11, %11 axis 0 : (!m, !m) -> !qtensor.tensor<[4, 4], f32>
  return
}

// CHECK: weights: "0x080000000102FFFE0001"
{-#
  dialect_resources: { builtin: { weights: "0x080000000102FFFE0001" } }
#-}
