// RUN: qt-opt %s --convert-qtensor-to-linalg --canonicalize | FileCheck %s

!sums = !qtensor.tensor<[4], i32, eps 1.0, range [-900000, 900000]>
!multiplier = !qtensor.tensor<[4], i32, eps 9.094947017729282e-13, range [0, 2000000000]>
!offset = !qtensor.tensor<[4], i32, eps 0.000244140625, range [-50000, 50000]>
!bytes = !qtensor.tensor<[4], ui8, eps 0.5>

// The multiplier has 28 bits more after the point than the offset.
// CHECK-LABEL: @floor
// CHECK:         arith.shli %{{.*}}, %c4_i32
// CHECK:         %[[PRODUCT:.*]] = arith.muli {{.*}} : i64
// CHECK-NEXT:    arith.shr{{.}}i %[[PRODUCT]], %c32_i64
// CHECK-NEXT:    arith.trunci
// CHECK-NEXT:    arith.addi {{.*}} : i32
// CHECK-NEXT:    arith.shrsi %{{.*}}, %c12_i32
// CHECK-NEXT:    arith.maxsi
func.func @floor(%n: !sums, %m: !multiplier, %o: !offset) -> !bytes {
  %0 = qtensor.rescale [%n] * [%m] + %o rounding floor : (!sums, !multiplier, !offset) -> !bytes
  return %0 : !bytes
}

// A tie needs the low word too.
// CHECK-LABEL: @nearest
// CHECK:         arith.shrsi %{{.*}}, %c40_i64
func.func @nearest(%n: !sums, %m: !multiplier, %o: !offset) -> !bytes {
  %0 = qtensor.rescale [%n] * [%m] + %o : (!sums, !multiplier, !offset) -> !bytes
  return %0 : !bytes
}

!wide = !qtensor.tensor<[4], i32, eps 1.0, range [-2000, 2000]>

// CHECK-LABEL: @within_its_range
// CHECK-NOT:     arith.maxsi
// CHECK:         return
func.func @within_its_range(%n: !sums, %m: !multiplier, %o: !offset) -> !wide {
  %0 = qtensor.rescale [%n] * [%m] + %o rounding floor : (!sums, !multiplier, !offset) -> !wide
  return %0 : !wide
}
