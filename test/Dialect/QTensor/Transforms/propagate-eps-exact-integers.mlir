// RUN: qt-opt %s --qtensor-propagate-eps --mlir-print-local-scope | FileCheck %s --implicit-check-not=qtensor.exact --implicit-check-not=qtensor.cast --implicit-check-not=fail_if

!small = !qtensor.tensor<[4], f32, eps 1.0, range [0, 1000]>
!wide = !qtensor.tensor<[4], f32, eps 1.0, range [-2147483648, 2147483647]>
!x = !qtensor.tensor<[4], f32>

// CHECK-LABEL: @product_that_fits
// CHECK-NEXT: qtensor.mul %arg0, %arg1 {{.*}} range [-2147483648000, 2147483647000]>
func.func @product_that_fits(%a: !small, %b: !wide) -> !x {
  %0 = qtensor.mul %a, %b {qtensor.exact} : (!small, !wide) -> !x
  return %0 : !x
}

// Each factor gets half of the 48 bits.
// CHECK-LABEL: @product_that_may_not_fit
// CHECK: qtensor.fail_if {{.*}} "model.py:7: an integer is beyond 16777215,
// CHECK-NEXT: %[[A:.*]] = qtensor.clamp %arg0
// CHECK: qtensor.fail_if {{.*}} "model.py:7: an integer is beyond 16777216,
// CHECK-NEXT: %[[B:.*]] = qtensor.clamp %arg1
// CHECK-NEXT: qtensor.mul %[[A]], %[[B]] {{.*}} -> !qtensor.tensor<[4], f32, eps 1.0,
func.func @product_that_may_not_fit(%a: !wide, %b: !wide) -> !x {
  %0 = qtensor.mul %a, %b {qtensor.exact} : (!wide, !wide) -> !x loc("model.py":7:0)
  return %0 : !x
}

// CHECK-LABEL: @product_of_reals
// CHECK-NEXT: qtensor.mul %arg0, %arg1 {{.*}} -> !qtensor.tensor<[4], f32, no_eps>
func.func @product_of_reals(%a: !wide, %b: !wide) -> !x {
  %0 = qtensor.mul %a, %b : (!wide, !wide) -> !x
  return %0 : !x
}

// What is too large gives the least integer, as NaN does.
// CHECK-LABEL: @cast_to_integer
// CHECK: %[[WHOLE:.*]] = qtensor.round trunc
// CHECK: %[[OVERFLOWS:.*]] = qtensor.compare ge %[[WHOLE]]
// CHECK: %[[CHOSEN:.*]] = qtensor.select %[[OVERFLOWS]], %{{.*}}, %[[WHOLE]]
// CHECK-NEXT: qtensor.encode %[[CHOSEN]] {{.*}} i32, eps 1.0, range [-2147483648, 2147483647]>
func.func @cast_to_integer(%x: !x) -> !x {
  %0 = qtensor.round trunc %x {qtensor.cast = i32} : (!x) -> !x
  return %0 : !x
}

// CHECK-LABEL: @cast_to_float
// CHECK-NEXT: return %arg0
func.func @cast_to_float(%a: !small) -> !x {
  %0 = qtensor.round trunc %a {qtensor.cast = f32} : (!small) -> !x
  return %0 : !x
}
