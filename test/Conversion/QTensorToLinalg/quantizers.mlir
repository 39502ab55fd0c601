// RUN: qt-opt %s --convert-qtensor-to-linalg --mlir-print-local-scope | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-linalg | mlir-opt -o /dev/null

!f = !qtensor.tensor<[2], f32>
!codes = !qtensor.tensor<[2], ui8, eps 0.5, zero_point 3>

// The formulas differ in where they round. Ordered tests take NaN to the lowest code.
// CHECK-LABEL: @round_then_shift
// CHECK:         arith.constant dense<2.000000e+00>
// CHECK:         arith.constant dense<3.000000e+00>
// CHECK:         %[[SCALED:.*]] = arith.mulf
// CHECK-NEXT:    %[[LOW:.*]] = arith.constant -3.0
// CHECK-NEXT:    arith.cmpf ogt, %[[SCALED]], %[[LOW]]
// CHECK:         arith.constant 2.520000e+02
// CHECK-NEXT:    arith.cmpf olt
// CHECK:         %[[ROUNDED:.*]] = math.roundeven
// CHECK-NEXT:    %[[COUNT:.*]] = arith.fptosi %[[ROUNDED]]
// CHECK:         arith.addi %[[COUNT]]
// CHECK:         arith.trunci {{.*}} overflow<nuw> : i32 to i8
func.func @round_then_shift(%x: !f) -> !codes {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : !f -> !codes
  return %0 : !codes
}

// CHECK-LABEL: @shift_then_round
// CHECK:         %[[SCALED:.*]] = arith.mulf
// CHECK-NEXT:    arith.addf %[[SCALED]]
// CHECK:         math.roundeven
func.func @shift_then_round(%x: !f) -> !codes {
  %0 = qtensor.quantize %x by <shift_then_round, scale [0.5], zero_point [3], codes [0, 255]> : !f -> !codes
  return %0 : !codes
}

// CHECK-LABEL: @fused_shift_then_round
// CHECK:         ^bb0
// CHECK-NEXT:    math.fma
// CHECK:         math.roundeven
func.func @fused_shift_then_round(%x: !f) -> !codes {
  %0 = qtensor.quantize %x by <fused_shift_then_round, scale [0.5], zero_point [3], codes [0, 255]> : !f -> !codes
  return %0 : !codes
}

!channels = !qtensor.tensor<[2], i8, eps #qtensor.eps<axis 0 [0.5, 0.25]>>

// CHECK-LABEL: @encode
// CHECK:         arith.constant dense<[5.000000e-01, 2.500000e-01]> : tensor<2xf64>
// CHECK:         %[[WIDE:.*]] = arith.extf %in : f32 to f64
// CHECK-NEXT:    arith.divf %[[WIDE]]
// CHECK-NEXT:    arith.constant -1.280000e+02
// CHECK:         arith.constant 1.270000e+02
// CHECK:         math.roundeven
// CHECK:         arith.trunci {{.*}} overflow<nsw> : i32 to i8
func.func @encode(%x: !f) -> !channels {
  %0 = qtensor.encode %x : !f -> !channels
  return %0 : !channels
}

// CHECK-LABEL: @rescale_to_floats
// CHECK:         ^bb0(%[[CODE:.*]]: i8, %[[MULTIPLIER:.*]]: f32, %[[OFFSET:.*]]: f32, %{{.*}}: f32):
// CHECK:           %[[COUNT:.*]] = arith.subi %{{.*}}, %c3_i32
// CHECK-NEXT:      %[[N:.*]] = arith.sitofp %[[COUNT]]
// CHECK-NEXT:      %[[SUM:.*]] = math.fma %[[N]], %[[MULTIPLIER]], %[[OFFSET]]
// CHECK-NEXT:      linalg.yield %[[SUM]]
func.func @rescale_to_floats(%q: !codes, %m: !f, %offset: !f) -> !f {
  %0 = qtensor.rescale [%q] * [%m] + %offset : (!codes, !f, !f) -> !f
  return %0 : !f
}

!sums = !qtensor.tensor<[2], i32, eps 0.125, range [-9000, 9000]>
!doubles = !qtensor.tensor<[2], f64>

// The range [-3, 252] is shifted by 3, and what is left is the code.
// CHECK-LABEL: @rescale_in_f64
// CHECK:         arith.sitofp %in : i32 to f64
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    arith.addf
// CHECK-NEXT:    arith.constant 0.000000e+00
// CHECK:         arith.constant 2.550000e+02
// CHECK:         math.roundeven
// CHECK-NEXT:    arith.fptosi
// CHECK-NEXT:    arith.trunci
func.func @rescale_in_f64(%q: !sums, %m: !doubles, %offset: !doubles) -> !codes {
  %0 = qtensor.rescale [%q] * [%m] + %offset shift 3 : (!sums, !doubles, !doubles) -> !codes
  return %0 : !codes
}

// Eight bits after the point.
!small = !qtensor.tensor<[2], i32, eps 0.00390625, range [0, 1000]>
!large = !qtensor.tensor<[2], i32, eps 0.00390625, range [0, 1000000]>

// A tie goes to even: (sum + 127 + (sum >> 8 & 1)) >> 8.
// CHECK-LABEL: @rescale_in_fixed_point
// CHECK:         arith.muli {{.*}} : i32
// CHECK-NEXT:    %[[SUM:.*]] = arith.addi
// CHECK:         arith.shrsi %[[SUM]], %c8_i32
// CHECK:         %[[ODD:.*]] = arith.andi %{{.*}}, %c1_i32
// CHECK:         %[[BIAS:.*]] = arith.addi %[[ODD]], %c127_i32
// CHECK-NEXT:    %[[BIASED:.*]] = arith.addi %[[SUM]], %[[BIAS]]
// CHECK:         arith.shrsi %[[BIASED]], %c8_i32
// CHECK:         arith.maxsi
// CHECK-NEXT:    arith.minsi
func.func @rescale_in_fixed_point(%q: !sums, %m: !small, %offset: !small) -> !codes {
  %0 = qtensor.rescale [%q] * [%m] + %offset : (!sums, !small, !small) -> !codes
  return %0 : !codes
}

// 9000 * 1000000 does not fit 32 bits.
// CHECK-LABEL: @wide_fixed_point
// CHECK:         arith.muli {{.*}} : i64
// CHECK-NEXT:    %[[SUM:.*]] = arith.addi
// CHECK:         arith.shrsi %[[SUM]], %c8_i64
// CHECK-NOT:     arith.shrsi
func.func @wide_fixed_point(%q: !sums, %m: !large, %offset: !small) -> !codes {
  %0 = qtensor.rescale [%q] * [%m] + %offset rounding floor : (!sums, !large, !small) -> !codes
  return %0 : !codes
}
