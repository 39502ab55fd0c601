// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps --qtensor-hoist-quantizers | qt-opt --split-input-file --qtensor-integerize --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[1, 2], f32>
!w = !qtensor.tensor<[2, 2], f32>

// Batch norm, and a relu6 on either side of the quantizer, make one rescale.
// CHECK-LABEL: @batch_norm_folds
// CHECK-DAG:   %[[W:.*]] = qtensor.constant dense<{{\[}}[4, -8], [127, 2]]> : tensor<2x2xi8>
// The multipliers are 0.5 * 0.25 * gamma / 0.125, and the offsets are beta / 0.125.
// CHECK-DAG:   %[[M:.*]] = qtensor.constant dense<{{\[}}[2.0{{0*}}e+00, -3.0{{0*}}e+00]]>
// CHECK-DAG:   %[[B:.*]] = qtensor.constant dense<{{\[}}[2.5{{0*}}e-01, -4.0{{0*}}e+00]]>
// CHECK:       %[[X:.*]] = qtensor.quantize %arg0 {{.*}} -> {{.*}} ui8, eps 0.5, zero_point 128, range [-128, 127]>
// CHECK-NEXT:  %[[SUM:.*]] = qtensor.contract "ik,jk->ij" %[[X]], %[[W]] {{.*}} -> {{.*}} i32, eps 0.125,
// CHECK-NEXT:  %[[Y:.*]] = qtensor.rescale [%[[SUM]]] * [%[[M]]] + %[[B]] : {{.*}} -> {{.*}} ui8, eps 0.125, range [0, 48]>
// CHECK-NEXT:  qtensor.rescale [%[[Y]]] {{.*}} -> !qtensor.tensor<[1, 2], f32, no_eps>
// CHECK-NEXT:  return
func.func @batch_norm_folds(%x: !x) -> !x {
  %w = qtensor.constant dense<[[1.0, -2.0], [99.0, 0.6]]> : tensor<2x2xf32> -> !w
  %gamma = qtensor.constant dense<[[2.0, -3.0]]> : tensor<1x2xf32> -> !x
  %beta = qtensor.constant dense<[[0.03125, -0.5]]> : tensor<1x2xf32> -> !x
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-128, 127]> : (!x) -> !x
  %1 = qtensor.quantize %w by <round_then_shift, scale [0.25], zero_point [0], codes [-128, 127]> : (!w) -> !w
  %2 = qtensor.contract "ik,jk->ij" %0, %1 : (!x, !w) -> !x
  %3 = qtensor.mul %2, %gamma : (!x, !x) -> !x
  %4 = qtensor.add %3, %beta : (!x, !x) -> !x
  %5 = qtensor.clamp %4 min 0.0 : (!x) -> !x
  %6 = qtensor.quantize %5 by <round_then_shift, scale [0.125], zero_point [7], codes [0, 255]> : (!x) -> !x
  %7 = qtensor.clamp %6 max 6.0 : (!x) -> !x
  %8 = qtensor.quantize %7 by <round_then_shift, scale [0.125], zero_point [7], codes [0, 255]> : (!x) -> !x
  return %8 : !x
}

// -----
!a = !qtensor.tensor<[2], f32, eps 0.5, range [-100, 100]>
!b = !qtensor.tensor<[2], f32, eps 0.3, range [0, 255]>
!x = !qtensor.tensor<[2], f32>
!xx = !qtensor.tensor<[4], f32>

// CHECK-LABEL: @add_of_two_steps
// CHECK:       qtensor.rescale [%{{.*}}, %{{.*}}] * {{.*}} shift 3 : {{.*}} -> {{.*}} ui8, eps 1.0, zero_point 3,
// CHECK-NOT:   qtensor.add
func.func @add_of_two_steps(%a: !a, %b: !b) -> !x {
  %0 = qtensor.add %a, %b : (!a, !b) -> !x
  %1 = qtensor.quantize %0 by <shift_then_round, scale [1.0], zero_point [3], codes [0, 255]> : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @concat_of_two_steps
// CHECK:       %[[A:.*]] = qtensor.rescale {{.*}} -> {{.*}} ui8, eps 1.0, zero_point 3,
// CHECK-NEXT:  %[[B:.*]] = qtensor.rescale {{.*}} -> {{.*}} ui8, eps 1.0, zero_point 3,
// CHECK-NEXT:  qtensor.concat %[[A]], %[[B]] {{.*}} -> {{.*}} ui8
func.func @concat_of_two_steps(%a: !a, %b: !b) -> !xx {
  %0 = qtensor.concat %a, %b axis 0 : (!a, !b) -> !xx
  %1 = qtensor.quantize %0 by <round_then_shift, scale [1.0], zero_point [3], codes [0, 255]> : (!xx) -> !xx
  return %1 : !xx
}

// f32 cannot place a 16-bit result within 0.001 of a step.
// CHECK-LABEL: @wide_result
// CHECK:       qtensor.rescale {{.*}} f64, no_eps>) -> {{.*}} i16,
func.func @wide_result(%a: !a) -> !x {
  %0 = qtensor.quantize %a by <round_then_shift, scale [0.003], zero_point [0], codes [-32768, 32767]> : (!a) -> !x
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[1, 65794], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[1, 65794], f32, eps 1.0, range [-128, 127]>

// One term fewer would fit in i32.
// CHECK-LABEL: @long_sum
// CHECK:       qtensor.contract {{.*}} -> {{.*}} i64,
func.func @long_sum(%x: !x, %w: !w) -> !qtensor.tensor<[1, 1], f32> {
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !qtensor.tensor<[1, 1], f32>
  return %0 : !qtensor.tensor<[1, 1], f32>
}
